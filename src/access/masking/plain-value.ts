// Decides where a value ends in plain text, which has no grammar to say so. A value runs to the end of its line
// unless something plainly ends it sooner: to mask too much loses some text, and to mask too little is a leak.

import { MASK } from './edits.js';
import { matchEnd, matchesAt, search } from './finder.js';
import type { Label } from './labels.js';
import type { Span } from './names.js';

export interface PlainValue extends Span {
  readonly replacement: string;

  /** Past the closing quote, if there is one. */
  readonly next: number;
}

const NAME = String.raw`[A-Za-z_\u00c0-\u2fff\u3040-\ufefe@][\w.\[\]\u00c0-\u2fff\u3040-\ufefe-]{0,127}`;
const LINE_BREAK = String.raw`(?<!\\|\\\r)[\r\n]`;
const CLOSER = String.raw`[)\]}](?=[\s,;)\]}]|$)`;
const FORM_NEIGHBOUR = String.raw`&(?:[^\s&=]{1,256}=|$)| HTTP/\d`;

/** The last `=` of Base64 has no value after it. */
const SPACED_NEIGHBOUR = String.raw`[ \t]-{0,2}${NAME}=[^\s=]|[,;|] ${NAME} ?=`;
const TIGHT_NEIGHBOUR = String.raw`[,;|]${NAME}=[^\s=]`;
const COLON_NEIGHBOUR = String.raw`[,;|] ?(?:${NAME}:\s|["']${NAME}["'] ?(?::|=>))|，${NAME}：`;

function stops(...patterns: string[]): RegExp {
  return new RegExp([LINE_BREAK, CLOSER, '[([{]', ...patterns].join('|'), 'g');
}

const STOPS = {
  form: stops(FORM_NEIGHBOUR, SPACED_NEIGHBOUR),
  equals: stops(FORM_NEIGHBOUR, SPACED_NEIGHBOUR, TIGHT_NEIGHBOUR, COLON_NEIGHBOUR),

  // Pairs are a part of a header's value, as in `Cookie: a=1; b=2`.
  colon: stops(COLON_NEIGHBOUR),
  colonInForm: stops(COLON_NEIGHBOUR, FORM_NEIGHBOUR),
};

