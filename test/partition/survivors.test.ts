// Finding superseded records within bounds on memory, against a plain map.

import fc from 'fast-check';
import { test } from 'tap';
import { Spill } from '../../src/partition/compaction/spill.js';
import { Survivors } from '../../src/partition/compaction/survivors.js';
import { FakeClock } from '../sim/fake-clock.js';
import { FakeDisk } from '../sim/fake-disk.js';

/** Resolves with the offsets that survive, and with whether a file was needed. */
async function judge(keys, limits) {
  const clock = new FakeClock();
  const disk = new FakeDisk(clock);
  const spill = new Spill(disk.forProcess(), 'spill-1');
  const survivors = new Survivors(spill, async () => {}, limits);

  async function work() {
    const kept = [];

    keys.forEach((key, offset) => survivors.note(Buffer.from(key), offset));
    await survivors.judge();

    for (const offset of keys.keys()) {
      if (survivors.isUnloaded(offset)) {
        await survivors.load(offset);
      }

      kept.push(...(survivors.has(offset) ? [offset] : []));
    }

    const hasSpilled = disk.paths().length > 0;

    await spill.close();

    return { kept, hasSpilled, left: disk.paths() };
  }

  return clock.run(work(), 60_000);
}

const latestOf = (keys) =>
  [...new Map(keys.map((key, offset) => [key, offset])).values()].sort((one, other) => one - other);

test("only each key's last offset survives, however tight the limits", async (t) => {
  const key = fc
    .tuple(fc.nat(400), fc.constantFrom(0, 64, 65, 300))
    .map(([number, length]) => String(number).padStart(length));
  const limits = fc.record({
    keysAtOnce: fc.integer({ min: 1, max: 4 }),
    offsetsPerWindow: fc.integer({ min: 50, max: 1000 }),
  });

  await t.resolves(
    fc.assert(
      fc.asyncProperty(
        fc.array(key, { minLength: 100, maxLength: 600 }),
        limits,
        async (keys, bounds) => String((await judge(keys, bounds)).kept) === String(latestOf(keys)),
      ),
      { seed: 1, numRuns: 20 },
    ),
  );
});

test('the same holds for many keys, of which some begin with others', async (t) => {
  const keys = fc.sample(fc.nat(20_000), { seed: 1, numRuns: 60_000, unbiased: true }).map(String);

  t.equal(String((await judge(keys, undefined)).kept), String(latestOf(keys)));
});

test('notes that do not fit in memory go to a file, which is removed', async (t) => {
  const keys = Array.from({ length: 6000 }, (_, offset) => String(offset % 3).padEnd(60));

  t.strictSame(await judge(keys, undefined), { kept: [5997, 5998, 5999], hasSpilled: true, left: [] });
});
