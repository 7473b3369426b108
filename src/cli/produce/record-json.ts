// Reads a record from one line of JSON, for `produce --input json`. It takes all that `message-json.ts` writes,
// without loss.

import { isUtf8 } from 'node:buffer';
import { messageOf, quote, TowpathError } from '../../base/error.js';
import { readIsoTime, whyNotDeliveryTime } from '../../base/instant.js';
import type { DeliveryType, RecordInput } from '../../client/index.js';
import type { Data, HeaderInput } from '../../record/encode.js';
import { unknownFieldOf } from '../../record/unknown-field.js';
import { parseTime } from '../terminal/time.js';

export const DELIVERY_TYPES: readonly DeliveryType[] = ['pull', 'http', 'topic', 'mail'];

/** They say how to write a message, and make none by themselves. */
const DIRECTIVE_FIELDS = ['idempotencyKey', 'deliverAt'];

const CONTENT_FIELDS = new Set([
  'key',
  'keyBase64',
  'value',
  'valueBase64',
  'headers',
  'tags',
  'timestamp',
  'onlyFor',
  ...DIRECTIVE_FIELDS,
]);

const SHAPE_HINT = 'Write one object a line, such as {"key":"o-17","value":"paid"}, or use --input lines.';

type Fields = Readonly<Record<string, unknown>>;

function invalid(message: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', message);
}

