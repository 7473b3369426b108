// What a member or a pusher says has become of records, and when that uses up one of their attempts.

import { TowpathError } from '../../base/error.js';
import { MAX_DELAYED_RECORDS, MAX_NACK_DELAY_MS } from '../../base/nack-delay.js';
import type { RangeSet } from '../../base/range-set.js';
import { formatDuration } from '../../base/units.js';
import { Disposition } from '../../gen/towpath/internal/v1/window_pb.js';

export interface RecordOutcome {
  readonly disposition: Disposition;
  readonly error?: string | undefined;

  /** A retry waits at least this long, whatever the policy says. */
  readonly leastDelayMs?: number;

  /** A retry waits exactly this long, if the policy allows one. */
  readonly delayMs?: number | undefined;

  /** Whether to commit the outcome at once, rather than with whatever follows soon. */
  readonly isUrgent?: boolean;
}

/** A failure of several records does not say which is to blame. A nack with a delay means each of them. */
export function isAttemptFor(records: RangeSet, { disposition, delayMs }: RecordOutcome): boolean {
  return disposition === Disposition.FAILED
    ? records.size === 1 || (records.size > 1 && delayMs !== undefined)
    : records.size === 1 && disposition === Disposition.CRASHED_ALONE;
}

export function checkDelayMs(delayMs: number | undefined): void {
  if (delayMs !== undefined && delayMs > MAX_NACK_DELAY_MS) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `A nack can put a message off for at most ${formatDuration(MAX_NACK_DELAY_MS)}, not ${delayMs} ms. Give a shorter delay.`,
    );
  }
}

export function checkDelay(records: RangeSet, { delayMs }: RecordOutcome): void {
  checkDelayMs(delayMs);

  if (delayMs !== undefined && records.size > MAX_DELAYED_RECORDS) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `A nack can put off at most ${MAX_DELAYED_RECORDS} messages, not ${records.size}. Name fewer, and release the rest.`,
    );
  }
}
