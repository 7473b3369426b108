// Checks and cuts batches without building an object for each record. What passes `scanBatch` can be read by
// any protobuf library, so that no producer can store a record that breaks a consumer.

import { isUtf8 } from 'node:buffer';
import { TowpathError } from '../base/error.js';
import { formatSize, MAX_TIMESTAMP_MS } from '../base/units.js';
import { DeliveryType } from '../gen/towpath/v1/record_pb.js';
import {
  BATCH_RECORD,
  HEADER_IS_NULL,
  HEADER_NAME,
  HEADER_VALUE,
  isDirective,
  LAST_BATCH_FIELD,
  LAST_HEADER_FIELD,
  LAST_ORIGIN_FIELD,
  LAST_RECORD_FIELD,
  MAX_BATCH_BYTES,
  MAX_FREE_FRAMING_BYTES,
  ORIGIN_ID,
  ORIGIN_TOPIC,
  RECORD_HEADER,
  RECORD_KEY,
  RECORD_ONLY_FOR,
  RECORD_ORIGIN,
  RECORD_TAG,
  RECORD_TIMESTAMP,
  RECORD_VALUE,
  recordTooLarge,
} from './format.js';
import { fieldLength, malformed, WireReader, writeFieldStart } from './wire.js';

/** A batch that is known to be well formed. */
export interface ScannedBatch {
  readonly bytes: Uint8Array;

  /** Default: plain. */
  readonly encoding?: number | undefined;

  /** At least 1. */
  readonly recordCount: number;

  /** The size of the largest record: its key, value, headers and tags. */
  readonly largestRecordBytes: number;

  /** Whether any record is only for one type of delivery. */
  readonly hasRestrictions: boolean;
  readonly hasKeyless: boolean;

  /** Whether any record has an idempotency key, or a time to be delivered. */
  readonly hasDirectives: boolean;
}

type Findings = Record<'hasRestrictions' | 'hasKeyless' | 'hasDirectives', boolean>;

export function checkBatchSize(bytes: number): void {
  if (bytes === 0) {
    throw noRecords();
  }

  if (bytes > MAX_BATCH_BYTES) {
    throw new TowpathError(
      'BATCH_TOO_LARGE',
      `A batch of ${bytes} bytes is over the limit of ${formatSize(MAX_BATCH_BYTES)}. ` +
        'Send fewer or smaller records at a time.',
    );
  }
}

function noRecords(): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', 'The batch has no records. Send at least one.');
}

export function scanBatch(bytes: Uint8Array): ScannedBatch {
  checkBatchSize(bytes.length);

  const reader = new WireReader(bytes);
  const found = { hasRestrictions: false, hasKeyless: false, hasDirectives: false };
  let recordCount = 0;
  let largestRecordBytes = 0;

  for (let end = nextRecord(reader); end !== undefined; end = nextRecord(reader)) {
    largestRecordBytes = Math.max(largestRecordBytes, scanRecord(reader, end, found));
    recordCount += 1;
  }

  if (recordCount === 0) {
    throw noRecords();
  }

  const { hasRestrictions, hasKeyless, hasDirectives } = found;

  return { bytes, recordCount, largestRecordBytes, hasRestrictions, hasKeyless, hasDirectives };
}

export function checkRecordSizes({ largestRecordBytes }: ScannedBatch, maxMessageBytes: number): void {
  if (largestRecordBytes > maxMessageBytes) {
    throw recordTooLarge(largestRecordBytes, maxMessageBytes);
  }
}

/** Moves the reader to the start of a batch's next record, and returns that record's end. */
export function nextRecord(reader: WireReader): number | undefined {
  const end = reader.bytes.length;

  while (reader.position < end) {
    const tag = reader.uint32(end);

    if (tag === BATCH_RECORD) {
      return reader.contentEnd(end);
    }

    reader.skipUnknown(tag, LAST_BATCH_FIELD, end);
  }

  return undefined;
}

/** Returns the record's size. */
function scanRecord(reader: WireReader, end: number, found: Findings): number {
  const leastSize = end - reader.position - MAX_FREE_FRAMING_BYTES;
  let size = 0;
  let hasKey = false;

  while (reader.position < end) {
    const tag = reader.uint32(end);

    switch (tag) {
      case RECORD_KEY:
        hasKey = true;
        size += scanBytes(reader, end);
        break;
      case RECORD_VALUE:
        size += scanBytes(reader, end);
        break;
      case RECORD_HEADER:
        size += scanHeader(reader, reader.contentEnd(end));
        break;
      case RECORD_TAG:
        size += scanText(reader, end, 'a tag');
        break;
      case RECORD_TIMESTAMP:
        if (Math.abs(reader.int64(end)) > MAX_TIMESTAMP_MS) {
          throw malformed('a timestamp is not a date in milliseconds');
        }

        break;
      case RECORD_ONLY_FOR:
        found.hasRestrictions = scanOnlyFor(reader, end) || found.hasRestrictions;
        break;
      case RECORD_ORIGIN:
        scanOrigin(reader, reader.contentEnd(end));
        break;
      default:
        found.hasDirectives ||= isDirective(tag);
        reader.skipUnknown(tag, LAST_RECORD_FIELD, end);
    }
  }

  found.hasKeyless ||= !hasKey;

  return Math.max(size, leastSize);
}

