// Keeps this node's replicas as the metadata says they should be: opens those placed here, repairs those that
// fail, and removes those that were deleted or have moved away.

import { present } from '../../base/assert.js';
import { messageOf, TowpathError } from '../../base/error.js';
import {
  type GroupId,
  METADATA_GROUP,
  type NodeId,
  partitionOf,
  randomNonce,
  topicIdOf,
} from '../../base/ids.js';
import { endFromWire } from '../../base/log-end.js';
import { Limiter } from '../../base/scheduling.js';
import { GROUPS_TOPIC } from '../../base/topic-name.js';
import { Condition, msUntilBeat, sleep } from '../../base/wait.js';
import type { NodeEnv } from '../../env/env.js';
import type { Changes } from '../../metadata/changes.js';
import { followMetadata } from '../../metadata/follow.js';
import type { Metadata } from '../../metadata/metadata.js';
import { destinationOf, foundersOf, holdersOf, type Placement } from '../../metadata/cluster/placement.js';
import { groupsOf, type TopicInfo } from '../../metadata/state.js';
import { Replica, type ReplicaPeers, type ReplicaSpec } from '../../partition/replica.js';
import { Unpacker } from '../../partition/unpacker.js';
import type { Accounts } from '../../quota/accounts.js';
import type { GroupHost } from '../../replication/host.js';
import { markFloor } from '../../storage/floor-mark.js';
import type { Meters } from '../monitor/meters.js';
import { allTargets, type Target, targetOf } from '../target.js';
import { NodeCleanings } from './cleanings.js';
import type { DiskGuard } from './disk-guard.js';
import { Maskers } from './maskers.js';
import { RepairSchedule } from './repair-schedule.js';
import { findReplicaFolders, folderOf } from './replica-folders.js';

const CONCURRENT_DISK_JOBS = 8;

/** New replicas that open together share their wake-ups, votes and first writes. Storage bounds their fsyncs. */
const CONCURRENT_CREATIONS = 64;
const REPAIR_INTERVAL_MS = 250;

type Job = () => Promise<void>;

export class Replicas {
  readonly unpacker: Unpacker;
  readonly cleanings: NodeCleanings;

  private readonly replicas = new Map<GroupId, Replica>();

  /** Why each of these could not be opened. */
  private readonly unopened = new Map<GroupId, unknown>();
  private readonly tried = new Condition();
  private readonly repairs: RepairSchedule;
  private readonly maskers: Maskers;

  /** Replicas are opened and removed by one pass at a time. */
  private readonly passes = new Limiter(1);

  /** Every group that has a folder on this disk. */
  private readonly stored = new Set<GroupId>();
  private readonly diskJobs = new Limiter(CONCURRENT_DISK_JOBS);
  private readonly creations = new Limiter(CONCURRENT_CREATIONS);
  private strangeFolders: readonly string[] = [];

  /** The folders that could not be removed. Every pass tries again. */
  private readonly unremoved = new Set<GroupId>();

  /** The replicas that have been stopped because they moved away. Each stop has a token of its own. */
  private readonly retired = new Map<GroupId, symbol>();

  /**
   * Until the metadata has been current, it may be replaying a past in which this node held a replica that it has
   * since removed. Made again from that, the replica would have no floor.
   */
  private mayCreate = false;

  constructor(
    private readonly env: NodeEnv,
    private readonly self: { readonly nodeId: NodeId; readonly directoryId: string },
    private readonly host: GroupHost,
    private readonly metadata: Metadata,
    private readonly meters: Meters,
    private readonly accounts: Accounts,
    private readonly diskGuard: DiskGuard,
    private readonly peersOf: (group: GroupId) => ReplicaPeers,
  ) {
    this.repairs = new RepairSchedule(env.clock);
    this.maskers = new Maskers(env.clock, env.batchWorker);
    this.unpacker = new Unpacker(env.batchWorker);
    this.cleanings = new NodeCleanings(env.clock, () => this.appliedCount);
  }

