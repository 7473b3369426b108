// The consumer groups of one partition of `__groups`, on its leader and for one term: whose each is, and what is stored.
//
// Offsets and generations are entries of that partition's log, flushed on a majority before they are answered.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { type GroupId, topicIdOf } from '../base/ids.js';
import { DAY_MS, MIB, MINUTE_MS, SECOND_MS } from '../base/units.js';
import { every } from '../base/wait.js';
import type { Timer } from '../env/clock.js';
import type { NodeEnv } from '../env/env.js';
import {
  type CommittedOffset,
  type ConsumerGroupChange,
  ConsumerGroupChangeSchema,
} from '../gen/towpath/internal/v1/partition_pb.js';
import type { MetadataState } from '../metadata/state.js';
import { type StoredGroup, weightOfGeneration, weightOfOffset } from '../partition/group-table.js';
import type { Replica } from '../partition/replica.js';
import { commandEntry } from '../partition/state.js';
import { ConsumerGroup } from './consumer-group.js';
import { weightOf } from './member.js';
import type { GenerationClaim, Join, JoinOutcome, Refusal } from './protocol.js';
import { StagedOffsets, type Stager } from './staged-offsets.js';

const MIN_SESSION_MS = SECOND_MS;
const MAX_SESSION_MS = 30 * MINUTE_MS;

/** A timer cannot wait much longer. */
const MAX_REBALANCE_MS = 24 * DAY_MS;

/** For the groups that are stored, and again for the members in memory. */
const MAX_BYTES = 32 * MIB;
const MAX_LIVE_GROUPS = 2500;

/** A group's offsets are one piece of a checkpoint. */
const MAX_GROUP_OFFSET_BYTES = 4 * MIB;

/** Offsets do not expire. Only when the room for them is nearly used up do those of groups that are this long unused go. */
const UNUSED_MS = 7 * DAY_MS;
const CROWDED_BYTES = MAX_BYTES * 0.9;

/** A group that has neither members nor offsets is forgotten after this. */
const BARE_MS = 10 * MINUTE_MS;

export interface Requester {
  readonly principalId: number;
  readonly isAdmin: boolean;
}

type Change = Omit<
  MessageInitShape<typeof ConsumerGroupChangeSchema>,
  '$typeName' | 'name' | 'ownerId' | 'timeMs'
>;

/** A group with members, or with something on its way to the log. */
interface Live {
  readonly group: ConsumerGroup;
  ownerId: number;
  weight: number;
  unfinished: number;
}

export class Coordinator {
  private readonly live = new Map<string, Live>();
  private readonly staged: StagedOffsets;
  private readonly sweeps: Timer;

  constructor(
    private readonly env: Pick<NodeEnv, 'clock' | 'random'>,
    private readonly state: MetadataState,
    private readonly replica: Replica,
    private readonly term: number,
  ) {
    this.staged = new StagedOffsets(replica);
    this.sweeps = every(env.clock, MINUTE_MS, () => this.sweep());

    for (const { name, generation } of this.stored.values()) {
      if (generation?.members.length) {
        this.open(name);
      }
    }
  }

  get isCurrent(): boolean {
    return this.replica.group.decidingTerm === this.term;
  }

  get names(): string[] {
    return [...new Set([...this.stored.keys(), ...this.live.keys()])];
  }

  /** A group belongs to the principal that first used it, for as long as that exists. An admin may use any. */
  allows({ principalId, isAdmin }: Requester, name: string): boolean {
    return isAdmin || [0, principalId].includes(this.ownerOf(name));
  }

  /** 0 for none. */
  ownerOf(name: string): number {
    const ownerId = (this.live.get(name) ?? this.stored.get(name))?.ownerId ?? 0;

    return this.state.access.principalsById.has(ownerId) ? ownerId : 0;
  }

  /** Nothing if there is no such group. One without members is only to be looked at. */
  groupOf(name: string): ConsumerGroup | undefined {
    return this.live.get(name)?.group ?? (this.stored.has(name) ? this.load(name) : undefined);
  }

  /** As committed, less those of deleted topics. */
  offsetsOf(name: string): CommittedOffset[] {
    return [...(this.stored.get(name)?.offsets.values() ?? [])].filter(
      (offset) => !this.isOfDeletedTopic(offset),
    );
  }

