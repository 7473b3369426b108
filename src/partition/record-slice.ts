// Consecutive offsets of one partition, with their records and their gaps, as read for one delivery.

import { RangeSet } from '../base/range-set.js';
import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { batchToWire } from './read-codec.js';
import { hasRecords, type Page } from './page.js';
import type { PartitionReader } from './reader.js';
import { selectRecords, splitBatch, weightOfBatches } from '../record/select.js';

export class RecordSlice {
  constructor(
    readonly batches: readonly RawDeliveredBatch[],
    readonly end: number,

    /** The first offset. It is past the one that was asked for, if retention has removed that. */
    readonly start = Number(batches[0]?.baseOffset ?? end),
  ) {}

  static of({ batches, nextOffset }: Page): RecordSlice {
    return new RecordSlice(batches.map(batchToWire), nextOffset);
  }

  /** Offsets alone, for a delivery whose records are read elsewhere. */
  static unread(start: number, end: number): RecordSlice {
    return new RecordSlice([], end, start);
  }

  static async read(
    reader: PartitionReader,
    bounds: { readonly offset: number; readonly endOffset: number; readonly maxBytes: number },
    signal: AbortSignal,
  ): Promise<RecordSlice> {
    const pull = { ...bounds, skipExpired: true, maxRecords: Infinity, maxWaitMs: 0 };

    return RecordSlice.of(await reader.pull(pull, signal));
  }

  /** Reads one record. Nothing if retention or compaction has removed it. */
  static async readRecord(
    reader: PartitionReader,
    offset: number,
    signal: AbortSignal,
  ): Promise<{ batch: RawDeliveredBatch; record: Uint8Array } | undefined> {
    const [batch] = (await RecordSlice.read(reader, { offset, endOffset: offset + 1, maxBytes: 1 }, signal))
      .batches;
    const [record] = batch === undefined ? [] : splitBatch(batch.batch);

    return batch && record && { batch, record };
  }

  /** About how much of its read's `maxBytes` the slice took. */
  get weight(): number {
    return weightOfBatches(this.batches);
  }

  /** The offsets that have no record. */
  get gaps(): RangeSet {
    const gaps = new RangeSet();

    this.batches.forEach((batch, position) => {
      if (!hasRecords(batch)) {
        gaps.add(Number(batch.baseOffset), this.endOf(position));
      }
    });

    return gaps;
  }

  /** Goes through the encoded records for as long as the visitor returns true. */
  every(visit: (record: Uint8Array, offset: number) => boolean): void {
    this.batches.every(({ batch, baseOffset }) => {
      const base = Number(baseOffset);

      return splitBatch(batch).every((record, position) => visit(record, base + position));
    });
  }

  offsetsWhere(test: (record: Uint8Array) => boolean): RangeSet {
    const offsets = new RangeSet();

    this.every((record, offset) => {
      if (test(record)) {
        offsets.add(offset);
      }

      return true;
    });

    return offsets;
  }

  select(offsets: RangeSet): RawDeliveredBatch[] {
    return this.batches.flatMap(
      (batch, position) => (hasRecords(batch) && selectRecords(batch, this.endOf(position), offsets)) || [],
    );
  }

  private endOf(position: number): number {
    return Number(this.batches[position + 1]?.baseOffset ?? this.end);
  }
}