  /** The replica, if it is here and running. A newcomer counts once it votes, as it may be far behind until then. */
  get(id: GroupId): Replica | undefined {
    const { nodeId } = this.self;
    const replica = this.opened(id);
    const votes = (): boolean =>
      replica?.group.standing === 'sound' && replica.group.membership.voters.includes(nodeId);

    return this.metadata.state.placementOf(id)?.move?.newcomers.includes(nodeId) && !votes()
      ? undefined
      : replica;
  }

  /** The same, for newcomers too. */
  opened(id: GroupId): Replica | undefined {
    const replica = this.replicas.get(id);

    return replica?.group.stopped ? undefined : replica;
  }

  /** The replica, or else an error that sends the caller to another. */
  running(group: GroupId, replica = this.get(group)): Replica {
    if (replica === undefined) {
      const fault = this.faultOf(group);
      const cause = fault === undefined ? 'it is still being opened or filled, or is gone' : messageOf(fault);

      throw new TowpathError(
        'NO_LEADER',
        `The partition's replica on node ${this.self.nodeId} is not running: ${cause}`,
      );
    }

    return replica;
  }

  /** Waits while a replica that is placed here has yet to be tried. */
  async untilOpened(id: GroupId, signal: AbortSignal): Promise<Replica | undefined> {
    const isAwaited = (): boolean =>
      this.isPlacedHere(id) && !this.replicas.has(id) && !this.unopened.has(id);

    await this.tried.until(() => !isAwaited(), signal);

    return this.get(id);
  }

  all(): Replica[] {
    return [...this.replicas.values()];
  }

  /** 0 if there is no record. */
  get newestAppendTimeMs(): number {
    return this.all()
      .flatMap(({ group }) => group.log.segments)
      .reduce((newestMs, { summary }) => Math.max(newestMs, summary.lastAppendTimeMs), 0);
  }

  failures(): Map<GroupId, string> {
    return new Map([...this.faults()].map(([group, cause]) => [group, messageOf(cause)]));
  }

  /** Opens what the node had when it stopped. */
  async load(signal: AbortSignal): Promise<void> {
    const { groups, strangers } = await findReplicaFolders(this.env.disk);

    groups.forEach((group) => this.stored.add(group));
    this.strangeFolders = strangers;
    await this.reconcile(signal);
  }

  /** Call once the metadata has been current, and any loss of this node's has been marked. */
  startCreating(signal: AbortSignal): Promise<void> {
    this.mayCreate = true;

    return this.reconcile(signal);
  }

  /** The partitions that should have a replica here, and have no folder. */
  missing(): Target[] {
    return this.placedHere().filter(({ group }) => !this.stored.has(group));
  }

  /** Begins a replica's folder with the floor that the vote table has for it. */
  async startFolder(group: GroupId): Promise<void> {
    await markFloor(this.env.disk, folderOf(group), this.host.votes.get(group).floor);
    this.stored.add(group);
  }

  /** Follows the metadata until the signal is aborted. */
  follow(signal: AbortSignal): Promise<void> {
    const onChange = ({ isWhole, topics }: Changes): Promise<void> =>
      this.reconcile(signal, isWhole ? undefined : [...topics.values()].flatMap(groupsOf));

    return followMetadata(this.env.clock, this.metadata, { onChange }, signal);
  }

  /** Repairs failed replicas until the signal is aborted. */
  async repair(signal: AbortSignal): Promise<void> {
    const { clock } = this.env;

    for (;;) {
      await sleep(clock, msUntilBeat(clock, REPAIR_INTERVAL_MS), signal);

      const failed = [...this.faults().keys()];

      if (failed.length > 0) {
        await this.reconcile(signal, failed);
      }
    }
  }

  /** Resolves once the replicas are as the current metadata says, or rejects with an error that may pass. */
  async settle(signal: AbortSignal): Promise<void> {
    await this.metadata.becomeCurrent(signal);
    await this.reconcile(signal);
    await this.removeLeftovers(signal);

    if (!this.mayCreate || this.leftovers().length > 0) {
      throw new TowpathError(
        'UNAVAILABLE',
        `Node ${this.self.nodeId} is still putting its replicas in order.`,
      );
    }
  }

