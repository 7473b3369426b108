// Reads one JSON value, as strictly as `JSON.parse`, and masks the values of listed keys.

import { BACKSLASHES, decode } from './escapes.js';
import { matchEnd, type Span } from './finder.js';
import { BODY_IN_KEY, endsInLabel, NAMING_KEY, VALUE_KEY } from './labels.js';
import { MASK } from './layer.js';
import { OFF_PATH, type Scope } from './names.js';
import { Reader } from './reader.js';

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const SPACE = 0x20;
const MASKED_VALUE = `"${MASK}"`;
const SCALAR = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null/y;
const ESCAPE = new RegExp(BACKSLASHES.pattern.source, 'y');

export class JsonReader extends Reader {
  /** The value that was read last, if that was a string that may hold a listed name. */
  private candidateString: Span | undefined;

  /** Without a scope, the value is sensitive. */
  read(scope: Scope | undefined, depth = 1, isItem = false): boolean {
    const first = String.fromCharCode(this.peek());
    const start = this.position;
    const inner = scope ?? OFF_PATH;
    const isWellFormed =
      first === '{'
        ? this.mayOpen(depth) && this.readObject(inner, depth)
        : first === '['
          ? this.mayOpen(depth) && this.readArray(inner, depth, isItem)
          : first === '"'
            ? this.skipString()
            : this.consume(SCALAR) !== '';
    const end = this.position;

    this.candidateString = undefined;

    if (scope === undefined) {
      this.noteSecret(start, MASKED_VALUE);
    } else if (first === '"' && (scope.length > 0 || this.layer.passesPrefilter(start, end))) {
      this.candidateString = { start: start + 1, end: end - 1 };
      this.noteInner(this.candidateString, BACKSLASHES, scope);
    }

    return isWellFormed;
  }

  /** An array that is itself an item may be a pair, as in `[["card", 4111]]`. */
  private readArray(scope: Scope, depth: number, isItem: boolean): boolean {
    const { names } = this.layer;
    let isAfterLabel = false;

    for (let isFirst = this.take('['); !this.take(']'); isFirst = false) {
      if (!(isFirst || this.take(',')) || !this.read(isAfterLabel ? undefined : scope, depth + 1, true)) {
        return false;
      }

      const item = this.candidateString && this.decoded(this.candidateString);

      isAfterLabel = !!item && (endsInLabel(item, names) || (isItem && isFirst && !names.enter(scope, item)));
    }

    return true;
  }

  private readObject(scope: Scope, depth: number): boolean {
    const { layer } = this;
    let namesSecret = false;

    for (let isFirst = this.take('{'); !this.take('}'); isFirst = false) {
      const hasKey = (isFirst || this.take(',')) && this.peek() === QUOTE;
      const start = this.position + 1;
      const key = hasKey && this.skipString() && { start, end: this.position - 1 };

      if (!key || !this.take(':')) {
        return false;
      }

      const mayBeListed = scope.length > 0 || namesSecret || layer.passesPrefilter(start, key.end);

      if (!this.read(mayBeListed ? this.enter(scope, key, namesSecret) : OFF_PATH, depth + 1)) {
        return false;
      }

      if (this.candidateString !== undefined && NAMING_KEY.test(this.decoded(key))) {
        namesSecret ||= layer.names.enter(scope, this.decoded(this.candidateString)) === undefined;
      }
    }

    return true;
  }

  private enter(scope: Scope, key: Span, namesSecret: boolean): Scope | undefined {
    const name = this.decoded(key);

    if (BODY_IN_KEY.test(name)) {
      this.noteInner(key, BACKSLASHES, scope);
    }

    return namesSecret && VALUE_KEY.test(name) ? undefined : this.layer.names.enter(scope, name);
  }

  private decoded({ start, end }: Span): string {
    const raw = this.text.slice(start, end);

    return raw.includes('\\') ? decode(raw, BACKSLASHES) : raw;
  }

  private skipString(): boolean {
    const { text } = this;
    let position = this.position + 1;

    while (position < text.length) {
      const code = text.charCodeAt(position);

      if (code === QUOTE || code < SPACE) {
        break;
      }

      const next = code === BACKSLASH ? matchEnd(ESCAPE, text, position) : position + 1;

      if (next === undefined) {
        break;
      }

      position = next;
    }

    this.position = Math.min(position + 1, text.length);

    return text.charCodeAt(position) === QUOTE;
  }

  private take(mark: string): boolean {
    const isThere = this.peek() === mark.charCodeAt(0);

    this.position += Number(isThere);

    return isThere;
  }

  /** Passes white space, and returns what follows it. */
  private peek(): number {
    let next = this.text.charCodeAt(this.position);

    while (next === SPACE || next === 0x0a || next === 0x0d || next === 0x09) {
      next = this.text.charCodeAt(++this.position);
    }

    return next;
  }
}
