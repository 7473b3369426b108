// The faults of a chaos run. Each is undone before the next begins, though the cluster need not have recovered.
// None goes beyond what Towpath promises to survive, so the run declares no excuses.

import { setTimeout as pause } from 'node:timers/promises';
import { eventually, type ProcessCluster } from '../e2e/process-cluster.js';
import type { FakeRandom } from '../sim/fake-random.js';
import type { Damage, FileKind, Harm } from './damage.js';
import type { NodeLogs } from './node-logs.js';
import type { PeerLinks } from './peer-links.js';
import type { SmallDisk } from './small-disk.js';
import type { Supervisor } from './supervisor.js';
import type { Lane } from './topics.js';
import type { Workload } from './workload.js';

const FAILOVER_LIMIT_MS = 30_000;

/** Time for a node to meet the harm to its disk, and for the supervisor to see that it has exited. */
const EXIT_GRACE_MS = 5000;

/** Both are measured from the start of the fault, and are for the slowest partition that the node led. */
export interface Stall {
  readonly fault: 'frozen' | 'cut-off';
  readonly newLeaderMs: number;
  readonly firstWriteMs: number;
}

export interface FaultParts {
  readonly cluster: ProcessCluster;

  /** The founders that may be stopped or damaged. */
  readonly mortals: number[];
  readonly supervisor: Supervisor;
  readonly links: PeerLinks;
  readonly damage: Damage;
  readonly smallDisk: SmallDisk | undefined;
  readonly logs: NodeLogs;
  readonly workload: Workload;
  readonly random: FakeRandom;
  readonly note: (text: string) => void;
}

export class Faults {
  readonly stalls: Stall[] = [];

  /** A fault resolves with false if it found nothing to act on. */
  readonly byName: Record<string, () => Promise<boolean | void>> = {
    'kill one': () => this.restart([this.anyMortal()], 'SIGKILL'),
    'kill all': () => this.restart(this.parts.mortals, 'SIGKILL'),
    'terminate one': () => this.restart([this.anyMortal()], 'SIGTERM'),
    'freeze a leader': () => this.freezeLeader(),
    'cut off a leader': () => this.cutOffLeader(),
    'reset links': () => this.resetLinks(),
    'silence one way': () => this.silenceOneWay(),
    'flip a bit in a segment': () => this.harmStopped('segment', 'flip'),
    'flip a bit under a running node': () => this.harmRunning(),
    'truncate a segment': () => this.harmStopped('segment', 'truncate'),
    'damage an index': () => this.harmStopped('index'),
    'damage a checkpoint': () => this.harmStopped('checkpoint'),
    'damage vote files': () => this.harmStopped('votes'),
    'damage the journal': () => this.harmStopped('journal'),
    'wipe a directory': () => this.wipe(),
    'grow and shrink': () => this.growAndShrink(),
  };

  /** By node: when its disk was last being filled or damaged. Infinity while it is being filled. */
  private readonly diskHarmedMs = new Map<number, number>();
  private highestId: number;

  constructor(private readonly parts: FaultParts) {
    const { cluster, smallDisk } = parts;

    this.highestId = Math.max(...cluster.ids);

    if (smallDisk !== undefined) {
      this.byName['fill a disk'] = () => this.fillDisk(smallDisk);
    }
  }

  /** Whether the node has cause to exit by itself. Damage to its metadata may be met only by a later scrub. */
  explainsExit(node: number): boolean {
    const isJustHarmed = Date.now() <= (this.diskHarmedMs.get(node) ?? -Infinity) + EXIT_GRACE_MS;

    return isJustHarmed || this.parts.damage.hasWoundIn(node, 'metadata');
  }

  private anyNode(): number {
    return this.parts.random.pick(this.parts.cluster.ids);
  }

  private anyMortal(): number {
    return this.parts.random.pick(this.parts.mortals);
  }

  private othersThan(node: number): number[] {
    return this.parts.cluster.ids.filter((id) => id !== node);
  }

