// Writes records into a batch.

import { quote, TowpathError } from '../base/error.js';
import { whyNotDeliveryTime } from '../base/instant.js';
import { MAX_TIMESTAMP_MS } from '../base/units.js';
import { type DeliveryType, WIRE_DELIVERY_TYPES } from './delivery-type.js';
import {
  BATCH_RECORD,
  HEADER_IS_NULL,
  HEADER_NAME,
  HEADER_VALUE,
  MAX_IDEMPOTENCY_KEY_BYTES,
  NULL_HEADER_VALUE,
  RECORD_DELIVER_AT,
  RECORD_HEADER,
  RECORD_IDEMPOTENCY_KEY,
  RECORD_KEY,
  RECORD_ONLY_FOR,
  RECORD_TAG,
  RECORD_TIMESTAMP,
  RECORD_VALUE,
} from './format.js';
import { unknownFieldOf } from './unknown-field.js';
import { fieldLength, varintLength, writeFieldStart, writeVarint } from './wire.js';

/** Text is stored as UTF-8. */
export type Data = string | Uint8Array;

/** A null value differs from an empty one. */
export type HeaderInput = readonly [name: string, value: Data | null];

export interface RecordInput {
  /** Picks the partition. Absent (or null) differs from empty. */
  readonly key?: Data | null | undefined;

  /** Absent (or null) differs from empty. */
  readonly value?: Data | null | undefined;

  /** An object, or `[name, value]` pairs if a name repeats. A value may be null. */
  readonly headers?: readonly HeaderInput[] | Readonly<Record<string, Data | null>> | undefined;

  /** Reads, subscriptions and grants can select messages by these. */
  readonly tags?: readonly string[] | undefined;

  /** The producer's own time: a date, or milliseconds since the Unix epoch. The broker only carries it. */
  readonly timestamp?: Date | number | null | undefined;

  /** Only subscriptions of this type deliver it. Default: every type. */
  readonly onlyFor?: DeliveryType | null | undefined;

  /** At most 256 bytes. Within the topic's dedupe window, a later message with the same one is not written. */
  readonly idempotencyKey?: string | null | undefined;

  /** Keeps the message out of its topic until then, at most a year ahead: a date, or milliseconds since the Unix epoch. */
  readonly deliverAt?: Date | number | null | undefined;
}

const NONE: readonly never[] = [];
const FIELDS = new Set([
  'key',
  'value',
  'headers',
  'tags',
  'timestamp',
  'onlyFor',
  'idempotencyKey',
  'deliverAt',
]);

function invalid(cause: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', `The record is invalid: ${cause}.`);
}

function byteLength(data: Data, what: string): number {
  if (typeof data === 'string') {
    return Buffer.byteLength(data);
  }

  if (data instanceof Uint8Array) {
    return data.length;
  }

  throw invalid(`${what} must be a string or bytes; serialise it first, for example with JSON.stringify`);
}

function textLength(text: string, what: string): number {
  if (typeof text !== 'string') {
    throw invalid(`${what} must be a string`);
  }

  return Buffer.byteLength(text);
}

/** With no key and no value, the object is more likely to be the caller's payload than a record. */
function checkMeantToBeEmpty(record: RecordInput): void {
  const wasRead = 'value' in record && 'offset' in record && 'appendTime' in record;

  if (wasRead) {
    return;
  }

  const prototype: unknown = Object.getPrototypeOf(record);
  const stranger = unknownFieldOf(record, FIELDS);

  // Not compared with `Object.prototype`, as a test runner's sandbox has one of its own.
  if (prototype !== null && Object.getPrototypeOf(prototype) !== null) {
    throw invalid('it must be an object such as { key, value }, with the content as a string or bytes');
  }

  if (stranger !== undefined) {
    throw invalid(
      `it has no key or value, and ${quote(stranger)} is not a field. Send { value: JSON.stringify(data) }`,
    );
  }
}

/** A copy, like the tags, because the record may be written long after it was measured. */
export function headersOf({ headers }: RecordInput): readonly HeaderInput[] {
  if (headers === undefined || headers === null) {
    return NONE;
  }

  if (Array.isArray(headers) && headers.every((header): boolean => Array.isArray(header))) {
    return headers.length === 0 ? NONE : headers.map(([name, value]: HeaderInput) => [name, value]);
  }

  if (typeof headers !== 'object' || Symbol.iterator in headers) {
    throw invalid('headers must be a plain object or an array of [name, value] pairs');
  }

  return Object.entries(headers);
}

