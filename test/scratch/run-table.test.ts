// A table of sorted runs in real files, against a plain map.

import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { test } from 'tap';
import { packRows, rowsIn, unpack } from '../../src/scratch/packed-rows.js';
import { RunTable } from '../../src/scratch/run-table.js';

const keyOf = (number) => String(number).padStart(6, '0');

function openTable(folder, stepBytes) {
  let fileCount = 0;
  const table = new RunTable(() => join(folder, String(fileCount++)), stepBytes);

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
    read: (from = '', before = 'z') => {
      const found = [];

      for (let next = from, rows; next < before; found.push(...rows)) {
        ({ rows, next } = table.read({ from: next, before, maxRows: 50, maxBytes: Infinity }));
      }

      return found.map((row) => [row.key, String(unpack(row).value)]);
    },
    tidyAll: () => {
      while (table.tidySome()) {
        // Each call takes one step.
      }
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
    releasedCount: fc.constantFrom(0, 0, 0, 3, 30),
    stepCount: fc.nat(3),
    bounds: fc.tuple(key, key),
  });

  fc.assert(
    fc.property(
      fc.array(step, { minLength: 90, maxLength: 120 }),
      fc.constantFrom(2000, 40_000),
      (steps, stepBytes) => {
        const { table, write, read } = openTable(folder, stepBytes);
        const model = new Map();
        const agrees = (from, before) =>
          JSON.stringify(read(from, before)) ===
          JSON.stringify(
            [...model]
              .filter(([each, held]) => held !== undefined && each >= from && each < before)
              .sort(([one], [other]) => one - other),
          );

        try {
          return steps.every(({ changes: given, releasedCount, stepCount, bounds }) => {
            const changes = [
              ...given,
              ...read()
                .slice(0, releasedCount)
                .map(([each]) => [each]),
            ];

            write(changes);
            changes.forEach(([each, held]) => model.set(each, held));
            Array.from({ length: stepCount }, () => table.tidySome());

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
  const { table, write, read, tidyAll, diskBytes } = openTable(folder, 20_000);
  const writeSome = (first) =>
    write(Array.from({ length: 20 }, (_, place) => [keyOf(first + 216 * place), 'v'.repeat(200)]));
  let peakBytes = 0;

  for (let first = 0; first < 215; first += 1) {
    writeSome(first);
    tidyAll();
  }

  writeSome(215);

  while (table.tidySome()) {
    peakBytes = Math.max(peakBytes, diskBytes());
  }

  t.equal(read().length, 216 * 20);
  t.ok(readdirSync(folder).length < 50);
  t.ok(peakBytes < 1.2 * diskBytes());
  t.end();
});

test('deleted rows give their room back, also when they are few and large', (t) => {
  const { write, read, tidyAll, diskBytes } = openTable(t.testdir(), 20_000);
  const small = Array.from({ length: 1000 }, (_, number) => keyOf(number));

  write(small.map((key) => [key, 'small']));

  for (let number = 1000; number < 1020; number += 1) {
    write([[keyOf(number), 'v'.repeat(50_000)]]);
    write([[keyOf(number)]]);
    tidyAll();
  }

  t.equal(read().length, 1000);
  t.ok(diskBytes() < 40_000);

  write(small.map((key) => [key]));
  tidyAll();
  t.equal(diskBytes(), 0);
  t.end();
});

test('rows that are deleted from the front go without a merge, and no step reads more than its share', (t) => {
  const folder = t.testdir();
  const { table, write, tidyAll, diskBytes } = openTable(folder, 20_000);
  const keys = Array.from({ length: 600 }, (_, number) => keyOf(number));
  const firstRead = () => table.read({ from: '', before: 'z', maxRows: 1, maxBytes: 0 });

  for (let first = 0; first < 600; first += 100) {
    write(keys.slice(first, first + 100).map((key) => [key, 'v'.repeat(1000)]));
  }

  tidyAll();

  const names = readdirSync(folder);

  write(keys.slice(0, 400).map((key) => [key]));
  t.strictSame(firstRead(), { rows: [], next: keyOf(20) });

  tidyAll();
  t.equal(firstRead().rows[0].key, keyOf(400));
  t.ok(readdirSync(folder).every((name) => names.includes(name)));
  t.ok(diskBytes() < 230_000);
  t.end();
});
