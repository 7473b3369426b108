// Values in plain text that take up several lines: YAML blocks and lists, folded headers, parts of a form.

import { matchesAt, search } from './finder.js';
import type { Label } from './labels.js';
import type { Span } from './names.js';

const NOT_SPACE = /\S/g;
const LINE_END = /[\r\n]/g;
const BLANK_LINE = /\n\r?\n/g;
const AT_LINE_END = /[ \t]*[\r\n]/y;
const AT_LINE_START = /(?<=[\r\n][ \t]*)/y;
const LINE_PREFIX = /(?<=(?:^\ufeff?|[\r\n])([ \t-]{0,256}))/y;
const LIST_ITEM = /-\s/y;
const BLOCK_SCALAR = /[|>][+\d-]{0,2}[ \t]*[\r\n]/y;

const MAX_PART_HEADER_LENGTH = 1024;

/** Whether the line whose first character is at the position is indented further than the label. */
export function isUnder(text: string, label: Label, position: number): boolean {
  return indentAt(text, position) > (columnOf(text, label) ?? 0);
}

/** Extends a value's first line by the lines that are indented under its label. */
export function blockEnd(text: string, label: Label, firstLine: Span): number {
  const { start } = firstLine;
  const startsBelow = matchesAt(AT_LINE_START, text, start);

  // A label in the middle of a line owns the lines below only if its own line holds no value.
  const column =
    columnOf(text, label) ?? (startsBelow || matchesAt(BLOCK_SCALAR, text, start) ? 0 : undefined);
  const isList = startsBelow && matchesAt(LIST_ITEM, text, start) && indentAt(text, start) === column;
  let { end } = firstLine;

  while (column !== undefined && matchesAt(AT_LINE_END, text, end)) {
    const below = search(NOT_SPACE, text, end);
    const indent = indentAt(text, below);
    const isItem = isList && indent === column && matchesAt(LIST_ITEM, text, below);

    if (below === text.length || !(indent > column || isItem)) {
      break;
    }

    end = search(LINE_END, text, below);
  }

  return end;
}

/** Only for a label that is the first thing on its line, but for the dash of a list. */
function columnOf(text: string, { start }: Label): number | undefined {
  LINE_PREFIX.lastIndex = start;

  return LINE_PREFIX.exec(text)?.[1]?.length;
}

function indentAt(text: string, position: number): number {
  let start = position;

  while (text[start - 1] === ' ' || text[start - 1] === '\t') {
    start -= 1;
  }

  return position - start;
}

/** The boundary is read from the line that opened the part, since a body may have lines of dashes too. */
export function partBodyOf(text: string, label: Label): Span {
  const head = text.slice(Math.max(label.start - MAX_PART_HEADER_LENGTH, 0), label.start);
  const boundaryStart = head.lastIndexOf('\n--') + 1;
  const boundary = head.slice(boundaryStart, search(LINE_END, head, boundaryStart)).trim();
  const hasBody = search(BLANK_LINE, text, label.end) < text.length;
  const start = hasBody ? BLANK_LINE.lastIndex : label.end;
  const closing = boundary.startsWith('--') ? text.indexOf(`\n${boundary}`, start) : -1;

  if (closing < 0) {
    return { start, end: text.length };
  }

  return { start, end: text[closing - 1] === '\r' ? closing - 1 : closing };
}
