// Keeps this node's replicas as the metadata says they should be: opens those placed here, repairs those that
// fail, removes those of deleted topics, and runs retention.

import { Masker } from '../access/masking/masker.js';
import { InvariantError } from '../base/assert.js';
import { messageOf, TowpathError } from '../base/error.js';
import { type GroupId, groupIdOf, METADATA_GROUP, type NodeId, partitionOf, topicIdOf } from '../base/ids.js';
import { Limiter } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import { sleep } from '../base/wait.js';
import type { Env } from '../env/env.js';
import type { Metadata } from '../metadata/metadata.js';
import type { TopicInfo } from '../metadata/state.js';
import { Replica, type ReplicaSpec } from '../partition/replica.js';
import type { GroupHost } from '../replication/host.js';
import type { Meters } from './monitor/meters.js';
import { type Target, targetsOf } from './target.js';

const FOLDER = 'partitions';
const CONCURRENT_DISK_JOBS = 8;
const SWEEP_INTERVAL_MS = SECOND_MS;

/** Long enough to hear whether the others go on without the replica. */
const FIRST_REPAIR_DELAY_MS = 500;

/** A replica that fails again is left for twice as long, up to this. One that then runs this long starts afresh. */
const LONGEST_REPAIR_DELAY_MS = 16 * SECOND_MS;

/** The floor of a replica that once held something, though no one knows what. */
const ANY_ENTRY = { lastIndex: 1, lastTerm: 1 };

/** Such a replica starts at a term that it cannot have reached before, so that readers can tell old offsets from new. */
const TERMS_PER_METADATA_ENTRY = 2 ** 20;

function pathOf(group: GroupId): string {
  return `${FOLDER}/${topicIdOf(group)}-${partitionOf(group)}`;
}

function groupOfFolder(name: string): GroupId | undefined {
  const [topicId, partition] = name.split('-').map(Number);
  const group = groupIdOf(topicId ?? NaN, partition ?? NaN);

  return Number.isSafeInteger(group) && pathOf(group) === `${FOLDER}/${name}` ? group : undefined;
}

export class Replicas {
  private readonly replicas = new Map<GroupId, Replica>();

  /** Why each of these could not be opened. */
  private readonly unopened = new Map<GroupId, unknown>();
  private readonly repairs = new Map<GroupId, { dueMs: number; delayMs: number }>();

  /** Replicas are opened and removed by one pass at a time. */
  private readonly passes = new Limiter(1);

  /** Every group that has a folder on this disk. */
  private readonly stored = new Set<GroupId>();
  private readonly diskJobs = new Limiter(CONCURRENT_DISK_JOBS);
  private readonly strangeFolders: string[] = [];

  constructor(
    private readonly env: Env,
    private readonly self: { readonly nodeId: NodeId; readonly directoryId: string },
    private readonly host: GroupHost,
    private readonly metadata: Metadata,
    private readonly meters: Meters,
  ) {}

  /** The replica, if it is here and running. */
  get(group: GroupId): Replica | undefined {
    const replica = this.replicas.get(group);

    return replica?.group.stopped ? undefined : replica;
  }

  /** The replica, or else an error that sends the caller to another. */
  running(group: GroupId): Replica {
    const replica = this.get(group);

    if (replica === undefined) {
      const cause = this.failures().get(group) ?? 'it is still being opened, or has been deleted';

      throw new TowpathError(
        'NO_LEADER',
        `The partition's replica on node ${this.self.nodeId} is not running: ${cause}`,
      );
    }

    return replica;
  }

  all(): Replica[] {
    return [...this.replicas.values()];
  }

  failures(): Map<GroupId, string> {
    return new Map([...this.faults()].map(([group, cause]) => [group, messageOf(cause)]));
  }

  /** Opens what the node had when it stopped. */
  async load(signal: AbortSignal): Promise<void> {
    const { disk } = this.env;

    await disk.makeDirectory(FOLDER);
    await disk.syncDirectory('');

    const folders = await disk.list(FOLDER);

    for (const name of folders) {
      const group = groupOfFolder(name);

      if (group === undefined) {
        this.strangeFolders.push(name);
      } else {
        this.stored.add(group);
      }
    }

    await this.reconcile(signal);
  }

  /** Follows the metadata until the signal is aborted. */
  async follow(signal: AbortSignal): Promise<void> {
    const { state, group } = this.metadata;

    for (;;) {
      const { version } = state;

      await this.reconcile(signal);
      await group.until(() => state.version !== version, signal);
    }
  }

