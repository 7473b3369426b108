// When a record that has failed is tried again.

import { SECOND_MS } from '../../base/units.js';
import type { Random } from '../../env/random.js';
import { RetrySchedule } from '../../gen/towpath/v1/subscription_pb.js';
import type { SubscriptionSettings } from '../../settings/subscription.js';

const BACKOFF = { retries: 3, shortestMs: 10 * SECOND_MS, longestMs: 20 * SECOND_MS };
const DECAY = { retries: 176, longestMs: 512 * SECOND_MS };

/** The wait before the nth retry, from 1. Nothing if the retries have run out. */
export function delayBeforeRetryMs(
  { schedule, delaysMs }: SubscriptionSettings['retry'],
  nth: number,
  random: Random,
): number | undefined {
  switch (schedule) {
    case RetrySchedule.LIST:
      return delaysMs[nth - 1];
    case RetrySchedule.DECAY:
      return nth > DECAY.retries ? undefined : Math.min(2 ** (nth - 1) * SECOND_MS, DECAY.longestMs);
    case RetrySchedule.BACKOFF:
    case RetrySchedule.UNSPECIFIED:
      return nth > BACKOFF.retries
        ? undefined
        : BACKOFF.shortestMs + random.below(BACKOFF.longestMs - BACKOFF.shortestMs + 1);
  }
}
