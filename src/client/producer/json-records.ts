// The values of a send with a schema: written as JSON, and checked as a reader of that JSON will check them.

import { TowpathError } from '../../base/error.js';
import { type HeaderInput, headersOf, type RecordInput } from '../../record/encode.js';
import { findHeader } from '../message.js';
import { checkJson, type Checked, invalidValue } from '../schema/check-json.js';
import type { StandardSchema } from '../schema/standard-schema.js';
import type { SendCall } from '../telemetry/send-span.js';
import { recordWith } from './record-with.js';

const JSON_TYPE: HeaderInput = ['content-type', 'application/json'];

/** Why the send is refused, if it is. */
export type Verdict = TowpathError | undefined;

export interface JsonRecords {
  readonly records: readonly RecordInput[];

  /** A promise if the schema is asynchronous. That never rejects. */
  readonly verdict: Verdict | Promise<Verdict>;
}

function jsonOf(value: unknown, subject: string): string | TowpathError {
  if (value instanceof Uint8Array) {
    return invalidValue(`${subject} is bytes. With a schema, give the data itself, which is sent as JSON.`);
  }

  try {
    return JSON.stringify(value) ?? invalidValue(`${subject} is a ${typeof value}, which JSON cannot hold.`);
  } catch (cause) {
    return invalidValue(`${subject} cannot be written as JSON. Look for a bigint or a cycle in it.`, {
      cause,
    });
  }
}

/** Headers that are invalid go on unchanged, for the send to refuse. */
function typedHeadersOf(record: RecordInput): RecordInput['headers'] {
  try {
    const headers = headersOf(record);

    return findHeader(headers, 'content-type') === undefined ? [...headers, JSON_TYPE] : headers;
  } catch {
    return record.headers;
  }
}

function firstFault(checks: readonly Checked[]): Verdict {
  return checks.find((checked) => checked instanceof TowpathError);
}

/** What the schema makes of a value is not sent, since each reader would transform that once more. */
export function toJsonRecords(schema: StandardSchema, call: SendCall): JsonRecords {
  const records: RecordInput[] = [];
  const checks: (Checked | Promise<Checked>)[] = [];

  for (const record of call.records) {
    const subject = call.isBatch ? `The value of record ${records.length}` : "The record's value";
    const json = record?.value === undefined ? undefined : jsonOf(record.value, subject);

    if (json instanceof TowpathError) {
      return { records: call.records, verdict: json };
    }

    records.push(
      json === undefined ? record : recordWith(record, { value: json, headers: typedHeadersOf(record) }),
    );
    checks.push(checkJson(schema, json, subject));
  }

  return {
    records,
    verdict: checks.some((checked) => checked instanceof Promise)
      ? Promise.all(checks.map(async (checked) => checked)).then(firstFault)
      : firstFault(checks as Checked[]),
  };
}