function isObject(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Anything but a string is refused, not serialised: parsing has already rounded its long numbers. */
function readText(value: unknown, what: string): string {
  if (typeof value !== 'string') {
    throw invalid(`${what} is not a string. Put it in quotes; jq's "tojson" does that for any JSON.`);
  }

  if (/\p{Surrogate}/u.test(value)) {
    throw invalid(
      `${what} holds half of a surrogate pair, which UTF-8 cannot store. Give such bytes as base64.`,
    );
  }

  return value;
}

/** Node's decoder passes over what it does not understand, so the result is checked by encoding it again. */
function readBase64(value: unknown, what: string): Buffer {
  const text = readText(value, what);
  const bytes = Buffer.from(text, 'base64');

  if (bytes.toString('base64') !== text && bytes.toString('base64url') !== text) {
    throw invalid(`${what} is not base64: ${quote(text)}. Encode it without spaces or line breaks.`);
  }

  return bytes;
}

function readData(name: 'key' | 'value', text: unknown, base64: unknown): Data | undefined {
  if (base64 === undefined || base64 === null) {
    return text === undefined || text === null ? undefined : readText(text, `The ${name}`);
  }

  if (text !== undefined && text !== null) {
    throw invalid(`It has both "${name}" and "${name}Base64". Keep one.`);
  }

  return readBase64(base64, `"${name}Base64"`);
}

function readHeaders(headers: unknown): HeaderInput[] {
  const pairs: unknown = isObject(headers) ? Object.entries(headers) : headers;

  if (!Array.isArray(pairs) || !pairs.every((pair) => Array.isArray(pair) && pair.length === 2)) {
    throw invalid('"headers" is not a list of pairs. Write, say, [["trace-id","a1"]].');
  }

  return (pairs as [unknown, unknown][]).map(([name, value]) => [
    readText(name, "A header's name"),
    isObject(value) && 'base64' in value
      ? readBase64(value.base64, "A header's value")
      : value === null
        ? null
        : readText(value, "A header's value"),
  ]);
}

function readTags(tags: unknown): string[] {
  if (!Array.isArray(tags)) {
    throw invalid('"tags" is not a list. Write, say, ["urgent"].');
  }

  return tags.map((tag) => readText(tag, 'A tag'));
}

function readTimestamp(timestamp: unknown): Date | number | undefined {
  if (timestamp === undefined || timestamp === null) {
    return undefined;
  }

  const time = typeof timestamp === 'string' ? readIsoTime(timestamp) : timestamp;

  if (!(time instanceof Date || typeof time === 'number')) {
    throw invalid(
      `The timestamp ${quote(typeof timestamp === 'string' ? timestamp : JSON.stringify(timestamp))} is not a time. ` +
        'Write ISO 8601, such as 2025-06-30T12:00:00Z, or milliseconds since 1970 as a number.',
    );
  }

  return time;
}

function readDeliverAt(deliverAt: unknown): Date | number | undefined {
  if (deliverAt === undefined || deliverAt === null) {
    return undefined;
  }

  if (typeof deliverAt === 'string') {
    try {
      return parseTime(deliverAt, Date.now());
    } catch (error) {
      throw invalid(`In "deliverAt", ${messageOf(error)}`);
    }
  }

  if (typeof deliverAt !== 'number') {
    throw invalid(
      '"deliverAt" is not a time. Write ISO 8601, a distance such as "+30m", or milliseconds since 1970.',
    );
  }

  const fault = whyNotDeliveryTime(deliverAt);

  if (fault !== undefined) {
    throw invalid(`"deliverAt" ${fault}, or as a distance such as "+30m".`);
  }

  return deliverAt;
}

function readOnlyFor(onlyFor: unknown): DeliveryType | undefined {
  const type = DELIVERY_TYPES.find((candidate) => candidate === onlyFor);

  if (type === undefined && onlyFor !== undefined && onlyFor !== null) {
    throw invalid(`"onlyFor" is not a type of delivery. Write one of ${DELIVERY_TYPES.join(', ')}.`);
  }

  return type;
}

function parseFields(text: string): Fields {
  let fields: unknown;

  if (/^\[\s*(?:\{|$)/.test(text)) {
    throw invalid(`It begins a JSON array. Give each message a line of its own, as "jq -c '.[]'" does.`);
  }

  try {
    fields = JSON.parse(text);
  } catch (error) {
    // The parser quotes the input, whose control characters must not reach a terminal.
    throw invalid(`It is not JSON (${messageOf(error).replaceAll(/\p{Control}/gu, ' ')}). ${SHAPE_HINT}`);
  }

  if (!isObject(fields)) {
    throw invalid(`It is not a JSON object. ${SHAPE_HINT}`);
  }

  // Passing over a field would turn a line of the user's own JSON into an empty message.
  const stranger = unknownFieldOf(fields, CONTENT_FIELDS);

  if (stranger === 'partition') {
    throw invalid('"partition" is not a field of a new message. Remove it, and use --partition.');
  }

  if (stranger !== undefined) {
    throw invalid(
      `${quote(stranger)} is not a field of a message. Use ${[...CONTENT_FIELDS].join(', ')}, ` +
        'or send each line as it is with --input lines.',
    );
  }

  if (!Object.keys(fields).some((name) => CONTENT_FIELDS.has(name) && !DIRECTIVE_FIELDS.includes(name))) {
    throw invalid(`It has no key and no value. ${SHAPE_HINT}`);
  }

  return fields;
}

export interface JsonRecord extends RecordInput {
  readonly headers: readonly HeaderInput[];
  readonly tags: readonly string[];
}

/** Returns nothing for a blank line. */
export function recordFromJson(line: Buffer): JsonRecord | undefined {
  if (!isUtf8(line)) {
    throw invalid('It is not UTF-8. Save the input as UTF-8, and give other bytes as "valueBase64".');
  }

  // This also drops the byte order marks of files that were joined.
  const text = line.toString().trim();

  if (text === '') {
    return undefined;
  }

  const fields = parseFields(text);
  const { idempotencyKey = null } = fields;

  return {
    key: readData('key', fields.key, fields.keyBase64),
    value: readData('value', fields.value, fields.valueBase64),
    headers: readHeaders(fields.headers ?? []),
    tags: readTags(fields.tags ?? []),
    timestamp: readTimestamp(fields.timestamp),
    onlyFor: readOnlyFor(fields.onlyFor),
    idempotencyKey: idempotencyKey === null ? undefined : readText(idempotencyKey, 'The idempotency key'),
    deliverAt: readDeliverAt(fields.deliverAt),
  };
}
