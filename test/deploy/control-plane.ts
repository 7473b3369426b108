// A real Kubernetes control plane on loopback: etcd, the API server, the controllers and the scheduler. Its machines
// exist only as objects. kubelet.ts runs their pods.

import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { Agent, request } from 'undici';
import { findFreePorts } from '../../src/cli/serve/free-ports.js';
import { needs, ROOT, run } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';
import { type Running, startProcess } from './sandbox.js';

export const KUBERNETES = needs(
  'helm, kubectl, etcd and the servers of Kubernetes',
  'for name in helm kubectl etcd kube-{apiserver,controller-manager,scheduler}; do command -v $name || exit; done',
);

export const NAMESPACE = 'streams';

const CONTROLLERS =
  'statefulset,disruption,garbagecollector,serviceaccount,persistentvolume-binder,pvc-protection';

export function writeKubeconfig(path: string, cluster: object, user = {}): void {
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'test', cluster }],
    users: [{ name: 'test', user }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    'current-context': 'test',
  };

  writeFileSync(path, JSON.stringify(config), { mode: 0o600 });
}

export class ControlPlane {
  private readonly processes: Running[] = [];
  private readonly token = randomUUID();
  private url: string;
  private agent: Agent | undefined;

  /** The caller must close it, and then remove the folder. */
  constructor(private readonly folder: string) {}

  async start(): Promise<void> {
    const [etcdPort, peerPort, port] = await findFreePorts(3);
    const etcd = `http://127.0.0.1:${etcdPort}`;
    const key = this.path('accounts.key');
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });

    this.url = `https://127.0.0.1:${port}`;
    writeFileSync(key, privateKey.export({ type: 'sec1', format: 'pem' }));
    writeFileSync(this.path('tokens.csv'), `${this.token},test,test,system:masters\n`);
    writeKubeconfig(
      this.path('kubeconfig'),
      { server: this.url, 'certificate-authority': this.path('apiserver.crt') },
      { token: this.token },
    );

    this.spawn('etcd', {
      'data-dir': this.path('etcd'),
      'listen-client-urls': etcd,
      'advertise-client-urls': etcd,
      'listen-peer-urls': `http://127.0.0.1:${peerPort}`,
      'unsafe-no-fsync': true,
    });
    this.spawn('kube-apiserver', {
      'etcd-servers': etcd,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'endpoint-reconciler-type': 'none',
      'secure-port': port,
      'cert-dir': this.folder,
      'token-auth-file': this.path('tokens.csv'),
      'authorization-mode': 'RBAC',
      'service-cluster-ip-range': '198.51.100.0/24',
      'service-account-issuer': this.url,
      'service-account-key-file': key,
      'service-account-signing-key-file': key,

      // It is on by itself from 1.35.
      'feature-gates': 'PodTopologyLabelsAdmission=true',

      // No kubelet would report its machine as ready.
      'disable-admission-plugins': 'TaintNodesByCondition',
    });
    await eventually(() => {
      this.agent ??= new Agent({ connect: { ca: readFileSync(this.path('apiserver.crt')) } });

      return this.call('GET', '/readyz');
    });

    const common = { kubeconfig: this.path('kubeconfig'), 'leader-elect': false, 'secure-port': 0 };

    this.spawn('kube-controller-manager', { ...common, controllers: CONTROLLERS });
    this.spawn('kube-scheduler', common);
    await this.create('/api/v1/namespaces', {
      metadata: { name: NAMESPACE, labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
    });
  }

  /** Throws unless it succeeds. A path without a leading slash names core objects in the namespace. */
  async call(method: string, path: string, body?: object) {
    const url = this.url + (path.startsWith('/') ? path : `/api/v1/namespaces/${NAMESPACE}/${path}`);
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const response = await request(url, {
      method,
      dispatcher: this.agent,
      headers: { authorization: `Bearer ${this.token}`, 'content-type': type },
      body: JSON.stringify(body),
    });
    const text = await response.body.text();

    if (response.statusCode >= 300) {
      throw new Error(`${method} ${path}: ${text}`);
    }

    return text.startsWith('{') ? JSON.parse(text) : text;
  }

  create(path: string, object: object) {
    return this.call('POST', path, object);
  }

  async list(path: string) {
    return (await this.call('GET', path)).items;
  }

  /** With each comes a volume, which a pod on any machine may claim. */
  async addMachine(name: string, zone: string): Promise<void> {
    const labels = { 'kubernetes.io/hostname': name, 'topology.kubernetes.io/zone': zone };
    const volume = {
      capacity: { storage: '1Ti' },
      accessModes: ['ReadWriteOnce'],
      hostPath: { path: '/unused' },
    };

    await this.create('/api/v1/persistentvolumes', { metadata: { name }, spec: volume });
    await this.create('/api/v1/nodes', {
      metadata: { name, labels },
      status: { allocatable: { cpu: '8', memory: '32Gi', pods: '10' } },
    });
  }

  helm(...args: string[]) {
    const homes = ['CACHE', 'CONFIG', 'DATA'].map((kind) => [`HELM_${kind}_HOME`, this.path('helm')]);

    return run('helm', [...this.target(), ...args], { variables: Object.fromEntries(homes) });
  }

  kubectl(...args: string[]) {
    return run('kubectl', [...this.target(), '--cache-dir', this.path('kubectl'), ...args]);
  }

  async close(): Promise<void> {
    await this.agent?.destroy();
    this.processes.forEach(({ process }) => process.kill('SIGKILL'));
    await Promise.all(this.processes.map(({ ended }) => ended));
  }

  private path(name: string): string {
    return join(this.folder, name);
  }

  private target(): string[] {
    return ['--kubeconfig', this.path('kubeconfig'), '--namespace', NAMESPACE];
  }

  /** With no variables, so that it finds no proxy and no other cluster. */
  private spawn(program: string, flags: object): void {
    const path = [join(ROOT, '.tools/bin'), process.env.PATH].join(delimiter);
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);

    this.processes.push(startProcess(['env', '--ignore-environment', `PATH=${path}`, program, ...args]));
  }
}
