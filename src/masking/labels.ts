// Finds where plain text may give a value to a listed name. There are too many ways to write that to list them, so
// every mention of a name is a label unless it plainly is a word of a sentence.

import { ANY_ESCAPES, COLOUR, decode, type Escaping, QUOTED_PRINTABLE, rawPositions } from './escapes.js';
import { matchEnd, matchesAt, type Span } from './finder.js';
import type { Names } from './names.js';
import { MAX_LAYERS } from './refusals.js';

/** In `{"name": "card", "value": 4111}` and `<input name="card" value="4111"/>`, one field names another. */
export const NAMING_KEY = /^(?:name|key)$/i;
export const VALUE_KEY = /^(?:value|string)$/i;

/** A whole body ends up as a key when it is parsed as the wrong type. A key such as `card:type` is left alone. */
export const BODY_IN_KEY = /[={<]/;

const CLOSING = String.raw`(?:\\{0,16}["'\x60”’»\]*\u200b]|(?:\\{1,16}(?:x|u00)|%)2[27]|&(?:quot|apos|#\w{2,3});|${COLOUR})`;
const PATH = String.raw`(?:\.[\p{L}\p{N}_\-]{1,64}|\[[^\[\]\s=&]{0,64}\]){0,8}`;
const BLANKS = String.raw`[ \t\xa0\u202f\u3000]{0,256}`;

/** In `card=>1`, the `>` may belong to the value. */
const SEPARATOR = String.raw`(?:(?<=[\s"'\]])=>|=>(?=[\s"'])|:=(?= )|[:=：＝>]|&gt;|%3[AD])`;

/** What is kept between a name and its value. It decides only how the result reads, and not what is a label. */
const LEAD = new RegExp(
  String.raw`${CLOSING}{0,8}?${PATH}${CLOSING}{0,8}${BLANKS}${SEPARATOR}${BLANKS}|["'\]]{0,2},?${BLANKS}`,
  'uy',
);

const WORD = String.raw`(?:\p{Lu}?[\p{Ll}\p{Lo}\p{M}]{1,24}(?:['’\-]\p{Ll}{1,24})?|I)(?![\p{L}\p{N}_])`;
const NEXT_WORD = String.raw`(?:[,.;!?]? |/)${WORD}`;
const SENTENCE_END = String.raw`[.!?]{0,3}(?:[\r\n]|["')](?:[\s,)}]|$)|$)`;

/** Three ordinary words follow and lead to no `:`, or the sentence ends after fewer, or the text does. `card.created` is one word. */
const PROSE = new RegExp(
  String.raw`(?:\.\p{Ll}{1,24}){0,4}` +
    String.raw`(?:(?:${NEXT_WORD}){3}(?!(?:${NEXT_WORD}){0,4} ?[:=])|(?:${NEXT_WORD}){1,2}${SENTENCE_END}|[\s.!?"')\]]{0,8}$)`,
  'uy',
);

/** A flag or a symbol, as in `--card` and `:card`, is never a word of a sentence. */
const AFTER_SIGIL = /(?<=(?:^|[^\w-])(?:--?|:)(?:\w[\w.-]{0,64})?)/y;

/** A mention at the very end of a piece of text is a label if it is read with this after it. */
const MORE = '=';

export const MAX_LABEL_LENGTH = 256;

/** From the name to where its value may start. */
export function findLabel(text: string, from: number, names: Names): Span | undefined {
  for (let name = names.find(text, from); name !== undefined; name = names.find(text, name.end)) {
    const isProse = matchesAt(PROSE, text, name.end) && !matchesAt(AFTER_SIGIL, text, name.start);

    if (!isProse) {
      return { start: name.start, end: matchEnd(LEAD, text, name.end) ?? name.end };
    }
  }

  return undefined;
}

/** Where the first label ends that shows only once escapes are undone. `goesOn` says that more text follows. */
export function hiddenLabelEnd(text: string, names: Names, goesOn: boolean): number | undefined {
  const ends = [ANY_ESCAPES, QUOTED_PRINTABLE].flatMap(
    (outermost) => labelEndUnder(outermost, text, names, goesOn) ?? [],
  );

  return ends.length > 0 ? Math.min(...ends) : undefined;
}

function labelEndUnder(
  escaping: Escaping,
  text: string,
  names: Names,
  goesOn: boolean,
  depth = 0,
): number | undefined {
  const plainer = names.mayBeIn(text) ? decode(text, escaping) : text;

  if (plainer === text) {
    return undefined;
  }

  if (depth === MAX_LAYERS) {
    return 0;
  }

  const label = findLabel(goesOn ? plainer + MORE : plainer, 0, names);
  const before = plainer.slice(0, label?.start);
  const end =
    labelEndUnder(ANY_ESCAPES, before, names, goesOn || label !== undefined, depth + 1) ?? label?.end;

  return end === undefined ? undefined : rawPositions(text, escaping)(Math.min(end, plainer.length));
}

export function holdsLabel(text: string, names: Names): boolean {
  return findLabel(text + MORE, 0, names) !== undefined || hiddenLabelEnd(text, names, true) !== undefined;
}

/** Whether the text ends as `--card` and `Card:` do, so that the value is whatever comes after it. */
export function endsInLabel(text: string, names: Names): boolean {
  const tail = text.trimEnd().slice(-MAX_LABEL_LENGTH);

  return /^-|[:=：]$/.test(tail) && findLabel(tail, 0, names)?.end === tail.length;
}
