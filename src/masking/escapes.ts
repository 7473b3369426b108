// The ways in which one text is written inside another: how to read each, and how to find the way back from a
// position in what was read. Reading is lenient: what is not an escape stands for itself.

export interface Escaping {
  /** Global. Finds one escape. */
  readonly pattern: RegExp;

  /** For a replacement, which is asterisks and perhaps quotes, as the layers within have written them. */
  readonly encode: (replacement: string) => string;
}

const SHORT: Record<string, string> = { b: '\b', e: '\x1b', f: '\f', n: '\n', r: '\r', t: '\t' };
const ENTITIES: Record<string, string> = { lt: '<', gt: '>', amp: '&', quot: '"', apos: "'", nbsp: ' ' };

/** A terminal's code. Logs keep its escape character, write it as `^[`, or drop it. */
export const COLOUR = String.raw`(?:(?:\x1b|\^\[)(?:\[[\d;:?]{0,32}[a-zA-Z]|\(B)|\[[\d;]{1,32}m)`;

/**
 * A compatibility form, such as a full-width letter or a ligature. The property also takes in capitals, so the usual
 * ones are left out, with marks of punctuation and what is invisible: ordinary text then needs no second reading.
 */
const COMPATIBLE = String.raw`[^\P{Changes_When_NFKC_Casefolded}\0-\xa9\xc0-\xdf\u0370-\u052f\p{Po}\p{Ps}\p{Pe}\p{DI}]`;

/** A longer form stands for a whole phrase, and would let a text grow eighteenfold. */
const MAX_LIGATURE_LENGTH = 3;

/** The start of whatever can spell a letter, or split a name. */
export const DISGUISE = String.raw`\\[xuU\d]|[%=][\da-fA-Fu]{2}|=\\[rn]|&#|&amp;|<!|\[[\d;:]{0,32}[mK]|[\0-\x08\x1b]|\sb["']|${COMPATIBLE}`;

