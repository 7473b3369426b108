// Reads one JSON array or object, as strictly as `JSON.parse`, and masks the values of listed keys.

import { MASK } from './edits.js';
import { BACKSLASHES, decode } from './escapes.js';
import { matchEnd } from './finder.js';
import { Findings, type Layer, type Reading } from './layer.js';
import { MAX_DEPTH } from './refusals.js';

const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const BACKSLASH = 0x5c;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
const SPACE = 0x20;

const MASKED_VALUE = `"${MASK}"`;
const SCALAR = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null/y;
const ESCAPE = new RegExp(BACKSLASHES.pattern.source, 'y');

/** A whole body ends up as a key when it is parsed as the wrong type. A key such as `card:type` is left alone. */
const BODY_IN_KEY = /[={<]/;

export function maskJson(layer: Layer, start: number): Reading {
  return new JsonReader(layer, start).read();
}

class JsonReader {
  private readonly text: string;
  private readonly findings = new Findings();

  /** The closing bracket of each container that is open. */
  private readonly closers: number[] = [];
  private hasSeenKey = false;

  /** The value of a listed key, while it is being read. */
  private secret: { readonly start: number; readonly depth: number } | undefined;

  constructor(
    private readonly layer: Layer,
    private position: number,
  ) {
    this.text = layer.text;
  }

  read(): Reading {
    do {
      if (!this.readElement()) {
        return { kind: 'broken', end: this.position, isEvident: this.hasSeenKey };
      }

      if (this.closers.length > MAX_DEPTH) {
        return { kind: 'too-deep', end: this.position };
      }
    } while (this.closers.length > 0);

    this.findings.applyTo(this.layer, MASKED_VALUE);

    return { kind: 'complete', end: this.position };
  }

  /** Reads up to where the next value starts. */
  private readElement(): boolean {
    const first = this.peek();

    if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
      const closer = first === OPEN_OBJECT ? CLOSE_OBJECT : CLOSE_ARRAY;

      this.position += 1;

      if (!this.take(closer)) {
        this.closers.push(closer);

        return first === OPEN_ARRAY || this.readKey();
      }
    } else if (!(first === QUOTE ? this.readStringValue() : this.skip(SCALAR))) {
      return false;
    }

    return this.leaveValue();
  }

  /** Closes every container that ends here. */
  private leaveValue(): boolean {
    while (this.closers.length > 0) {
      const closer = this.closers[this.closers.length - 1] as number;

      if (this.secret?.depth === this.closers.length) {
        this.findings.secrets.push({ start: this.secret.start, end: this.position });
        this.secret = undefined;
      }

      if (this.take(COMMA)) {
        return closer === CLOSE_ARRAY || this.readKey();
      }

      if (!this.take(closer)) {
        return false;
      }

      this.closers.pop();
    }

    return true;
  }

  private readKey(): boolean {
    if (this.peek() !== QUOTE) {
      return false;
    }

    const start = this.position + 1;

    this.hasSeenKey = true;

    if (!this.skipString()) {
      return false;
    }

    const end = this.position - 1;

    if (!this.take(COLON)) {
      return false;
    }

    if (this.secret === undefined && this.layer.isSuspect(start, end)) {
      this.examineKey(start, end);
    }

    return true;
  }

  private examineKey(start: number, end: number): void {
    const raw = this.text.slice(start, end);
    const key = raw.includes('\\') ? decode(raw, BACKSLASHES) : raw;

    if (this.layer.names.has(key)) {
      this.peek();
      this.secret = { start: this.position, depth: this.closers.length };
    } else if (BODY_IN_KEY.test(key)) {
      this.findings.innerTexts.push([{ start, end, escaping: BACKSLASHES }]);
    }
  }

  private readStringValue(): boolean {
    const start = this.position + 1;

    if (!this.skipString()) {
      return false;
    }

    const end = this.position - 1;

    if (this.secret === undefined && this.layer.isSuspect(start, end)) {
      this.findings.innerTexts.push([{ start, end, escaping: BACKSLASHES }]);
    }

    return true;
  }

  private skipString(): boolean {
    const { text } = this;
    let position = this.position + 1;

    while (position < text.length) {
      const code = text.charCodeAt(position);

      if (code === QUOTE) {
        this.position = position + 1;

        return true;
      }

      const next = code === BACKSLASH ? matchEnd(ESCAPE, text, position) : position + 1;

      if (next === undefined || code < SPACE) {
        break;
      }

      position = next;
    }

    this.position = position;

    return false;
  }

  private skip(pattern: RegExp): boolean {
    const end = matchEnd(pattern, this.text, this.position);

    this.position = end ?? this.position;

    return end !== undefined;
  }

  private take(code: number): boolean {
    if (this.peek() !== code) {
      return false;
    }

    this.position += 1;

    return true;
  }

  /** Passes white space, and returns what follows it. */
  private peek(): number | undefined {
    for (; this.position < this.text.length; this.position += 1) {
      const code = this.text.charCodeAt(this.position);

      if (code !== SPACE && code !== 0x0a && code !== 0x0d && code !== 0x09) {
        return code;
      }
    }

    return undefined;
  }
}
