// Tables without borders, so that `grep` and `awk` can read them as well as people can.

import { isUtf8 } from 'node:buffer';
import Table from 'cli-table3';

export type Row = readonly (string | number)[];

/** The library's layout slows with the square of the rows, so a long table is laid out in slices. */
const SLICE_ROWS = 50;

const MAX_KEY_CHARACTERS = 48;

const BORDERS = ['top', 'bottom'].flatMap((edge) => [edge, `${edge}-left`, `${edge}-mid`, `${edge}-right`]);
const CHARACTERS = {
  ...Object.fromEntries([...BORDERS, 'left', 'right'].map((name) => [name, ''])),
  middle: '  ',
};

const STYLE = { head: [], border: [], 'padding-left': 0, 'padding-right': 0, compact: true };

/** Users' text may hold line breaks, a terminal's escape sequences, and marks that reverse the rest of a line. */
export function printable(cell: string | number): string {
  return String(cell).replaceAll(/[\p{Control}\p{Bidi_Control}\u2028\u2029]+/gu, ' ');
}

/** The library cuts off what is wider than its column, and any character beyond ASCII may be of double width. */
function widthOf(text: string): number {
  if (/^[ -~]*$/.test(text)) {
    return text.length;
  }

  // It has no call that measures, but it pads an empty cell to the width of the one below.
  const table = new Table({ chars: CHARACTERS, style: STYLE });

  table.push([''], [text]);

  return table.toString().indexOf('\n');
}

/** A message's key as a cell: text if it is UTF-8, and else hexadecimal. */
export function formatKey(key: Buffer | undefined): string {
  if (key === undefined) {
    return '-';
  }

  const text = isUtf8(key) ? key.toString() || '""' : `0x${key.toString('hex', 0, MAX_KEY_CHARACTERS)}`;

  return text.length > MAX_KEY_CHARACTERS ? `${text.slice(0, MAX_KEY_CHARACTERS)}...` : text;
}

/** A heading is a row like any other. */
export function formatTable(rows: readonly Row[]): string {
  const cells = rows.map((row) => row.map(printable));
  const colWidths = (cells[0] ?? [])
    .slice(0, -1)
    .map((_, column) => cells.reduce((widest, row) => Math.max(widest, widthOf(row[column] ?? '')), 1));
  const slices: string[] = [];

  for (let first = 0; first < cells.length; first += SLICE_ROWS) {
    const table = new Table({
      chars: CHARACTERS,
      colWidths: [...colWidths],
      style: STYLE,
    });

    table.push(...cells.slice(first, first + SLICE_ROWS));
    slices.push(table.toString());
  }

  return slices.join('\n').replaceAll(/ +$/gm, '');
}
