import { test } from 'tap';
import {
  decodeCursors,
  encodeCursors,
  pageOfProgress,
  restoredProgress,
} from '../../src/partition/cursor-page.js';
import { Progress } from '../../src/partition/progress.js';

function failingAt(offsets, error = '') {
  const progress = new Progress();

  for (const offset of offsets) {
    progress.retries.set(offset, { attempts: 1, dueTimeMs: 1, delayMs: 1, error, isExclusive: false });
  }

  return progress;
}

test('large progress comes in pages that have each subscription once', async (t) => {
  const all = new Map([9, 2, 7, 4, 5].map((id) => [id, failingAt([0], 'x'.repeat(800_000))]));
  const pages = [];

  for (let hasMore = true; hasMore;) {
    const page = pageOfProgress(all, pages.flat().at(-1) ?? 0);

    pages.push(
      decodeCursors(encodeCursors({ ...page, consumerGroups: [], rows: [] })).subscriptions.map(
        ({ subscriptionId }) => subscriptionId,
      ),
    );
    hasMore = page.hasMore;
  }

  t.strictSame(pages, [[2, 4], [5, 7], [9]]);
});

test("nothing past a backup's end counts as settled or failed", async (t) => {
  const progress = failingAt([3, 20]);

  progress.settle(4, 15);
  progress.marks = { ...progress.marks, quarantineBelow: 21 };
  t.match(restoredProgress(progress.toChange(1), { seekNumber: 1, endOffset: 10 }), {
    settled: [4n, 6n],
    retries: { length: 1, 0: { offset: 3n } },
    quarantineBelow: 10n,
  });
});
