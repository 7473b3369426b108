// A table of sorted runs in real files, against a plain map.

import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { test } from 'tap';
import { packRows, rowsIn, unpack } from '../../src/scratch/packed-rows.js';
import { RunTable } from '../../src/scratch/run-table.js';

const keyOf = (number) => String(number).padStart(6, '0');

function openTable(folder, fileBytes) {
  let fileCount = 0;
  const table = new RunTable(() => join(folder, String(fileCount++)), fileBytes);

  return {
    table,
    write: (changes) =>
      table.write(
        rowsIn(
          packRows(
            changes.map(([key, value]) => ({
              key: Buffer.from(key),
              value: value === undefined ? undefined : Buffer.from(value),
            })),
          ),
        ),
      ),
    read: (from = '', before = 'z') =>
      Array.from(table.range(from, before), (row) => [row.key, String(unpack(row).value)]),
    mergeAll() {
      while (table.mergeSome());
    },
    diskBytes: () =>
      readdirSync(folder).reduce((total, name) => total + statSync(join(folder, name)).size, 0),
  };
}

test('a range is what was last written, at any step of any merge', (t) => {
  const folder = t.testdir();
  const key = fc.nat(150).map(keyOf);
  const value = fc
    .tuple(fc.nat(99), fc.constantFrom(0, 1, 30, 3000))
    .map(([number, count]) => `${number}`.repeat(count));
  const step = fc.record({
    changes: fc.array(fc.tuple(key, fc.option(value, { nil: undefined, freq: 4 })), { maxLength: 12 }),
    mergeCount: fc.nat(3),
    bounds: fc.tuple(key, key),
  });

  fc.assert(
    fc.property(
      fc.array(step, { minLength: 90, maxLength: 120 }),
      fc.constantFrom(2000, 40_000),
      (steps, fileBytes) => {
        const { table, write, read } = openTable(folder, fileBytes);
        const model = new Map();
        const agrees = (from, before) =>
          JSON.stringify(read(from, before)) ===
          JSON.stringify(
            [...model].filter(([each, held]) => held !== undefined && each >= from && each < before).sort(),
          );

        try {
          return steps.every(({ changes, mergeCount, bounds }) => {
            write(changes);
            changes.forEach(([each, held]) => model.set(each, held));
            Array.from({ length: mergeCount }, () => table.mergeSome());

            return agrees(bounds[0], bounds[1]) && agrees('', 'z');
          });
        } finally {
          table.clear();
        }
      },
    ),
    { seed: 1, numRuns: 12, unbiased: true },
  );

  t.strictSame(readdirSync(folder), [], 'a table that is cleared leaves no file');
  t.end();
});

test('many writes come to few files, and merging needs no room for a second copy', (t) => {
  const folder = t.testdir();
  const { table, write, read, mergeAll, diskBytes } = openTable(folder, 20_000);
  const writeSome = (first) =>
    write(Array.from({ length: 20 }, (_, place) => [keyOf(first + 216 * place), 'v'.repeat(200)]));
  let peakBytes = 0;

  for (let first = 0; first < 215; first += 1) {
    writeSome(first);
    mergeAll();
  }

  writeSome(215);

  while (table.mergeSome()) {
    peakBytes = Math.max(peakBytes, diskBytes());
  }

  t.equal(read().length, 216 * 20);
  t.ok(readdirSync(folder).length < 50);
  t.ok(peakBytes < 1.2 * diskBytes());
  t.end();
});

test('deleted rows give their room back, also when they are few and large', (t) => {
  const { write, read, mergeAll, diskBytes } = openTable(t.testdir(), 20_000);
  const small = Array.from({ length: 1000 }, (_, number) => keyOf(number));

  write(small.map((key) => [key, 'small']));

  for (let number = 1000; number < 1020; number += 1) {
    write([[keyOf(number), 'v'.repeat(50_000)]]);
    write([[keyOf(number)]]);
    mergeAll();
  }

  t.equal(read().length, 1000);
  t.ok(diskBytes() < 40_000);

  write(small.map((key) => [key]));
  mergeAll();
  t.equal(diskBytes(), 0);
  t.end();
});
