// The ways in which one text is written inside another: how to read each, and how to find the way back from a
// position in what was read. Reading is lenient: what is not an escape stands for itself.

export interface Escaping {
  /** Global. Finds one escape. */
  readonly pattern: RegExp;
  readonly decode: (escape: string) => string;

  /** For a replacement, which is asterisks and perhaps quotes, as the layers within have written them. */
  readonly encode: (replacement: string) => string;
}

const CONTROLS: Record<string, string> = { b: '\b', e: '\x1b', f: '\f', n: '\n', r: '\r', t: '\t' };
const ENTITIES: Record<string, string> = { lt: '<', gt: '>', amp: '&', quot: '"', apos: "'", nbsp: ' ' };
const MAX_CODE_POINT = 0x10ffff;

/** A terminal's code. Logs keep its escape character, write it as `^[`, or drop it. */
export const COLOUR = String.raw`(?:(?:\x1b|\^\[)(?:\[[\d;:?]{0,32}[a-zA-Z]|\(B)|\[[\d;]{1,32}m)`;

/** The start of whatever can spell a letter, or split a name. */
export const DISGUISE = String.raw`\\[xuU\d]|%[\da-fA-Fu]{2}|&#|&amp;|<!|\[[\d;:]{0,32}[mK]|[\0-\x08\x1b]|\sb["']`;

function character(codePoint: number): string {
  return codePoint <= MAX_CODE_POINT ? String.fromCodePoint(codePoint) : '\ufffd';
}

function decodeBackslash(escape: string): string {
  const letter = escape.charAt(1);

  return letter === 'u' ? String.fromCharCode(parseInt(escape.slice(2), 16)) : (CONTROLS[letter] ?? letter);
}

function decodeEntity(escape: string): string {
  if (escape[1] !== '#') {
    return ENTITIES[escape.slice(1, -1)] ?? escape;
  }

  return character(/x/i.test(escape) ? parseInt(escape.slice(3), 16) : parseInt(escape.slice(2), 10));
}

/** A byte that begins no UTF-8 sequence is read as Latin-1, which is what old forms send. */
function decodePercent(escape: string): string {
  if (escape.length > 3) {
    return Buffer.from(escape.replaceAll('%', ''), 'hex').toString();
  }

  return escape === '+' ? ' ' : String.fromCharCode(parseInt(escape.slice(1), 16));
}

export const VERBATIM: Escaping = {
  pattern: /[^\s\S]/g,
  decode: (escape) => escape,
  encode: (replacement) => replacement,
};

export const BACKSLASHES: Escaping = {
  pattern: /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g,
  decode: decodeBackslash,
  encode: (replacement) => replacement.replaceAll(/["\\]/g, '\\$&'),
};

export const XML_TEXT: Escaping = {
  pattern: /&(?:#\d+|#[xX][\da-fA-F]+|lt|gt|amp|quot|apos);/g,
  decode: decodeEntity,
  encode: (replacement) => replacement.replaceAll('&', '&amp;'),
};

export const XML_ATTRIBUTE: Escaping = {
  ...XML_TEXT,
  encode: (replacement) => XML_TEXT.encode(replacement).replaceAll('"', '&quot;').replaceAll("'", '&apos;'),
};

export const PERCENT: Escaping = {
  pattern:
    /\+|%(?:[cd][\da-f]%[89ab]|e[\da-f]%[89ab][\da-f]%[89ab]|f[0-4](?:%[89ab][\da-f]){2}%[89ab]|[\da-f])[\da-f]/gi,
  decode: decodePercent,
  encode: (replacement) => encodeURIComponent(replacement).replaceAll("'", '%27'),
};

const BYTE = String.raw`(?:\\{1,64}(?:x[\da-fA-F]{2}|[0-3][0-7]{2})|%[\da-fA-F]{2}|#0[0-3][0-7])`;
const CODE_POINT = String.raw`\\{1,64}(?:[xu]\{[\da-fA-F]{1,6}\}|u[\da-fA-F]{4}|U[\da-fA-F]{8})|%u[\da-fA-F]{4}`;

/** Only the bytes of one character are taken together, so that every position in the result has its own source. */
const TRAILING_BYTE = String.raw`(?:(?:\\{1,64}x|%)[89abAB][\da-fA-F]|\\{1,64}2[0-7]{2})`;

/** Where a long string or line was cut into pieces. */
const JOINT = String.raw`\\\r?\n|["']\s{0,8}[+.\\]?\s{1,256}b?["']`;

function decodeAny(escape: string): string {
  const body = escape.replace(/^\\+/, '');

  if (escape.startsWith('&')) {
    return decodeEntity(escape);
  }

  if (/^(?:%?u|U|x\{)./.test(body)) {
    return character(parseInt(body.replaceAll(/[^\da-f]/gi, ''), 16));
  }

  if (/^[x%#\d]./.test(body)) {
    const bytes = (escape.match(/[x%]..|\d{3}/g) ?? []).map((byte) =>
      /^\d/.test(byte) ? parseInt(byte, 8) : parseInt(byte.slice(1), 16),
    );

    return bytes.length === 1 ? character(bytes[0] as number) : Buffer.from(bytes).toString();
  }

  // A space of no width lets a colour code or a joint part two words, and also stand inside one.
  return body === escape || /^\s/.test(body) ? '\u200b' : (CONTROLS[body] ?? (/\w/.test(body) ? ' ' : body));
}

/** For text whose writer is not known: the escapes of every common language, and a terminal's codes. */
export const ANY_ESCAPES: Escaping = {
  pattern: new RegExp(
    String.raw`${CODE_POINT}|${BYTE}${TRAILING_BYTE}{0,3}|\\{1,64}[abefnrtv0"'/]|${XML_TEXT.pattern.source}|&nbsp;|` +
      String.raw`(?:${COLOUR}|${JOINT}|[\0-\x08]){1,16}`,
    'g',
  ),
  decode: decodeAny,
  encode: (replacement) => replacement,
};

export function decode(raw: string, escaping: Escaping): string {
  return raw.search(escaping.pattern) < 0 ? raw : raw.replace(escaping.pattern, escaping.decode);
}

/** Turns positions in decoded text into positions in the raw text. They must be asked for in order. */
export class RawPositions {
  private nextEscape: RegExpExecArray | null;

  /** By how much the raw text is longer, up to the next escape. */
  private excess = 0;

  constructor(
    private readonly raw: string,
    private readonly escaping: Escaping,
  ) {
    this.nextEscape = this.escapeFrom(0);
  }

  of(position: number): number {
    while (this.nextEscape !== null && this.nextEscape.index < position + this.excess) {
      const { 0: escape, index } = this.nextEscape;

      this.excess += escape.length - this.escaping.decode(escape).length;
      this.nextEscape = this.escapeFrom(index + escape.length);
    }

    return position + this.excess;
  }

  private escapeFrom(position: number): RegExpExecArray | null {
    this.escaping.pattern.lastIndex = position;

    return this.escaping.pattern.exec(this.raw);
  }
}