  private linger(leastMs: number, mostMs: number): Promise<void> {
    return pause(this.parts.random.between(leastMs, mostMs));
  }

  private restart(nodes: number[], signal: 'SIGKILL' | 'SIGTERM'): Promise<void> {
    this.parts.note(`${signal} to ${nodes.join(', ')}`);

    return this.parts.supervisor.whileDown(nodes, signal, () => this.linger(0, 1500));
  }

  private async freezeLeader(): Promise<void> {
    const { cluster } = this.parts;
    const node = await this.outlastLeader('frozen', (leader) => cluster.signal(leader, 'SIGSTOP'));

    cluster.signal(node, 'SIGCONT');
  }

  /** Clients can still reach it. */
  private async cutOffLeader(): Promise<void> {
    const { links } = this.parts;

    await this.outlastLeader('cut-off', (leader) => {
      for (const other of this.othersThan(leader)) {
        links.silence(leader, other);
        links.silence(other, leader);
      }
    });
    links.mend();
  }

  /** Disables a leader, and waits until its partitions take writes without it. Returns the node. */
  private async outlastLeader(fault: Stall['fault'], disable: (node: number) => void): Promise<number> {
    const { cluster, damage, logs, random, note } = this.parts;
    const isWounded = ({ folder }: Lane): boolean => cluster.ids.some((id) => damage.hasWoundIn(id, folder));

    await damage.openWounds();

    // Synchronous replication waits for the missing node by design. So does a partition whose damage comes to light
    // meanwhile, since a suspect's vote makes no majority.
    const lanes = this.parts.workload.lanes.filter(
      (lane) => !lane.settings.syncReplication && !isWounded(lane),
    );
    const leaderOf = ({ folder }: Lane): number | undefined => logs.latestElection(folder)?.node;

    await cluster.whenHealthy();
    await whenWritten(lanes, Date.now());

    const node = leaderOf(random.pick(lanes)) as number;
    const led = lanes.filter((lane) => leaderOf(lane) === node);
    const startMs = Date.now();

    note(`node ${node} is ${fault}, and led ${led.map(({ folder }) => folder).join(', ')}`);
    disable(node);
    await eventually(() => led.every((lane) => leaderOf(lane) !== node), FAILOVER_LIMIT_MS);

    const electedMs = led.map(({ folder }) => logs.latestElection(folder)?.atMs as number);
    const newLeaderMs = Math.max(...electedMs) - startMs;
    const firstWriteMs = (await whenWritten(led, startMs)) - startMs;

    this.stalls.push({ fault, newLeaderMs, firstWriteMs });
    note(`new leaders after ${newLeaderMs} ms, writes after ${firstWriteMs} ms`);
    await this.linger(0, 1500);

    return node;
  }

  private async resetLinks(): Promise<void> {
    for (let resets = this.parts.random.between(2, 8); resets > 0; resets -= 1) {
      this.parts.links.reset(this.anyNode());
      await this.linger(10, 200);
    }
  }

  /** A node is made deaf or mute, to one peer or to both. */
  private async silenceOneWay(): Promise<void> {
    const { links, random, note } = this.parts;
    const node = this.anyNode();
    const isMute = random.oneIn(2);

    for (const other of random.shuffled(this.othersThan(node)).slice(random.below(2))) {
      const [from, to] = isMute ? [node, other] : [other, node];

      note(`nothing passes from ${from} to ${to}`);
      links.silence(from, to);
    }

    await this.linger(1500, 4000);
    links.mend();
  }

  /** Health shows that the last node to be damaged is whole again, as far as it knows. */
  private async nodeToDamage(): Promise<number> {
    await this.parts.cluster.whenHealthy();

    return this.parts.damage.chooseNode(this.parts.mortals);
  }

  private async harm(node: number, kind: FileKind, harm: Harm): Promise<boolean> {
    const done = await this.parts.damage.harm(node, kind, harm);

    this.parts.note(`node ${node}: ${done ?? `no ${kind} to damage`}`);

    if (done !== undefined) {
      this.diskHarmedMs.set(node, Date.now());
    }

    return done !== undefined;
  }