const ENTITY = /&(?:#\d+|#[xX][\da-fA-F]+|lt|gt|amp|quot|apos);/g;
const BYTE = String.raw`(?:\\{1,64}(?:x[\da-fA-F]{2}|[0-3][0-7]{2})|%[\da-fA-F]{2}|#0[0-3][0-7])`;
const CODE_POINT = String.raw`\\{1,64}(?:[xu]\{[\da-fA-F]{1,6}\}|u[\da-fA-F]{4}|U[\da-fA-F]{8})|%u[\da-fA-F]{4}`;

/** Only the bytes of one character are taken together, so that every position in the result has its own source. */
const TRAILING_BYTE = String.raw`(?:(?:\\{1,64}x|%)[89abAB][\da-fA-F]|\\{1,64}2[0-7]{2})`;

/** Where a long string or line was cut into pieces. */
const JOINT = String.raw`\\\r?\n|["']\s{0,8}[+.\\]?\s{1,256}b?["']`;

export const VERBATIM: Escaping = { pattern: /(?!)/g, encode: (text) => text };
export const XML_TEXT: Escaping = { pattern: ENTITY, encode: (text) => text.replaceAll('&', '&amp;') };

export const XML_ATTRIBUTE: Escaping = {
  pattern: ENTITY,
  encode: (text) => XML_TEXT.encode(text).replaceAll('"', '&quot;').replaceAll("'", '&apos;'),
};

export const BACKSLASHES: Escaping = {
  pattern: /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g,
  encode: (text) => text.replaceAll(/["\\]/g, '\\$&'),
};

export const PERCENT: Escaping = {
  pattern: /\+|%[c-f][\da-f](?:%[89ab][\da-f]){1,3}|%[\da-f]{2}/gi,
  encode: (text) => encodeURIComponent(text).replaceAll("'", '%27'),
};

/** It is kept out of `ANY_ESCAPES`, where it would take the `=` and the first digits from `%63ard=4111`. */
export const QUOTED_PRINTABLE: Escaping = {
  ...VERBATIM,
  pattern: /=[c-f][\da-f](?:(?:=\r?\n)?=[89ab][\da-f]){1,3}|=[\da-f]{2}|=\r?\n/gi,
};

/** For text whose writer is not known: the escapes of every common language, a terminal's codes, and compatibility forms. */
export const ANY_ESCAPES: Escaping = {
  ...VERBATIM,
  pattern: new RegExp(
    String.raw`${CODE_POINT}|${BYTE}${TRAILING_BYTE}{0,3}|\\{1,64}[abefnrtv0"'/]|${ENTITY.source}|&nbsp;|` +
      String.raw`(?:${COLOUR}|${JOINT}|[\0-\x08]){1,16}|${COMPATIBLE}`,
    'gu',
  ),
};

/** No escape is spelt like one of another kind, so this serves for all. */
function meaningOf(escape: string): string {
  if (escape.charCodeAt(0) > 0x7f) {
    const plain = escape.normalize('NFKC');

    // A symbol that is spelt with letters, as ™ is, still ends a word.
    const ending = /\P{L}/u.test(escape) && /\w$/.test(plain) ? '\u200b' : '';

    return plain.length > MAX_LIGATURE_LENGTH ? escape : plain + ending;
  }

  if (escape[0] === '=') {
    if (escape.length > 3) {
      return Buffer.from(escape.replaceAll(/[=\r\n]/g, ''), 'hex').toString();
    }

    return escape.endsWith('\n') ? '' : String.fromCharCode(parseInt(escape.slice(1), 16));
  }

  if (escape.length === 2 && escape[0] === '\\' && escape[1] !== '\n') {
    const letter = escape.charAt(1);

    return SHORT[letter] ?? ('av0'.includes(letter) ? ' ' : letter);
  }

  if (escape.startsWith('\\\\')) {
    return meaningOf(escape.replace(/^\\+/, '\\'));
  }

  if (/^(?:&#|[\\%][uU]|\\x\{)/.test(escape)) {
    const codePoint = parseInt(escape.replaceAll(/[^\da-f]/gi, ''), /^&#\d/.test(escape) ? 10 : 16);

    return codePoint <= 0x10ffff ? String.fromCodePoint(codePoint) : '\ufffd';
  }

  // A byte that begins no UTF-8 sequence is read as Latin-1, which is what old forms send.
  if (/^(?:[%#]|\\[x\d])/.test(escape)) {
    const digits = escape.match(/[x%]..|\d{3}/g) ?? [];
    const bytes = digits.map((byte) => (/^\d/.test(byte) ? parseInt(byte, 8) : parseInt(byte.slice(1), 16)));

    return Buffer.from(bytes).toString(bytes.length === 1 ? 'latin1' : 'utf8');
  }

  // A space of no width lets a colour code or a joint part two words, and also stand inside one.
  return escape === '+' ? ' ' : (ENTITIES[escape.slice(1, -1)] ?? '\u200b');
}

export function decode(raw: string, { pattern }: Escaping): string {
  return raw.search(pattern) < 0 ? raw : raw.replace(pattern, meaningOf);
}

/** Turns positions in decoded text into positions in the raw text. They must be asked for in order. */
export function rawPositions(raw: string, { pattern }: Escaping): (position: number) => number {
  const escapeFrom = (position: number): RegExpExecArray | null => {
    pattern.lastIndex = position;

    return pattern.exec(raw);
  };
  let next = escapeFrom(0);

  // By how much the raw text is longer, up to the next escape.
  let excess = 0;

  // A position among the letters of a ligature counts as its end.
  let passed = 0;

  return (position) => {
    for (; next !== null && next.index < position + excess; next = escapeFrom(next.index + next[0].length)) {
      excess += next[0].length - meaningOf(next[0]).length;
      passed = next.index + next[0].length;
    }

    return Math.max(position + excess, passed);
  };
}
