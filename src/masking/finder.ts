// Searches that a scanner may ask for at every step, and that still read the text only once.

/** Positions count UTF-16 units of the text that was scanned. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** Where a global pattern next matches, or the length of the text. */
export function search(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;

  return pattern.exec(text)?.index ?? text.length;
}

/** Where a sticky pattern's match at the position ends, if there is one. */
export function matchEnd(pattern: RegExp, text: string, position: number): number | undefined {
  pattern.lastIndex = position;

  return pattern.test(text) ? pattern.lastIndex : undefined;
}

export function matchesAt(pattern: RegExp, text: string, position: number): boolean {
  return matchEnd(pattern, text, position) !== undefined;
}

/** Remembers its last answer, so the positions that it is asked about must never go back. */
export class Finder {
  private found = -1;

  constructor(
    private readonly pattern: RegExp,
    private readonly text: string,
  ) {}

  next(from: number): number {
    if (this.found < from) {
      this.found = search(this.pattern, this.text, from);
    }

    return this.found;
  }
}
