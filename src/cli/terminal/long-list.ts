// Prints a list that may have millions of items, as they come. Both stop early if the reader goes away.

import { printNote, writeOutput } from './output.js';
import type { ListLayout } from './report.js';
import { formatTable, type Row } from './table.js';

/** A table is printed in parts, each with its own column widths. */
const ROWS_PER_WRITE = 1000;

export async function printJsonLines<Item>(
  items: AsyncIterable<Item>,
  lineOf: (item: Item) => string,
): Promise<void> {
  for await (const item of items) {
    if (!(await writeOutput(`${lineOf(item)}\n`))) {
      return;
    }
  }
}

export async function printLongTable<Item>(
  items: AsyncIterable<Item>,
  { heading, cellsOf, ifEmpty }: ListLayout<Item>,
): Promise<void> {
  const rows: Row[] = [heading];
  const flush = (): Promise<boolean> => writeOutput(`${formatTable(rows.splice(0))}\n`);
  let hasAny = false;

  for await (const item of items) {
    if (rows.length === ROWS_PER_WRITE && !(await flush())) {
      return;
    }

    rows.push(cellsOf(item));
    hasAny = true;
  }

  if (hasAny) {
    await flush();
  } else {
    printNote(ifEmpty);
  }
}
