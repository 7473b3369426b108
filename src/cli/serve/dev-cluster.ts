// The processes, ports and directories behind `towpath dev`.

import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { LOOPBACK_RANGES } from '../../server/config/push.js';
import type { LogLevel, SettingName } from '../../server/config/settings.js';
import { findFreePorts } from './free-ports.js';

const HOST = '127.0.0.1';

/** Each node has ten ports, laid out as `serve` lays out its own from 7400. */
export const PORTS_PER_NODE = 10;
const HTTP_PORT_STEP = 1;
const PEER_PORT_STEP = 2;

export interface DevClusterOptions {
  readonly nodes: number;

  /** 0 for free ports. */
  readonly port: number;

  /** Default: a temporary directory. */
  readonly dataDir?: string;
  readonly logLevel: LogLevel;
  readonly corsOrigin?: readonly string[];
}

/** What a node's process is told. */
export interface NodePlan {
  readonly flags: Partial<Record<SettingName, string>> & { readonly dataDir: string };
  readonly isTemporary: boolean;
}

export interface ClientAddresses {
  readonly address: string;
  readonly httpAddress: string;
}

/** What it answers. */
export type NodeReport = ClientAddresses | { readonly failure: string };

class DevNode {
  /** Rejects if the node does not get that far. */
  readonly listening: Promise<ClientAddresses>;

  /** Resolves with how the process ended. */
  readonly ended: Promise<string>;
  readonly process: ChildProcess;

  constructor(
    readonly id: number,
    readonly peerAddress: string,
    plan: NodePlan,
  ) {
    const listening = new Deferred<ClientAddresses>();
    const ended = new Deferred<string>();
    const fail = (cause: string): void =>
      listening.reject(new TowpathError('CANNOT_START', `Node ${id}: ${cause}`));

    this.listening = listening.promise;
    this.ended = ended.promise;
    this.process = fork(new URL('dev-node.js', import.meta.url), [JSON.stringify(plan)], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });

    this.process.on('message', (report: NodeReport) =>
      'address' in report ? listening.resolve(report) : fail(report.failure),
    );
    this.process.on('error', (error) => ended.resolve(error.message));
    this.process.on('exit', (code, signal) => ended.resolve(signal ?? `exit code ${code}`));

    // The exit can be seen before the report that explains it.
    void Promise.all([this.ended, once(this.process, 'disconnect').catch(() => {})]).then(([how]) =>
      fail(`It ended during start-up (${how}).`),
    );
  }

  /** Not by a signal: Ctrl-C has sent the node one already, and a second would cut its closing short. */
  async stop(): Promise<void> {
    if (this.process.connected) {
      this.process.disconnect();
    }

    await this.ended;
  }
}

export interface DevCluster {
  readonly dataDir: string;
  readonly nodes: readonly DevNode[];
}

/** When this process exits, any node that is left is killed and a temporary directory is removed. */
export async function startDevCluster(options: DevClusterOptions): Promise<DevCluster> {
  const { nodes: count, port: firstPort, logLevel } = options;
  const portOf = (order: number, step = 0): number =>
    firstPort === 0 ? 0 : firstPort + order * PORTS_PER_NODE + step;
  const peerPorts =
    firstPort === 0
      ? await findFreePorts(count)
      : Array.from({ length: count }, (_, order) => portOf(order, PEER_PORT_STEP));
  const cluster = peerPorts.map((port, order) => `${order + 1}=${HOST}:${port}`).join(',');

  const isTemporary = options.dataDir === undefined;
  const dataDir = resolve(options.dataDir ?? mkdtempSync(join(tmpdir(), 'towpath-dev-')));
  const nodes = peerPorts.map((peerPort, order) => {
    const id = order + 1;
    const flags = {
      nodeId: String(id),
      dataDir: join(dataDir, `node-${id}`),
      listen: `${HOST}:${portOf(order)}`,
      httpListen: `${HOST}:${portOf(order, HTTP_PORT_STEP)}`,
      cluster,
      pushAllow: LOOPBACK_RANGES.join(','),
      autoCreateTopics: 'true',
      corsOrigin: options.corsOrigin?.join(','),
      logLevel,
    };

    return new DevNode(id, `${HOST}:${peerPort}`, { flags, isTemporary });
  });

  process.once('exit', () => {
    nodes.forEach((node) => node.process.kill('SIGKILL'));

    if (isTemporary) {
      rmSync(dataDir, { recursive: true, force: true, maxRetries: 3 });
    }
  });

  return { dataDir, nodes };
}
