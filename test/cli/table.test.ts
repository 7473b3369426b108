// Tables for people and for `awk`.

import { test } from 'tap';
import { formatKey, formatTable } from '../../src/cli/terminal/table.js';

test('every row of a long table is one line, in the same columns', (t) => {
  const rows = Array.from({ length: 120 }, (_, order) => [order, 'a\nb']);

  t.strictSame(
    formatTable(rows).split('\n'),
    rows.map(([order]) => `${String(order).padEnd(3)}  a b`),
  );
  t.end();
});

test('wide characters are kept whole, and marks that steer a terminal are not', (t) => {
  const rows = [
    ['注文', 'a\u001b[2Jb'],
    ['x', 'c\u009b\u202ed'],
  ];

  t.equal(formatTable(rows), '注文  a [2Jb\nx     c d');
  t.end();
});

test('a key is shown as text or in hexadecimal, and a long one is cut', (t) => {
  const keys = [undefined, Buffer.alloc(0), Buffer.from('é'), Buffer.of(0xff, 0), Buffer.alloc(99, 'k')];

  t.strictSame(keys.map(formatKey), ['-', '""', 'é', '0xff00', `${'k'.repeat(48)}...`]);
  t.end();
});
