// The records of one topic that came back unwritten because its count of partitions has changed. They wait here to be
// sent again in call order, and their batches end with the fates that they then meet.

import { Deferred } from '../../base/deferred.js';
import { mapBatch } from '../../record/decode.js';
import { MeasuredRecord } from '../../record/encode.js';
import { isCountChange } from '../../record/placed-batch.js';
import { type Ending, type Fate, fateAt } from './outgoing-batch.js';
import type { Call, OpenBatch } from './partition-writer.js';

export interface ReturnedRecord {
  readonly record: MeasuredRecord;
  readonly call: Call;

  /** The one that it came back from. */
  readonly partition: number;
  readonly fate: Deferred<Fate>;
}

export function isReturned(ending: Ending): boolean {
  return Array.isArray(ending) ? ending.some(isCountChange) : isCountChange(ending);
}

export class ReturnedRecords {
  /** The producer's buffer bounds these. */
  private waiting: ReturnedRecord[] = [];

  /** Resolves once all that came back of the batch has its fate. */
  keep({ writer, calls }: OpenBatch, partition: number, ending: Ending): Promise<Fate[]> {
    // They are taken from the batch, since at acks 0 the callers' own buffers may have changed.
    const fates = mapBatch(writer.finish(), async ({ timestampMs, routing, ...content }, position) => {
      const known = fateAt(ending, position);

      if (!isCountChange(known)) {
        return known;
      }

      const record = new MeasuredRecord({ ...content, timestamp: timestampMs, onlyFor: routing?.onlyFor });
      const fate = new Deferred<Fate>();

      this.waiting.push({ record, call: calls[position] as Call, partition, fate });

      return fate.promise;
    });

    return Promise.all(fates);
  }

  /** Takes out those that were sent before the given call, in call order. */
  takeBefore(limit: number): ReturnedRecord[] {
    const taken = this.waiting.filter(({ call }) => Math.abs(call) < limit);

    this.waiting = this.waiting.filter(({ call }) => Math.abs(call) >= limit);

    return taken.sort((left, right) => Math.abs(left.call) - Math.abs(right.call));
  }
}
