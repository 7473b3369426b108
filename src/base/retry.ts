// Retrying through a failover.

import type { Clock } from '../env/clock.js';
import { TowpathError } from './error.js';
import { abortReason, sleep, timedOut } from './wait.js';

const FIRST_DELAY_MS = 5;

/** Short, because this delay is added to every failover. */
const LONGEST_DELAY_MS = 100;

/** How long to wait after the given number of failures in a row. */
export function retryDelayMs(failures: number): number {
  return Math.min(FIRST_DELAY_MS * 2 ** (failures - 1), LONGEST_DELAY_MS);
}

/** Whether the cause tends to pass within moments, so that it is ours to retry and not the caller's. */
export function isTransient({ reason }: TowpathError): boolean {
  return reason === 'NO_LEADER' || reason === 'UNAVAILABLE' || reason === 'BUSY';
}

/**
 * Repeats an attempt while it fails for a transient reason. The final error has an unknown outcome if any
 * attempt had, and a timeout names what the attempts were failing on.
 */
export async function retry<T>(
  clock: Clock,
  signal: AbortSignal,
  attempt: () => Promise<T>,
  mayRetry = (): boolean => true,
): Promise<T> {
  let lastTransient: TowpathError | undefined;
  let uncertain = false;

  for (let failures = 1; ; failures += 1) {
    let failure: TowpathError;

    try {
      return await attempt();
    } catch (error) {
      failure = TowpathError.from(error);
    }

    uncertain ||= failure.outcome === 'unknown';

    if (isTransient(failure) && mayRetry()) {
      lastTransient = failure;
      await sleep(clock, retryDelayMs(failures), signal).catch(() => {});

      if (!signal.aborted) {
        continue;
      }

      failure = abortReason(signal);
    }

    if (failure.reason === 'TIMED_OUT' && lastTransient !== undefined) {
      failure = timedOut(lastTransient);
    }

    throw uncertain ? failure.withOutcome('unknown') : failure;
  }
}