  /** The partitions whose offsets an open transaction may still change. */
  unstableOf(name: string): ReadonlySet<GroupId> {
    return this.staged.partitionsOf(name);
  }

  /** Resolves with nothing once all that was committed before the call can be seen here. */
  async catchUp(signal: AbortSignal): Promise<Refusal | undefined> {
    const freshness = await this.replica.group.catchUp(signal).catch(() => 'stale');

    return freshness === 'stale' || !this.isCurrent ? 'NOT_COORDINATOR' : undefined;
  }

  async join({ principalId }: Requester, name: string, join: Join): Promise<JoinOutcome> {
    const known = this.live.get(name)?.group.members.get(join.memberId);
    const grownBytes = weightOf(join) - (known === undefined ? 0 : weightOf(known.profile));
    const liveBytes = [...this.live.values()].reduce((total, { weight }) => total + weight, grownBytes);
    const isFull = liveBytes > MAX_BYTES || (!this.live.has(name) && this.live.size >= MAX_LIVE_GROUPS);

    if (join.sessionTimeoutMs < MIN_SESSION_MS || join.sessionTimeoutMs > MAX_SESSION_MS) {
      return 'INVALID_SESSION_TIMEOUT';
    }

    if (isFull && grownBytes > 0) {
      return 'GROUP_MAX_SIZE_REACHED';
    }

    return this.use(name, principalId, (live) => {
      const rebalanceTimeoutMs = Math.min(Math.max(join.rebalanceTimeoutMs, 0), MAX_REBALANCE_MS);
      const protocols = join.protocols.map((each) => ({ ...each, metadata: Uint8Array.from(each.metadata) }));
      const outcome = live.group.join({ ...join, rebalanceTimeoutMs, protocols });

      live.weight = live.group.weight;

      return outcome;
    });
  }

  /** An admin who only sets a group's offsets does not take it from the application that is to use it. */
  commit(
    { principalId, isAdmin }: Requester,
    name: string,
    claim: GenerationClaim,
    offsets: readonly CommittedOffset[],
  ): Promise<Refusal | undefined> {
    return this.use(name, isAdmin ? 0 : principalId, ({ group }) => {
      const refusal = group.whyNotCommit(claim) ?? this.whyNoRoom(name, offsets);

      return refusal ?? (offsets.length === 0 ? undefined : this.append(name, { offsets: [...offsets] }));
    });
  }

  /** The same within a transaction. It throws what the transaction's coordinator or the log refuses. */
  stage(
    { principalId, isAdmin }: Requester,
    name: string,
    claim: GenerationClaim & Stager,
    offsets: readonly CommittedOffset[],
  ): Promise<Refusal | undefined> {
    return this.use(name, isAdmin ? 0 : principalId, async ({ group }) => {
      const refusal =
        group.whyNotStage(claim) ??
        (this.staged.hasRoomFor(offsets) ? this.whyNoRoom(name, offsets) : 'INVALID_COMMIT_OFFSET_SIZE');

      if (refusal === undefined && offsets.length > 0) {
        await this.staged.add(claim, this.changeOf(name, { offsets: [...offsets] }));
      }

      return refusal;
    });
  }

  async removeOffsets(name: string, partitions: readonly GroupId[]): Promise<Refusal | undefined> {
    return this.append(name, { removedPartitions: partitions.map(BigInt) });
  }

  whyNotDelete(name: string): Refusal | undefined {
    const state = this.groupOf(name)?.state;

    // Its commit would bring the group back.
    if (this.unstableOf(name).size > 0) {
      return 'NON_EMPTY_GROUP';
    }

    return state === undefined ? 'GROUP_ID_NOT_FOUND' : state === 'Empty' ? undefined : 'NON_EMPTY_GROUP';
  }

  async delete(name: string): Promise<Refusal | undefined> {
    return this.whyNotDelete(name) ?? this.append(name, { deletes: true });
  }

  close(): void {
    this.sweeps.cancel();
    this.live.forEach(({ group }) => group.close());
    this.live.clear();
  }

  private get stored(): ReadonlyMap<string, StoredGroup> {
    return this.replica.consumerGroups.groups;
  }

