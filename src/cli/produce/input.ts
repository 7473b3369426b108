// Turns the input of `produce` into records, a chunk at a time.

import { messageOf, TowpathError } from '../../base/error.js';
import { formatSize } from '../../base/units.js';
import type { DeliveryType, RecordInput } from '../../client/index.js';
import { type HeaderInput, MeasuredRecord } from '../../record/encode.js';
import { MAX_RECORD_BYTES } from '../../record/format.js';
import { numberedKey } from '../../record/numbered-key.js';
import { type Line, lineError, LineSplitter } from './lines.js';
import { recordFromJson } from './record-json.js';

export const INPUT_FORMATS = ['lines', 'json', 'raw'] as const;

/** JSON spells a control character with six bytes. */
const MAX_JSON_LINE_BYTES = 8 * MAX_RECORD_BYTES;

export interface InputOptions {
  readonly format: (typeof INPUT_FORMATS)[number];

  /** For the records that bring none of their own. */
  readonly key: string | undefined;
  readonly onlyFor: DeliveryType | undefined;
  readonly deliverAt: Date | undefined;

  /** Likewise, but numbered from the second record on, or all but the first would be duplicates. */
  readonly idempotencyKey: string | undefined;
  readonly isTransaction: boolean;

  /** Added to every record, like the tags. */
  readonly headers: readonly HeaderInput[];
  readonly tags: readonly string[];
}

export interface InputRecord {
  readonly record: RecordInput;

  /** As a topic's limit counts it. */
  readonly sizeBytes: number;

  /** Absent for raw input. */
  readonly lineNumber: number | undefined;
}

/** `ordinal` counts the input's records from 1. */
function recordOf(bytes: Buffer, ordinal: number, options: InputOptions): RecordInput | undefined {
  const { format, key, onlyFor, headers, tags, idempotencyKey, deliverAt } = options;

  if (format !== 'json') {
    return {
      key,
      value: bytes,
      headers,
      tags,
      onlyFor,
      idempotencyKey: idempotencyKey && numberedKey(idempotencyKey, ordinal),
      deliverAt,
    };
  }

  const own = recordFromJson(bytes);

  if (options.isTransaction && (own?.idempotencyKey ?? own?.deliverAt) !== undefined) {
    throw new Error(
      'A message in a transaction cannot have "idempotencyKey" or "deliverAt". Send it without --transaction.',
    );
  }

  return (
    own && {
      key: own.key ?? key,
      value: own.value,
      headers: [...own.headers, ...headers],
      tags: [...own.tags, ...tags],
      timestamp: own.timestamp,
      onlyFor: own.onlyFor ?? onlyFor,
      idempotencyKey: own.idempotencyKey ?? (idempotencyKey && numberedKey(idempotencyKey, ordinal)),
      deliverAt: own.deliverAt ?? deliverAt,
    }
  );
}

async function* readRaw(input: AsyncIterable<Buffer>, options: InputOptions): AsyncGenerator<InputRecord[]> {
  const chunks: Buffer[] = [];
  let totalBytes = 0;

  for await (const chunk of input) {
    chunks.push(chunk);
    totalBytes += chunk.length;

    if (totalBytes > MAX_RECORD_BYTES) {
      throw new TowpathError(
        'RECORD_TOO_LARGE',
        `The input is over ${formatSize(MAX_RECORD_BYTES)}, which no topic's max-message-bytes allows. Send it in parts.`,
      );
    }
  }

  const record = {
    key: options.key,
    value: Buffer.concat(chunks),
    headers: options.headers,
    tags: options.tags,
    onlyFor: options.onlyFor,
    idempotencyKey: options.idempotencyKey,
    deliverAt: options.deliverAt,
  };

  yield [{ record, sizeBytes: new MeasuredRecord(record).size, lineNumber: undefined }];
}

async function* readLines(
  input: AsyncIterable<Buffer>,
  options: InputOptions,
): AsyncGenerator<InputRecord[]> {
  const records: InputRecord[] = [];
  let recordCount = 0;

  function onLine({ number, bytes }: Line): void {
    try {
      const record = recordOf(bytes, recordCount + 1, options);

      if (record !== undefined) {
        recordCount += 1;
        records.push({ record, sizeBytes: new MeasuredRecord(record).size, lineNumber: number });
      }
    } catch (error) {
      throw lineError(number, messageOf(error));
    }
  }

  const splitter = new LineSplitter(
    options.format === 'json' ? MAX_JSON_LINE_BYTES : MAX_RECORD_BYTES,
    onLine,
  );

  try {
    for await (const chunk of input) {
      splitter.push(chunk);
      yield records.splice(0);
    }

    splitter.end();
  } catch (error) {
    // What is sent before a bad line must not depend on where the chunks happened to end.
    yield records;
    throw error;
  }

  yield records;
}

/** Yields what each read of the input completes, which may be nothing, so a typed line waits for no other. */
export function readRecords(
  input: AsyncIterable<Buffer>,
  options: InputOptions,
): AsyncIterable<InputRecord[]> {
  return options.format === 'raw' ? readRaw(input, options) : readLines(input, options);
}
