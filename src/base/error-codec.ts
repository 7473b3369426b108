// Errors as they travel, to clients and between nodes.

import { create } from '@bufbuild/protobuf';
import { type Error as WireError, ErrorSchema, Outcome } from '../gen/towpath/v1/error_pb.js';
import { type Reason, TowpathError } from './error.js';

/** Keeps an error within the 8 KiB that stock clients allow a trailer. */
export const MAX_REFUSED_RECORDS = 1000;

export function errorToWire(error: TowpathError): WireError {
  const range = error.validRange;

  return create(ErrorSchema, {
    code: error.code,
    reason: error.reason,
    message: error.message,
    outcome: error.outcome === 'not-written' ? Outcome.NOT_WRITTEN : Outcome.UNKNOWN,
    retryable: error.retryable,
    refusedRecords: error.refusedRecords.slice(0, MAX_REFUSED_RECORDS),
    retryAfterMs: error.retryAfterMs,
    validRange: range && {
      partition: range.partition,
      startOffset: BigInt(range.startOffset),
      endOffset: BigInt(range.endOffset),
    },
  });
}

export function errorFromWire(error: WireError): TowpathError {
  const range = error.validRange;

  return new TowpathError(error.reason as Reason, error.message, {
    code: error.code,
    retryable: error.retryable,
    outcome: error.outcome === Outcome.NOT_WRITTEN ? 'not-written' : 'unknown',
    refusedRecords: error.refusedRecords,
    retryAfterMs: error.retryAfterMs || undefined,
    validRange: range && {
      partition: range.partition,
      startOffset: Number(range.startOffset),
      endOffset: Number(range.endOffset),
    },
  });
}
