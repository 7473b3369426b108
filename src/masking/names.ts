// Recognises the listed names, whatever their letter case and the separators between their words: exactly as the
// keys of a document, and generously in plain text.

import { pathsOf, stepsOf } from '../base/field-name.js';
import { ANY_ESCAPES, decode, DISGUISE, QUOTED_PRINTABLE } from './escapes.js';
import { matchesAt, type Span } from './finder.js';

interface Step {
  readonly pattern: RegExp;
  readonly next: Step | undefined;
}

/** A place in a document, as the steps of listed paths that a key there can take. */
export type Scope = readonly Step[];

/** No path leads here, so only a name or the first step of a path can match. */
export const OFF_PATH: Scope = [];

/** ASCII punctuation, spaces, dashes and invisible marks. Accents count too, since capitals often drop them. */
const SEPARATOR = String.raw`[\s!-\/:-@\[-\x60\{-~\xad\u0300-\u036f\u200b-\u2015]`;
const SEPARATORS = new RegExp(SEPARATOR, 'gu');
const INNER_SEPARATORS = new RegExp(`(?<!^|${SEPARATOR})${SEPARATOR}+(?!$|${SEPARATOR})`, 'gu');
const KEY_GAP = `${SEPARATOR}*`;
const TEXT_GAP = String.raw`[ _+.\xad\u0300-\u036f\u200b-\u2015\-]*`;

/** What a `*` stands for in text. It is cheaper to compile than the Unicode classes. */
const TEXT_FILLER = String.raw`[\w\xc0-\u1fff\u3040-\ud7ff\-]{0,64}`;
const WORD_END = String.raw`[\u0300-\u036f]?(?![\p{M}_\-]{0,2}[\p{L}\p{N}])`;

