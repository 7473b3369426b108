// Tables without borders, so that `grep` and `awk` can read them as well as people can.

import Table from 'cli-table3';

export type Row = readonly (string | number)[];

/** The library's layout slows with the square of the rows, so a long table is laid out in slices. */
const SLICE_ROWS = 50;

const BORDERS = ['top', 'bottom'].flatMap((edge) => [edge, `${edge}-left`, `${edge}-mid`, `${edge}-right`]);
const CHARACTERS = {
  ...Object.fromEntries([...BORDERS, 'left', 'right'].map((name) => [name, ''])),
  middle: '  ',
};

/** A description may hold line breaks and a terminal's escape sequences. */
function printable(cell: string | number): string {
  return String(cell).replaceAll(/\p{Control}+/gu, ' ');
}

/** A heading is a row like any other. Only the last column may hold characters of double width. */
export function formatTable(rows: readonly Row[]): string {
  const cells = rows.map((row) => row.map(printable));
  const colWidths = (cells[0] ?? [])
    .slice(0, -1)
    .map((_, column) => cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 1));
  const slices: string[] = [];

  for (let first = 0; first < cells.length; first += SLICE_ROWS) {
    const table = new Table({
      chars: CHARACTERS,
      colWidths: [...colWidths],
      style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0, compact: true },
    });

    table.push(...cells.slice(first, first + SLICE_ROWS));
    slices.push(table.toString());
  }

  return slices.join('\n').replaceAll(/ +$/gm, '');
}
