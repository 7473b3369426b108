// JSON to and from protobuf's bytes, so that a JSON call meets the same bounds and codecs as any other.

import {
  type DescMessage,
  fromBinary,
  fromJson,
  type JsonObject,
  type JsonValue,
  ScalarType,
  toBinary,
  toJson,
} from '@bufbuild/protobuf';
import { reflect, type ReflectList, type ReflectMessage } from '@bufbuild/protobuf/reflect';
import { asBuffer } from '../base/bytes.js';
import { messageOf, TowpathError } from '../base/error.js';
import { decodeText } from '../base/saved-text.js';

/** Parsing builds an object for each value, and would stall the node on a few megabytes of `{},`. */
const MAX_VALUES = 50_000;
const MAX_CAUSE_LENGTH = 200;
const NO_BYTES = new Uint8Array(0);

function invalid(message: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', message);
}

/** Each value but the outermost follows one of these marks. Base64 has none of them. */
function checkValueCount(body: Buffer): void {
  let count = 0;

  for (const mark of Buffer.from('{[,')) {
    for (let at = body.indexOf(mark); at >= 0 && count <= MAX_VALUES; at = body.indexOf(mark, at + 1)) {
      count += 1;
    }
  }

  if (count > MAX_VALUES) {
    throw new TowpathError(
      'BATCH_TOO_LARGE',
      `The request has more than ${MAX_VALUES} JSON values. Send fewer records at a time.`,
    );
  }
}

function parse(body: Buffer): JsonValue {
  const text = decodeText(body);

  if (text === undefined) {
    throw invalid('The body is not text. Send JSON in UTF-8.');
  }

  try {
    return text.trim() === '' ? {} : (JSON.parse(text) as JsonValue);
  } catch (error) {
    const place = / at position \d+/.exec(messageOf(error))?.[0] ?? '';

    throw invalid(`The body is not valid JSON${place}. Send one object.`);
  }
}

/** No error repeats a value, which may be a password. */
export function bytesFromJson(schema: DescMessage, body: Buffer): Uint8Array {
  checkValueCount(body);

  const json = parse(body);

  try {
    return toBinary(schema, fromJson(schema, json, { ignoreUnknownFields: false }));
  } catch (error) {
    const cause = messageOf(error).replace(
      /(, got |(?<=from JSON): (?!key |expected |invalid base64)).*/s,
      '',
    );

    throw invalid(
      `The JSON does not fit: ${cause.slice(0, MAX_CAUSE_LENGTH)}. Check it against the .proto file; bytes are base64.`,
    );
  }
}

/**
 * Empties a message's fields of bytes, and returns what puts them into its JSON. The library builds base64 one
 * character at a time, which for a page of records stalls the node for half a second and takes over 100 MB.
 */
function setBytesAside(message: ReflectMessage): (json: JsonObject) => void {
  const steps: ((json: JsonObject) => void)[] = [];

  for (const field of message.fields.filter((one) => message.isSet(one))) {
    const { jsonName } = field;

    if (field.fieldKind === 'scalar' && field.scalar === ScalarType.BYTES) {
      const text = asBuffer(message.get(field) as Uint8Array).toString('base64');

      message.set(field, NO_BYTES);
      steps.push((json) => (json[jsonName] = text));
    } else if (field.fieldKind === 'message') {
      const putBack = setBytesAside(message.get(field));

      steps.push((json) => putBack(json[jsonName] as JsonObject));
    } else if (field.fieldKind === 'list' && field.listKind === 'message') {
      const items = Array.from(message.get(field) as ReflectList<ReflectMessage>, setBytesAside);

      steps.push((json) =>
        items.forEach((putBack, place) => putBack((json[jsonName] as JsonObject[])[place] as JsonObject)),
      );
    }
  }

  return (json) => steps.forEach((step) => step(json));
}

/** Zeroes and empty lists are written out, since a script has no schema to take them from. */
export function bytesToJson(schema: DescMessage, bytes: Uint8Array): Buffer {
  const message = fromBinary(schema, bytes);
  const putBytesBack = setBytesAside(reflect(schema, message, false));
  const json = toJson(schema, message, { alwaysEmitImplicit: true }) as JsonObject;

  putBytesBack(json);

  return Buffer.from(JSON.stringify(json));
}
