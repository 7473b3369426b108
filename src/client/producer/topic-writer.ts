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
import { FeatureLevel } from '../../base/feature-level.js';
import type { LocateResponse } from '../../gen/towpath/v1/broker_pb.js';
import type { MeasuredRecord } from '../../record/encode.js';
import { recordTooLarge } from '../../record/format.js';
import { partitionForKey } from '../../record/partitioner.js';
import { isCountChange, partitionCountChanged } from '../../record/placed-batch.js';
import { type Batching, type BatchSender, PartitionWriter } from './partition-writer.js';
import type { BatchResult, ProducerBatch } from './producer-batch.js';
import type { RecordListener, Serial } from './recipients.js';
import { ReturnedRecords } from './returned-records.js';
import type { Route } from './route.js';
import { upgradePending } from './upgrade-pending.js';

export interface TopicWriterHooks {
  senderFor(topic: TopicWriter, partition: number): BatchSender;

  /** Asks until a node has a quorum, or knows of more partitions than these. */
  locateBeyond(topic: string, partitionCount: number): Promise<LocateResponse>;
}

/** What some records need of their topic. */
export interface Demands {
  readonly largestRecordBytes: number;
  readonly hasDirectives: boolean;
}

export class TopicWriter {
  readonly route: Route;
  nextSerial: Serial = 1;

  /** Every batch that is not settled was placed by this count. */
  private partitionCount = 0;
  private readonly returned: ReturnedRecords;
  private isDraining = false;
  private isLocating = false;
  private lastWrittenSerial = 0;
  private readonly writers: (PartitionWriter | undefined)[] = [];

  /** Whether the route came from a node with no quorum. */
  private isStale = false;

  constructor(
    topic: string,

    /** Records without a key go here until the batch leaves. */
    private keylessPartition: number,
    private readonly batching: Batching,
    private readonly hooks: TopicWriterHooks,
  ) {
    this.returned = new ReturnedRecords(batching.buffer);
    this.route = { topic, leaders: [], maxMessageBytes: 0, takesDirectives: false, isOutdated: true };
  }

  update({ leaders: located, maxMessageBytes, stale, featureLevel }: LocateResponse): void {
    // Going back to fewer partitions, on the word of a node that is out of date, would move keys.
    const leaders = stale && located.length < this.route.leaders.length ? this.route.leaders : located;

    Object.assign(this.route, { leaders, maxMessageBytes, isOutdated: false });
    this.route.takesDirectives = featureLevel >= FeatureLevel.two;
    this.isStale = stale;
    this.isDraining ||= leaders.length !== this.partitionCount;
    this.takeUpNewCount();
  }

  /** Why a batch that has surely not been written is to come back without being sent. */
  whyReturned(): TowpathError | undefined {
    const { topic, leaders } = this.route;

    return this.isDraining ? partitionCountChanged(topic, this.partitionCount, leaders.length) : undefined;
  }

  /** Fails every record that has no result yet. */
  abort(error: TowpathError): void {
    this.failReturned(error);
    this.writers.forEach((writer) => writer?.abort(error));
  }

  sendOpenBatches(): void {
    this.writers.forEach((writer) => writer?.send());
  }

  /** Whether the topic must be looked up again before these records are taken or refused. */
  needsLookup(demands: Demands, partition: number | undefined): boolean {
    return this.route.isOutdated || this.refusal(demands, partition) !== undefined;
  }

  /** Why the topic, as last seen, would not take these records. */
  refusal(
    { largestRecordBytes, hasDirectives }: Demands,
    partition: number | undefined,
  ): TowpathError | undefined {
    const { topic, leaders, maxMessageBytes, takesDirectives } = this.route;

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

    if (hasDirectives && !takesDirectives) {
      return upgradePending('An idempotency key or a time to be delivered');
    }

    return largestRecordBytes > maxMessageBytes
      ? recordTooLarge(largestRecordBytes, maxMessageBytes)
      : undefined;
  }

  add(record: MeasuredRecord, chosenPartition: number | undefined, listener: RecordListener): void {
    const serial = this.nextSerial++;

    this.writerOf(chosenPartition ?? this.partitionFor(record)).add(
      record,
      chosenPartition === undefined ? serial : -serial,
      listener,
      this.partitionCount,
    );
  }

  private writerOf(partition: number): PartitionWriter {
    return this.writers[partition] ?? this.addWriter(partition);
  }

  private addWriter(partition: number): PartitionWriter {
    const sender = this.hooks.senderFor(this, partition);

    return (this.writers[partition] = new PartitionWriter(partition, sender, this.batching, (batch, result) =>
      this.conclude(batch, partition, result),
    ));
  }

  private conclude(batch: ProducerBatch, partition: number, result: BatchResult): void {
    if (!(result instanceof TowpathError)) {
      this.lastWrittenSerial = Math.max(this.lastWrittenSerial, Math.abs(batch.recipients.lastSerial));
      batch.report(result);
    } else if (isCountChange(result)) {
      this.returned.keep(batch, partition);

      if (!this.isLocating && this.route.leaders.length === this.partitionCount) {
        void this.locateNewCount();
      }
    } else {
      batch.report(result);
    }

    this.takeUpNewCount();
  }

  private failReturned(error: TowpathError): void {
    const failure = error.withOutcome('not-written');

    this.returned.takeBefore(Infinity, ({ serial, listener }) => listener?.onResult(serial, failure));
  }

  private async locateNewCount(): Promise<void> {
    this.isDraining = true;
    this.isLocating = true;

    try {
      this.update(await this.hooks.locateBeyond(this.route.topic, this.partitionCount));
    } catch (error) {
      this.failReturned(TowpathError.from(error));
    }

    this.isLocating = false;
    this.takeUpNewCount();
  }

  private takeUpNewCount(): void {
    if (!this.isDraining || this.isLocating || this.writers.some((writer) => writer?.isIdle === false)) {
      return;
    }

    const overtakenCount = this.returned.takeBefore(
      this.lastWrittenSerial,
      ({ record, serial, listener, partition }) => this.writerOf(partition).add(record, serial, listener, 0),
    );

    if (overtakenCount > 0) {
      return;
    }

    this.isDraining = false;
    this.partitionCount = this.route.leaders.length;
    this.keylessPartition %= this.partitionCount;

    this.returned.takeBefore(Infinity, ({ record, serial, listener, partition }) => {
      const chosenPartition = serial < 0 ? partition : undefined;
      const demands = { largestRecordBytes: record.size, hasDirectives: record.encodedFields !== undefined };
      const refusal = this.refusal(demands, chosenPartition);

      if (refusal === undefined) {
        this.writerOf(chosenPartition ?? this.partitionFor(record)).add(
          record,
          serial,
          listener,
          this.partitionCount,
        );
      } else {
        listener?.onResult(serial, refusal);
      }
    });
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
