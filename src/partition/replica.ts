// One replica of one partition on this node.

import { quote } from '../base/error.js';
import { partitionOf, randomId } from '../base/ids.js';
import type { RangeSet } from '../base/range-set.js';
import type { ClusterTime } from '../env/clock.js';
import type { NodeEnv } from '../env/env.js';
import type { StoredTransaction } from '../gen/towpath/internal/v1/transaction_pb.js';
import type { Group } from '../replication/group.js';
import type { GroupSpec } from '../replication/group-spec.js';
import type { GroupHost } from '../replication/host.js';
import { refsOf } from '../storage/attachment.js';
import { Appender } from './appender.js';
import { type Backlog, BacklogCounter } from './backlog.js';
import type { GroupTable } from './group-table.js';
import { Importer } from './importer.js';
import { Ledger } from './ledger.js';
import type { Progress } from './progress.js';
import { ProgressWriter } from './progress-writer.js';
import { Proposer, type ProposerHooks } from './proposer.js';
import { PartitionReader } from './reader.js';
import { segmentBytesFor } from './retention.js';
import { commandEntry, PartitionState } from './state.js';
import { Diverter } from './table/diverter.js';
import { KeyClaims, type KeyPeers } from './table/key-claims.js';
import { Scheduler } from './table/scheduler.js';
import { Table } from './table/table.js';
import type { TopicView } from './topic-view.js';
import { type Coordinators, Participant } from './transactions/participant.js';
import type { TransactionTable } from './transactions/transaction-table.js';
import { Upkeep, type UpkeepHooks } from './upkeep.js';
import { type Maskers, WriteLine } from './write-line.js';

/** What a replica asks of the rest of the cluster. */
export type ReplicaPeers = Pick<
  ReplicaSpec,
  'readAttachment' | 'compactedOn' | 'claimKeys' | 'findKeys' | 'joinTransaction' | 'findOutcome'
>;

export interface ReplicaSpec
  extends
    ProposerHooks,
    KeyPeers,
    Coordinators,
    UpkeepHooks,
    Pick<GroupSpec, 'id' | 'path' | 'founders' | 'wanted' | 'placedOn' | 'firstOffset' | 'readAttachment'> {
  readonly maskers: Maskers;
}

type ReplicaEnv = Pick<NodeEnv, 'clock' | 'random' | 'disk' | 'scratch' | 'logger'>;

export function partitionName(topic: string, partition: number): string {
  return `Partition ${partition} of topic ${quote(topic)}`;
}

export class Replica {
  readonly appender: Appender;
  readonly importer: Importer;
  readonly reader: PartitionReader;
  readonly table: Table;
  readonly claims: KeyClaims;
  readonly scheduler: Scheduler;
  readonly participant: Participant;
  readonly upkeep: Upkeep;

  /** The topic as this node now knows it. */
  readonly topic: () => TopicView;
  private readonly clock: ClusterTime;
  private readonly proposer: Proposer;
  private readonly featureLevel: () => number;
  private backlogs: BacklogCounter | undefined;

  /** Of the latest term in which a ledger was opened here. */
  private progressWriter: ProgressWriter | undefined;

  private constructor(
    env: ReplicaEnv,
    readonly group: Group,
    private readonly state: PartitionState,
    spec: ReplicaSpec,

    /** Differs each time the replica is opened, when it may have lost records. */
    readonly run: string,
  ) {
    const { clock } = env;
    const { unpacker } = spec;
    const line = new WriteLine(spec.maskers);
    const table = new Table(env, group, state);
    const proposer = new Proposer(clock, group, state, table, spec);
    const claims = new KeyClaims(clock, group, line, proposer, spec);
    const diverter = new Diverter(clock, { group, line, proposer, claims, unpacker }, spec);
    const participant = new Participant(clock, group, state, { maskers: spec.maskers, proposer }, spec);

    this.clock = clock;
    this.topic = spec.topic;
    this.featureLevel = spec.featureLevel;
    this.table = table;
    this.proposer = proposer;
    this.claims = claims;
    this.participant = participant;
    this.appender = new Appender(
      clock,
      { group, state, line, proposer, diverter, participant, unpacker },
      spec,
    );
    this.importer = new Importer(
      group,
      state,
      { line, proposer, appender: this.appender, logBytes: () => this.logBytes },
      spec,
    );
    this.reader = new PartitionReader(clock, group, state, spec.topic, unpacker, run);
    this.scheduler = new Scheduler(clock, group, state, { table, line, proposer });
    this.upkeep = new Upkeep(env, group, state, { reader: this.reader, table }, spec);
    this.followTable();
    this.followSettings();
  }

  static async open(env: ReplicaEnv, host: GroupHost, spec: ReplicaSpec): Promise<Replica> {
    const state = new PartitionState();
    const name = partitionName(spec.topic().name, partitionOf(spec.id));
    const group = await host.open({ ...spec, name, machine: state });
    const { clock, random, disk, scratch, logger } = env;

    return new Replica(
      { clock, random, disk, scratch, logger: logger.child({ group: spec.path }) },
      group,
      state,
      spec,
      randomId(random),
    );
  }

  /** Whether a reader may meet offsets without a record from this one on. */
  mayHaveGapsFrom(offset: number): boolean {
    return this.state.hasGaps || offset < this.reader.archive.endOffset;
  }

  /** The records among these offsets, which lie before the last stable one. */
  async backlogIn(offsets: RangeSet, signal: AbortSignal): Promise<Backlog> {
    return offsets.first !== undefined && this.mayHaveGapsFrom(offsets.first)
      ? (this.backlogs ??= new BacklogCounter(this.reader)).measure(offsets, signal)
      : { count: offsets.size, firstOffset: offsets.first };
  }

  /** These three are as committed. */
  get tableSummary(): PartitionState['table'] {
    return this.state.table;
  }

  get transactions(): TransactionTable {
    return this.state.transactions;
  }

  get coordinated(): ReadonlyMap<string, StoredTransaction> {
    return this.state.coordinated;
  }

  /** As committed. */
  get producers(): PartitionState['producers'] {
    return this.state.producers;
  }

  /** Every replica has compacted up to here. */
  get compactedEverywhere(): number {
    return Number(this.state.compactionMarks.at(-1)?.offset ?? 0);
  }

  get hasRestrictions(): boolean {
    return this.state.hasRestrictions;
  }

  /** 0 if it has never had a record. */
  get lastAppendTimeMs(): number {
    return this.state.lastAppendTimeMs;
  }

  get logBytes(): number {
    const { segments, attachments } = this.group.log;
    const sizes = [
      ...segments.map(({ summary }) => summary.size),
      ...refsOf(attachments).map(({ size }) => size),
    ];

    return sizes.reduce((total, size) => total + size, 0);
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
    this.proposer.syncSettings();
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

  /** For about once a second. */
  sweep(): void {
    this.followSettings();
    this.participant.sweep();
    this.table.sweep(this.topic().settings.dedupeWindowMs);
  }

  private followTable(): void {
    const { table, scheduler } = this;

    this.state.tableListener = {
      changed(index, previousIndex) {
        table.noteChange(index, previousIndex);
        scheduler.wake();
      },
      restored() {
        table.noteRestore();
        scheduler.wake();
      },
    };
    scheduler.wake();
  }
}
