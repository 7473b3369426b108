// A cluster of real `towpath serve` processes on loopback, for tests and for the chaos run.

import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { findFreePorts } from '../../src/cli/serve/free-ports.js';
import { type Client, connect, type ConnectOptions } from '../../src/client/index.js';
import { BIN } from './outside-programs.js';

/** Polls until the check returns something, and says why it last failed if it never does. */
export async function eventually<T>(check: () => T | Promise<T>, limitMs = 60_000): Promise<NonNullable<T>> {
  let failure: unknown;

  for (const endMs = Date.now() + limitMs; Date.now() < endMs; await pause(50)) {
    try {
      const result = await check();

      if (result) {
        return result;
      }
    } catch (error) {
      failure = error;
    }
  }

  throw new Error(`Never held: ${String(check)}`, { cause: failure });
}

interface Node {
  readonly address: string;
  readonly httpAddress: string;
  readonly peerAddress: string;

  /** By peer: where this node dials it, if not at its own address. */
  readonly detours: Map<number, string>;

  /** The peer address that it joins through. A founder has none. */
  readonly join?: string;
  process?: ChildProcess;
  log: string;
}

interface ClusterOptions {
  readonly nodes?: number;

  /** The `towpath` command that the nodes begin with. Default: this checkout's. */
  readonly bin?: string;

  /** More arguments for each node's `serve`. */
  readonly serveArguments?: readonly string[];

  /** A letter for each node. Default: no zones. */
  readonly zones?: string;

  /** How long repairs and moves may take. Default: a minute. */
  readonly patienceMs?: number;

  /** What each client needs for a guarded cluster. */
  readonly credentials?: Pick<ConnectOptions, 'token' | 'tls'>;
}

export class ProcessCluster {
  private readonly clients: Client[] = [];
  private readonly nodes = new Map<number, Node>();

  private constructor(
    private readonly root: string,
    private readonly options: ClusterOptions,
  ) {}

  /** Starts no process. The caller must close it. */
  static async create(options: ClusterOptions = {}): Promise<ProcessCluster> {
    const cluster = new ProcessCluster(await mkdtemp(join(tmpdir(), 'towpath-e2e-')), options);

    for (let id = 1; id <= (options.nodes ?? 3); id += 1) {
      await cluster.add(id);
    }

    return cluster;
  }

  /** Resolves once the cluster is healthy. It ends with its test. */
  static async start(t, options: ClusterOptions = {}): Promise<ProcessCluster> {
    const cluster = await ProcessCluster.create(options);

    t.teardown(async () => {
      if (!t.passing()) {
        cluster.ids.forEach((id) => t.comment(`node ${id}:\n${cluster.log(id).slice(-4000)}`));
      }

      await cluster.close();
    });
    cluster.ids.forEach((id) => cluster.spawn(id, options.bin));
    await cluster.whenHealthy();

    return cluster;
  }

  get ids(): number[] {
    return [...this.nodes.keys()];
  }

  /** Starts a node with an empty data directory, which joins through another. */
  async join(id: number, through: number): Promise<void> {
    await rm(this.dataDir(id), { recursive: true, force: true });
    await this.add(id, this.peerAddress(through));
    this.spawn(id);
  }

  /** For a node that has been removed, and has ended. */
  async forget(id: number): Promise<void> {
    this.nodes.delete(id);
    await rm(this.dataDir(id), { recursive: true, force: true });
  }

  /** Resolves with the exit code of a node that ends by itself. */
  async whenEnded(id: number): Promise<number | null> {
    await eventually(() => !this.isRunning(id), this.options.patienceMs);

    return this.stop(id);
  }

  address(id: number): string {
    return this.node(id).address;
  }

  httpAddress(id: number): string {
    return this.node(id).httpAddress;
  }

  peerAddress(id: number): string {
    return this.node(id).peerAddress;
  }

  dataDir(id: number): string {
    return join(this.root, `node-${id}`);
  }

  processId(id: number): number {
    return this.node(id).process?.pid as number;
  }

  log(id: number): string {
    return this.node(id).log;
  }

  /** The client is closed with the cluster. */
  async connect(ids = this.ids, credentials: ClusterOptions['credentials'] = {}): Promise<Client> {
    const servers = ids.map((id) => this.address(id));
    const client = await eventually(() => connect({ servers, ...this.options.credentials, ...credentials }));

    this.clients.push(client);

    return client;
  }

  /** From its next start, the node reaches this peer through another address. */
  detour(id: number, peer: number, address: string): void {
    this.node(id).detours.set(peer, address);
  }

  isRunning(id: number): boolean {
    const child = this.node(id).process;

    return child?.exitCode === null && child.signalCode === null;
  }

  signal(id: number, signal: 'SIGSTOP' | 'SIGCONT' | 'SIGHUP'): void {
    this.node(id).process?.kill(signal);
  }

  /** `bin` is the `towpath` command of the release to run. */
  spawn(id: number, bin = BIN, serveArguments = this.options.serveArguments ?? []): void {
    const node = this.node(id);
    const founders = this.ids
      .slice(0, this.options.nodes ?? 3)
      .map((other) => `${other}=${node.detours.get(other) ?? this.peerAddress(other)}`);
    const flags = {
      '--node-id': String(id),
      '--data-dir': this.dataDir(id),
      '--listen': node.address,
      '--http-listen': node.httpAddress,
      '--peer-listen': node.peerAddress,
      ...(this.options.zones && { '--zone': this.options.zones.charAt(id - 1) }),
      ...(node.join === undefined ? { '--cluster': founders.join() } : { '--join': node.join }),
    };

    node.process = spawn(
      process.execPath,
      [bin, 'serve', ...Object.entries(flags).flat(), ...serveArguments],
      {
        stdio: ['ignore', 'ignore', 'pipe'],
      },
    );
    node.process.stderr?.on('data', (chunk) => (node.log += chunk));
  }

  /** Resolves with the exit code, once the process has gone. */
  async stop(id: number, signal: 'SIGKILL' | 'SIGTERM' = 'SIGKILL'): Promise<number | null> {
    const child = this.node(id).process;

    if (child !== undefined && this.isRunning(id)) {
      child.kill(signal);
      await once(child, 'exit');
    }

    return child?.exitCode ?? null;
  }

  async whenHealthy(credentials?: ClusterOptions['credentials']): Promise<void> {
    const client = await this.connect(this.ids, credentials);

    await eventually(async () => {
      const { problems } = await client.admin.describeCluster();

      if (problems.length > 0) {
        throw new Error(problems.map((problem) => problem.message).join(' '));
      }

      return true;
    }, this.options.patienceMs);
    await client.close();
  }

  async close(): Promise<void> {
    await Promise.all(this.clients.map((client) => client.close({ timeoutMs: 1 })));
    await Promise.all(this.ids.map((id) => this.stop(id)));
    await rm(this.root, { recursive: true, force: true });
  }

  private async add(id: number, through?: string): Promise<void> {
    const ports = await findFreePorts(3);
    const [address, httpAddress, peerAddress] = ports.map((port) => `127.0.0.1:${port}`);

    this.nodes.set(id, { address, httpAddress, peerAddress, join: through, detours: new Map(), log: '' });
  }

  private node(id: number): Node {
    return this.nodes.get(id) as Node;
  }
}
