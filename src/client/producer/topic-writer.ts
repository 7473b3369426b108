// One producer's view of one topic: what it may send, and which partition each record goes to.
//
// When the count of partitions changes, no record may overtake an earlier one on the way to a new partition:
//
//   1. A lookup shows the new count, or a leader refuses a batch for the old one.
//   2. Records are still placed by the old count, but a batch is sent only if an earlier attempt may have been written.
//   3. Every batch settles or comes back. If a later record was written by the old count, then the earlier ones that
//      came back were sent before the change was complete. They go to their old partitions, and state no count.
//   4. Once those have settled, the new count takes over, and the other records that came back go first.

import { quote, TowpathError } from '../../base/error.js';
import type { LocateResponse } from '../../gen/towpath/v1/broker_pb.js';
import type { MeasuredRecord } from '../../record/encode.js';
import { recordTooLarge } from '../../record/format.js';
import { partitionForKey } from '../../record/partitioner.js';
import { partitionCountChanged } from '../../record/placed-batch.js';
import { type Ending, fateAt } from './outgoing-batch.js';
import { type OpenBatch, PartitionWriter, type PartitionWriterHooks } from './partition-writer.js';
import { isReturned, type ReturnedRecord, ReturnedRecords } from './returned-records.js';
import type { Route } from './route.js';

export interface TopicWriterHooks {
  hooksFor(topic: TopicWriter, partition: number): PartitionWriterHooks;

  /** Asks until a node has a quorum, or knows of more partitions than these. */
  locateBeyond(topic: string, partitionCount: number): Promise<LocateResponse>;
}

/** The record is the batch's last. */
function shareFate({ fate }: ReturnedRecord, batch: OpenBatch): void {
  const position = batch.writer.recordCount - 1;

  void batch.ending.promise.then((ending) => fate.resolve(fateAt(ending, position)));
}

export class TopicWriter {
  readonly route: Route;

  /** Every batch that is not settled was placed by this count. */
  private partitionCount = 0;
  private readonly returned = new ReturnedRecords();
  private isDraining = false;
  private isLocating = false;
  private lastCall = 0;
  private lastWrittenCall = 0;
  private readonly writers: (PartitionWriter | undefined)[] = [];

  /** Whether the route came from a node with no quorum. */
  private isStale = false;

  constructor(
    topic: string,

    /** Records without a key go here until the batch leaves. */
    private keylessPartition: number,
    private readonly hooks: TopicWriterHooks,
  ) {
    this.route = { topic, leaders: [], maxMessageBytes: 0, isOutdated: true };
  }

  update({ leaders: located, maxMessageBytes, stale }: LocateResponse): void {
    // Going back to fewer partitions, on the word of a node that is out of date, would move keys.
    const leaders = stale && located.length < this.route.leaders.length ? this.route.leaders : located;

    Object.assign(this.route, { leaders, maxMessageBytes, isOutdated: false });
    this.isStale = stale;
    this.isDraining ||= leaders.length !== this.partitionCount;
    this.takeUpNewCount();
  }

  /** Why a batch that has surely not been written is to come back without being sent. */
  whyReturned(): TowpathError | undefined {
    const { topic, leaders } = this.route;

    return this.isDraining ? partitionCountChanged(topic, this.partitionCount, leaders.length) : undefined;
  }

  /** Fails the records that wait to be placed again. */
  abort(error: TowpathError): void {
    const failure = error.withOutcome('not-written');

    this.returned.takeBefore(Infinity).forEach(({ fate }) => fate.resolve(failure));
  }

  /** Whether the topic needs a fresh look before these records are taken or refused. */
  isInDoubt(largestRecordBytes: number, partition: number | undefined): boolean {
    return this.route.isOutdated || this.refusal(largestRecordBytes, partition) !== undefined;
  }

  /** Why the topic, as last seen, would not take these records. */
  refusal(largestRecordBytes: number, partition: number | undefined): TowpathError | undefined {
    const { topic, leaders, maxMessageBytes } = this.route;

    const isUnknown = partition !== undefined && leaders[partition] === undefined;

    if (isUnknown && this.isStale) {
      return new TowpathError(
        'NO_LEADER',
        `No partition ${partition} of topic ${quote(topic)} is known, and there is no quorum to ask. Try again.`,
      );
    }

    if (isUnknown) {
      return new TowpathError(
        'PARTITION_NOT_FOUND',
        `Topic ${quote(topic)} has no partition ${partition}. Use one from 0 to ${leaders.length - 1}.`,
      );
    }

    return largestRecordBytes > maxMessageBytes
      ? recordTooLarge(largestRecordBytes, maxMessageBytes)
      : undefined;
  }

  /** Returns the batch whose last record it now is. */
  add(record: MeasuredRecord, chosenPartition: number | undefined): OpenBatch {
    const partition = chosenPartition ?? this.partitionFor(record);

    this.lastCall += 1;

    return this.writerOf(partition).add(
      record,
      chosenPartition === undefined ? this.lastCall : -this.lastCall,
      this.partitionCount,
    );
  }

  private writerOf(partition: number): PartitionWriter {
    return (this.writers[partition] ??= new PartitionWriter(
      this.hooks.hooksFor(this, partition),
      (batch, ending) => this.conclude(batch, partition, ending),
    ));
  }

  private conclude(batch: OpenBatch, partition: number, ending: Ending): Ending | Promise<Ending> {
    const later = isReturned(ending) ? this.returned.keep(batch, partition, ending) : undefined;
    const lastWritten = batch.calls.findLast(
      (_, position) => !(fateAt(ending, position) instanceof TowpathError),
    );

    this.lastWrittenCall = Math.max(this.lastWrittenCall, Math.abs(lastWritten ?? 0));

    if (later !== undefined && !this.isLocating && this.route.leaders.length === this.partitionCount) {
      void this.locateNewCount();
    }

    this.takeUpNewCount();

    return later ?? ending;
  }

  private async locateNewCount(): Promise<void> {
    this.isDraining = true;
    this.isLocating = true;

    try {
      this.update(await this.hooks.locateBeyond(this.route.topic, this.partitionCount));
    } catch (error) {
      this.abort(TowpathError.from(error));
    }

    this.isLocating = false;
    this.takeUpNewCount();
  }

  private takeUpNewCount(): void {
    if (!this.isDraining || this.isLocating || this.writers.some((writer) => writer?.isIdle === false)) {
      return;
    }

    const overtaken = this.returned.takeBefore(this.lastWrittenCall);

    for (const returned of overtaken) {
      shareFate(returned, this.writerOf(returned.partition).add(returned.record, returned.call, 0));
    }

    if (overtaken.length > 0) {
      return;
    }

    this.isDraining = false;
    this.partitionCount = this.route.leaders.length;
    this.keylessPartition %= this.partitionCount;

    for (const returned of this.returned.takeBefore(Infinity)) {
      const chosenPartition = returned.call < 0 ? returned.partition : undefined;
      const refusal = this.refusal(returned.record.size, chosenPartition);

      if (refusal === undefined) {
        shareFate(returned, this.add(returned.record, chosenPartition));
      } else {
        returned.fate.resolve(refusal);
      }
    }
  }

  private partitionFor(record: MeasuredRecord): number {
    const { partitionCount } = this;

    if (record.key !== undefined) {
      return partitionForKey(record.key, partitionCount);
    }

    if (!this.writers[this.keylessPartition]?.hasRoomFor(record)) {
      this.keylessPartition = (this.keylessPartition + 1) % partitionCount;
    }

    return this.keylessPartition;
  }
}
