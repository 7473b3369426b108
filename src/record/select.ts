// Looks inside well-formed batches, for the features that go by a record's key or tags, and cuts out the records
// that they choose.

import type { RangeSet } from '../base/range-set.js';
import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { DeliveryType } from '../gen/towpath/v1/record_pb.js';
import { RECORD_ONLY_FOR, RECORD_ORIGIN } from './format.js';
import { joinRecords, nextRecord, sliceBatch } from './scan.js';
import { nextTag, type TagSet } from './tag-set.js';
import { WireReader } from './wire.js';

const BATCH_OBJECT_BYTES = 512;

/** Each record, still encoded, as a view of the batch. */
export function splitBatch(batch: Uint8Array): Uint8Array[] {
  const reader = new WireReader(batch);
  const records: Uint8Array[] = [];

  for (let end = nextRecord(reader); end !== undefined; end = nextRecord(reader)) {
    records.push(batch.subarray(reader.position, end));
    reader.position = end;
  }

  return records;
}

/** The first records that pass a test, with their places in the batch. */
export function findRecords(
  batch: Uint8Array,
  test: (record: Uint8Array) => boolean,
  limit: number,
): { record: Uint8Array; place: number }[] {
  const reader = new WireReader(batch);
  const found: { record: Uint8Array; place: number }[] = [];

  for (
    let place = 0, end = nextRecord(reader);
    end !== undefined && found.length < limit;
    place += 1, end = nextRecord(reader)
  ) {
    const record = batch.subarray(reader.position, end);

    if (test(record)) {
      found.push({ record, place });
    }

    reader.position = end;
  }

  return found;
}

/** The first records that have no tag, or one that is not allowed. It builds nothing for the others, of which there may be millions. */
export function findMistagged(
  batch: Uint8Array,
  allowed: TagSet,
  limit: number,
): { record: Uint8Array; place: number }[] {
  const reader = new WireReader(batch);
  const found: { record: Uint8Array; place: number }[] = [];

  for (
    let place = 0, end = nextRecord(reader);
    end !== undefined && found.length < limit;
    place += 1, end = nextRecord(reader)
  ) {
    const start = reader.position;
    let tagEnd = nextTag(reader, end);
    let isAllowed = tagEnd !== undefined;

    for (; isAllowed && tagEnd !== undefined; tagEnd = nextTag(reader, end)) {
      isAllowed = allowed.has(reader, tagEnd);
      reader.position = tagEnd;
    }

    if (!isAllowed) {
      found.push({ record: batch.subarray(start, end), place });
    }

    reader.position = end;
  }

  return found;
}

/** Whether an encoded record may be delivered in this way. */
export function isFor(record: Uint8Array, type: DeliveryType): boolean {
  const reader = new WireReader(record);
  let onlyFor = DeliveryType.UNSPECIFIED;

  while (reader.position < record.length) {
    const field = reader.uint32(record.length);

    if (field === RECORD_ONLY_FOR) {
      onlyFor = reader.int64(record.length);
    } else {
      reader.skipUnknown(field, 0, record.length);
    }
  }

  return onlyFor === DeliveryType.UNSPECIFIED || onlyFor === type;
}

/** An encoded record without its restriction and its origin, which hold only in the topic that it is in. */
export function withoutRouting(record: Uint8Array): Uint8Array {
  const reader = new WireReader(record);
  const kept: Uint8Array[] = [];
  let keptFrom = 0;

  while (reader.position < record.length) {
    const start = reader.position;
    const field = reader.uint32(record.length);

    reader.skipUnknown(field, 0, record.length);

    if (field === RECORD_ONLY_FOR || field === RECORD_ORIGIN) {
      kept.push(record.subarray(keptFrom, start));
      keptFrom = reader.position;
    }
  }

  return keptFrom === 0 ? record : Buffer.concat([...kept, record.subarray(keptFrom)]);
}

/** The chosen part of a batch without gaps that ends before `endOffset`. Only scattered records are copied. */
export function selectRecords(
  whole: RawDeliveredBatch,
  endOffset: number,
  chosen: RangeSet,
): RawDeliveredBatch | undefined {
  const baseOffset = Number(whole.baseOffset);
  const ranges = chosen.ranges(baseOffset, endOffset);
  const [first] = ranges;

  if (first === undefined) {
    return undefined;
  }

  if (first.start === baseOffset && first.end === endOffset) {
    return whole;
  }

  if (ranges.length === 1) {
    const limits = {
      skip: first.start - baseOffset,
      maxRecords: first.end - first.start,
      maxBytes: Infinity,
    };

    return { ...whole, baseOffset: BigInt(first.start), batch: sliceBatch(whole.batch, limits).bytes };
  }

  const records = splitBatch(whole.batch);
  const offsets = ranges.flatMap(({ start, end }) =>
    Array.from({ length: end - start }, (_, step) => start + step),
  );

  return {
    ...whole,
    baseOffset: BigInt(first.start),
    batch: joinRecords(offsets.map((offset) => records[offset - baseOffset] as Uint8Array)),
    offsets: offsets.map(BigInt),
  };
}

export function bytesOfBatches(batches: readonly { readonly batch: Uint8Array }[]): number {
  return batches.reduce((total, { batch }) => total + batch.length, 0);
}

/** About what they take in memory. */
export function weightOfBatches(batches: readonly { readonly batch: Uint8Array }[]): number {
  return bytesOfBatches(batches) + batches.length * BATCH_OBJECT_BYTES;
}

export function countRecords(batch: Uint8Array): number {
  const reader = new WireReader(batch);
  let count = 0;

  for (let end = nextRecord(reader); end !== undefined; end = nextRecord(reader)) {
    reader.position = end;
    count += 1;
  }

  return count;
}
