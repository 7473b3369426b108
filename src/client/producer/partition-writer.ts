// Gathers one producer's records for one partition into batches. The load sets their size, not a timer: a batch
// leaves when it is full, or as soon as few enough are on their way.

import type { Budget } from '../../base/budget.js';
import type { TowpathError } from '../../base/error.js';
import { KIB } from '../../base/units.js';
import type { AppendedBatch } from '../../gen/towpath/v1/broker_pb.js';
import type { MeasuredRecord } from '../../record/encode.js';
import type { IdempotentSender, SendLimits } from '../../record/idempotent-sender.js';
import type { FlushScheduler } from './flush-scheduler.js';
import { type BatchOwner, type BatchResult, ProducerBatch } from './producer-batch.js';
import type { RecordListener, Serial } from './recipients.js';

/** Larger ones are written a little faster, but a read of a few records must load and check their whole batch. */
const FULL_BATCH_BYTES = 256 * KIB;

/** A leader takes no more in a batch that has directives. Only records of a few bytes come to so many. */
const FULL_BATCH_RECORDS = 40_000;

/** A batch that is not full waits while this many are unsettled. */
const EAGER_BATCHES = 2;

/** Its attempts never end before they return, so no batch ends while a record is being placed. */
export type BatchSender = IdempotentSender<ProducerBatch, AppendedBatch>;

/** What all of a producer's partitions share. */
export interface Batching {
  readonly acks: number;
  readonly limits: SendLimits;
  readonly buffer: Budget;
  readonly scheduler: FlushScheduler;
}

export class PartitionWriter implements BatchOwner {
  private open: ProducerBatch | undefined;
  private unsettledBatches = 0;

  /** The next batch is likely to be about as large as the last. */
  private lastBatchBytes = 0;

  constructor(
    readonly partition: number,
    private readonly sender: BatchSender,
    private readonly batching: Batching,

    /** Hears that the partition is done with a batch, and decides what becomes of its records. */
    private readonly conclude: (batch: ProducerBatch, result: BatchResult) => void,
  ) {}

  get isIdle(): boolean {
    return this.open === undefined && this.unsettledBatches === 0;
  }

  /** Whether the record would go into a batch that has already begun. */
  hasRoomFor(record: MeasuredRecord): boolean {
    return (
      this.open !== undefined &&
      this.open.recordCount < FULL_BATCH_RECORDS &&
      this.open.writer.byteLength + record.encodedLength + 8 <= FULL_BATCH_BYTES
    );
  }

  add(
    record: MeasuredRecord,
    serial: Serial,
    listener: RecordListener | undefined,
    partitionCount: number,
  ): void {
    const batch =
      this.open?.partitionCount === partitionCount && this.hasRoomFor(record)
        ? this.open
        : this.begin(partitionCount);
    const bytesBefore = batch.writer.byteLength;

    batch.add(record, serial, listener);
    this.batching.buffer.take(batch.writer.byteLength - bytesBefore);
  }

  sendIfDue(): void {
    if (this.unsettledBatches < EAGER_BATCHES) {
      this.send();
    } else if (this.batching.acks === 0) {
      this.open?.reportEarly();
    }
  }

  /** Sends the open batch, however small. */
  send(): void {
    const batch = this.seal();

    if (batch !== undefined) {
      this.sender.send(batch, this.batching.limits, batch);
    }
  }

  /** Fails every batch, sent or not. */
  abort(error: TowpathError): void {
    const unsent = this.seal();

    this.sender.abort(error);
    unsent?.reject(error.withOutcome('not-written'));
  }

  onBatchEnded(batch: ProducerBatch, result: BatchResult): void {
    const { scheduler, buffer } = this.batching;

    this.unsettledBatches -= 1;
    scheduler.batchesInFlight -= 1;

    if (this.open !== undefined) {
      scheduler.schedule(this);
    }

    this.conclude(batch, result);
    buffer.release(batch.writer.byteLength);
  }

  private begin(partitionCount: number): ProducerBatch {
    this.send();
    this.batching.scheduler.schedule(this);
    this.open = new ProducerBatch(
      this,
      Math.min(Math.ceil(this.lastBatchBytes * 1.25), FULL_BATCH_BYTES),
      partitionCount,
    );

    return this.open;
  }

  /** Ends the open batch, if there is one. From here on it counts as unsettled. */
  private seal(): ProducerBatch | undefined {
    const batch = this.open;

    if (batch === undefined) {
      return undefined;
    }

    if (this.batching.acks === 0) {
      batch.reportEarly();
    }

    batch.seal();
    this.open = undefined;
    this.lastBatchBytes = batch.bytes.length;
    this.unsettledBatches += 1;
    this.batching.scheduler.batchesInFlight += 1;

    return batch;
  }
}
