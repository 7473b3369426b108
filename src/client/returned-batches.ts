// The batches of one topic that came back unwritten because its count of partitions has changed. Their records are
// placed again in call order, and each batch then ends with the fates that its records met elsewhere.

import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { mapBatch } from '../record/decode.js';
import { MeasuredRecord } from '../record/encode.js';
import { isCountChange } from '../record/placed-batch.js';
import type { Ending, Fate } from './outgoing-batch.js';
import type { Call, OpenBatch } from './partition-writer.js';

interface Returned {
  readonly batch: OpenBatch;
  readonly partition: number;
  readonly fates: (Fate | Promise<Fate>)[];
  readonly ending: Deferred<Ending>;
}

/** The callers' own buffers may have changed since, at acks 0. */
function recordsOf({ writer }: OpenBatch): MeasuredRecord[] {
  return mapBatch(
    writer.finish(),
    ({ key, value, headers, tags, timestampMs, routing }) =>
      new MeasuredRecord({ key, value, headers, tags, timestamp: timestampMs, onlyFor: routing?.onlyFor }),
  );
}

export function isReturned(ending: Ending): ending is TowpathError | Fate[] {
  return Array.isArray(ending) ? ending.some(isCountChange) : isCountChange(ending);
}

export class ReturnedBatches {
  /** The producer's buffer bounds these. */
  private readonly batches: Returned[] = [];

  /** Resolves once its records have been placed again and have settled. */
  keep(batch: OpenBatch, partition: number, refusal: TowpathError | Fate[]): Promise<Ending> {
    const fates = Array.isArray(refusal) ? refusal : batch.calls.map(() => refusal);
    const ending = new Deferred<Ending>();

    this.batches.push({ batch, partition, fates, ending });

    return ending.promise;
  }

  /** `place` is given the partition too, if the caller chose one. */
  placeAgain(place: (record: MeasuredRecord, partition: number | undefined) => Fate | Promise<Fate>): void {
    const batches = this.batches.splice(0);
    const waiting = batches.flatMap((returned) =>
      recordsOf(returned.batch)
        .map((record, position) => ({
          returned,
          record,
          position,
          call: returned.batch.calls[position] as Call,
        }))
        .filter(({ position }) => isCountChange(returned.fates[position])),
    );

    waiting.sort((left, right) => Math.abs(left.call) - Math.abs(right.call));

    for (const { returned, record, position, call } of waiting) {
      returned.fates[position] = place(record, call < 0 ? returned.partition : undefined);
    }

    for (const { fates, ending } of batches) {
      void Promise.all(fates.map((fate) => Promise.resolve(fate))).then(ending.resolve);
    }
  }

  fail(error: TowpathError): void {
    const failure = error.withOutcome('not-written');

    this.placeAgain(() => failure);
  }
}
