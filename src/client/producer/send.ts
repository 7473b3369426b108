// One call of `send` or `sendBatch`, from the check of its records until the caller's promise settles.

import { Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { onAbort } from '../../base/wait.js';
import { measureChecked, type MeasuredRecord, type RecordInput } from '../../record/encode.js';
import type { RecordListener, RecordResult } from './recipients.js';
import type { SendResult } from './send-result.js';
import type { Demands, TopicWriter } from './topic-writer.js';

export interface RecordResults {
  /** One for each record. */
  readonly results: RecordResult[];
  readonly hasFailures: boolean;
}

export abstract class Send<T> extends Deferred<T> implements RecordListener, Demands {
  abstract readonly recordCount: number;
  abstract readonly largestRecordBytes: number;
  abstract readonly hasDirectives: boolean;
  private isSettled = false;
  private stopListening: (() => void) | undefined;

  /** Copies the records into their batches, and lets go of the caller's buffers. */
  abstract addTo(topic: TopicWriter, partition: number | undefined): void;
  abstract onResult(serial: number, result: RecordResult): void;

  /** Once a send has been made, an abort cannot say that it was not written. */
  endOn(signal: AbortSignal): void {
    if (!this.isSettled) {
      this.stopListening = onAbort(signal, (reason) => this.reject(reason.withOutcome('unknown')));
    }
  }

  fail(error: TowpathError): void {
    this.isSettled = true;
    this.stopListening?.();
    this.reject(error);
  }

  protected succeed(value: T): void {
    this.isSettled = true;
    this.stopListening?.();
    this.resolve(value);
  }
}

export class SingleSend extends Send<SendResult> {
  readonly recordCount = 1;
  readonly largestRecordBytes: number;
  readonly hasDirectives: boolean;
  private record: MeasuredRecord | undefined;

  /** Throws if the record is invalid. */
  constructor(record: RecordInput) {
    super();
    this.record = measureChecked(record);
    this.largestRecordBytes = this.record.size;
    this.hasDirectives = this.record.encodedFields !== undefined;
  }

  addTo(topic: TopicWriter, partition: number | undefined): void {
    topic.add(this.record as MeasuredRecord, partition, this);
    this.record = undefined;
  }

  onResult(_serial: number, result: RecordResult): void {
    if (result instanceof TowpathError) {
      this.fail(result);
    } else {
      this.succeed(result);
    }
  }
}

/** Its records may spread over many batches. Their serial numbers are consecutive, and so tell their places. */
export class BatchSend extends Send<RecordResults> {
  readonly recordCount: number;
  readonly largestRecordBytes: number;
  readonly hasDirectives: boolean;
  private records: readonly MeasuredRecord[];

  /** Made when the first is known, so that it is not carried through the wait. */
  private results: RecordResult[] = [];
  private firstSerial = 0;
  private resultCount = 0;
  private hasFailures = false;

  /** Throws if any record is invalid. */
  constructor(records: readonly RecordInput[]) {
    super();

    if (!Array.isArray(records)) {
      throw new TowpathError('INVALID_ARGUMENT', 'sendBatch takes an array of records. Use send for one.');
    }

    const measured = new Array<MeasuredRecord>(records.length);
    let largestRecordBytes = 0;
    let hasDirectives = false;

    for (let order = 0; order < measured.length; order += 1) {
      const record = measureChecked(records[order] as RecordInput);

      measured[order] = record;
      largestRecordBytes = Math.max(largestRecordBytes, record.size);
      hasDirectives ||= record.encodedFields !== undefined;
    }

    this.records = measured;
    this.recordCount = measured.length;
    this.largestRecordBytes = largestRecordBytes;
    this.hasDirectives = hasDirectives;
  }

  addTo(topic: TopicWriter, partition: number | undefined): void {
    this.firstSerial = topic.nextSerial;

    for (const record of this.records) {
      topic.add(record, partition, this);
    }

    this.records = [];
    this.succeedIfComplete();
  }

  onResult(serial: number, result: RecordResult): void {
    if (this.resultCount === 0) {
      this.results = new Array<RecordResult>(this.recordCount);
    }

    this.results[Math.abs(serial) - this.firstSerial] = result;
    this.hasFailures ||= result instanceof TowpathError;
    this.resultCount += 1;
    this.succeedIfComplete();
  }

  private succeedIfComplete(): void {
    if (this.resultCount === this.recordCount) {
      this.succeed({ results: this.results, hasFailures: this.hasFailures });
    }
  }
}

function isFailure(result: RecordResult): result is TowpathError {
  return result instanceof TowpathError;
}

/** The error has `refusedRecords` only if those are surely not written, and all the others surely are. */
export function resultsOrThrow({ results, hasFailures }: RecordResults): SendResult[] {
  const failures = hasFailures ? results.filter(isFailure) : [];
  const [first] = failures;

  if (first === undefined) {
    return results as SendResult[];
  }

  const isCertain = failures.every(({ outcome }) => outcome === 'not-written');
  const outcome = isCertain && failures.length === results.length ? 'not-written' : 'unknown';
  const other = failures.find(({ refusedRecords }) => refusedRecords.length === 0);

  if (other !== undefined) {
    throw other.withOutcome(outcome);
  }

  const refusedRecords = isCertain
    ? results.flatMap((result, place) => (isFailure(result) ? [place] : []))
    : [];
  const message = `The broker refused ${failures.length} of ${results.length}, first record ${results.indexOf(first)}. ${first.message}`;

  throw new TowpathError(first.reason, message, { code: first.code, outcome, refusedRecords });
}
