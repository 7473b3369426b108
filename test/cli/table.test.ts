// Tables for people and for `awk`.

import { test } from 'tap';
import { formatTable } from '../../src/cli/table.js';

test('every row of a long table is one line, in the same columns', (t) => {
  const rows = Array.from({ length: 120 }, (_, order) => [order, 'a\nb']);

  t.strictSame(
    formatTable(rows).split('\n'),
    rows.map(([order]) => `${String(order).padEnd(3)}  a b`),
  );
  t.end();
});
