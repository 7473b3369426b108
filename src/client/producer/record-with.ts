// A changed copy of a caller's record, which itself is never changed.

import type { RecordInput } from '../../record/encode.js';

/** A spread alone would drop what a class has as getters. It keeps any unknown field, so that the send refuses it. */
export function recordWith(record: RecordInput, changes: RecordInput): RecordInput {
  const { key, value, headers, tags, timestamp, onlyFor, idempotencyKey, deliverAt } = record;

  return { ...record, key, value, headers, tags, timestamp, onlyFor, idempotencyKey, deliverAt, ...changes };
}
