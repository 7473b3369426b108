// The two fields of a record that say how to write it: its idempotency key, and its time to be delivered.

import { isDirective, RECORD_DELIVER_AT, RECORD_IDEMPOTENCY_KEY } from './format.js';
import { WireReader } from './wire.js';

export interface DirectedRecord {
  /** Encoded, without its directives. */
  readonly record: Uint8Array;

  /** Empty for none. */
  readonly idempotencyKey: Uint8Array;

  /** 0 for none. */
  readonly deliverAtMs: number;
}

const NO_KEY = new Uint8Array();

/** For an encoded record of a well-formed batch. */
export function takeDirectives(whole: Uint8Array): DirectedRecord {
  const reader = new WireReader(whole);
  const kept: Uint8Array[] = [];
  let keptFrom = 0;
  let idempotencyKey: Uint8Array = NO_KEY;
  let deliverAtMs = 0;

  while (reader.position < whole.length) {
    const start = reader.position;
    const tag = reader.uint32(whole.length);

    if (tag === RECORD_IDEMPOTENCY_KEY) {
      const end = reader.contentEnd(whole.length);

      idempotencyKey = whole.subarray(reader.position, end);
      reader.position = end;
    } else if (tag === RECORD_DELIVER_AT) {
      deliverAtMs = reader.int64(whole.length);
    } else {
      reader.skipUnknown(tag, isDirective(tag) ? Infinity : 0, whole.length);
    }

    if (isDirective(tag)) {
      kept.push(whole.subarray(keptFrom, start));
      keptFrom = reader.position;
    }
  }

  // Our own encoders put them last, and then nothing is copied.
  const parts = [...kept, whole.subarray(keptFrom)].filter(({ length }) => length > 0);

  return {
    record: parts.length === 1 ? (parts[0] as Uint8Array) : Buffer.concat(parts),
    idempotencyKey,
    deliverAtMs,
  };
}
