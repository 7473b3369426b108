// Reads a known number of a source's records through a system's consumer.

import { present } from '../src/base/assert.js';
import { TowpathError } from '../src/base/error.js';
import { abortReason, linkSignals } from '../src/base/wait.js';
import type { RecordSource } from '../src/cli/bench/records.js';
import type { Deployment } from './system.js';

export interface Expected {
  readonly source: RecordSource;
  readonly records: number;
  readonly onRecord?: ((value: Buffer, sequence: number) => void) | undefined;
}

/**
 * Checks each record's sequence number, and no more, as this runs inside the measured time. Returns the time from
 * the call to the last record, which leaves out the closing of the consumer.
 */
export async function followFor(
  deployment: Deployment,
  { source, records, onRecord }: Expected,
  signal: AbortSignal,
): Promise<number> {
  const { scope, release } = linkSignals([signal]);
  const startMs = performance.now();
  let elapsedMs: number | undefined;
  let isOver = false;
  let due = 0;

  function take(value: Buffer): void {
    if (source.sequenceOf(value) !== due) {
      throw new Error(`The consumer was given another record where record ${due} was due.`);
    }

    onRecord?.(value, due);
    due += 1;

    if (due === records) {
      elapsedMs = performance.now() - startMs;
      isOver = true;
      release();
    }
  }

  function accept(value: Buffer): void {
    try {
      if (!isOver) {
        take(value);
      }
    } catch (error) {
      isOver = true;
      scope.abort(TowpathError.from(error));
    }
  }

  await present(deployment.follow, 'a system that is read has consumers')(accept, scope.signal).finally(
    release,
  );

  if (elapsedMs === undefined) {
    throw abortReason(scope.signal);
  }

  return elapsedMs;
}
