// The idempotency keys of several messages that are given one key together, by the command line or an HTTP header.

import { TowpathError } from '../base/error.js';
import { MAX_IDEMPOTENCY_KEY_BYTES } from './format.js';

/** `ordinal` counts from 1. The first has the key itself, so that one message is the same through every interface. */
export function numberedKey(key: string, ordinal: number): string {
  const numbered = ordinal === 1 ? key : `${key}#${ordinal}`;

  if (Buffer.byteLength(numbered) > MAX_IDEMPOTENCY_KEY_BYTES) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `With "#${ordinal}" after it, the idempotency key is over ${MAX_IDEMPOTENCY_KEY_BYTES} bytes. Give a shorter one.`,
    );
  }

  return numbered;
}
