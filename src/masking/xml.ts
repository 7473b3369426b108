// Reads one XML element, with the prolog before it, and masks listed elements and attributes by local name.
// It checks what masking relies on, which is that tags nest and that quotes and sections close.

import { decode, type Escaping, VERBATIM, XML_ATTRIBUTE, XML_TEXT } from './escapes.js';
import { search, type Span } from './finder.js';
import { endsInLabel, holdsLabel, MAX_LABEL_LENGTH, NAMING_KEY, VALUE_KEY } from './labels.js';
import { MASK } from './layer.js';
import { joinScopes, OFF_PATH, type Scope } from './names.js';
import { Reader } from './reader.js';
import { REFUSALS } from './refusals.js';

const NAME = String.raw`[A-Za-z_\xc0-\ufefe][\w.:\xb7-\ufefe-]*`;
const START_TAG = new RegExp(`<${NAME}`, 'y');
const ATTRIBUTE = new RegExp(String.raw`\s*(${NAME})\s*=\s*("[^"]*"|'[^']*')`, 'y');
const START_TAG_END = /\s*\/?>/y;
const TEXT_AHEAD = /\s*>\s*(?:[^<\s]|<!\[CDATA\[)/y;
const END_TAG = new RegExp(String.raw`</${NAME}\s*>`, 'y');
const MARKUP = /</g;

/** One that never closes takes all the rest, so that no later attempt searches for its end again. */
const ASIDE = /<!--([^]*?)(?:-->|$)|<\?([^]*?)(?:\?>|$)/y;
const CDATA = /<!\[CDATA\[([^]*?)(?:\]\]>|$)/y;

/** An attribute's default is a value far from its element, so a declaration that has one is not passed. */
const DECLARATION = /<!DOCTYPE\s+[^\s<>[]+([^<>[]*)\[?|<!(?:ELEMENT|ATTLIST|NOTATION)\s[^<>"']*|[\s\]>]+/iy;
const ENTITY = /<!ENTITY\s/iy;

type Piece = Span & { readonly escaping: Escaping };

export class XmlReader extends Reader {
  /** The end of the latest text, if a listed name may be in it. If it ends as in `<b>Card:</b>`, the next text is its value. */
  private previous = '';

  /** Whether the latest element said `<name>card</name>`. */
  private hasNamedSecret = false;

  read(scope: Scope): boolean {
    while (this.readAside(ASIDE) || this.readAside(DECLARATION)) {
      // The prolog is passed one part at a time.
    }

    // Entities can spell a name out of parts, or hold a value far from its element.
    if (this.consume(ENTITY) !== '') {
      this.layer.refusal ??= REFUSALS.declarations;
    }

    return this.readElement(scope, 1) && !this.isValue(this.text.slice(this.position));
  }

  private readElement(outer: Scope, depth: number): boolean {
    const name = this.consume(START_TAG).slice(1);
    const entered = this.hasNamedSecret && VALUE_KEY.test(name) ? undefined : this.enter(outer, name);

    // A path from the top may name the root element, or start inside it.
    const scope = joinScopes(entered ?? OFF_PATH, depth === 1 ? outer : OFF_PATH);
    const namesSecret = name !== '' && this.readAttributes(outer, scope, entered === undefined);
    const tagEnd = name === '' ? '' : this.consume(START_TAG_END);
    const start = this.position;

    if (tagEnd === '' || tagEnd.endsWith('/>') || !this.mayOpen(depth) || !this.readContent(scope, depth)) {
      return tagEnd.endsWith('/>');
    }

    if (entered === undefined || namesSecret) {
      this.noteSecret(start, MASK);
    }

    this.hasNamedSecret = NAMING_KEY.test(name) && this.previous !== '' && !this.enter(outer, this.previous);

    return this.consume(END_TAG).slice('</'.length, -1).trimEnd() === name;
  }

  /** Returns whether one of them says that the element is a listed field, as `name="card"` does. */
  private readAttributes(outer: Scope, scope: Scope, isListed: boolean): boolean {
    if (this.text[this.position] === '>') {
      return false;
    }

    const attributes: (Span & { name: string; value: string })[] = [];

    for (let match = this.match(ATTRIBUTE); match !== null; match = this.match(ATTRIBUTE)) {
      const [name = '', value = ''] = [match[1], match[2]?.slice(1, -1)];

      // A namespace is a name, not data, and the document would mean something else without it.
      if (!/^xmlns(?::|$)/.test(name)) {
        attributes.push({ name, value, start: this.position - 1 - value.length, end: this.position - 1 });
      }
    }

    const namesSecret = attributes.some(
      ({ name, value }) => NAMING_KEY.test(name) && !this.enter(outer, value),
    );

    // Attributes describe an element's text. Where it has none, they are its value.
    TEXT_AHEAD.lastIndex = this.position;

    const areValue = isListed && !TEXT_AHEAD.test(this.text);

    for (const { name, start, end } of attributes) {
      const inner = areValue || (namesSecret && VALUE_KEY.test(name)) ? undefined : this.enter(scope, name);

      if (inner === undefined) {
        this.findings.push({ start, end, replacement: MASK });
      } else {
        this.noteInner({ start, end }, XML_ATTRIBUTE, inner);
      }
    }

    return namesSecret;
  }

  /** Reads up to the end tag. */
  private readContent(scope: Scope, depth: number): boolean {
    for (let pieces: Piece[] = []; ;) {
      const start = this.position;

      this.position = search(MARKUP, this.text, start);

      if (this.position > start) {
        pieces.push({ start, end: this.position, escaping: XML_TEXT });
      }

      const isTag = !'!?'.includes(this.text[this.position + 1] ?? '/');
      const section = isTag ? undefined : this.match(CDATA)?.[1];

      if (section !== undefined) {
        const end = this.position - ']]>'.length;

        pieces.push({ start: end - section.length, end, escaping: VERBATIM });
      } else if (isTag || !this.readAside(ASIDE)) {
        if (pieces.length > 0) {
          this.noteText(pieces, scope);
          pieces = [];
        }

        if (this.text.startsWith('</', this.position)) {
          return true;
        }

        if (!this.readElement(scope, depth + 1)) {
          return false;
        }
      }
    }
  }

  /** A parser joins the text and the CDATA sections between two tags, so a field may lie across them. */
  private noteText(all: readonly Piece[], scope: Scope): void {
    const rawOf = ({ start, end }: Span): string => this.text.slice(start, end);
    const pieces = all.filter((piece) => rawOf(piece).trim() !== '');
    const joined = all.map((piece) => decode(rawOf(piece), piece.escaping)).join('');
    const isSecret = this.isValue(joined) || (pieces.length > 1 && holdsLabel(joined, this.layer.names));

    if (pieces.length > 0) {
      this.previous = this.layer.names.mayBeIn(joined) ? joined.trimEnd().slice(-MAX_LABEL_LENGTH) : '';
    }

    for (const { start, end, escaping } of pieces) {
      if (isSecret) {
        this.findings.push({ start, end, replacement: MASK });
      } else {
        this.noteInner({ start, end }, escaping, scope);
      }
    }
  }

  private isValue(text: string): boolean {
    const first = this.previous && text.charAt(search(/\S/g, text, 0));

    return first !== '' && endsInLabel(this.previous + (':='.includes(first) ? first : ''), this.layer.names);
  }

  /** Passes a comment or the like, whose text is in the pattern's first group that matches. */
  private readAside(pattern: RegExp): boolean {
    const match = this.match(pattern);
    const content = match?.[1] ?? match?.[2];

    if (match !== null && content !== undefined) {
      const start = match.index + match[0].lastIndexOf(content);

      this.noteInner({ start, end: start + content.length }, VERBATIM, OFF_PATH);
    }

    return match !== null;
  }

  private enter(scope: Scope, name: string): Scope | undefined {
    const { names } = this.layer;
    const whole = names.enter(scope, name);
    const local = name.includes(':') ? names.enter(scope, name.slice(name.lastIndexOf(':') + 1)) : OFF_PATH;

    return whole && local && joinScopes(whole, local);
  }
}
