// The kind of a subscription's `retry`: a schedule's name, or a list of waits.

import { DAY_MS, formatDuration, parseDuration } from '../base/units.js';
import { RetrySchedule } from '../gen/towpath/v1/subscription_pb.js';
import { invalidSetting } from './invalid-setting.js';
import { isWholeNumber, type Kind, MAX_UINT32, misspelled } from './kinds.js';

const MAX_RETRIES = 200;
const MAX_DELAY_MS = 7 * DAY_MS;
const MAX_DELAY = formatDuration(MAX_DELAY_MS);
const NO_RETRIES = 'none';

const { BACKOFF, DECAY, LIST }: Record<'BACKOFF' | 'DECAY' | 'LIST', number> = RetrySchedule;
const SCHEDULES = new Map([
  ['backoff', BACKOFF],
  ['decay', DECAY],
  [NO_RETRIES, LIST],
  ['BACKOFF_RETRY', BACKOFF],
  ['DECAY_RETRY', DECAY],
  ['EXPONENTIAL_DECAY_RETRY', DECAY],
]);

/**
 * `backoff`: 3 retries, each after a random 10 to 20 s. `decay`: 176 retries, after 1, 2, 4 and so on up to 512 s.
 * A list gives the wait before each retry, in milliseconds. `none` is the empty list, and is shown as that.
 */
export type RetryPolicy = 'backoff' | 'decay' | 'none' | readonly number[];

export interface HeldRetryPolicy {
  /** A `RetrySchedule`. */
  readonly schedule: number;
  readonly delaysMs: readonly number[];
}

function fromSdk(policy: string | readonly number[]): HeldRetryPolicy {
  return typeof policy === 'string'
    ? { schedule: SCHEDULES.get(policy) ?? BACKOFF, delaysMs: [] }
    : { schedule: LIST, delaysMs: policy };
}

export function retryPolicyOf({ schedule, delaysMs }: HeldRetryPolicy): RetryPolicy {
  if (schedule === LIST) {
    return delaysMs;
  }

  return schedule === DECAY ? 'decay' : 'backoff';
}

function parseDelays(input: string): number[] {
  try {
    return input.split(',').map(parseDuration);
  } catch {
    throw misspelled(`Write backoff, decay, ${NO_RETRIES}, or a list of waits such as 1s,5s,1m.`);
  }
}

export const RETRY_POLICY: Kind<
  string,
  HeldRetryPolicy,
  RetryPolicy | 'BACKOFF_RETRY' | 'DECAY_RETRY' | 'EXPONENTIAL_DECAY_RETRY'
> = {
  control: 'quantity',
  placeholder: 'policy',
  range: `backoff, decay, ${NO_RETRIES} or a list of waits`,

  parse(input) {
    const policy = fromSdk(SCHEDULES.has(input) ? input : parseDelays(input));

    if (policy.delaysMs.some((delayMs) => delayMs > MAX_DELAY_MS)) {
      throw misspelled(`Write waits of at most ${MAX_DELAY} each.`);
    }

    return policy;
  },

  format(held) {
    const policy = retryPolicyOf(held);

    return typeof policy === 'string' ? policy : policy.map(formatDuration).join(',') || NO_RETRIES;
  },

  fromWire: ({ schedule, delaysMs }: HeldRetryPolicy) => ({
    schedule: schedule || (delaysMs.length > 0 ? LIST : BACKOFF),
    delaysMs,
  }),
  toWire: ({ schedule, delaysMs }) => ({ schedule, delaysMs: [...delaysMs] }),
  expected: "'backoff', 'decay', 'none' or a list of whole milliseconds, each at most 7 days",
  accepts: (value) =>
    Array.isArray(value)
      ? value.every((delayMs) => isWholeNumber(delayMs, MAX_UINT32))
      : SCHEDULES.has(value as string),
  fromSdk,
  toSdk: retryPolicyOf,

  check({ schedule, delaysMs }) {
    if (!(schedule in RetrySchedule) || (schedule !== LIST && delaysMs.length > 0)) {
      throw invalidSetting('A retry policy is backoff, decay or a list of delays. Give one of them.');
    }

    if (delaysMs.length > MAX_RETRIES || delaysMs.some((delayMs) => delayMs > MAX_DELAY_MS)) {
      throw invalidSetting(
        `A retry policy can have at most ${MAX_RETRIES} delays, each of at most ${MAX_DELAY}.`,
      );
    }
  },
};
