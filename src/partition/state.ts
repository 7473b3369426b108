// A partition's state, as every replica derives it from the log. It looks at entries' headers and annexes, never at records.

import { create, fromBinary, mergeFromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { assert, present } from '../base/assert.js';
import {
  AnnexSchema,
  type CompactionMark,
  type ConsumerGroupChange,
  type ForwardMark,
  PartitionCommandSchema,
  type PartitionSnapshot,
  PartitionSnapshotSchema,
  type ProgressBatch,
  type WriteSettings,
} from '../gen/towpath/internal/v1/partition_pb.js';
import { type TableSummary, TableSummarySchema } from '../gen/towpath/internal/v1/table_pb.js';
import type { StoredTransaction } from '../gen/towpath/internal/v1/transaction_pb.js';
import type { SourceRecord } from '../gen/towpath/v1/import_pb.js';
import type { StateMachine } from '../replication/applier.js';
import { piecesOf } from '../replication/pieces.js';
import type { Draft, Entry, RecordsHeader } from '../storage/entry.js';
import { FORWARDER_ID, ForwardTable, UNNUMBERED_EPOCH } from './forward-table.js';
import { encodeGroup, GroupTable } from './group-table.js';
import { NonceTable } from './nonce-table.js';
import { ProducerTable } from './producer-table.js';
import { Progress } from './progress.js';
import { encodeProgress } from './progress-pieces.js';
import { TransactionTable } from './transactions/transaction-table.js';

export function commandEntry(
  change: MessageInitShape<typeof PartitionCommandSchema>['change'],
  flush = true,
): Draft {
  return {
    kind: 'command',
    flush,
    payload: toBinary(PartitionCommandSchema, create(PartitionCommandSchema, { change })),
  };
}

export const MAX_COMPACTION_MARKS = 32;

/** What a checkpoint knows of the partition's table, as in `TableSummary`. */
interface Summary {
  readonly firstIndex: number;
  readonly lastIndex: number;
  readonly scheduledCount: number;
  readonly lastReleased: Uint8Array;
}

export interface TableListener {
  changed(index: number, previousIndex: number): void;
  restored(): void;
}

function summaryOf({ firstIndex, lastIndex, scheduledCount, lastReleased }: TableSummary): Summary {
  return {
    firstIndex: Number(firstIndex),
    lastIndex: Number(lastIndex),
    scheduledCount: Number(scheduledCount),
    lastReleased: Uint8Array.from(lastReleased),
  };
}

export class PartitionState implements StateMachine {
  lastAppendTimeMs = 0;

  /** Absent until the first leader has committed them. The partition takes no writes before. */
  settings: WriteSettings | undefined;
  producers = new ProducerTable();
  forwards = new ForwardTable();
  nonces = new NonceTable();
  consumerGroups = new GroupTable();

  /** The records below this offset have been deleted on request, whether or not they are still in a segment. */
  deletedBefore = 0;

  /** Whether any record has ever been only for one type of delivery. Until then, no window needs to look. */
  hasRestrictions = false;

  /** Whether the log has ever had offsets without a record for readers. Until then, no reader needs to look. */
  hasGaps = false;

  /** It follows its record in the log, and so may be of an earlier one. */
  lastImported: SourceRecord | undefined;

  /** The oldest first. */
  compactionMarks: readonly CompactionMark[] = [];
  transactions = new TransactionTable();

  /** In a partition of `__groups`, by transactional id. */
  coordinated = new Map<string, StoredTransaction>();
  table = summaryOf(create(TableSummarySchema));
  tableListener: TableListener | undefined;

  /** By subscription id. */
  subscriptions = new Map<number, Progress>();

  /** Those that a snapshot may still be reading. Each is copied before it changes. */
  private readonly frozen = new WeakSet<Progress>();

  /** The mark of the forwarded records that are to come next, unless their leader is lost first. */
  private forwarding: ForwardMark | undefined;

  apply(entry: Entry): void {
    if (entry.records !== undefined) {
      return this.applyRecords(entry, entry.records);
    }

    const { change } = fromBinary(PartitionCommandSchema, entry.payload);

    assert(change.case !== undefined, 'a partition command is one that this release knows');

    switch (change.case) {
      case 'settings':
        this.settings = change.value;
        break;
      case 'progress':
        this.progressToChange(change.value.subscriptionId).apply(change.value);
        break;
      case 'progressBatch':
        this.applyBatch(change.value);
        break;
      case 'forgetSubscriptionId':
        this.subscriptions.delete(change.value);
        this.forwards.forget(change.value);
        break;
      case 'hasRestrictions':
        this.hasRestrictions = change.value;
        break;
      case 'forwarding':
        this.forwarding = change.value;
        break;
      case 'nonce':
        this.nonces.record(change.value);
        break;
      case 'consumerGroup':
        this.consumerGroups.apply(change.value);
        this.transactions.supersede({ index: entry.index, change: change.value });
        break;
      case 'deleteBefore':
        this.deletedBefore = Math.max(this.deletedBefore, Number(change.value));
        break;
      case 'compacted':
        this.compactionMarks = [...this.compactionMarks, change.value].slice(-MAX_COMPACTION_MARKS);
        break;
      case 'transaction':
        this.coordinated.set(change.value.id, change.value);
        break;
      case 'forgetTransactionalId':
        this.coordinated.delete(change.value);
        break;
      case 'lastImported':
        this.lastImported = change.value;
        break;
    }
  }

  snapshotInPieces(): Iterable<Uint8Array> {
    const { firstIndex, lastIndex, scheduledCount, lastReleased } = this.table;
    const table = {
      firstIndex: BigInt(firstIndex),
      lastIndex: BigInt(lastIndex),
      scheduledCount: BigInt(scheduledCount),
      lastReleased,
    };
    const head = create(PartitionSnapshotSchema, {
      lastAppendTimeMs: BigInt(this.lastAppendTimeMs),
      settings: this.settings,
      producers: this.producers.snapshot(),
      hasRestrictions: this.hasRestrictions,
      forwarded: this.forwards.all,
      forwarding: this.forwarding,
      nonces: this.nonces.all,
      deletedBefore: BigInt(this.deletedBefore),
      compactionMarks: [...this.compactionMarks],
      hasGaps: this.hasGaps,
      lastImported: this.lastImported,
      table: lastIndex === 0 ? undefined : table,
      ...this.transactions.snapshot(),
      transactions: [...this.coordinated.values()],
    });

    this.subscriptions.forEach((progress) => this.frozen.add(progress));

    return encodeSnapshot(head, [...this.subscriptions], this.consumerGroups.whole());
  }

  *restoreInPieces(bytes: Uint8Array): Iterable<Uint8Array> {
    const snapshot = create(PartitionSnapshotSchema);
    const subscriptions = new Map<number, Progress>();
    const consumerGroups = new GroupTable();

    for (const piece of piecesOf(bytes)) {
      mergeFromBinary(PartitionSnapshotSchema, snapshot, piece);
      snapshot.subscriptions
        .splice(0)
        .forEach((change) => this.progressToChange(change.subscriptionId, subscriptions).apply(change));
      snapshot.consumerGroups.splice(0).forEach((change) => consumerGroups.apply(change));
      yield piece;
    }

    this.lastAppendTimeMs = Number(snapshot.lastAppendTimeMs);
    this.settings = snapshot.settings;
    this.producers = ProducerTable.fromSnapshot(snapshot.producers);
    this.hasRestrictions = snapshot.hasRestrictions;
    this.forwards = new ForwardTable(snapshot.forwarded);
    this.forwarding = snapshot.forwarding;
    this.nonces = new NonceTable(snapshot.nonces);
    this.subscriptions = subscriptions;
    this.consumerGroups = consumerGroups;
    this.deletedBefore = Number(snapshot.deletedBefore);
    this.compactionMarks = snapshot.compactionMarks;
    this.hasGaps = snapshot.hasGaps;
    this.lastImported = snapshot.lastImported;
    this.transactions = new TransactionTable(snapshot);
    this.coordinated = new Map(snapshot.transactions.map((transaction) => [transaction.id, transaction]));
    this.table = summaryOf(snapshot.table ?? create(TableSummarySchema));
    this.tableListener?.restored();
  }

  private applyRecords({ index, flush, payload, annex: bytes }: Entry, records: RecordsHeader): void {
    const annex = bytes && fromBinary(AnnexSchema, bytes);

    this.lastAppendTimeMs = records.appendTimeMs;
    this.hasGaps ||= records.transaction !== undefined || (payload.length === 0 && records.recordCount > 0);
    this.producers.record({ index, flush, records }, annex?.sequenceCount);

    if (records.producerId === FORWARDER_ID && records.producerEpoch !== UNNUMBERED_EPOCH) {
      this.forwards.record(present(this.forwarding, 'forwarded records follow their mark'));
    }

    if (records.transaction !== undefined) {
      this.transactions.apply(index, records, annex).forEach((change) => this.consumerGroups.apply(change));
    }

    if (annex?.rows.length) {
      const before = this.table;

      this.table = {
        firstIndex: before.firstIndex || index,
        lastIndex: index,

        // After an accepted loss, a saved table can hold a message that the log no longer counts.
        scheduledCount: Math.max(before.scheduledCount + annex.scheduledChange, 0),
        lastReleased:
          annex.lastReleased.length > 0 ? Uint8Array.from(annex.lastReleased) : before.lastReleased,
      };
      this.tableListener?.changed(index, before.lastIndex);
    }
  }

  private applyBatch({ changes, runs }: ProgressBatch): void {
    changes.forEach((change) => this.progressToChange(change.subscriptionId).apply(change));

    for (const { start, count, subscriptionIds } of runs) {
      subscriptionIds.forEach((id) => this.progressToChange(id).settle(Number(start), Number(start + count)));
    }
  }

  private progressToChange(subscriptionId: number, subscriptions = this.subscriptions): Progress {
    const known = subscriptions.get(subscriptionId) ?? new Progress();
    const progress = this.frozen.has(known) ? known.copy() : known;

    subscriptions.set(subscriptionId, progress);

    return progress;
  }
}

function* encodeSnapshot(
  head: PartitionSnapshot,
  subscriptions: [number, Progress][],
  consumerGroups: ConsumerGroupChange[],
): Iterable<Uint8Array> {
  yield toBinary(PartitionSnapshotSchema, head);

  for (const [id, progress] of subscriptions) {
    yield* encodeProgress(id, progress);
  }

  for (const group of consumerGroups) {
    yield encodeGroup(group);
  }
}
