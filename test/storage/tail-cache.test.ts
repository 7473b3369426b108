// Which entries the tail cache keeps, by their size and their age.

import { test } from 'tap';
import { TailBudget, TailCache } from '../../src/storage/tail-cache.js';

const KIB = 1024;

/** Adds twenty entries of 200 KiB, and returns the indexes of those that are left. */
function keptAfterOneEvery(intervalMs) {
  const clock = { nowMs: 0, monotonicMs: () => clock.nowMs };
  const cache = new TailCache(new TailBudget(clock, 2000 * KIB));
  const indexes = Array.from({ length: 20 }, (_, place) => place + 1);

  for (const index of indexes) {
    clock.nowMs += intervalMs;
    cache.add({ index, weight: 200 * KIB }, index);
  }

  return indexes.filter((index) => cache.read({ index }, index, 1) !== undefined);
}

test('a quick load fills the budget, a moderate one keeps only what is recent, and a slow one its last entries', async (t) => {
  t.strictSame(keptAfterOneEvery(1), [11, 12, 13, 14, 15, 16, 17, 18, 19, 20]);
  t.strictSame(keptAfterOneEvery(50), [17, 18, 19, 20]);
  t.strictSame(keptAfterOneEvery(60_000), [19, 20]);
});