function tagsOf({ tags }: RecordInput): readonly string[] {
  if (tags === undefined || tags === null) {
    return NONE;
  }

  if (!Array.isArray(tags)) {
    throw invalid('tags must be an array of strings');
  }

  return tags.length === 0 ? NONE : tags.slice();
}

function millisecondsOf(time: RecordInput['timestamp'], what: string): number | undefined {
  const milliseconds = time instanceof Date ? time.getTime() : (time ?? undefined);

  if (
    milliseconds !== undefined &&
    !(Number.isInteger(milliseconds) && Math.abs(milliseconds) <= MAX_TIMESTAMP_MS)
  ) {
    throw invalid(`${what} must be a Date or whole milliseconds since 1970`);
  }

  return milliseconds;
}

/** 0 for none. */
function deliveryTimeOf(deliverAt: RecordInput['deliverAt']): number {
  const timeMs = millisecondsOf(deliverAt, 'deliverAt');
  const fault = timeMs === undefined ? undefined : whyNotDeliveryTime(timeMs);

  if (fault !== undefined) {
    throw invalid(`deliverAt ${fault}`);
  }

  return timeMs ?? 0;
}

function encodeDirectives({ idempotencyKey, deliverAt }: RecordInput): Uint8Array | undefined {
  if ((idempotencyKey ?? deliverAt ?? undefined) === undefined) {
    return undefined;
  }

  const keyLength = textLength(idempotencyKey ?? '', 'the idempotency key');
  const deliverAtMs = deliveryTimeOf(deliverAt);

  if (idempotencyKey === '' || keyLength > MAX_IDEMPOTENCY_KEY_BYTES) {
    throw invalid(`the idempotency key must have 1 to ${MAX_IDEMPOTENCY_KEY_BYTES} bytes`);
  }

  const fields = Buffer.allocUnsafe(fieldLength(keyLength) + 1 + varintLength(deliverAtMs));
  const keyStart = writeFieldStart(fields, 0, RECORD_IDEMPOTENCY_KEY, keyLength);

  fields.write(idempotencyKey ?? '', keyStart);
  writeFieldStart(fields, keyStart + keyLength, RECORD_DELIVER_AT, deliverAtMs);

  return fields;
}

/** 0 for every type. */
function onlyForOf({ onlyFor }: RecordInput): number {
  if (onlyFor === undefined || onlyFor === null) {
    return 0;
  }

  if (!Object.hasOwn(WIRE_DELIVERY_TYPES, onlyFor)) {
    throw invalid("onlyFor must be 'pull', 'http', 'topic' or 'mail'");
  }

  return WIRE_DELIVERY_TYPES[onlyFor];
}

/** A record that is known to be valid, with the lengths that writing it needs. */
export class MeasuredRecord {
  readonly key: Data | undefined;
  readonly value: Data | undefined;
  readonly headers: readonly HeaderInput[];
  readonly tags: readonly string[];
  readonly timestampMs: number | undefined;
  readonly onlyFor: number;
  readonly keyLength: number;
  readonly valueLength: number;

  /** The bytes of key, value, headers and tags. */
  readonly size: number;

  /** With the framing inside the record. */
  readonly encodedLength: number;

  /** Its directives, or else the fields that only a node writes. */
  readonly encodedFields: Uint8Array | undefined;

  constructor(record: RecordInput, encodedFields?: Uint8Array) {
    if (
      typeof record !== 'object' ||
      record === null ||
      record instanceof Uint8Array ||
      Array.isArray(record)
    ) {
      throw invalid('it must be an object such as { key, value }');
    }

    this.key = record.key ?? undefined;
    this.value = record.value ?? undefined;

    if (this.value === undefined && this.key === undefined) {
      checkMeantToBeEmpty(record);
    }

    this.headers = headersOf(record);
    this.tags = tagsOf(record);
    this.timestampMs = millisecondsOf(record.timestamp, 'the timestamp');
    this.onlyFor = onlyForOf(record);
    this.encodedFields = encodedFields ?? encodeDirectives(record);
    this.keyLength = this.key === undefined ? 0 : byteLength(this.key, 'the key');
    this.valueLength = this.value === undefined ? 0 : byteLength(this.value, 'the value');

    let size = this.keyLength + this.valueLength;
    let length = this.key === undefined ? 0 : fieldLength(this.keyLength);

    length += this.value === undefined ? 0 : fieldLength(this.valueLength);

    for (const [name, value] of this.headers) {
      const nameLength = textLength(name, "a header's name");
      const valueLength = value === null ? 0 : byteLength(value, "a header's value");

      size += nameLength + valueLength;
      length += fieldLength(fieldLength(nameLength) + fieldLength(valueLength));
    }

    for (const tag of this.tags) {
      const tagLength = textLength(tag, 'a tag');

      size += tagLength;
      length += fieldLength(tagLength);
    }

    if (this.timestampMs !== undefined) {
      length += 1 + (this.timestampMs < 0 ? 10 : varintLength(this.timestampMs));
    }

    this.size = size;
    length += this.encodedFields?.length ?? 0;
    this.encodedLength = this.onlyFor === 0 ? length : length + 2;
  }
}

