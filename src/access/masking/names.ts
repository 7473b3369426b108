// Recognises the listed names, in any letter case and in composed or decomposed form. The patterns repeat
// nothing, so the work at each position of a text is bounded by the list.

import { BACKSLASHES, decode, PERCENT, XML_TEXT } from './escapes.js';
import { matchesAt, search } from './finder.js';
import { MAX_LAYERS } from './refusals.js';

export interface Span {
  readonly start: number;
  readonly end: number;
}

const WORD = String.raw`[\p{L}\p{N}\p{M}_]`;

/** A hyphen between words makes one name of them: `gift-card` is not `card`, but `--card` is. */
const WORD_BEFORE = new RegExp(`(?<=${WORD}-?)`, 'uy');
const WORD_AFTER = `-?${WORD}`;

/** These end in a letter and are no part of a word: a written-out line break, and a terminal's colour code. */
const BREAK_BEFORE = /(?<=\\[nrt]|\p{Cc}\[[\d;]{0,16}m)/uy;

/** Chinese, Japanese and Thai put no space before a word of another script. */
const UNSPACED = String.raw`[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Thai}]`;
const SCRIPT_CHANGE = new RegExp(`(?<=${UNSPACED})[a-zA-Z]`, 'uy');

/** Escapes that can spell a letter or another escape, and XML markup that can split a name. */
const DISGUISES = String.raw`\\u[\da-f]|%[\da-f]{2}|&#|&amp;|<!`;

/** The characters that have short escapes too. */
const HAS_SHORT_ESCAPE = /["'\\/<>&\p{Cc}]/u;

const ACUTE = '\u0301';

function literal(text: string): string {
  return text.replaceAll(/[$()*+./?[\\\]^{|}]/g, '\\$&');
}

/** Greek capitals are written without their accent. */
function greekForms(letter: string): string[] {
  const bare = letter.normalize('NFD').replace(ACUTE, '');

  return /\p{sc=Greek}/u.test(letter) ? [bare, bare + ACUTE] : [];
}

/** Adds what the `i` flag lacks: capitals of another length, the Turkish i, and other normal forms. */
function letterPattern(letter: string): string {
  if (/^[iıİ]/iu.test(letter)) {
    return '[iıİ]\u0307?';
  }

  if (/^(?:ss|ß)$/iu.test(letter)) {
    return '(?:ss|ß)';
  }

  const forms = [letter, letter.toUpperCase(), ...greekForms(letter)];
  const distinct: string[] = [];

  // Two alternatives that match the same text would double the work for each letter.
  for (const form of forms.flatMap((one) => [one.normalize('NFC'), one.normalize('NFD')])) {
    if (!new RegExp(`^(?:${distinct.join('|')})$`, 'iu').test(form)) {
      distinct.push(literal(form));
    }
  }

  return distinct.length === 1 ? distinct.join('') : `(?:${distinct.join('|')})`;
}

function namePattern(name: string): string {
  const letters = name.normalize('NFC').match(/ss|i\u0307|./gisu) ?? [];

  return letters.map(letterPattern).join('');
}

export class Names {
  /** Global. Text in which this finds nothing holds no listed name, however it is decoded. */
  readonly suspect: RegExp;
  private readonly exact: RegExp;
  private readonly endingWord: RegExp;

  constructor(names: readonly string[]) {
    const longestFirst = names.toSorted((one, other) => other.length - one.length);
    const exact = longestFirst.map(namePattern).join('|');

    // A form writes a space as a plus.
    const inText = exact.replaceAll(' ', '[ +]');
    const shortEscapes = names.some((name) => HAS_SHORT_ESCAPE.test(name)) ? String.raw`|[\\&]` : '';

    this.suspect = new RegExp(`${inText}|${DISGUISES}${shortEscapes}`, 'giu');
    this.exact = new RegExp(`^(?:${exact})$`, 'iu');
    this.endingWord = new RegExp(`(?:${inText})(?!${WORD_AFTER})`, 'giu');
  }

  has(name: string): boolean {
    return this.exact.test(name);
  }

  mayBeIn(text: string): boolean {
    this.suspect.lastIndex = 0;

    return this.suspect.test(text);
  }

  /** The next listed name that is not a part of a longer one. */
  find(text: string, from: number): Span | undefined {
    for (let start = search(this.endingWord, text, from); start < text.length;) {
      if (beginsWord(text, start)) {
        return { start, end: this.endingWord.lastIndex };
      }

      start = search(this.endingWord, text, nextCharacter(text, start));
    }

    return undefined;
  }

  /** For text whose structure is not known, so every escape is undone wherever it stands. */
  areIn(text: string): boolean {
    let plainer = text;

    for (let layer = 0; layer <= MAX_LAYERS; layer += 1) {
      if (!this.mayBeIn(plainer)) {
        return false;
      }

      if (this.find(plainer, 0) !== undefined) {
        return true;
      }

      const decoded = [BACKSLASHES, XML_TEXT, PERCENT].reduce(decode, plainer);

      if (decoded === plainer) {
        return false;
      }

      plainer = decoded;
    }

    return true;
  }
}

/** A Unicode pattern that is started inside a surrogate pair steps back, and would find the same match. */
export function nextCharacter(text: string, position: number): number {
  return position + ((text.codePointAt(position) ?? 0) > 0xffff ? 2 : 1);
}

function beginsWord(text: string, position: number): boolean {
  return (
    !matchesAt(WORD_BEFORE, text, position) ||
    matchesAt(BREAK_BEFORE, text, position) ||
    matchesAt(SCRIPT_CHANGE, text, position)
  );
}