  /** Names the folders that nothing claims, which are left alone. The metadata must be current. */
  reportUnclaimed(): void {
    const { state } = this.metadata;
    const placed = new Set([METADATA_GROUP, ...this.placedHere().map(({ group }) => group)]);
    const unclaimed = [...this.stored].filter(
      (group) => !placed.has(group) && !state.isDeleted(topicIdOf(group)) && !this.hasMovedAway(group),
    );

    for (const path of [...this.strangeFolders, ...unclaimed.map(folderOf)]) {
      this.env.logger.warn({ path }, 'No topic claims this folder; it is left alone');
    }

    // A node that asked its peers for their terms also got those of groups that it has no part in.
    for (const group of this.host.votes.groups.filter((id) => !placed.has(id) && !this.stored.has(id))) {
      this.host.votes.forget(group);
    }
  }

  /** It changes whenever a replica here, leader or follower, takes a record. */
  private get appliedCount(): number {
    return this.all().reduce((total, { group }) => total + group.endOffset, 0);
  }

  private placedHere(): Target[] {
    return allTargets(this.metadata.state).filter(({ group }) => this.isPlacedHere(group));
  }

  private isPlacedHere(group: GroupId): boolean {
    const placement = this.metadata.state.placementOf(group);

    return placement !== undefined && holdersOf(placement).includes(this.self.nodeId);
  }

  private hasMovedAway(group: GroupId): boolean {
    return this.metadata.state.placementOf(group)?.floor !== undefined && !this.isPlacedHere(group);
  }

  private leftovers(): GroupId[] {
    return [...this.stored].filter((group) => this.hasMovedAway(group));
  }

  private faultOf(id: GroupId): unknown {
    const stopped = this.replicas.get(id)?.group.stopped;

    return this.unopened.get(id) ?? stopped?.cause ?? stopped;
  }

  private faults(): Map<GroupId, unknown> {
    const stopped = this.all().filter(({ group }) => group.stopped);
    const ids = [...stopped.map(({ group }) => group.id), ...this.unopened.keys()];

    return new Map(ids.map((id) => [id, this.faultOf(id)]));
  }

  /** Looks at these groups, or else at all. */
  private reconcile(signal: AbortSignal, groups?: readonly GroupId[]): Promise<void> {
    return this.passes.run(() => {
      const { topicsById } = this.metadata.state;
      const due = new Set([
        ...this.unremoved,
        ...(groups ?? [...this.stored, ...[...topicsById.values()].flatMap(groupsOf)]),
      ]);

      this.unremoved.clear();

      for (const group of due) {
        this.replicas.get(group)?.followSettings();
        this.replicas.get(group)?.group.followWanted();
      }

      return this.runJobs(signal, [...due], (group) => this.jobFor(group));
    });
  }

  /** What brings the group's replica here in line with the metadata, if anything is to be done now. */
  private jobFor(group: GroupId): Job | undefined {
    const { state } = this.metadata;
    const isStored = this.stored.has(group);

    if (isStored && state.isDeleted(topicIdOf(group))) {
      return () => this.destroy(group);
    }

    if (isStored && this.hasMovedAway(group)) {
      return this.retired.has(group) ? undefined : () => this.retire(group);
    }

    // Until the cluster knows this directory, the node cannot tell a new replica from one that it has lost.
    const isKnown = state.nodes.get(this.self.nodeId)?.directoryId === this.self.directoryId;

    if (!isKnown || !this.isPlacedHere(group)) {
      return undefined;
    }

    const target = targetOf(
      present(state.topicsById.get(topicIdOf(group)), 'a placement has a topic'),
      partitionOf(group),
    );
    const fault = this.faultOf(group);
    const isDue =
      fault === undefined
        ? !this.replicas.has(group) && (this.mayCreate || isStored)
        : this.repairs.takeTurn(group, fault);

    return isDue ? () => this.open(target) : undefined;
  }