function scanHeader(reader: WireReader, end: number): number {
  let size = 0;

  while (reader.position < end) {
    const tag = reader.uint32(end);

    if (tag === HEADER_NAME) {
      size += scanText(reader, end, 'a header name');
    } else if (tag === HEADER_VALUE) {
      size += scanBytes(reader, end);
    } else if (tag === HEADER_IS_NULL) {
      reader.int64(end);
    } else {
      reader.skipUnknown(tag, LAST_HEADER_FIELD, end);
    }
  }

  return size;
}

/** A type that no subscription can have would lose the record without a word. */
function scanOnlyFor(reader: WireReader, end: number): boolean {
  const type = reader.int64(end);

  if (!(type in DeliveryType)) {
    throw malformed(`there is no delivery type ${type}`);
  }

  return type !== 0;
}

function scanOrigin(reader: WireReader, end: number): void {
  while (reader.position < end) {
    const tag = reader.uint32(end);

    if (tag === ORIGIN_ID || tag === ORIGIN_TOPIC) {
      scanText(reader, end, 'an origin');
    } else {
      reader.skipUnknown(tag, LAST_ORIGIN_FIELD, end);
    }
  }
}

function scanBytes(reader: WireReader, end: number): number {
  const contentEnd = reader.contentEnd(end);
  const length = contentEnd - reader.position;

  reader.position = contentEnd;

  return length;
}

function scanText(reader: WireReader, end: number, what: string): number {
  const length = scanBytes(reader, end);
  const start = reader.position - length;
  let ascii = start;

  // Nearly all names are short and ASCII, and for those this loop is much cheaper than the call.
  while (ascii < reader.position && (reader.bytes[ascii] as number) < 0x80) {
    ascii += 1;
  }

  if (ascii < reader.position && !isUtf8(reader.bytes.subarray(start, reader.position))) {
    throw malformed(`${what} is not UTF-8`);
  }

  return length;
}

/** The key of one encoded record. */
export function keyOf(record: Uint8Array): Uint8Array | undefined {
  const reader = new WireReader(record);
  let key: Uint8Array | undefined;

  while (reader.position < record.length) {
    const tag = reader.uint32(record.length);

    if (tag === RECORD_KEY) {
      const length = scanBytes(reader, record.length);

      key = record.subarray(reader.position - length, reader.position);
    } else {
      reader.skipUnknown(tag, 1, record.length);
    }
  }

  return key;
}

/** Whether one encoded record has a value, which may be empty. */
export function hasValue(record: Uint8Array): boolean {
  const reader = new WireReader(record);

  while (reader.position < record.length) {
    const tag = reader.uint32(record.length);

    if (tag === RECORD_VALUE) {
      return true;
    }

    reader.skipUnknown(tag, 0, record.length);
  }

  return false;
}

/** Makes one batch of encoded records. */
export function joinRecords(records: readonly Uint8Array[]): Buffer {
  const batch = Buffer.allocUnsafe(records.reduce((total, record) => total + fieldLength(record.length), 0));
  let position = 0;

  for (const record of records) {
    position = writeFieldStart(batch, position, BATCH_RECORD, record.length);
    batch.set(record, position);
    position += record.length;
  }

  return batch;
}

export interface SliceLimits {
  /** How many records to leave out at the front. */
  readonly skip: number;
  readonly maxRecords: number;

  /** One record is taken whatever its size. */
  readonly maxBytes: number;
}

/** A run of a well-formed batch's records, as a batch, without a copy. */
export function sliceBatch(
  batch: Uint8Array,
  limits: SliceLimits,
): { bytes: Uint8Array; recordCount: number } {
  const reader = new WireReader(batch);

  for (let skipped = 0; skipped < limits.skip; skipped += 1) {
    reader.position = nextRecord(reader) ?? batch.length;
  }

  const start = reader.position;
  let sliceEnd = start;
  let recordCount = 0;

  while (recordCount < limits.maxRecords) {
    const end = nextRecord(reader);

    if (end === undefined || (recordCount > 0 && end - start > limits.maxBytes)) {
      break;
    }

    reader.position = end;
    sliceEnd = end;
    recordCount += 1;
  }

  return { bytes: batch.subarray(start, sliceEnd), recordCount };
}
