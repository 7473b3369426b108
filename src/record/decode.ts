// Reads the records of a batch. Keys and values are views of the batch, not copies.

import { asBuffer } from '../base/bytes.js';
import { type DeliveryType, deliveryTypeFromWire } from './delivery-type.js';
import {
  HEADER_IS_NULL,
  HEADER_NAME,
  HEADER_VALUE,
  LAST_HEADER_FIELD,
  LAST_ORIGIN_FIELD,
  LAST_RECORD_FIELD,
  NULL_HEADER_VALUE,
  ORIGIN_ID,
  ORIGIN_TOPIC,
  RECORD_HEADER,
  RECORD_KEY,
  RECORD_ONLY_FOR,
  RECORD_ORIGIN,
  RECORD_TAG,
  RECORD_TIMESTAMP,
  RECORD_VALUE,
} from './format.js';
import { nextRecord } from './scan.js';
import { WireReader } from './wire.js';

/** A null value is `NULL_HEADER_VALUE`. */
export type Header = readonly [name: string, value: Buffer];

/** The message that another was forwarded from. */
export interface Origin {
  readonly id: string;
  readonly topic: string;
}

/** What few records have. */
export interface Routing {
  readonly onlyFor?: DeliveryType | undefined;
  readonly origin?: Origin | undefined;
}

/** The fields of one record. The decoder fills them in; the caller chooses the object that holds them. */
export interface RecordFields {
  key: Buffer | undefined;
  value: Buffer | undefined;
  headers: readonly Header[];
  tags: readonly string[];
  timestampMs: number | undefined;
  routing?: Routing | undefined;
}

/** What to build of a record, which may have millions of headers or tags. */
export interface Excerpt {
  /** Names in lower case. Just the first header of each is kept. */
  readonly headers: ReadonlySet<string>;
  readonly maxTags: number;
}

const EMPTY = Buffer.alloc(0);
const NONE: readonly never[] = Object.freeze([]);

/** `create` makes the object for the record at a position in the batch, with no field set. */
export function decodeBatch<R extends RecordFields>(batch: Uint8Array, create: (position: number) => R): R[] {
  const bytes = asBuffer(batch);
  const reader = new WireReader(bytes);
  const records: R[] = [];

  for (let end = nextRecord(reader); end !== undefined; end = nextRecord(reader)) {
    const record = create(records.length);

    decodeRecord(bytes, reader, end, record);
    records.push(record);
  }

  return records;
}

/** For objects that are made whole. `build` is lent each record's fields, in one object that it must not keep. */
export function mapBatch<R>(
  batch: Uint8Array,
  build: (fields: RecordFields, position: number) => R,
  excerpt?: Excerpt,
): R[] {
  const bytes = asBuffer(batch);
  const reader = new WireReader(bytes);
  const records: R[] = [];
  const fields: RecordFields = {
    key: undefined,
    value: undefined,
    headers: NONE,
    tags: NONE,
    timestampMs: undefined,
    routing: undefined,
  };

  for (let end = nextRecord(reader); end !== undefined; end = nextRecord(reader)) {
    decodeRecord(bytes, reader, end, fields, excerpt);
    records.push(build(fields, records.length));

    fields.key = fields.value = fields.timestampMs = fields.routing = undefined;
    fields.headers = fields.tags = NONE;
  }

  return records;
}

function noFields(): RecordFields {
  return { key: undefined, value: undefined, headers: NONE, tags: NONE, timestampMs: undefined };
}

export function decodeOne(record: Buffer): RecordFields {
  const fields = noFields();

  decodeRecord(record, new WireReader(record), record.length, fields);

  return fields;
}

/** Lends the same object after each field of a record. Of the headers and tags, it has only the one just read. */
export function* decodeInSteps(record: Buffer): Generator<RecordFields, void> {
  const ahead = new WireReader(record);
  const reader = new WireReader(record);
  const fields = noFields();

  while (ahead.position < record.length) {
    ahead.skipUnknown(ahead.uint32(record.length), 0, record.length);
    fields.headers = fields.tags = NONE;
    decodeRecord(record, reader, ahead.position, fields);
    yield fields;
  }
}