  /**
   * What a replica has acknowledged must stay, and this node may be late to hear that it has been given the partition
   * again. So a replica is removed only if it was stopped before the metadata was found current, and still is.
   */
  async removeLeftovers(signal: AbortSignal): Promise<void> {
    const stopped = [...this.retired];

    if (stopped.length === 0 || (await this.metadata.refresh(signal)).isStale) {
      return;
    }

    await this.passes.run(async () => {
      const due = stopped.flatMap(([group, token]) =>
        this.retired.get(group) === token && this.hasMovedAway(group) ? group : [],
      );

      await this.runJobs(signal, due, (group) => () => this.destroy(group));
    });
  }

  private async runJobs(
    signal: AbortSignal,
    groups: readonly GroupId[],
    jobFor: (group: GroupId) => Job | undefined,
  ): Promise<void> {
    await Promise.all(
      groups.flatMap((group) => {
        const job = jobFor(group);
        const turns = this.stored.has(group) ? this.diskJobs : this.creations;

        return job === undefined ? [] : turns.run(async () => (signal.aborted ? undefined : job()));
      }),
    );
  }

  private async open({ topic, partition, group: id, placement }: Target): Promise<void> {
    let latest = topic;

    // A replica outlives its topic for a moment.
    const currentTopic = (): TopicInfo => (latest = this.metadata.state.topicsById.get(topic.id) ?? latest);
    const placed = (): Placement => currentTopic().placements[partition] ?? placement;
    const spec: ReplicaSpec = {
      ...this.peersOf(id),
      id,
      path: folderOf(id),
      founders: foundersOf(placement),
      firstOffset: Number(topic.stored.firstOffsets[partition] ?? 0),
      wanted: () => ({ voters: destinationOf(placed()), learners: [], epoch: placed().epoch }),
      placedOn: () => holdersOf(placed()),
      topic: currentTopic,
      maskers: this.maskers,
      unpacker: this.unpacker,
      cleanings: this.cleanings,
      hasRoom: () => this.diskGuard.hasRoomForUpkeep,
      markersTakeOffsets: topic.name !== GROUPS_TOPIC,
      onAppend: ({ recordCount, bytes }) => {
        this.meters.noteAppend(topic.id, recordCount, bytes.length);
        this.accounts.ofTopic(currentTopic()).storedBytes += bytes.length;
      },
      checkHasStorage: () => this.accounts.ofTopic(currentTopic()).checkHasStorage(),
      checkIsOpen: () => this.metadata.state.checkIsOpen(),
      featureLevel: () => this.metadata.state.featureLevel,
      drawNonce: () => randomNonce(this.env.random),
    };

    this.retired.delete(id);

    try {
      if (!this.stored.has(id)) {
        await this.storeFloor(id);
        await this.startFolder(id);
      }

      this.replicas.set(id, await Replica.open(this.env, this.host, spec));
      this.unopened.delete(id);
    } catch (error) {
      this.unopened.set(id, error);
      this.env.logger.error({ topic: topic.name, partition, err: error }, 'A replica cannot be opened');
    }

    this.tried.notify();
  }

  /** Old configurations in other logs may name this node as a voter, though it has nothing of what it then held. */
  private async storeFloor(group: GroupId): Promise<void> {
    const floor = this.metadata.state.placementOf(group)?.floor;

    if (floor !== undefined) {
      this.host.votes.suspect(group, endFromWire(floor));
      await this.host.votes.flush();
    }
  }

  private async close(group: GroupId): Promise<void> {
    await this.host.stop(group);
    this.replicas.delete(group);
    this.unopened.delete(group);
    this.repairs.forget(group);
  }

  private async retire(group: GroupId): Promise<void> {
    await this.close(group);
    this.retired.set(group, Symbol());
  }

  private async destroy(group: GroupId): Promise<void> {
    try {
      await this.close(group);

      // A crash may leave part of the folder.
      await this.storeFloor(group);
      await this.host.destroy(group, folderOf(group));
      this.stored.delete(group);
      this.retired.delete(group);
    } catch (error) {
      this.env.logger.error({ path: folderOf(group), err: error }, "A replica's folder cannot be removed");
      this.unremoved.add(group);
    }
  }
}
