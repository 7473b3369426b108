// One call that sends many records: they spread over batches, and their fates come together again.

import { TowpathError } from '../base/error.js';
import type { MeasuredRecord } from '../record/encode.js';
import { type Fate, fateAt, type Settlement } from './outgoing-batch.js';
import type { OpenBatch } from './partition-writer.js';
import type { SendResult } from './send-result.js';
import type { TopicWriter } from './topic-writer.js';

/** Adds the records at once, and resolves when the last has settled. */
export async function addAll(
  topic: TopicWriter,
  records: readonly MeasuredRecord[],
  partition: number | undefined,
): Promise<Fate[]> {
  const places = new Uint32Array(records.length);
  const batches = records.map((record, order) => {
    const batch = topic.add(record, partition);

    places[order] = batch.writer.recordCount - 1;

    return batch;
  });
  const endings = new Map<OpenBatch, Settlement | TowpathError>();

  await Promise.all(
    [...new Set(batches)].map((batch) =>
      batch.receipt.promise.then(
        (settlement) => endings.set(batch, settlement),
        (error: unknown) => endings.set(batch, TowpathError.from(error)),
      ),
    ),
  );

  return batches.map((batch, order) => {
    const ending = endings.get(batch) as Settlement | TowpathError;

    return ending instanceof TowpathError ? ending : fateAt(ending, places[order] as number);
  });
}

function isFailure(fate: Fate): fate is TowpathError {
  return fate instanceof TowpathError;
}

/** The error has `refusedRecords` only if those are surely not written, and all the others surely are. */
export function resultsOrThrow(fates: Fate[]): SendResult[] {
  const failures = fates.filter(isFailure);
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