/** The letter of a flag or a code is no part of the word after it, as in `-Dcard` and `^Mcard`. Some scripts part no words. */
const WORD_START = /(?<![\p{L}\p{M}])|(?<=(?:(?<!\w)-|[\d`^])[a-zA-Z]|\p{Lo}\p{M}?)|\p{Lu}|\p{Lo}/uy;

/** Letters that are the same in some language, though their capitals do not say so. */
const LOOKALIKES = ['iIıİ', 'σςΣ'];

/** `prefilter` has about this many letters at most, since each takes time to compile. The start of a name will do there. */
const PREFILTER_LETTERS = 1024;

const letterPatterns = new Map<string, string>();

/** In both cases, with and without its accents. The `i` flag would make a long list take a second to compile. */
function letterPattern(letter: string): string {
  const bare = letter.normalize('NFD').replace(/(?<=.)[\u0300-\u036f]+/u, '');
  const alike = LOOKALIKES.find((letters) => letters.includes(bare)) ?? '';
  const cases = [letter, bare].flatMap((form) => [form, form.toLowerCase(), form.toUpperCase()]);
  const forms = [...new Set([...cases, ...Array.from(alike)].flatMap((form) => [form, form.normalize()]))];
  const singles = forms.filter((form) => /^.$/su.test(form)).join('');

  return bare.length > letter.length
    ? `(?:[${singles}]|${bare})`
    : `[${singles.replaceAll(/[\\\]^-]/g, '\\$&')}]`;
}

function cachedLetterPattern(letter: string): string {
  const pattern = letterPatterns.get(letter) ?? letterPattern(letter);

  // The cache is bounded by keeping to the alphabets, whose letters recur.
  if (letter < '\u2000') {
    letterPatterns.set(letter, pattern);
  }

  return pattern;
}

function wordPattern(word: string, gap: string, maxLetters = Infinity): string {
  const letters = word.normalize('NFC').replaceAll(SEPARATORS, '');

  // A sharp s is one letter or two, and two may have a separator between them, as in `access_secret`.
  return ((letters || word).match(/ss|./gisu) ?? [])
    .slice(0, maxLetters)
    .map((letter) => (/^(?:ss|ß)$/iu.test(letter) ? `(?:[sS]${gap}[sS]|[ßẞ])` : cachedLetterPattern(letter)))
    .join(letters && gap);
}

/** Without the separators beside a `*`, which the filler takes. */
function wordsOf(step: string): string[] {
  return step.includes('*') ? step.split('*').map((word) => word.replaceAll(SEPARATORS, '')) : [step];
}

export class Names {
  /** Global. Text in which this finds nothing holds no listed name, however it is decoded. */
  readonly prefilter: RegExp;

  /** At the top of a document. */
  readonly top: Scope;

  /** In plain text, where any part of a path may have gone before. A lone `*` is left out, as it fits every key. */
  readonly anywhere: Scope;

  /** These can be taken in every scope. */
  private readonly firstSteps: Scope;
  private readonly inText: RegExp;
  private groupCount = 0;

  constructor(names: readonly string[]) {
    const paths = [...new Set(names.flatMap((name) => [name, name.normalize('NFKC')]))].flatMap(pathsOf);
    const plain = paths.filter(({ isRooted, steps }) => !isRooted && steps.length === 1);
    const longer = paths.filter((path) => !plain.includes(path));
    const chains = longer.map(({ steps }) => this.chainOf(steps));
    const heads = (isRooted: boolean): Step[] =>
      chains.filter((_, at) => longer[at]?.isRooted === isRooted).flatMap((chain) => chain.slice(0, 1));
    const words = paths.flatMap(({ steps }) => steps.map((step) => wordsOf(step).find(Boolean)));
    const maxLetters = Math.max(Math.ceil(PREFILTER_LETTERS / words.length), 4);
    const needles = words.flatMap((word) =>
      word === undefined ? [] : wordPattern(word, KEY_GAP, maxLetters),
    );
    const pattern = this.keyPattern(plain.flatMap(({ steps }) => steps));

    this.top = heads(true);
    this.anywhere = chains.flatMap((chain, at) =>
      chain.filter((_, place) => wordsOf(longer[at]?.steps[place] ?? '').some(Boolean)),
    );
    this.firstSteps = [{ pattern, next: undefined }, ...heads(false)];
    this.prefilter = new RegExp([...needles, DISGUISE].join('|'), 'gu');
    this.inText = this.textPattern(
      paths.flatMap(({ steps }) => steps.findLast((step) => wordsOf(step).some(Boolean)) ?? []),
    );
  }

  /** The scope of a key's value, or nothing if that value is sensitive. */
  enter(scope: Scope, key: string): Scope | undefined {
    const whole = this.take(scope, key);

    if (whole === undefined || !/[.[%&=\\]|[^ -~]/.test(key)) {
      return whole;
    }

    // The key may spell a path, and may have been coloured or escaped before it was put in its document.
    const stepwise = stepsOf(decode(decode(key, QUOTED_PRINTABLE), ANY_ESCAPES)).reduce<Scope | undefined>(
      (at, step) => at && this.take(at, step),
      scope,
    );

    return stepwise && joinScopes(whole, stepwise);
  }

  mayBeIn(text: string): boolean {
    return matchesAt(this.prefilter, text, 0);
  }

  /** The next listed name in plain text. It may end a longer name, as in `DB_PASSWORD`, but not a word. */
  find(text: string, from: number): Span | undefined {
    const { inText } = this;

    inText.lastIndex = from;

    for (let match = inText.exec(text); match !== null; match = inText.exec(text)) {
      if (match.groups?.['open'] !== undefined || matchesAt(WORD_START, text, match.index)) {
        return { start: match.index, end: inText.lastIndex };
      }

      inText.lastIndex = match.index + ((match[0].codePointAt(0) ?? 0) > 0xffff ? 2 : 1);
    }

    return undefined;
  }

  private take(scope: Scope, key: string): Scope | undefined {
    const letters = key.replaceAll(INNER_SEPARATORS, '');
    let reached = OFF_PATH;

    for (const { pattern, next } of joinScopes(this.firstSteps, scope)) {
      if (pattern.test(letters)) {
        if (next === undefined) {
          return undefined;
        }

        reached = [...reached, next];
      }
    }

    return reached;
  }

  private chainOf(steps: readonly string[]): Step[] {
    return steps.reduceRight<Step[]>(
      (rest, step) => [{ pattern: this.keyPattern([step]), next: rest[0] }, ...rest],
      [],
    );
  }

  /** For a key without the separators between its words. A gap after each letter would take many times as long to compile. */
  private keyPattern(steps: readonly string[]): RegExp {
    const patterns = steps.map((step) => this.stepPattern(wordsOf(step), '', '[^]*'));

    return new RegExp(`^${SEPARATOR}{0,3}(?:${patterns.join('|') || '(?!)'})${SEPARATOR}{0,3}$`, 'u');
  }

  /** The group `open` has the names that begin with `*`. The longest name that fits is taken. */
  private textPattern(steps: readonly string[]): RegExp {
    const choice = (isOpen: boolean): string =>
      steps
        .filter((step) => step.startsWith('*') === isOpen)
        .toSorted((one, other) => other.length - one.length)
        .map(wordsOf)
        .map((words) => this.stepPattern(words.slice(words.findIndex(Boolean)), TEXT_GAP, TEXT_FILLER))
        .join('|') || '(?!)';

    return new RegExp(`(?:(?<open>${choice(true)})|${choice(false)})${WORD_END}`, 'gu');
  }

  /** A word between two stars is taken where it first fits and never tried again, which keeps the time linear. */
  private stepPattern(words: readonly string[], gap: string, filler: string): string {
    const parts = words.map((word, at) => {
      const letters = wordPattern(word, gap);
      const group = `word${this.groupCount++}`;

      if (at === 0 || at === words.length - 1) {
        return at === 0 ? letters : `${filler}?${letters}`;
      }

      return `(?=(?<${group}>${filler}?${letters}))\\k<${group}>`;
    });

    return parts.join('');
  }
}

export function joinScopes(one: Scope, other: Scope): Scope {
  return other.length === 0 ? one : one.length === 0 ? other : [...new Set([...one, ...other])];
}
