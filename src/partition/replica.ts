// One replica of one partition on this node.

import { present } from '../base/assert.js';
import { quote } from '../base/error.js';
import { partitionOf, randomId } from '../base/ids.js';
import type { RangeSet } from '../base/range-set.js';
import type { ClusterTime } from '../env/clock.js';
import type { NodeEnv } from '../env/env.js';
import type { Group } from '../replication/group.js';
import type { GroupSpec } from '../replication/group-spec.js';
import type { GroupHost } from '../replication/host.js';
import { Appender, type AppenderHooks } from './appender.js';
import type { GroupTable } from './group-table.js';
import { Ledger } from './ledger.js';
import type { Progress } from './progress.js';
import { ProgressWriter } from './progress-writer.js';
import { PartitionReader } from './reader.js';
import { isDueToRoll, newFirstSegment, segmentBytesFor } from './retention.js';
import { commandEntry, PartitionState } from './state.js';
import type { TopicView } from './topic-view.js';
import type { Unpacker } from './unpacker.js';

export interface ReplicaSpec
  extends AppenderHooks, Pick<GroupSpec, 'id' | 'path' | 'founders' | 'wanted' | 'placedOn' | 'firstOffset'> {
  /** The topic as this node now knows it. */
  readonly topic: () => TopicView;
  readonly unpacker: Unpacker;
}

export function partitionName(topic: string, partition: number): string {
  return `Partition ${partition} of topic ${quote(topic)}`;
}

export class Replica {
  readonly appender: Appender;
  readonly reader: PartitionReader;
  readonly topic: () => TopicView;
  private readonly featureLevel: () => number;

  /** Of the latest term in which a ledger was opened here. */
  private progressWriter: ProgressWriter | undefined;

  private constructor(
    private readonly clock: ClusterTime,
    readonly group: Group,
    private readonly state: PartitionState,
    spec: ReplicaSpec,

    /** Differs each time the replica is opened, when it may have lost records. */
    readonly run: string,
  ) {
    this.topic = spec.topic;
    this.featureLevel = spec.featureLevel;
    this.appender = new Appender(clock, group, state, spec.topic, spec);
    this.reader = new PartitionReader(clock, group, state, spec.topic, spec.unpacker, run);
    this.followSettings();
  }

  static async open(
    { clock, random }: Pick<NodeEnv, 'clock' | 'random'>,
    host: GroupHost,
    spec: ReplicaSpec,
  ): Promise<Replica> {
    const state = new PartitionState();
    const name = partitionName(spec.topic().name, partitionOf(spec.id));

    return new Replica(
      clock,
      await host.open({ ...spec, name, machine: state }),
      state,
      spec,
      randomId(random),
    );
  }

  /** Whether retention would remove a segment now. */
  get hasExpiredSegments(): boolean {
    return this.newFirstIndex() !== undefined;
  }

  get hasRestrictions(): boolean {
    return this.state.hasRestrictions;
  }

  /** 0 if it has never had a record. */
  get lastAppendTimeMs(): number {
    return this.state.lastAppendTimeMs;
  }

  get logBytes(): number {
    return this.group.log.segments.reduce((total, { summary }) => total + summary.size, 0);
  }

  /** As committed. */
  get consumerGroups(): GroupTable {
    return this.state.consumerGroups;
  }

  /** As committed, by subscription id. */
  get progress(): ReadonlyMap<number, Progress> {
    return this.state.subscriptions;
  }

  /** As committed. Nothing if the subscription has not been here. */
  settledBy(subscriptionId: number): RangeSet | undefined {
    return this.state.subscriptions.get(subscriptionId)?.settled;
  }

  followSettings(): void {
    this.group.log.segmentBytes = segmentBytesFor(this.topic().settings);
    this.appender.syncSettings();
  }

  /** Throws unless this replica leads. */
  openLedger(subscriptionId: number): Ledger {
    const { clock, group, state } = this;

    if (group.decidingTerm === undefined) {
      throw group.notLeading();
    }

    if (!this.progressWriter?.isCurrent) {
      this.progressWriter = new ProgressWriter(clock, group, state, this.featureLevel, group.decidingTerm);
    }

    return new Ledger(group, state, this.progressWriter, subscriptionId);
  }

  /** On the leader, drops the progress of the subscriptions that are gone. */
  forgetSubscriptions(isDeleted: (subscriptionId: number) => boolean): void {
    const { subscriptions, forwards } = this.state;

    for (const id of new Set([...subscriptions.keys(), ...forwards.all.map((mark) => mark.subscriptionId)])) {
      if (isDeleted(id) && this.group.takesProposals) {
        this.group.propose(commandEntry({ case: 'forgetSubscriptionId', value: id }, false));
      }
    }
  }

  rollIfDue(): void {
    const open = present(this.group.log.segments.at(-1), 'a log has a segment');

    if (
      !this.group.stopped &&
      isDueToRoll(open, this.topic().settings, this.clock.earliestMs(), this.state.deletedBefore)
    ) {
      this.group.roll();
    }
  }

  removeExpiredSegments(): void {
    const firstIndex = this.newFirstIndex();

    if (firstIndex !== undefined) {
      this.state.nonces.forgetBefore(this.group.log.startOffset);
      this.group.compactBefore(firstIndex);
    }
  }

  private newFirstIndex(): number | undefined {
    const { stopped, log } = this.group;

    return stopped
      ? undefined
      : newFirstSegment(log.segments, this.topic().settings, this.clock, this.state.deletedBefore)?.baseIndex;
  }
}
