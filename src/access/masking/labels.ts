// Finds where plain text gives a value to a listed name: `card=`, `Card : `, `'card' => `, `user[card][0]=`.

import { matchEnd, matchesAt } from './finder.js';
import { type Names, nextCharacter, type Span } from './names.js';

/** From the name, or the quote or bracket before it, to the end of the separator. */
export interface Label extends Span {
  /** A `part` is the `name="card"` of a multipart form. */
  readonly separator: 'equals' | 'colon' | 'part';

  /** The quote around the name, or nothing. */
  readonly quote: string;
}

const COLOUR = String.raw`(?:\p{Cc}\[[\d;]{0,16}m){0,2}`;
const SUBSCRIPTS = String.raw`(?:\[[^\[\]\s=&]{0,64}\]){0,8}`;
const PATH = String.raw`(?:\.[\p{L}\p{N}_\-]{1,64}${SUBSCRIPTS}){1,8}(?= ?=)`;

/** What may stand between a name and its separator: the end of a quote, of bold type, or of a path. */
const NAME_TAIL = new RegExp(String.raw`(?:["'\x60”’»]|\*\*)?\]?${SUBSCRIPTS}(?:${PATH})?${COLOUR}`, 'uy');

const BLANKS = /[ \t\u00a0\u202f\u3000]*/y;
const WHITE_SPACE = /\s*/y;

/** In a form, a `>` straight after the `=` belongs to the value. */
const EQUALS = /(?<=[\s"'\]])=>|=>(?= )|:=|[=＝]/y;
const COLON = /[:：]/y;
const PART_NAME = /(?<=form-data;[ \t]{0,8}name="?)/iy;

export function findLabel(text: string, from: number, names: Names): Label | undefined {
  let name = names.find(text, from);

  while (name !== undefined) {
    const label = labelOf(text, name);

    if (label !== undefined) {
      return label;
    }

    name = names.find(text, nextCharacter(text, name.start));
  }

  return undefined;
}

function labelOf(text: string, name: Span): Label | undefined {
  const before = text.charAt(name.start - 1);
  const quote = (before === '"' || before === "'") && text[name.end] === before ? before : '';
  const quoteStart = name.start - quote.length;
  const isSubscript = text[quoteStart - 1] === '[' && text[name.end + quote.length] === ']';
  const start = isSubscript ? quoteStart - 1 : quoteStart;

  // Only a quoted name is sure enough to be followed over a line break.
  const tailEnd = matchEnd(NAME_TAIL, text, name.end) ?? name.end;
  const separatorStart = matchEnd(quote === '' ? BLANKS : WHITE_SPACE, text, tailEnd) ?? tailEnd;
  const equalsEnd = matchEnd(EQUALS, text, separatorStart);
  const end = equalsEnd ?? matchEnd(COLON, text, separatorStart);

  if (matchesAt(PART_NAME, text, name.start)) {
    return { start: before === '"' ? name.start - 1 : start, end: name.end, separator: 'part', quote };
  }

  if (end === undefined) {
    return undefined;
  }

  return { start, end, separator: equalsEnd === undefined ? 'colon' : 'equals', quote };
}