  private async harmStopped(kind: FileKind, given?: Harm): Promise<boolean> {
    const { supervisor, random } = this.parts;
    const harm = given ?? random.pick<Harm>(['flip', 'truncate']);
    const node = await this.nodeToDamage();
    let isDone = false;

    await supervisor.whileDown([node], random.oneIn(3) ? 'SIGTERM' : 'SIGKILL', async () => {
      isDone = await this.harm(node, kind, harm);
    });

    return isDone;
  }

  /** Readers then pass over all that the node holds, so that one may meet the damage before the scrub does. */
  private async harmRunning(): Promise<boolean> {
    const node = await this.nodeToDamage();
    const isDone = await this.harm(node, 'segment', 'flip');

    await this.parts.workload.readAllThrough(node);

    return isDone;
  }

  private async wipe(): Promise<void> {
    const { supervisor, damage, note } = this.parts;
    const node = await this.nodeToDamage();

    note(`node ${node} is wiped`);
    await supervisor.whileDown([node], 'SIGKILL', () => damage.wipe(node));
  }

  /** A new node gets its share of the replicas, while some node is killed, and then is removed. */
  private async growAndShrink(): Promise<void> {
    const { cluster, supervisor, logs, mortals, random, note } = this.parts;
    const client = await cluster.connect();
    const newcomer = this.highestId + 1;

    this.highestId = newcomer;
    await cluster.whenHealthy();
    await cluster.join(newcomer, this.anyNode());
    await eventually(() => cluster.log(newcomer).includes('Joined the cluster'));

    const moves = await eventually(async () => {
      await cluster.whenHealthy();

      const begun = await client.admin.rebalanceCluster();

      return begun.some(({ to }) => to.includes(newcomer)) ? begun : undefined;
    });

    note(`node ${newcomer} has joined, and ${moves.length} partitions move`);
    await this.linger(0, 100);
    note(`${(await client.admin.describeCluster()).moveCount} of them are still under way`);
    await this.restart([random.pick([...mortals, newcomer])], 'SIGKILL');
    await cluster.whenHealthy();

    note(`node ${newcomer} is removed`);
    supervisor.release(newcomer);
    await client.admin.removeNode(newcomer);

    if ((await cluster.whenEnded(newcomer)) !== 0) {
      throw new Error(`Node ${newcomer} failed while it was being removed.`);
    }

    logs.catchUp();
    await cluster.forget(newcomer);
    await client.close();
  }

  /** The disk fills slowly enough for the guard, or at a stroke. Either way, no byte is left in the end. */
  private async fillDisk(disk: SmallDisk): Promise<void> {
    const { random, note } = this.parts;

    this.diskHarmedMs.set(disk.node, Infinity);

    if (random.oneIn(2)) {
      note(`node ${disk.node} is low on space`);
      await disk.fill(0.05);
      await this.linger(300, 600);
    }

    note(`node ${disk.node} has no space`);
    await disk.fill(0);
    await this.linger(1000, 2000);

    if (random.oneIn(2)) {
      await this.restart([disk.node], 'SIGKILL');
      await this.linger(1500, 2500);
    }

    await disk.free();
    this.diskHarmedMs.set(disk.node, Date.now());
  }
}

/** Waits until each partition has promised a write that was sent after this time. Returns when the last did. */
export async function whenWritten(lanes: readonly Lane[], afterMs: number): Promise<number> {
  const firstOf = ({ promises }: Lane) => promises.find(({ sentMs }) => sentMs > afterMs);

  await eventually(() => {
    const stalled = lanes.find(({ promises }) => (promises.at(-1)?.sentMs ?? 0) <= afterMs);

    if (stalled !== undefined) {
      throw new Error(`${stalled.topic}/${stalled.partition} takes no writes.`);
    }

    return true;
  });

  return Math.max(...lanes.map((lane) => firstOf(lane)?.endedMs as number));
}
