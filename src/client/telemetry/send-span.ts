// The span of one `send` or `sendBatch`, whose context goes into the records' headers.

import { messageOf } from '../../base/error.js';
import { measureChecked, type MeasuredRecord, type RecordInput } from '../../record/encode.js';
import { findHeader } from '../message.js';
import { recordWith } from '../producer/record-with.js';
import type { SendResult } from '../producer/send-result.js';
import {
  EMPTY_CONTEXT,
  extract,
  inject,
  linksTo,
  type OpenTelemetry,
  recordFailure,
  SPAN_KINDS,
  spanIn,
  startSpan,
} from './open-telemetry.js';

export interface SendCall {
  readonly topic: string;
  readonly records: readonly RecordInput[];
  readonly isBatch: boolean;
}

/** None if any is invalid. They then go on unchanged, for the send to refuse. */
function measureAll(records: readonly RecordInput[]): MeasuredRecord[] {
  try {
    return Array.from(records, (record) => measureChecked(record));
  } catch {
    return [];
  }
}

function hasOwnContext(telemetry: OpenTelemetry, { headers }: MeasuredRecord): boolean {
  return (
    findHeader(headers, 'traceparent') !== undefined || spanIn(extract(telemetry, headers)) !== undefined
  );
}

/** It throws if `send` does, since a transaction must learn of that at once. */
export function inSendSpan<Result extends SendResult | SendResult[]>(
  telemetry: OpenTelemetry,
  { topic, records, isBatch }: SendCall,
  send: (records: readonly RecordInput[]) => Promise<Result>,
): Promise<Result> {
  const measured = measureAll(records);
  const withOwnContext = new Set(measured.filter((record) => hasOwnContext(telemetry, record)));
  const onlyPassesOn = measured.length > 0 && withOwnContext.size === measured.length;
  const { span, context } = startSpan(
    telemetry,
    'send',
    topic,
    {
      kind: onlyPassesOn ? SPAN_KINDS.client : SPAN_KINDS.producer,
      links: linksTo(telemetry, [...withOwnContext]),
      attributes: isBatch ? { 'messaging.batch.message_count': records.length } : {},
    },
    telemetry.context?.active() ?? EMPTY_CONTEXT,
  );
  const traceHeaders = inject(telemetry, context);

  function withContext(record: RecordInput, place: number): RecordInput {
    const known = measured[place];

    if (known === undefined || withOwnContext.has(known)) {
      return record;
    }

    const missing = traceHeaders.filter(([name]) => findHeader(known.headers, name) === undefined);

    return recordWith(record, { headers: [...known.headers, ...missing] });
  }

  function succeed(result: Result): Result {
    if (!Array.isArray(result)) {
      span.setAttribute('messaging.destination.partition.id', String(result.partition));

      if (result.id !== '') {
        span.setAttribute('messaging.message.id', result.id);
      }
    }

    span.end();

    return result;
  }

  function fail(error: unknown): never {
    recordFailure(span, error, messageOf(error));
    span.end();
    throw error;
  }

  try {
    return send(records.map(withContext)).then(succeed, fail);
  } catch (error) {
    return fail(error);
  }
}
