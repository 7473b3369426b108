// How much of a log is read to count a backlog.

import { test } from 'tap';
import { RangeSet } from '../../src/base/range-set.js';
import { KIB } from '../../src/base/units.js';
import { BacklogCounter } from '../../src/partition/backlog.js';

const { signal } = new AbortController();
const ENTRY_BYTES = 64 * KIB;

/** Each entry takes one offset. */
function counterOf(endOffset, isGap) {
  const log = {
    reads: 0,
    endOffset,
    archive: { endOffset: 0 },
    async readStored({ offset, maxBytes }) {
      log.reads += 1;

      return Array.from({ length: Math.min(maxBytes / ENTRY_BYTES, endOffset - offset) }, (_, step) => ({
        records: { baseOffset: offset + step, recordCount: 1 },
        payload: new Uint8Array(isGap(offset + step) ? 0 : 1),
        weight: ENTRY_BYTES,
      }));
    },
  };
  const counter = new BacklogCounter(log);

  return { log, from: (offset) => counter.measure(RangeSet.of(offset, endOffset), signal) };
}

test('a backlog of nothing but gaps is empty however long it is, and is read once', async (t) => {
  const { log, from } = counterOf(4000, () => true);

  t.strictSame(await from(0), { count: 0, firstOffset: undefined });

  const { reads } = log;

  t.strictSame(await from(7), { count: 0, firstOffset: undefined });
  t.equal(log.reads, reads);
});

test('gaps are looked for in the 4 MiB from the first record on, and those are read once', async (t) => {
  const { log, from } = counterOf(1_000_000, (offset) => offset < 1000 || offset % 2 === 1);
  const expected = { count: 1_000_000 - 1000 - 32, firstOffset: 1000 };

  t.strictSame(await from(0), expected);
  t.equal(log.reads, (1000 + 64) / 4);
  t.strictSame(await from(0), expected);
  t.equal(log.reads, (1000 + 64) / 4);
});
