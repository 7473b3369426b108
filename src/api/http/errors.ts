// Errors on the HTTP port. Every route answers in Connect's shape, with Towpath's reason and outcome added.

import type { JsonObject } from '@bufbuild/protobuf';
import { ConnectError } from '@connectrpc/connect';
import { codeToHttpStatus, errorToJson } from '@connectrpc/connect/protocol-connect';
import { type ErrorDetails, type Reason, TowpathError } from '../../base/error.js';
import { errorToWire } from '../../base/error-codec.js';
import { SECOND_MS } from '../../base/units.js';
import { ErrorSchema } from '../../gen/towpath/v1/error_pb.js';
import { REASON_TRAILER } from '../../protocol/methods.js';

/** An error for which HTTP has a better status than its gRPC code maps to. */
export class HttpError extends TowpathError {
  constructor(
    readonly status: number,
    reason: Reason,
    message: string,
    details?: ErrorDetails,
  ) {
    super(reason, message, details);
  }
}

const STATUSES: Partial<Record<Reason, number>> = {
  RECORD_TOO_LARGE: 413,
  BATCH_TOO_LARGE: 413,
  PRODUCER_FENCED: 409,
  OFFSET_REUSED: 409,
};

export function statusOf(error: TowpathError): number {
  return error instanceof HttpError ? error.status : (STATUSES[error.reason] ?? codeToHttpStatus(error.code));
}

export function headersOf({
  reason,
  retryable,
  retryAfterMs = SECOND_MS,
}: TowpathError): Record<string, string> {
  return {
    [REASON_TRAILER]: reason,
    ...(retryable && { 'retry-after': String(Math.ceil(retryAfterMs / SECOND_MS)) }),

    // Not Basic: a browser would ask for the password, and then send it with any page's requests.
    ...(reason === 'UNAUTHENTICATED' && { 'www-authenticate': 'Bearer realm="towpath"' }),
  };
}

export function bodyOf(error: TowpathError): JsonObject {
  const { message, code, reason, outcome, retryable, refusedRecords } = error;
  const detail = { desc: ErrorSchema, value: errorToWire(error) };
  const { details = [], ...rest } = errorToJson(
    new ConnectError(message, code, undefined, [detail]),
    undefined,
  );

  return {
    ...rest,
    reason,
    outcome,
    retryable,
    ...(refusedRecords.length > 0 && { refusedRecords: [...refusedRecords] }),
    details,
  };
}
