// Gathers one producer's records for one partition into batches. The load sets their size, not a timer: a batch
// leaves when it is full, or as soon as few enough are on their way.

import { Deferred } from '../../base/deferred.js';
import { KIB } from '../../base/units.js';
import { BatchWriter, type MeasuredRecord } from '../../record/encode.js';
import type { Ending } from './outgoing-batch.js';
import type { Receipt } from './send-result.js';

/** Larger ones are written a little faster, but a read of a few records must load and check their whole batch. */
const FULL_BATCH_BYTES = 256 * KIB;

/** A batch that is not full waits while this many are unsettled. */
const EAGER_BATCHES = 2;

/** A record's number in the order of its topic's sends, from 1. It is negative if the caller chose the partition. */
export type Call = number;

export interface OpenBatch {
  readonly writer: BatchWriter;

  /** One for each record. */
  readonly calls: Call[];

  /** The count of partitions that it states, or 0 for none. */
  readonly partitionCount: number;
  readonly ending: Deferred<Ending>;
}

export interface PartitionWriterHooks {
  /** It never rejects. */
  deliver(batch: Uint8Array, recordCount: number, partitionCount: number): Promise<Ending>;

  /** For acks 0: what every send gets at the end of its turn, whatever becomes of its batch. */
  readonly advanceReceipt: Receipt | undefined;

  /** Asks for `sendIfDue` to be called once this turn's records have been added. */
  schedule(writer: PartitionWriter): void;

  /** Reports bytes that enter the producer's buffer, or with a negative number, leave it. */
  account(bytes: number): void;
}

export class PartitionWriter {
  private open: OpenBatch | undefined;
  private unsettledBatches = 0;

  /** The next batch is likely to be about as large as the last. */
  private lastBatchBytes = 0;

  constructor(
    private readonly hooks: PartitionWriterHooks,

    /** Hears that the partition is done with a batch, and says how the batch ends for its callers. */
    private readonly conclude: (batch: OpenBatch, ending: Ending) => Ending | Promise<Ending>,
  ) {}

  get isIdle(): boolean {
    return this.open === undefined && this.unsettledBatches === 0;
  }

  /** Whether the record would go into a batch that has already begun. */
  hasRoomFor(record: MeasuredRecord): boolean {
    return (
      this.open !== undefined && this.open.writer.byteLength + record.encodedLength + 8 <= FULL_BATCH_BYTES
    );
  }

  /** Returns the batch whose last record it now is. */
  add(record: MeasuredRecord, call: Call, partitionCount: number): OpenBatch {
    const batch =
      this.open?.partitionCount === partitionCount && this.hasRoomFor(record)
        ? this.open
        : this.begin(partitionCount);
    const bytesBefore = batch.writer.byteLength;

    batch.writer.add(record);
    batch.calls.push(call);
    this.hooks.account(batch.writer.byteLength - bytesBefore);

    return batch;
  }

  sendIfDue(): void {
    this.answerInAdvance();

    if (this.unsettledBatches < EAGER_BATCHES) {
      this.send();
    }
  }

  private answerInAdvance(): void {
    if (this.hooks.advanceReceipt !== undefined) {
      this.open?.ending.resolve(this.hooks.advanceReceipt);
    }
  }

  private begin(partitionCount: number): OpenBatch {
    this.send();
    this.hooks.schedule(this);
    this.open = {
      writer: new BatchWriter(Math.min(Math.ceil(this.lastBatchBytes * 1.25), FULL_BATCH_BYTES)),
      calls: [],
      partitionCount,
      ending: new Deferred(),
    };

    return this.open;
  }

  private send(): void {
    if (this.open === undefined) {
      return;
    }

    const batch = this.open;
    const { writer } = batch;

    this.answerInAdvance();
    this.open = undefined;
    this.lastBatchBytes = writer.byteLength;
    this.unsettledBatches += 1;

    void this.hooks
      .deliver(writer.finish(), writer.recordCount, batch.partitionCount)
      .then((ending) => {
        this.unsettledBatches -= 1;
        this.hooks.schedule(this);

        return this.conclude(batch, ending);
      })
      .then(batch.ending.resolve)
      .then(() => this.hooks.account(-writer.byteLength));
  }
}
