// What the readers of JSON, XML and forms share. A reader only lists what it finds, and nothing is done about that
// until the whole document has proved to be well formed.

import type { Escaping } from './escapes.js';
import { matchEnd, type Span } from './finder.js';
import type { Finding, Layer } from './layer.js';
import type { Scope } from './names.js';
import { MAX_DEPTH } from './refusals.js';

export abstract class Reader {
  readonly findings: Finding[] = [];
  isTooDeep = false;
  protected readonly text: string;

  constructor(
    protected readonly layer: Layer,

    /** After reading, the document's end, or how far the reader looked in vain. */
    public position: number,
  ) {
    this.text = layer.text;
  }

  /** Whether a well-formed document starts at the position. */
  abstract read(scope: Scope): boolean;

  protected mayOpen(depth: number): boolean {
    this.isTooDeep = depth > MAX_DEPTH;

    return !this.isTooDeep;
  }

  /** Masks all from the start to the position, in place of what was found there. */
  protected noteSecret(start: number, replacement: string): void {
    while ((this.findings.at(-1)?.start ?? -1) >= start) {
      this.findings.pop();
    }

    this.findings.push({ start, end: this.position, replacement });
  }

  /** Notes a text within the document, if it may hold something to mask. */
  protected noteInner({ start, end }: Span, escaping: Escaping, scope: Scope): void {
    if (scope.length > 0 || this.layer.names.mayBeIn(this.text.slice(start, end))) {
      this.findings.push({ start, end, escaping, scope });
    }
  }

  /** Passes what the sticky pattern matches here. */
  protected match(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.position;

    const match = pattern.exec(this.text);

    this.position += match?.[0].length ?? 0;

    return match;
  }

  /** Empty if the sticky pattern does not match here. */
  protected consume(pattern: RegExp): string {
    const start = this.position;

    this.position = matchEnd(pattern, this.text, start) ?? start;

    return this.text.slice(start, this.position);
  }
}
