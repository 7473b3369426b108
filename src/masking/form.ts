// Reads the fields of an encoded form, or of a URL's query, and masks the values of listed names.

import { decode, PERCENT, QUOTED_PRINTABLE } from './escapes.js';
import { matchesAt } from './finder.js';
import { BODY_IN_KEY, findLabel, holdsLabel } from './labels.js';
import { MASK } from './layer.js';
import type { Scope } from './names.js';
import { Reader } from './reader.js';

/** An encoder leaves no space, double quote or brace as it is. A value has `=` only as padding, or in a URL's query. */
const PLAIN = String.raw`[^\s&="<>{}\\\x60]*`;
const FIELD = new RegExp(
  String.raw`(?!-)([\w.~*%+$[\]\xc0-\ufefe-]*)(?:=((?:(?:https?:)?/[\w./:%~-]*\?[\w-]*=)?${PLAIN}=*))?`,
  'y',
);
const NEXT_PAIR = /&[^\s&=]{1,256}=/y;
const NEXT_FIELD = new RegExp(`${NEXT_PAIR.source}|&$`, 'y');
const FORM_END = /\s*$/y;
const QUERY_END = /\s*$| HTTP\/\d/y;

export class FormReader extends Reader {
  /** A query may have other text after it, and then ends before the first field that is in doubt. */
  read(scope: Scope): boolean {
    const { text, layer } = this;
    const isQuery = this.consume(/\?/y) !== '';
    const first = this.position;

    for (let start = first; ; start = ++this.position) {
      const [field = '', rawName = '', value] = this.match(FIELD) ?? [];
      const name = decode(rawName, PERCENT);
      const span = { start: this.position - (value ?? rawName).length, end: this.position };
      const inner = value === undefined ? scope : layer.names.enter(scope, name);
      const isLast = matchesAt(isQuery ? QUERY_END : FORM_END, text, span.end);
      const hasNext = inner === undefined ? matchesAt(NEXT_FIELD, text, span.end) : text[span.end] === '&';

      // One pair, such as `DB_PASSWORD=a&b`, is no evidence of a form. Nor is `card='a&b=c'` one.
      const isAlone =
        start === first &&
        (value === undefined
          ? isLast
          : !matchesAt(NEXT_PAIR, text, span.end) &&
            (holdsLabel(name, layer.names) || this.isQuotedLabel(field)));

      if ((inner === undefined ? value?.startsWith("'") : isAlone) || !(isLast || hasNext)) {
        this.position = start > first ? start : span.end;

        return isQuery && start > first;
      }

      if (value !== undefined && BODY_IN_KEY.test(name)) {
        this.noteInner({ start, end: span.start - 1 }, PERCENT, scope);
      }

      if (inner === undefined) {
        this.findings.push({ start: span.start, end: span.end, replacement: MASK });
      } else {
        this.noteInner(span, PERCENT, inner);
      }

      if (isLast) {
        return true;
      }
    }
  }

  /** Whether the field's `=` spells a letter of a name in quoted-printable, as in `c=61rd:4111`. */
  private isQuotedLabel(field: string): boolean {
    const label = findLabel(decode(field, QUOTED_PRINTABLE), 0, this.layer.names);

    return label !== undefined && label.start <= field.indexOf('=');
  }
}
