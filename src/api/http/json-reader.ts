// Turns a JSON request into protobuf's bytes, so that a JSON call meets the same bounds and codecs as any other.

import { type DescMessage, fromJson, type JsonValue, toBinary } from '@bufbuild/protobuf';
import { messageOf, TowpathError } from '../../base/error.js';
import { decodeText } from '../../base/saved-text.js';
import type { Turns } from '../../base/turns.js';

/** Parsing builds an object for each value, and would stall the node on a few megabytes of `{},`. */
const MAX_VALUES = 50_000;
const MAX_CAUSE_LENGTH = 200;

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
export async function bytesFromJson(schema: DescMessage, body: Buffer, turns: Turns): Promise<Uint8Array> {
  checkValueCount(body);

  const json = await turns.run(() => parse(body));

  try {
    const message = await turns.run(() => fromJson(schema, json, { ignoreUnknownFields: false }));

    return await turns.run(() => toBinary(schema, message));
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
