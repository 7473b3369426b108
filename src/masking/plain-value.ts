// Decides where a value ends in plain text. To mask too much loses some text, and to mask too little is a leak, so a
// value runs to the end of the text unless one of three grammars leaves no doubt that it ends sooner.

import { matchEnd, matchesAt, search, type Span } from './finder.js';

const NAME = String.raw`[A-Za-z_\xc0-\ufefe][\w.\xc0-\ufefe-]{0,127}`;

/** An operator or another string would carry the value on, as in `'one' + 'two'`. A word or a field does not. */
const AFTER_QUOTATION = new RegExp(
  String.raw`\s*(?:$|[)\]}>]|/>)|(?:\s*[,;]\s*|\s+|&)(?:$|[)\]}]|(?:--?|:)?${NAME}|["']${NAME}["'] ?(?::|=>))`,
  'y',
);
const BEFORE_OPENING_QUOTE = /(?<=[=:>,([{]\s{0,256})/y;

const LINE_START = /(?<=(?:^\ufeff?|\n)([ \t]{0,256}(?:- )?)[\w.-]{0,128})/y;
const LINE_END = /\r?\n/g;
const NOT_SPACE = /\S/g;
const FIELD = {
  ':': new RegExp(String.raw`(?:- )?${NAME} ?:\s`, 'y'),
  '=': new RegExp(`${NAME} ?= ?[^\\s=]`, 'y'),
};

/** These can open something that goes on in the next line, whatever that line looks like. So does a soft line break. */
const OPENS_MORE = /["'`([{<\\]|[^=]=$/;

const PART_NAME = /(?<=(?:^|\n)(--[^\r\n]{1,72})\r\ncontent-disposition: form-data; name=")/iy;

export function valueAfter(text: string, label: Span): Span {
  const { start, end } =
    partBody(text, label) ?? quotation(text, label) ?? linesOfField(text, label) ?? restOf(text, label.end);

  return { start: Math.min(search(NOT_SPACE, text, start), end), end };
}

/** The last line break stays, so that records which are written one after another stay apart. */
export function restOf(text: string, start: number): Span {
  return { start, end: Math.max(text.trimEnd().length, start) };
}

function quotation(text: string, { end: opening }: Span): Span | undefined {
  const quote = text.charAt(opening);
  let end = opening + 1;

  if (quote !== '"' && quote !== "'") {
    return undefined;
  }

  while (end < text.length && text[end] !== quote) {
    end += text[end] === '\\' ? 2 : 1;
  }

  // A writer that escapes nothing may have put this quote inside the value. The next one then opens nothing.
  const next = text.indexOf(quote, end + 1);
  const isClosed =
    end < text.length &&
    matchesAt(AFTER_QUOTATION, text, end + 1) &&
    (next < 0 || matchesAt(BEFORE_OPENING_QUOTE, text, next));

  return isClosed ? { start: opening + 1, end } : undefined;
}

/** Headers, YAML and settings files: a field has a line to itself and those indented under it, up to the next field. */
function linesOfField(text: string, label: Span): Span | undefined {
  LINE_START.lastIndex = label.start;

  const column = LINE_START.exec(text)?.[1]?.length;
  const separator = text.slice(label.start, label.end).trimEnd().at(-1);
  let end = search(LINE_END, text, label.end);

  if (column === undefined || (separator !== ':' && separator !== '=')) {
    return undefined;
  }

  for (let below = search(NOT_SPACE, text, end); below < text.length; below = search(NOT_SPACE, text, end)) {
    const indent = below - text.lastIndexOf('\n', below) - 1;

    if (indent <= column) {
      const isItem = indent === column && text[below] === '-';
      const isSure = !isItem && !OPENS_MORE.test(text.slice(label.end, end));

      return isSure && matchesAt(FIELD[separator], text, below) ? { start: label.end, end } : undefined;
    }

    end = search(LINE_END, text, below);
  }

  return undefined;
}

/** A part of a multipart form ends at the boundary that opened it. */
function partBody(text: string, label: Span): Span | undefined {
  PART_NAME.lastIndex = label.start;

  const boundary = PART_NAME.exec(text)?.[1];
  const start = boundary && matchEnd(/[^]*?\r\n\r\n/y, text, label.end);

  if (typeof start !== 'number') {
    return undefined;
  }

  const end = text.indexOf(`\r\n${boundary}`, start);

  return end < 0 ? restOf(text, start) : { start, end };
}
