// The trace context of a request that publishes, which goes into its records.

import type { IncomingMessage } from 'node:http';
import { create, toBinary } from '@bufbuild/protobuf';
import { KIB } from '../../base/units.js';
import type { RawPublishRequest } from '../../gen/towpath/internal/v1/raw_pb.js';
import { RecordSchema } from '../../gen/towpath/v1/record_pb.js';
import { mapBatch } from '../../record/decode.js';
import { MAX_BATCH_BYTES } from '../../record/format.js';
import { joinRecords } from '../../record/scan.js';
import { TRACE_HEADERS, traceContextOf, type TraceHeader } from '../../record/trace-context.js';
import { fieldLength } from '../../record/wire.js';

/** Each record gets a copy, so a small request of many records and much baggage would otherwise become a large one. */
const MAX_COPIED_BYTES = 256 * KIB;

const OWN_CONTEXT = { headers: new Set<string>(TRACE_HEADERS), maxTags: 0 };

/** Node has joined the values of a repeated header with commas, which is right for the lists and spoils a `traceparent`. */
export function traceHeadersOf({ headers }: IncomingMessage): TraceHeader[] {
  return traceContextOf((name) => headers[name] as string | undefined);
}

/** As fields of a record, which may follow any others. */
function encode(context: readonly TraceHeader[]): Uint8Array {
  const headers = context.map(([name, value]) => ({ name, value: Buffer.from(value, 'latin1') }));

  return toBinary(RecordSchema, create(RecordSchema, { headers }));
}

/** A malformed record is left as it is too, for the broker to refuse. */
function isLeftAlone(record: Uint8Array): boolean {
  try {
    return mapBatch(joinRecords([record]), ({ headers }) => headers.length > 0, OWN_CONTEXT).includes(true);
  } catch {
    return true;
  }
}

/** Gives the context to each record that has none of its own, as far as the request has room for it. */
export function withTraceContext(
  request: RawPublishRequest,
  context: readonly TraceHeader[],
): RawPublishRequest {
  if (context.length === 0) {
    return request;
  }

  const whole = encode(context);
  const fields =
    whole.length * request.records.length <= MAX_COPIED_BYTES
      ? whole
      : encode(context.filter(([name]) => name === 'traceparent'));
  const batchBytes = request.records.reduce(
    (total, { length }) => total + fieldLength(length + fields.length),
    0,
  );

  if (batchBytes > MAX_BATCH_BYTES) {
    return request;
  }

  return {
    ...request,
    records: request.records.map((record) =>
      isLeftAlone(record) ? record : Buffer.concat([record, fields]),
    ),
  };
}