  /** Runs retention until the signal is aborted. */
  async sweep(signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(this.env.clock, SWEEP_INTERVAL_MS, signal);
      this.metadata.compact();

      for (const replica of this.replicas.values()) {
        replica.followSettings();
        replica.rollIfDue();
        replica.forgetSubscriptions((id) => this.metadata.state.isSubscriptionDeleted(id));
      }

      const due = this.all().filter((replica) => replica.hasExpiredSegments);

      // Retention may have been lengthened while this node was away, so nothing is removed on old settings.
      if (due.length > 0 && !(await this.metadata.refresh(signal)).isStale) {
        due.forEach((replica) => replica.removeExpiredSegments());
      }
    }
  }

  /** Repairs failed replicas until the signal is aborted. */
  async repair(signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(this.env.clock, SWEEP_INTERVAL_MS / 4, signal);

      if (this.faults().size > 0) {
        await this.reconcile(signal);
      }
    }
  }

  /**
   * For a node whose data directory is not the one that it had. A replica that may have no other copy left must not
   * start again from nothing unasked. One of which no peer knew a term is merely new, unless a peer that shares it
   * was wiped too. Finding that out waits for every peer, so it is done only when needed. The metadata must be current.
   */
  async markWiped(findWipedPeers: () => Promise<NodeId[]>): Promise<void> {
    const { votes } = this.host;
    const missing = this.placedHere().filter(({ group }) => !this.stored.has(group));
    const unheardOf = missing.filter(({ group, replicas }) => replicas.length > 1 && !votes.has(group));
    const wipedPeers = unheardOf.length > 0 ? await findWipedPeers() : [];
    const term = this.metadata.group.appliedIndex * TERMS_PER_METADATA_ENTRY;

    for (const { group, replicas } of missing) {
      const isForgotten = !votes.has(group) && replicas.some((node) => wipedPeers.includes(node));

      if (replicas.length === 1 || isForgotten) {
        votes.update(group, { term });
        votes.suspect(group, ANY_ENTRY);
      } else {
        votes.suspect(group);
      }
    }

    return votes.flush();
  }

  /** Names the folders that nothing claims, which are left alone. The metadata must be current. */
  reportUnclaimed(): void {
    const { state } = this.metadata;
    const placed = new Set([METADATA_GROUP, ...this.placedHere().map(({ group }) => group)]);
    const unclaimed = [...this.stored].filter(
      (group) => !placed.has(group) && !state.isDeleted(topicIdOf(group)),
    );

    for (const path of [
      ...this.strangeFolders.map((name) => `${FOLDER}/${name}`),
      ...unclaimed.map(pathOf),
    ]) {
      this.env.logger.warn({ path }, 'No topic claims this folder; it is left alone');
    }

    // A node that asked its peers for their terms also got those of groups that it has no part in.
    for (const group of this.host.votes.groups.filter((id) => !placed.has(id) && !this.stored.has(id))) {
      this.host.votes.forget(group);
    }
  }

  private placedHere(): Target[] {
    const targets = [...this.metadata.state.topicsById.values()].flatMap(targetsOf);

    return targets.filter(({ replicas }) => replicas.includes(this.self.nodeId));
  }

  private faults(): Map<GroupId, unknown> {
    const stopped = this.all().flatMap(({ group }) =>
      group.stopped ? [[group.id, group.stopped.cause ?? group.stopped] as const] : [],
    );

    return new Map([...stopped, ...this.unopened]);
  }

  private reconcile(signal: AbortSignal): Promise<void> {
    return this.passes.run(async () => {
      const { state } = this.metadata;
      const deleted = [...this.stored].filter((group) => state.isDeleted(topicIdOf(group)));

      // Until the cluster knows this directory, the node cannot tell a new replica from one that it has lost.
      const isKnown = state.nodes.get(this.self.nodeId)?.directoryId === this.self.directoryId;
      const faults = this.faults();
      const due = (isKnown ? this.placedHere() : []).filter(({ group }) =>
        faults.has(group) ? this.takeRepairTurn(group, faults.get(group)) : !this.replicas.has(group),
      );
      const jobs = [
        ...deleted.map((group) => () => this.destroy(group)),
        ...due.map((target) => () => this.open(target)),
      ];

      this.replicas.forEach((replica) => replica.followSettings());
      await Promise.all(
        jobs.map((job) => this.diskJobs.run(async () => (signal.aborted ? undefined : job()))),
      );
    });
  }

  /** A broken invariant is a fault of ours and not of the disk, so that replica stays stopped for all to see. */
  private takeRepairTurn(group: GroupId, cause: unknown): boolean {
    const nowMs = this.env.clock.monotonicMs();
    const turn = this.repairs.get(group);

    if (turn === undefined || nowMs - turn.dueMs > LONGEST_REPAIR_DELAY_MS) {
      this.repairs.set(group, { dueMs: nowMs + FIRST_REPAIR_DELAY_MS, delayMs: FIRST_REPAIR_DELAY_MS });

      return false;
    }

    if (cause instanceof InvariantError || nowMs < turn.dueMs) {
      return false;
    }

    turn.delayMs = Math.min(2 * turn.delayMs, LONGEST_REPAIR_DELAY_MS);
    turn.dueMs = nowMs + turn.delayMs;

    return true;
  }

  private async open({ topic, partition, group: id, replicas: founders }: Target): Promise<void> {
    let latest = topic;

    // A replica outlives its topic for a moment.
    const currentTopic = (): TopicInfo => (latest = this.metadata.state.topicsById.get(topic.id) ?? latest);

    this.stored.add(id);

    try {
      const spec: ReplicaSpec = {
        id,
        path: pathOf(id),
        founders,
        topic: currentTopic,
        maskOf: (names) => new Masker(names),
        onAppend: ({ recordCount, bytes }) => this.meters.noteAppend(topic.id, recordCount, bytes.length),
      };

      this.replicas.set(id, await Replica.open(this.env, this.host, spec));
      this.unopened.delete(id);
    } catch (error) {
      this.unopened.set(id, error);
      this.env.logger.error({ topic: topic.name, partition, err: error }, 'A replica cannot be opened');
    }
  }

  private async destroy(group: GroupId): Promise<void> {
    this.replicas.delete(group);
    this.unopened.delete(group);
    this.repairs.delete(group);

    try {
      await this.host.destroy(group, pathOf(group));
      this.stored.delete(group);
    } catch (error) {
      this.env.logger.error(
        { path: pathOf(group), err: error },
        "A deleted topic's folder cannot be removed",
      );
    }
  }
}
