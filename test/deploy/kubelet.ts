// Stands in for the kubelets, the DNS and the node ports of a control plane. It runs each scheduled pod in a network
// of its own, probes it, restarts it and reports on it. It probes more often than the pod asks, and kills for no probe.

import { setTimeout as pause } from 'node:timers/promises';
import { type ControlPlane, NAMESPACE } from './control-plane.js';
import type { Image } from './image.js';
import type { Network } from './network.js';
import { sandboxOf } from './pod-sandbox.js';
import { inNetworkOf, type Running, type Sandbox, startIn, startProcess } from './sandbox.js';

const POLL_MS = 200;
const PROBE_MS = 500;
const DOMAIN = `${NAMESPACE}.svc.cluster.local`;

interface Worker {
  readonly pod;
  address?: string;
  main?: Running;
  isReady?: boolean;
  isStopping?: boolean;
}

function selects({ spec }, pod): boolean {
  return Object.entries(spec.selector).every(([key, value]) => pod.metadata.labels[key] === value);
}

function portOf(pod, name: string): number {
  return pod.spec.containers[0].ports.find((port) => port.name === name).containerPort;
}

export class Kubelet {
  /** By pod name: the latest process that has ended. */
  readonly exits = new Map<string, { code: number | null; output: string }>();

  private readonly workers = new Map<string, Worker>();
  private readonly polling: Promise<void>;
  private readonly runs: Promise<void>[] = [];
  private services = [];
  private isClosed = false;

  constructor(
    private readonly plane: ControlPlane,
    private readonly network: Network,
    private readonly image: Image & Sandbox,
    private readonly scratch: string,
  ) {
    this.polling = this.poll();
  }

  logs(): string {
    return [...this.workers.values()]
      .map(({ pod, main }) => `${pod.metadata.name}:\n${main?.stderr.slice(-2000)}`)
      .join('\n');
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.polling;
    this.workers.forEach((worker) => this.stop(worker, 'SIGKILL'));
    await Promise.all(this.runs);
  }

  private async poll(): Promise<void> {
    for (; !this.isClosed; await pause(POLL_MS)) {
      const pods = await this.plane.list('pods');

      this.services = await this.plane.list('services');

      for (const pod of pods.filter(({ spec }) => spec.nodeName)) {
        const { uid, deletionTimestamp } = pod.metadata;

        if (!this.workers.has(uid)) {
          const worker: Worker = { pod };

          this.workers.set(uid, worker);

          // Each pod has a new address, as in a real cluster.
          this.runs.push(this.runPod(worker, 10 + this.workers.size));
        }

        if (deletionTimestamp) {
          this.stop(this.workers.get(uid), 'SIGTERM');
        }
      }

      this.updateNames();
    }
  }

  private updateNames(): void {
    this.network.setAliases(this.services.flatMap((service) => this.recordsOf(service)));
  }

  /** A headless Service names each of its pods. Any other is given the address of its first. */
  private recordsOf(service): [name: string, address: string][] {
    const { metadata, spec } = service;
    const members = [...this.workers.values()].filter(
      ({ pod, address, isReady }) =>
        address && selects(service, pod) && (isReady || spec.publishNotReadyAddresses),
    );

    return spec.clusterIP === 'None'
      ? members
          .filter(({ pod }) => pod.spec.subdomain === metadata.name)
          .map(({ pod, address }) => [`${pod.spec.hostname}.${metadata.name}.${DOMAIN}`, address])
      : members.slice(0, 1).map(({ address }) => [`${metadata.name}.${DOMAIN}`, address]);
  }

  private stop(worker: Worker, signal: NodeJS.Signals): void {
    if (!worker.isStopping) {
      worker.isStopping = true;
      worker.main?.process.kill(signal);
    }
  }

  private async runPod(worker: Worker, number: number): Promise<void> {
    const { pod } = worker;
    const { name, uid } = pod.metadata;
    const { pid, address } = await this.network.plug(uid, number);
    const sandbox = { ...(await sandboxOf(this.plane, pod, this.image, this.scratch)), networkOf: pid };
    const ports = this.services
      .filter((service) => service.spec.type === 'NodePort' && selects(service, pod))
      .flatMap(({ spec }) => spec.ports)
      .map((port) => ({
        host_ip: '127.0.0.1',
        published: port.nodePort,
        target: portOf(pod, port.targetPort),
      }));
    const forwarder = this.network.publish(address, ports);

    worker.address = address;

    while (!worker.isStopping) {
      const code = await this.runContainer(worker, sandbox);

      if (pod.spec.restartPolicy === 'Never') {
        await this.report(worker, code === 0 ? 'Succeeded' : 'Failed');
        break;
      }

      await this.report(worker, 'Running');
    }

    worker.address = undefined;
    forwarder.process.kill('SIGKILL');
    await this.network.unplug(uid);

    // The API server deletes a pod that has ended at once. Any other waits for this.
    if (pod.spec.restartPolicy !== 'Never' && !this.isClosed) {
      await this.plane.call('DELETE', `pods/${name}`, { gracePeriodSeconds: 0 });
    }
  }

  private async runContainer(worker: Worker, sandbox: Sandbox): Promise<number | null> {
    const [{ command, args, startupProbe, readinessProbe, livenessProbe }] = worker.pod.spec.containers;
    const main = startIn(sandbox, [
      ...(command ?? this.image.entrypoint),
      ...(args ?? (command ? [] : this.image.command)),
    ]);
    const isRunning = () => Promise.race([main.ended.then(() => false), pause(PROBE_MS, true)]);
    const passes = (probe) => this.passes(probe, worker, sandbox);
    let hasStarted = false;

    worker.main = main;

    // Once a pod is ready it stays so until it ends, which saves the tests' CPU.
    while (await isRunning()) {
      hasStarted ||= await passes(startupProbe);

      if (hasStarted && !worker.isReady && (await passes(livenessProbe)) && (await passes(readinessProbe))) {
        worker.isReady = true;
        await this.report(worker, 'Running');
      }
    }

    worker.isReady = false;
    this.exits.set(worker.pod.metadata.name, { code: await main.ended, output: main.stdout + main.stderr });

    return main.ended;
  }

  private async passes(probe, { pod, address }: Worker, sandbox: Sandbox): Promise<boolean> {
    if (probe?.httpGet) {
      const { scheme, port, path } = probe.httpGet;
      const url = `${scheme}://${address}:${portOf(pod, port)}${path}`;
      const curl = ['curl', '--fail', '--insecure', '--noproxy', '*', '--max-time', '5', url];

      return (await startProcess([...inNetworkOf(this.network.hostPid), ...curl]).ended) === 0;
    }

    return probe === undefined || (await startIn(sandbox, probe.exec.command).ended) === 0;
  }

  /** Dated long ago, so that no test waits for `minReadySeconds`. */
  private async report({ pod, isReady }: Worker, phase: string): Promise<void> {
    const ready = {
      type: 'Ready',
      status: isReady ? 'True' : 'False',
      lastTransitionTime: '2020-01-01T00:00:00Z',
    };

    this.updateNames();
    await this.plane.call('PATCH', `pods/${pod.metadata.name}/status`, {
      status: { phase, conditions: [ready] },
    });
  }
}
