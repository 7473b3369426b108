// The ways in which one text is written inside another: how to read each, and how to find the way back from a
// position in what was read. Reading is lenient: what is not an escape stands for itself.

export interface Escaping {
  /** Global. Finds one escape. */
  readonly pattern: RegExp;
  readonly decode: (escape: string) => string;

  /** For a replacement, which is asterisks and perhaps quotes, as the layers within have written them. */
  readonly encode: (replacement: string) => string;
}

const CONTROLS: Record<string, string> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t' };
const ENTITIES: Record<string, string> = { lt: '<', gt: '>', amp: '&', quot: '"', apos: "'" };
const MAX_CODE_POINT = 0x10ffff;

function decodeBackslash(escape: string): string {
  const letter = escape.charAt(1);

  return letter === 'u' ? String.fromCharCode(parseInt(escape.slice(2), 16)) : (CONTROLS[letter] ?? letter);
}

function decodeEntity(escape: string): string {
  if (escape[1] !== '#') {
    return ENTITIES[escape.slice(1, -1)] ?? escape;
  }

  const isHex = escape[2] === 'x' || escape[2] === 'X';
  const codePoint = isHex ? parseInt(escape.slice(3), 16) : parseInt(escape.slice(2), 10);

  return codePoint <= MAX_CODE_POINT ? String.fromCodePoint(codePoint) : '\ufffd';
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

export function decode(raw: string, escaping: Escaping): string {
  return escaping === VERBATIM ? raw : raw.replace(escaping.pattern, escaping.decode);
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