/** For a record that a program has made, whose fields no compiler may have checked. */
export function measureChecked(record: RecordInput): MeasuredRecord {
  const measured = new MeasuredRecord(record);
  const stranger = unknownFieldOf(record, FIELDS);

  if (stranger !== undefined) {
    const advice =
      stranger === 'partition'
        ? 'Give it as an option: send(topic, record, { partition })'
        : `Use ${[...FIELDS].join(', ')}`;

    throw invalid(`${quote(stranger)} is not a field. ${advice}`);
  }

  return measured;
}

export class BatchWriter {
  recordCount = 0;
  byteLength = 0;
  private buffer: Buffer;

  /** The buffer grows past `expectedBytes` if it must. */
  constructor(expectedBytes: number) {
    this.buffer = Buffer.allocUnsafe(expectedBytes);
  }

  add(record: MeasuredRecord): void {
    this.reserve(fieldLength(record.encodedLength));
    this.startField(BATCH_RECORD, record.encodedLength);

    if (record.key !== undefined) {
      this.writeField(RECORD_KEY, record.key, record.keyLength);
    }

    if (record.value !== undefined) {
      this.writeField(RECORD_VALUE, record.value, record.valueLength);
    }

    for (const [name, value] of record.headers) {
      const nameLength = Buffer.byteLength(name);
      const valueLength = value === null ? 0 : Buffer.byteLength(value);

      this.startField(RECORD_HEADER, fieldLength(nameLength) + fieldLength(valueLength));
      this.writeField(HEADER_NAME, name, nameLength);

      // The flag takes as many bytes as an empty value.
      if (value === null || value === NULL_HEADER_VALUE) {
        this.startField(HEADER_IS_NULL, 1);
      } else {
        this.writeField(HEADER_VALUE, value, valueLength);
      }
    }

    for (const tag of record.tags) {
      this.writeField(RECORD_TAG, tag, Buffer.byteLength(tag));
    }

    if (record.timestampMs !== undefined) {
      this.writeTimestamp(record.timestampMs);
    }

    if (record.onlyFor !== 0) {
      this.buffer[this.byteLength++] = RECORD_ONLY_FOR;
      this.buffer[this.byteLength++] = record.onlyFor;
    }

    if (record.encodedFields !== undefined) {
      this.buffer.set(record.encodedFields, this.byteLength);
      this.byteLength += record.encodedFields.length;
    }

    this.recordCount += 1;
  }

  finish(): Buffer {
    return this.buffer.subarray(0, this.byteLength);
  }

  private reserve(length: number): void {
    if (this.byteLength + length > this.buffer.length) {
      const grown = Buffer.allocUnsafe(Math.max(this.byteLength + length, this.buffer.length * 2));

      this.buffer.copy(grown, 0, 0, this.byteLength);
      this.buffer = grown;
    }
  }

  private startField(tag: number, length: number): void {
    this.byteLength = writeFieldStart(this.buffer, this.byteLength, tag, length);
  }

  private writeField(tag: number, data: Data, length: number): void {
    this.startField(tag, length);

    if (typeof data === 'string') {
      this.buffer.write(data, this.byteLength, length);
    } else {
      this.buffer.set(data, this.byteLength);
    }

    this.byteLength += length;
  }

  private writeTimestamp(timestampMs: number): void {
    this.buffer[this.byteLength++] = RECORD_TIMESTAMP;

    if (timestampMs >= 0) {
      this.byteLength = writeVarint(this.buffer, this.byteLength, timestampMs);

      return;
    }

    // A negative int64 is its two's complement, which is past what a number can hold.
    for (let rest = BigInt.asUintN(64, BigInt(timestampMs)); rest > 0n; rest /= 0x80n) {
      this.buffer[this.byteLength++] = Number(rest % 0x80n) + (rest >= 0x80n ? 0x80 : 0);
    }
  }
}
