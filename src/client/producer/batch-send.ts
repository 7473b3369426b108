// One call that sends many records: they spread over batches, and their fates come together again.

import { TowpathError } from '../../base/error.js';
import type { MeasuredRecord } from '../../record/encode.js';
import { type Ending, type Fate, fateAt } from './outgoing-batch.js';
import type { OpenBatch } from './partition-writer.js';
import type { SendResult } from './send-result.js';
import type { TopicWriter } from './topic-writer.js';

export interface Fates {
  /** One for each record. */
  readonly fates: Fate[];
  readonly mayHaveFailures: boolean;
}

/** Adds the records at once, and resolves when the last has settled. Nothing is kept of a record but two numbers. */
export function addAll(
  topic: TopicWriter,
  records: readonly MeasuredRecord[],
  partition: number | undefined,
): Promise<Fates> {
  const batchNumbers = new Map<OpenBatch, number>();
  const whereabouts = new Uint32Array(2 * records.length);
  let latest: OpenBatch | undefined;
  let batchNumber = 0;

  for (let order = 0; order < records.length; order += 1) {
    const batch = topic.add(records[order] as MeasuredRecord, partition);

    if (batch !== latest) {
      latest = batch;
      batchNumber = batchNumbers.get(batch) ?? batchNumbers.size;

      if (batchNumber === batchNumbers.size) {
        batchNumbers.set(batch, batchNumber);
      }
    }

    whereabouts[2 * order] = batchNumber;
    whereabouts[2 * order + 1] = batch.writer.recordCount - 1;
  }

  return fatesOnceEnded(
    [...batchNumbers.keys()].map(({ ending }) => ending.promise),
    whereabouts,
  );
}

/** `whereabouts` holds each record's batch, and its place in that. */
async function fatesOnceEnded(pending: Promise<Ending>[], whereabouts: Uint32Array): Promise<Fates> {
  const endings = await Promise.all(pending);
  const fates = new Array<Fate>(whereabouts.length / 2);

  for (let order = 0; order < fates.length; order += 1) {
    const ending = endings[whereabouts[2 * order] as number] as Ending;

    fates[order] = fateAt(ending, whereabouts[2 * order + 1] as number);
  }

  return {
    fates,
    mayHaveFailures: endings.some((ending) => ending instanceof TowpathError || Array.isArray(ending)),
  };
}

function isFailure(fate: Fate): fate is TowpathError {
  return fate instanceof TowpathError;
}

/** The error has `refusedRecords` only if those are surely not written, and all the others surely are. */
export function resultsOrThrow({ fates, mayHaveFailures }: Fates): SendResult[] {
  const failures = mayHaveFailures ? fates.filter(isFailure) : [];
  const [first] = failures;

  if (first === undefined) {
    return fates as SendResult[];
  }

  const isCertain = failures.every(({ outcome }) => outcome === 'not-written');
  const outcome = isCertain && failures.length === fates.length ? 'not-written' : 'unknown';
  const other = failures.find(({ refusedRecords }) => refusedRecords.length === 0);

  if (other !== undefined) {
    throw other.withOutcome(outcome);
  }

  const refusedRecords = isCertain ? fates.flatMap((fate, place) => (isFailure(fate) ? [place] : [])) : [];

  const message = `The broker refused ${failures.length} of ${fates.length}, first record ${fates.indexOf(first)}. ${first.message}`;

  throw new TowpathError(first.reason, message, { code: first.code, outcome, refusedRecords });
}