function decodeRecord(
  bytes: Buffer,
  reader: WireReader,
  end: number,
  record: RecordFields,
  excerpt?: Excerpt,
): void {
  let headers: Header[] | undefined;
  let tags: string[] | undefined;

  while (reader.position < end) {
    const tag = reader.uint32(end);

    switch (tag) {
      case RECORD_KEY:
        record.key = readBytes(bytes, reader, end);
        break;
      case RECORD_VALUE:
        record.value = readBytes(bytes, reader, end);
        break;
      case RECORD_HEADER: {
        const header = decodeHeader(bytes, reader, reader.contentEnd(end));

        if (excerpt === undefined || isWanted(header, excerpt, record.headers)) {
          record.headers = headers ??= [];
          headers.push(header);
        }

        break;
      }
      case RECORD_TAG:
        record.tags = tags ??= [];

        if (excerpt === undefined || tags.length < excerpt.maxTags) {
          tags.push(readText(bytes, reader, end));
        } else {
          reader.position = reader.contentEnd(end);
        }

        break;
      case RECORD_TIMESTAMP:
        record.timestampMs = reader.int64(end);
        break;
      case RECORD_ONLY_FOR:
        record.routing = { ...record.routing, onlyFor: deliveryTypeFromWire(reader.int64(end)) };
        break;
      case RECORD_ORIGIN:
        record.routing = {
          ...record.routing,
          origin: decodeOrigin(bytes, reader, reader.contentEnd(end), record.routing?.origin),
        };
        break;
      default:
        reader.skipUnknown(tag, LAST_RECORD_FIELD, end);
    }
  }
}

function isWanted([name]: Header, excerpt: Excerpt, kept: readonly Header[]): boolean {
  const lowerName = name.toLowerCase();

  return excerpt.headers.has(lowerName) && !kept.some(([other]) => other.toLowerCase() === lowerName);
}

function decodeHeader(bytes: Buffer, reader: WireReader, end: number): Header {
  let name = '';
  let value: Buffer = EMPTY;
  let isNull = false;

  while (reader.position < end) {
    const tag = reader.uint32(end);

    if (tag === HEADER_NAME) {
      name = readText(bytes, reader, end);
    } else if (tag === HEADER_VALUE) {
      value = readBytes(bytes, reader, end);
    } else if (tag === HEADER_IS_NULL) {
      isNull = reader.int64(end) !== 0;
    } else {
      reader.skipUnknown(tag, LAST_HEADER_FIELD, end);
    }
  }

  return [name, isNull && value.length === 0 ? NULL_HEADER_VALUE : value];
}

/** An origin that comes twice is merged, as protobuf has it. */
function decodeOrigin(bytes: Buffer, reader: WireReader, end: number, earlier: Origin | undefined): Origin {
  const origin = { id: '', topic: '', ...earlier };

  while (reader.position < end) {
    const tag = reader.uint32(end);

    if (tag === ORIGIN_ID || tag === ORIGIN_TOPIC) {
      origin[tag === ORIGIN_ID ? 'id' : 'topic'] = readText(bytes, reader, end);
    } else {
      reader.skipUnknown(tag, LAST_ORIGIN_FIELD, end);
    }
  }

  return origin;
}

function readBytes(bytes: Buffer, reader: WireReader, end: number): Buffer {
  const contentEnd = reader.contentEnd(end);
  const content = bytes.subarray(reader.position, contentEnd);

  reader.position = contentEnd;

  return content;
}

function readText(bytes: Buffer, reader: WireReader, end: number): string {
  const contentEnd = reader.contentEnd(end);
  const start = reader.position;

  reader.position = contentEnd;

  return bytes.toString(undefined, start, contentEnd);
}
