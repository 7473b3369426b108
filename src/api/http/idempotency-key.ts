// The `Idempotency-Key` header, which makes a request that publishes safe to repeat.

import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import { TowpathError } from '../../base/error.js';
import type { RawPublishRequest } from '../../gen/towpath/internal/v1/raw_pb.js';
import { MAX_IDEMPOTENCY_KEY_BYTES, RECORD_IDEMPOTENCY_KEY } from '../../record/format.js';
import { numberedKey } from '../../record/numbered-key.js';
import { fieldLength, writeFieldStart } from '../../record/wire.js';

const HEADER = 'idempotency-key';

/** A structured field's string, which is the form that the IETF's draft gives the header. */
const QUOTED = /^"((?:[^"\\]|\\["\\])*)"$/;

function invalid(fault: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', `The Idempotency-Key header ${fault}.`);
}

function unquote(text: string): string {
  const [, content] = QUOTED.exec(text) ?? [];

  if (content === undefined) {
    throw invalid('begins with a quote, and is not one quoted string. Inside the quotes, write \\" and \\\\');
  }

  return content.replaceAll(/\\(.)/g, '$1');
}

/** Nothing if the request has none. */
export function idempotencyKeyOf(request: IncomingMessage): string | undefined {
  // Node builds the distinct headers only when it is asked for them.
  const [text, second] = (HEADER in request.headers && request.headersDistinct[HEADER]) || [];

  if (text === undefined) {
    return undefined;
  }

  if (second !== undefined) {
    throw invalid('is given twice. Give one');
  }

  const key = Buffer.from(text.startsWith('"') ? unquote(text) : text, 'latin1');

  if (key.length === 0 || key.length > MAX_IDEMPOTENCY_KEY_BYTES) {
    throw invalid(`has ${key.length} bytes. Give it 1 to ${MAX_IDEMPOTENCY_KEY_BYTES}, such as a UUID`);
  }

  // A decoder would put a stand-in for each bad byte, and so make different keys the same.
  if (!isUtf8(key)) {
    throw invalid('is not UTF-8. Give text, such as a UUID');
  }

  return key.toString();
}

/** Gives each record of the request a numbered key. It goes in front, so that a key of the record's own comes later, and counts. */
export function withIdempotencyKeys(request: RawPublishRequest, key: string): RawPublishRequest {
  const records = request.records.map((record, place) => {
    const own = Buffer.from(numberedKey(key, place + 1));
    const keyed = Buffer.allocUnsafe(fieldLength(own.length) + record.length);
    const start = writeFieldStart(keyed, 0, RECORD_IDEMPOTENCY_KEY, own.length);

    keyed.set(own, start);
    keyed.set(record, start + own.length);

    return keyed;
  });

  return { ...request, records };
}
