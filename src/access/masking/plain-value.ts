// Decides where a value ends in plain text, which has no grammar to say so. A value runs to the end of its line
// unless something plainly ends it sooner: to mask too much loses some text, and to mask too little is a leak.

import { blockEnd, isUnder, partBodyOf } from './blocks.js';
import { MASK } from './edits.js';
import { matchEnd, matchesAt, search } from './finder.js';
import type { Label } from './labels.js';
import type { Span } from './names.js';

export interface PlainValue extends Span {
  readonly replacement: string;

  /** Past the closing quote, if there is one. */
  readonly next: number;
}

/** Of any field, listed or not. */
const NAME = String.raw`[A-Za-z_\u00c0-\u2fff\u3040-\ufefe@][\w.\[\]\u00c0-\u2fff\u3040-\ufefe-]{0,127}`;

/** A backslash continues a line, in properties files and in shells. */
const LINE_BREAK = String.raw`(?<!\\|\\\r)[\r\n]`;
const CLOSER = String.raw`[)\]}](?=[\s,;)\]}]|$)`;
const FORM_NEIGHBOUR = String.raw`&(?:[^\s&=":]{1,256}=|$)| HTTP/\d`;

/** The last `=` of Base64 has no value after it. */
const SPACED_NEIGHBOUR = String.raw`[ \t]-{0,2}${NAME}=[^\s=]|[,;|] ${NAME} ?=`;
const TIGHT_NEIGHBOUR = String.raw`[,;|]${NAME}=[^\s=]`;
const COLON_NEIGHBOUR = String.raw`[,;|] ?(?:${NAME}:\s|["']${NAME}["'] ?(?::|=>))|，${NAME}：`;

/** Opening brackets are found too, so that their own closing ones can be passed. */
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
const AT_LINE_END = /[\r\n]|$/y;
const AFTER_QUOTE = /[\s,;&|)\]}>/.]|$/y;
const OPENER = /[([{]/y;
const NESTING_MARK = /[()[\]{}]|(?<!\w)["']/g;

// What stands around a label tells a form, where only `&` parts fields, from other lists of pairs.
const STARTS_FORM = /(?<=^|\s)[^\s&]{1,1024}&[^\s&=]{1,256}=/y;
const IN_FORM = /(?<=[&?][^\s&?=]{0,64})/y;
const IN_FORM_VALUE = /(?<=[=+])/y;
const BEYOND_FORM = /[^\w.~*%+!'()=&-]/;
const FORM_FIELD_START = /(?<=^|[\s&])(?!')/y;
const FORM_FIELD_END = new RegExp(`${FORM_NEIGHBOUR}|\\s`, 'g');

/** As logfmt writes it: `card= user=bob`. */
const EMPTY_BEFORE_NEIGHBOUR = new RegExp(String.raw`(?<=\S=) ${NAME}=[^\s=]`, 'y');
const OTHER_FIELD = new RegExp(String.raw`["']?${NAME}(?: ${NAME}){0,3}["']? ?(?::(?:\s|$)|=[^\s=]|= )`, 'y');

/** What the scanner knows of the text around a label. */
export interface Setting {
  /** A bracket is open before the label, so that a closing one can end the value. */
  readonly isInBrackets: boolean;

  /** By `isEncodedForm`. */
  readonly isEncodedForm: boolean;
}

/** Whether the text has only the characters that an encoder of forms leaves as they are. */
export function isEncodedForm(text: string): boolean {
  return !BEYOND_FORM.test(text.trim());
}

export function plainValueOf(text: string, label: Label, setting: Setting): PlainValue | undefined {
  if (label.separator === 'part') {
    return masking(partBodyOf(text, label));
  }

  const start = valueStart(text, label);

  if (start === undefined) {
    return undefined;
  }

  const first = text.charAt(start);
  const closing = first === '"' || first === "'" ? closingQuote(text, start) : undefined;
  const isQuoted =
    closing !== undefined && closing < text.length && matchesAt(AFTER_QUOTE, text, closing + 1);

  const isFormField = setting.isEncodedForm && matchesAt(FORM_FIELD_START, text, label.start);

  // In a form, an apostrophe or a bracket opens nothing.
  if (isFormField && !isQuoted) {
    return masking({ start, end: search(FORM_FIELD_END, text, start) });
  }

  if (isQuoted) {
    return { ...masking({ start: start + 1, end: closing }), next: closing + 1 };
  }

  const sureEnd = closing === undefined ? nestingEnd(text, start) : Math.min(closing + 1, text.length);
  const stop = stopFrom(text, sureEnd, stopsFor(text, label), setting.isInBrackets);
  const end = blockEnd(text, label, { start, end: trimEnd(text, sureEnd, stop) });

  return masking({ start, end }, label.quote + MASK + label.quote);
}

function masking({ start, end }: Span, replacement = MASK): PlainValue {
  return { start, end, replacement, next: end };
}

function stopsFor(text: string, { start, separator }: Label): RegExp {
  if (separator === 'colon') {
    return matchesAt(IN_FORM_VALUE, text, start) ? STOPS.colonInForm : STOPS.colon;
  }

  return matchesAt(IN_FORM, text, start) || matchesAt(STARTS_FORM, text, start) ? STOPS.form : STOPS.equals;
}

/** Nothing for a colon that introduces no value. An empty `name=` has one, as it has in a form. */
function valueStart(text: string, label: Label): number | undefined {
  if (matchesAt(EMPTY_BEFORE_NEIGHBOUR, text, label.end)) {
    return label.end;
  }

  const start = matchEnd(BLANKS, text, label.end) ?? label.end;

  if (!matchesAt(AT_LINE_END, text, start)) {
    return start;
  }

  const below = search(NOT_SPACE, text, start);
  const isLoneValue = label.separator === 'colon' && !matchesAt(OTHER_FIELD, text, below);

  if (below < text.length && (isLoneValue || isUnder(text, label, below))) {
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

/** Past the bracket that closes the one at the position, if there is one there. */
function nestingEnd(text: string, opening: number): number {
  if (!matchesAt(OPENER, text, opening)) {
    return opening;
  }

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
