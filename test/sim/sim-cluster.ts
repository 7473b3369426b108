// A whole cluster of real nodes, with the real SDK, on a fake clock, network and disks.

import { MINUTE_MS } from '../../src/base/units.js';
import { sharedAbortController } from '../../src/base/wait.js';
import { JUMP_HOLD_MS } from '../../src/broker/clock/steady-time.js';
import { BrokerNode } from '../../src/broker/node.js';
import { type Client, openClient } from '../../src/client/client.js';
import type { MetadataState } from '../../src/metadata/state.js';
import { ClientLink } from './client-link.js';
import { FakeClock, type ProcessClock } from './fake-clock.js';
import { FakeDisk } from './fake-disk.js';
import { FakeLogger, type LogLine } from './fake-logger.js';
import { FakeNetwork } from './fake-network.js';
import { FakeOutbound } from './fake-outbound.js';
import { fakeBatchWorker } from './fake-batch-worker.js';
import { fakePasswords } from './fake-passwords.js';
import { FakeRandom } from './fake-random.js';
import { FakeScratch } from './fake-scratch.js';
import { type Endpoint, MemoryChannel } from './memory-transport.js';

export interface Machine {
  readonly id: number;
  readonly address: string;
  readonly peerAddress: string;
  readonly logger: FakeLogger;

  /** From its next start on. Default: it names none. */
  site?: { zone: string; machine: string };
  readonly link: ClientLink;
  disk: FakeDisk;

  /** How it is started. A machine with neither role is switched off. */
  role: 'founder' | 'joiner' | undefined;

  /** How far its wall clock is ahead. */
  skewMs: number;

  /** The most that a simulation adds to the latency of its traffic. */
  jitterMs: number;

  /** Resets the clients' connections to a process that lost power. */
  unannouncedEnd?: AbortController;

  /** The highest feature level that it offers from its next start on. Default: the latest. */
  supportedLevel?: number;

  /** How often it has lost power. */
  boots: number;

  /** Set while a process runs. It has a node once it has started. */
  process?: { clock: ProcessClock; scratch: FakeScratch; ended: AbortController; node?: BrokerNode };
}

export class SimCluster {
  readonly clock = new FakeClock();
  readonly random: FakeRandom;
  readonly network: FakeNetwork;
  readonly outbound = new FakeOutbound();
  readonly machines = new Map<number, Machine>();

  /** Every connection that a client has made and not closed. */
  channels: MemoryChannel[] = [];

  /** Called before a process ends, when its memory can still be looked at. */
  onEnd: () => void = () => {};
  onLog: (id: number, line: LogLine) => void = () => {};

  /** With it, access control is on, and calls are the admin's unless they name another token. */
  adminPassword: string | undefined;

  /** For all that a node copies to new replicas. */
  moveBytesPerSecond: number | undefined;

  private readonly founders = new Map<number, string>();

  constructor({
    nodes = 3,
    spares = 0,
    seed = 1,
    adminPassword = undefined as string | undefined,
    supportedLevel = undefined as number | undefined,

    // A letter for each node, of the spares too.
    zones = '',
  } = {}) {
    this.adminPassword = adminPassword;
    this.random = new FakeRandom(seed);
    this.network = new FakeNetwork(this.clock, new FakeRandom(`network ${seed}`));

    for (let id = 1; id <= nodes + spares; id += 1) {
      const addresses = { address: `node${id}:7400`, peerAddress: `node${id}:7402` };

      if (id <= nodes) {
        this.founders.set(id, addresses.peerAddress);
      }

      this.machines.set(id, {
        id,
        role: id <= nodes ? 'founder' : undefined,
        ...addresses,
        site: zones === '' ? undefined : { zone: zones.charAt(id - 1), machine: `machine${id}` },
        supportedLevel,
        boots: 0,
        disk: new FakeDisk(this.clock),
        skewMs: 0,
        jitterMs: 0,
        link: new ClientLink(),
        logger: new FakeLogger([], {}, (line) => this.onLog(id, line)),
      });
    }
  }

  /** Runs a story against a healthy cluster, with fake time moving for as long as the story waits. */
  static async run(options, story: (cluster: SimCluster, client: Client) => Promise<void>): Promise<void> {
    const cluster = new SimCluster(options);

    async function tell(): Promise<void> {
      await Promise.all(cluster.ids.map((id) => cluster.start(id)));
      await cluster.whenHealthy();
      await story(cluster, await cluster.connect());
    }

    await cluster.clock.run(tell(), 30 * MINUTE_MS);
  }

  get adminToken(): string | undefined {
    return this.adminPassword && `admin:${this.adminPassword}`;
  }

  /** The machines that are in use. */
  get ids(): number[] {
    return [...this.machines.values()].filter(({ role }) => role !== undefined).map(({ id }) => id);
  }