const BLANKS = /[ \t\u00a0\u3000]*/y;
const NOT_SPACE = /\S/g;
const LINE_END = /[\r\n]/g;
const BLANK_LINE = /\n\r?\n/g;
const AT_LINE_END = /[\r\n]|$/y;
const AFTER_QUOTE = /[\s,;&|)\]}>/.]|$/y;
const NESTING_MARK = /[()[\]{}]|(?<!\w)["']/g;
const STARTS_FORM = /(?<=^|\s)[^\s&]{1,1024}&[^\s&=]{1,256}=/y;
const IN_FORM = /(?<=[&?][^\s&?=]{0,64})/y;
const IN_FORM_VALUE = /(?<=[=+])/y;
const LINE_PREFIX = /(?<=(?:^\ufeff?|[\r\n])([ \t-]{0,256}))/y;
const OTHER_FIELD = new RegExp(String.raw`["']?${NAME}(?: ${NAME}){0,3}["']? ?(?::(?:\s|$)|=[^\s=]|= )`, 'y');
const LIST_ITEM = /-\s/y;

/** `isInBrackets` says that a bracket is open before the label, so that a closing one can end the value. */
export function plainValueOf(text: string, label: Label, isInBrackets: boolean): PlainValue | undefined {
  if (label.separator === 'part') {
    return partBodyOf(text, label);
  }

  const stopPattern = stopsFor(text, label);
  const start = valueStart(text, label);

  if (start === undefined) {
    return undefined;
  }

  const first = text.charAt(start);
  let sureEnd = start;

  if (first === '"' || first === "'") {
    const closing = closingQuote(text, start);

    if (closing === text.length || matchesAt(AFTER_QUOTE, text, closing + 1)) {
      return { start: start + 1, end: closing, replacement: MASK, next: closing + 1 };
    }

    sureEnd = closing + 1;
  } else if (first === '{' || first === '[' || first === '(') {
    sureEnd = nestingEnd(text, start);
  }

  const lineEnd = trimEnd(text, sureEnd, stopFrom(text, sureEnd, stopPattern, isInBrackets));
  const end = blockEnd(text, label, start, lineEnd);

  return { start, end, replacement: label.quote + MASK + label.quote, next: end };
}

function stopsFor(text: string, { start, separator }: Label): RegExp {
  if (separator === 'colon') {
    return matchesAt(IN_FORM_VALUE, text, start) ? STOPS.colonInForm : STOPS.colon;
  }

  return matchesAt(IN_FORM, text, start) || matchesAt(STARTS_FORM, text, start) ? STOPS.form : STOPS.equals;
}

/** Nothing for a colon that introduces no value. An empty `name=` has one, as it has in a form. */
function valueStart(text: string, label: Label): number | undefined {
  const start = matchEnd(BLANKS, text, label.end) ?? label.end;

  if (!matchesAt(AT_LINE_END, text, start)) {
    return start;
  }

  const below = search(NOT_SPACE, text, start);
  const isIndented = columnOf(text, below) > (labelColumn(text, label) ?? Infinity);
  const isLoneValue = label.separator === 'colon' && !matchesAt(OTHER_FIELD, text, below);

  if (below < text.length && (isIndented || isLoneValue)) {
    return below;
  }

  return label.separator === 'equals' ? start : undefined;
}

/** A quote is escaped by a backslash, or by doubling it. One that never closes takes all the rest. */
function closingQuote(text: string, opening: number): number {
  const quote = text[opening];

  for (let position = opening + 1; position < text.length; position += 1) {
    if (text[position] === '\\' || (text[position] === quote && text[position + 1] === quote)) {
      position += 1;
    } else if (text[position] === quote) {
      return position;
    }
  }

  return text.length;
}

function nestingEnd(text: string, opening: number): number {
  let depth = 0;
  let position = opening;

  do {
    position = search(NESTING_MARK, text, position);

    const mark = text.charAt(position);

    if (mark === '"' || mark === "'") {
      position = closingQuote(text, position);
    } else {
      depth += '([{'.includes(mark) ? 1 : -1;
    }

    position += 1;
  } while (depth > 0 && position < text.length);

  return Math.min(position, text.length);
}

function stopFrom(text: string, from: number, pattern: RegExp, isInBrackets: boolean): number {
  let depth = 0;

  for (let stop = search(pattern, text, from); stop < text.length; stop = search(pattern, text, stop + 1)) {
    const mark = text.charAt(stop);

    if ('([{'.includes(mark)) {
      depth += 1;
    } else if (!')]}'.includes(mark) || (depth === 0 && isInBrackets)) {
      return stop;
    } else {
      depth = Math.max(depth - 1, 0);
    }
  }

  return text.length;
}

function trimEnd(text: string, start: number, end: number): number {
  let trimmed = end;

  while (trimmed > start && (text[trimmed - 1] === ' ' || text[trimmed - 1] === '\t')) {
    trimmed -= 1;
  }

  return trimmed;
}

/** Takes in the lines that are indented under the label: a YAML block or list, or a folded header. */
function blockEnd(text: string, label: Label, start: number, firstLineEnd: number): number {
  const column = labelColumn(text, label);
  const isList = matchesAt(LIST_ITEM, text, start) && columnOf(text, start) === column;
  let end = firstLineEnd;

  while (column !== undefined && matchesAt(AT_LINE_END, text, matchEnd(BLANKS, text, end) ?? end)) {
    const below = search(NOT_SPACE, text, end);
    const indent = columnOf(text, below);
    const isItem = isList && indent === column && matchesAt(LIST_ITEM, text, below);

    if (below === text.length || !(indent > column || isItem)) {
      break;
    }

    end = search(LINE_END, text, below);
  }

  return end;
}

/** Only for a label that is the first thing on its line, but for the dash of a list. */
function labelColumn(text: string, { start }: Label): number | undefined {
  LINE_PREFIX.lastIndex = start;

  return LINE_PREFIX.exec(text)?.[1]?.length;
}

/** The indentation before the first character of a line. */
function columnOf(text: string, position: number): number {
  let start = position;

  while (text[start - 1] === ' ' || text[start - 1] === '\t') {
    start -= 1;
  }

  return position - start;
}

const MAX_PART_HEADER_LENGTH = 1024;

/** The boundary is read from the line that opened the part, since a body may have lines of dashes too. */
function partBodyOf(text: string, label: Label): PlainValue {
  const head = text.slice(Math.max(label.start - MAX_PART_HEADER_LENGTH, 0), label.start);
  const boundary = head.split(/\r?\n/).findLast((line) => line.startsWith('--'));
  const blankLine = search(BLANK_LINE, text, label.end);
  const start = blankLine < text.length ? BLANK_LINE.lastIndex : label.end;
  const closing = boundary === undefined ? -1 : text.indexOf(`\n${boundary}`, start);
  const end = closing < 0 ? text.length : Math.max(closing - (text[closing - 1] === '\r' ? 1 : 0), start);

  return { start, end, replacement: MASK, next: end };
}