  private isOfDeletedTopic({ partition }: CommittedOffset): boolean {
    return this.state.isDeleted(topicIdOf(Number(partition)));
  }

  private async use<T>(name: string, claimantId: number, work: (live: Live) => T | Promise<T>): Promise<T> {
    const live = this.live.get(name) ?? this.open(name);

    live.ownerId = this.ownerOf(name) || claimantId;
    live.unfinished += 1;

    try {
      return await work(live);
    } finally {
      live.unfinished -= 1;
      this.dropIfIdle(name);
    }
  }

  private open(name: string): Live {
    const group = this.load(name);
    const live = { group, ownerId: this.ownerOf(name), weight: group.weight, unfinished: 0 };

    this.live.set(name, live);

    return live;
  }

  private load(name: string): ConsumerGroup {
    const stored = this.stored.get(name)?.generation;

    return new ConsumerGroup(
      this.env,
      {
        store: async (generation) => {
          const grownBytes =
            weightOfGeneration(generation) - weightOfGeneration(this.stored.get(name)?.generation);

          return this.hasRoomFor(grownBytes) ? this.append(name, { generation }) : 'GROUP_MAX_SIZE_REACHED';
        },
        onIdle: () => this.dropIfIdle(name),
      },
      stored,
    );
  }

  /** A group whose last generation could not be stored must stay, or it would come back with its former members. */
  private dropIfIdle(name: string): void {
    const live = this.live.get(name);

    if (live?.group.isIdle && live.unfinished === 0 && !this.stored.get(name)?.generation?.members.length) {
      this.live.delete(name);
    }
  }

  private hasRoomFor(grownBytes: number): boolean {
    return grownBytes <= 0 || this.replica.consumerGroups.weight + grownBytes <= MAX_BYTES;
  }

  private whyNoRoom(name: string, offsets: readonly CommittedOffset[]): Refusal | undefined {
    const known = this.stored.get(name)?.offsets ?? new Map<GroupId, CommittedOffset>();
    const weigh = (all: Iterable<CommittedOffset | undefined>): number =>
      [...all].reduce((total, offset) => total + weightOfOffset(offset), 0);
    const grownBytes =
      weigh(offsets) - weigh(new Set(offsets.map(({ partition }) => known.get(Number(partition)))));
    const fits = grownBytes <= 0 || weigh(known.values()) + grownBytes <= MAX_GROUP_OFFSET_BYTES;

    return fits && this.hasRoomFor(grownBytes) ? undefined : 'INVALID_COMMIT_OFFSET_SIZE';
  }

  private changeOf(name: string, change: Change): ConsumerGroupChange {
    const timeMs = BigInt(this.env.clock.wallMs());

    return create(ConsumerGroupChangeSchema, { ...change, name, ownerId: this.ownerOf(name), timeMs });
  }

  /** The entry takes its place in the log before this returns. */
  private async append(name: string, change: Change): Promise<Refusal | undefined> {
    const { group } = this.replica;
    const value = this.changeOf(name, change);

    try {
      if (!this.isCurrent || group.obstacleTo('majority') !== undefined) {
        return this.isCurrent ? 'COORDINATOR_NOT_AVAILABLE' : 'NOT_COORDINATOR';
      }

      await group.whenHeld(group.propose(commandEntry({ case: 'consumerGroup', value })), 'majority');

      return undefined;
    } catch {
      return 'NOT_COORDINATOR';
    }
  }

  private sweep(): void {
    const isCrowded = this.replica.consumerGroups.weight > CROWDED_BYTES;

    this.live.forEach((live) => (live.weight = live.group.weight));

    for (const { name, timeMs, offsets } of this.stored.values()) {
      const gone = [...offsets.values()].filter((offset) => this.isOfDeletedTopic(offset));
      const unusedMs = this.live.has(name) ? 0 : this.env.clock.earliestMs() - timeMs;

      if ((offsets.size === gone.length && unusedMs > BARE_MS) || (isCrowded && unusedMs > UNUSED_MS)) {
        void this.append(name, { deletes: true });
      } else if (gone.length > 0) {
        void this.append(name, { removedPartitions: gone.map(({ partition }) => partition) });
      }
    }
  }
}
