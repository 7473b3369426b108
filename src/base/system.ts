// The real clock and randomness. They live here because the SDK needs them as much as the daemon does;
// the deterministic folders, from `raft/` to `broker/`, never import this file.

import { randomBytes, randomInt } from 'node:crypto';
import type { Clock } from '../env/clock.js';
import type { Random } from '../env/random.js';

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  monotonicMs: () => performance.now(),
  wallMs: () => Date.now(),

  after(delayMs, callback) {
    let timer: NodeJS.Timeout;

    function arm(remainingMs: number): void {
      timer =
        remainingMs > LONGEST_TIMER_MS
          ? setTimeout(arm, LONGEST_TIMER_MS, remainingMs - LONGEST_TIMER_MS)
          : setTimeout(callback, remainingMs);
    }

    arm(delayMs);

    return { cancel: () => clearTimeout(timer), unref: () => timer.unref() };
  },

  defer(callback) {
    setImmediate(callback);
  },
};

export const systemRandom: Random = {
  below: (bound) => randomInt(bound),
  bytes: (length) => randomBytes(length),
};
