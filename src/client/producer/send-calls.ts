// Turns a call of `send` or `sendBatch` into a Send, in a transaction or outside one. With a schema its values become
// JSON first, and with OpenTelemetry it gets a span. A call with neither allocates nothing here but its Send.

import { TowpathError } from '../../base/error.js';
import type { RecordInput } from '../../record/encode.js';
import { checkOptions } from '../options.js';
import type { StandardSchema } from '../schema/standard-schema.js';
import { openTelemetry } from '../telemetry/open-telemetry.js';
import { inSendSpan, type SendCall } from '../telemetry/send-span.js';
import { toJsonRecords, type Verdict } from './json-records.js';
import { BatchSend, resultsOrThrow, type Send, SingleSend } from './send.js';
import { type AnySendOptions, SEND_RULES } from './send-options.js';
import type { SendResult } from './send-result.js';

export interface Submitter {
  /** The producer's own, for the sends that name none. */
  readonly schema: StandardSchema | undefined;

  /** The send keeps its place in the order while it waits for a verdict. */
  submit<T>(
    topic: string,
    send: Send<T>,
    options: AnySendOptions | undefined,
    verdict?: Promise<Verdict>,
  ): Promise<T>;
}

function isPlain(submitter: Submitter, options: AnySendOptions | undefined): boolean {
  return (options?.schema ?? submitter.schema) === undefined && openTelemetry() === undefined;
}

/** It throws if the call is refused at once. */
export function sendOne(
  submitter: Submitter,
  topic: string,
  record: RecordInput,
  options: AnySendOptions | undefined,
): Promise<SendResult> {
  return isPlain(submitter, options)
    ? submitter.submit(topic, new SingleSend(record), options)
    : (prepareAndSend(
        submitter,
        { topic, records: [record], isBatch: false },
        options,
      ) as Promise<SendResult>);
}

/** It throws if the call is refused at once. */
export function sendMany(
  submitter: Submitter,
  topic: string,
  records: readonly RecordInput[],
  options: AnySendOptions | undefined,
): Promise<SendResult[]> {
  return isPlain(submitter, options) || !Array.isArray(records)
    ? submitter.submit(topic, new BatchSend(records), options).then(resultsOrThrow)
    : (prepareAndSend(submitter, { topic, records, isBatch: true }, options) as Promise<SendResult[]>);
}

function prepareAndSend(
  submitter: Submitter,
  call: SendCall,
  options: AnySendOptions | undefined,
): Promise<SendResult | SendResult[]> {
  checkOptions('send', options, SEND_RULES);

  const { topic, isBatch } = call;
  const schema = options?.schema ?? submitter.schema;
  const telemetry = openTelemetry();
  const { records, verdict } =
    schema === undefined ? { records: call.records, verdict: undefined } : toJsonRecords(schema, call);

  function send(ready: readonly RecordInput[]): Promise<SendResult | SendResult[]> {
    if (verdict instanceof TowpathError) {
      throw verdict;
    }

    return isBatch
      ? submitter.submit(topic, new BatchSend(ready), options, verdict).then(resultsOrThrow)
      : submitter.submit(topic, new SingleSend(ready[0] as RecordInput), options, verdict);
  }

  return telemetry === undefined ? send(records) : inSendSpan(telemetry, { topic, records, isBatch }, send);
}