  /** The metadata on each node that is running. */
  get states(): MetadataState[] {
    return [...this.machines.values()].flatMap(
      ({ process }) => process?.node?.foundations.metadata.state ?? [],
    );
  }

  machine(id: number): Machine {
    return this.machines.get(id) as Machine;
  }

  others(id: number): number[] {
    return this.ids.filter((other) => other !== id);
  }

  /** The nodes in the same zone, itself first. None if it has no zone. */
  zoneOf(id: number): number[] {
    const zone = this.machine(id).site?.zone;

    return zone === undefined
      ? []
      : [id, ...this.others(id).filter((other) => this.machine(other).site.zone === zone)];
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.clock.after(delayMs, resolve));
  }

  /** Sets every clock forward, and waits until retention goes by that. */
  async skipTime(byMs: number): Promise<void> {
    this.clock.jumpWall(byMs);
    await this.sleep(JUMP_HOLD_MS + 2000);
  }

  /** Polls, and resolves with how long it took. */
  async until(test: () => unknown, limitMs = 60_000, intervalMs = 50): Promise<number> {
    const startMs = this.clock.monotonicMs();

    while (!(await test())) {
      if (this.clock.monotonicMs() - startMs > limitMs) {
        throw new Error(`Still not true after ${limitMs} ms: ${String(test)}`);
      }

      await this.sleep(intervalMs);
    }

    return this.clock.monotonicMs() - startMs;
  }

  /** As `until`, for a test that makes a call and stays true once it is. Calls cost more than idle time, so they thin out. */
  async untilSettled(test: () => Promise<unknown>, limitMs = 60_000): Promise<void> {
    const startMs = this.clock.monotonicMs();

    while (!(await test())) {
      const waitedMs = this.clock.monotonicMs() - startMs;

      if (waitedMs > limitMs) {
        throw new Error(`Still not true after ${limitMs} ms: ${String(test)}`);
      }

      await this.sleep(Math.max(50, Math.floor(Math.min(waitedMs / 20, limitMs - waitedMs))));
    }
  }

  async start(id: number, overrides = {}): Promise<void> {
    const machine = this.machine(id);
    const { address, peerAddress, logger } = machine;
    const clock = this.clock.forProcess(() => machine.skewMs);
    const process: Machine['process'] = {
      clock,
      scratch: new FakeScratch(clock),
      ended: sharedAbortController(),
    };
    const joins = machine.role === 'joiner';
    const env = {
      clock,
      random: this.random,
      disk: machine.disk.forProcess(clock.whenRunning),
      network: this.network.attach(peerAddress, clock),
      outbound: this.outbound.forProcess(clock),
      passwords: fakePasswords,
      batchWorker: fakeBatchWorker(clock),
      scratch: process.scratch,
      logger,
      bootId: `boot ${machine.boots}`,
    };

    machine.process = process;
    machine.unannouncedEnd?.abort();

    try {
      process.node = await BrokerNode.start(env, {
        nodeId: id,
        ...(joins
          ? { join: this.machine(this.random.pick(this.others(id))).peerAddress }
          : { founders: this.founders }),
        moveBytesPerSecond: this.moveBytesPerSecond,
        address,
        peerAddress,
        site: machine.site,
        adminPassword: this.adminPassword,
        supportedLevel: machine.supportedLevel,
        ...overrides,
      });
    } catch (error) {
      this.killIfRunning(id, process);
      throw error;
    }

    void process.node.failed.then((error) => {
      logger.error({ err: error }, 'The node cannot go on');
      this.killIfRunning(id, process);
    });
    void process.node.removed.then(async () => {
      if (machine.process === process) {
        machine.role = undefined;
        logger.info({}, 'The node has been removed');
        await this.stop(id).catch(() => {});
      }
    });
  }

  /** Starts a machine that is not in use, with an empty disk, as a new node. */
  join(id: number): Promise<void> {
    this.enlist(id);

    return this.start(id);
  }

  /** A lone founder that has lost its disk would found another cluster, so it comes back as a later node does. */
  wipe(id: number): void {
    this.kill(id);
    this.machine(id).disk.wipe();
    this.machine(id).role &&= this.founders.size === 1 ? 'joiner' : this.machine(id).role;
  }

  enlist(id: number): void {
    this.wipe(id);
    this.machine(id).role = 'joiner';
  }

  switchOff(id: number): void {
    this.kill(id);
    this.machine(id).role = undefined;
  }

  /** SIGKILL: the page cache survives. */
  kill(id: number): void {
    const machine = this.machine(id);

    this.onEnd();
    machine.process?.clock.kill();
    machine.process?.ended.abort();
    machine.process = undefined;
    machine.disk.kill();
    this.network.kill(machine.peerAddress);
  }

  /** Restarts a node with a release that supports this feature level, by default the latest. */
  async install(id: number, supportedLevel?: number): Promise<void> {
    await this.stop(id);
    this.machine(id).supportedLevel = supportedLevel;
    await this.start(id);
  }

  powerLoss(id: number): void {
    this.kill(id);
    this.machine(id).boots += 1;
    this.machine(id).disk.powerLoss();
  }

  /** A power loss that nobody hears of, and that leaves any part of what was unsynced. */
  pullPlug(id: number, random: FakeRandom): void {
    const machine = this.machine(id);

    this.onEnd();
    machine.unannouncedEnd = machine.process?.ended ?? machine.unannouncedEnd;
    machine.process?.clock.kill();
    machine.process = undefined;
    machine.boots += 1;
    machine.disk.powerLoss(random);
    this.network.vanish(machine.peerAddress);
  }

  /** SIGTERM. */
  async stop(id: number): Promise<void> {
    const { process } = this.machine(id);

    try {
      await process?.node?.close();
    } finally {
      this.killIfRunning(id, process);
    }
  }

  /** Cuts a node off from its peers, but not from clients. */
  isolate(id: number): void {
    this.others(id).forEach((other) =>
      this.network.cut(this.machine(id).peerAddress, this.machine(other).peerAddress),
    );
  }

  /** With `onlyThese`, the client cannot reach the other nodes, as behind a firewall. */
  connect(
    ids = this.ids,
    {
      onlyThese = false,
      timeoutMs = 30_000,
      token = this.adminToken,
      zone = undefined as string | undefined,
    } = {},
  ): Promise<Client> {
    const servers = ids.map((id) => this.machine(id).address);
    const transport = (address: string) =>
      this.openChannel(address, !onlyThese || servers.includes(address), token);

    return openClient({ clock: this.clock, random: this.random, transport }, { servers, timeoutMs, zone });
  }

  openChannel(address: string, isReachable = true, token = this.adminToken): MemoryChannel {
    const channel = new MemoryChannel(
      this.clock,
      address,
      isReachable ? this.endpointAt(address) : undefined,
      token,
    );

    this.channels = [...this.channels.filter((other) => !other.isBroken), channel];

    return channel;
  }

  /** Calls one node's BrokerApi directly, as a thin client would. */
  call(id: number, name: string, request: object, timeoutMs?: number, token = this.adminToken) {
    const ended = sharedAbortController();
    const call = { token, signal: ended.signal, timeoutMs };

    return this.machine(id)
      .process.node.api[name](call, request)
      .finally(() => ended.abort());
  }

  async whenHealthy(): Promise<void> {
    const client = await this.connect();
    let problems;

    await this.untilSettled(async () => ({ problems } = await client.admin.describeCluster()).healthy).catch(
      () => {
        throw new Error(
          `The cluster never became healthy: ${problems.map(({ message }) => message).join(' ')}`,
        );
      },
    );
    await client.close();
  }

  /** One node's own view of a topic, as text. */
  async valuesOn(id: number, topic: string, options = {}): Promise<string[]> {
    const client = await this.connect([id]);
    const values: string[] = [];

    try {
      for await (const message of client.read(topic, { local: true, stopAtEnd: true, ...options })) {
        values.push(String(message.value));
      }
    } finally {
      await client.close();
    }

    return values;
  }

  segmentsOn(id: number): string[] {
    return this.machine(id)
      .disk.paths()
      .filter((path) => /^partitions\/.*\.log$/.test(path));
  }

  journalsOn(id: number): string[] {
    return this.machine(id)
      .disk.paths()
      .filter((path) => path.startsWith('journal/'));
  }

  /** Resolves once every running node's segments hold all that it has acknowledged. */
  async whenDrained(): Promise<void> {
    await this.until(() =>
      this.ids.every((id) => !this.machine(id).process || this.journalsOn(id).length === 0),
    );
  }

  private killIfRunning(id: number, process: Machine['process']): void {
    if (this.machine(id).process === process) {
      this.kill(id);
    }
  }

  private endpointAt(address: string): Endpoint | undefined {
    const { process, link } =
      [...this.machines.values()].find((machine) => machine.address === address) ?? {};

    return (
      process?.node && { api: process.node.api, clock: process.clock, link, ended: process.ended.signal }
    );
  }
}

export function numbers(count: number, first = 0): string[] {
  return Array.from({ length: count }, (_, position) => String(first + position));
}

export async function leaderOf(client: Client, topic: string, partition = 0): Promise<number> {
  return (await client.admin.describeTopic(topic)).partitions[partition].leader;
}

/** Lets a story see whether a promise has settled, without waiting for it. */
export function watch(promise: Promise<unknown>): { isSettled: boolean; promise: Promise<unknown> } {
  const watched = { isSettled: false, promise };
  const note = () => (watched.isSettled = true);

  promise.then(note, note);

  return watched;
}
