// Reads one XML element, with the prolog before it, and masks listed elements and attributes by local name.
// It checks what masking relies on, which is that tags nest and that quotes and sections close.

import { MASK } from './edits.js';
import { type Escaping, VERBATIM, XML_ATTRIBUTE, XML_TEXT } from './escapes.js';
import { matchEnd, matchesAt, search } from './finder.js';
import { Findings, type Layer, type Piece, type Reading } from './layer.js';
import { MAX_DEPTH, REFUSALS } from './refusals.js';

const NAME = /[A-Za-z_\u00c0-\ufefe][\w.:\u00b7-\ufefe-]*/y;
const SPACES = /[ \t\r\n]*/y;
const EQUALS = /[ \t\r\n]*=[ \t\r\n]*(?=["'])/y;
const TAG_START = /</g;
const NAME_END = /[\s/>]|$/y;
const NAMESPACE_DECLARATION = /^xmlns(?::|$)/;

/** The declarations inside a DOCTYPE are read as a part of the prolog, which leaves its `]>` between them. */
const PROLOG_FILLER = /[\s\]>]*/y;
const DECLARATION = /<!(?:DOCTYPE|ELEMENT|ATTLIST|ENTITY|NOTATION)\s/iy;
const DECLARATION_MARK = /["'[>]/g;

export function maskXml(layer: Layer, start: number): Reading {
  return new XmlReader(layer, start).read();
}

/** Whether the `<` at the position opens or closes an element with a listed name. */
export function isListedTag({ text, names }: Layer, position: number): boolean {
  const start = position + (text[position + 1] === '/' ? 2 : 1);
  const end = matchEnd(NAME, text, start);

  return end !== undefined && matchesAt(NAME_END, text, end) && isListed(names, text.slice(start, end));
}

function isListed(names: Layer['names'], name: string): boolean {
  const colon = name.lastIndexOf(':');

  return names.has(name) || (colon >= 0 && names.has(name.slice(colon + 1)));
}

class XmlReader {
  private readonly text: string;
  private readonly findings = new Findings();
  private readonly openElements: string[] = [];
  private hasSeenRoot = false;

  /** A word in angle brackets is common in plain text. End tags, attributes and prologs are not. */
  private isEvident = false;

  /** The content of a listed element, while it is being read. */
  private secret: { readonly start: number; readonly depth: number } | undefined;

  /** The text and CDATA since the last tag, which a parser would join. */
  private content: Piece[] = [];

  constructor(
    private readonly layer: Layer,
    private position: number,
  ) {
    this.text = layer.text;
  }

  read(): Reading {
    while (!this.hasSeenRoot || this.openElements.length > 0) {
      this.readText();

      if (!this.readMarkup()) {
        return { kind: 'broken', end: this.position, isEvident: this.isEvident };
      }

      if (this.openElements.length > MAX_DEPTH) {
        return { kind: 'too-deep', end: this.position };
      }
    }

    this.findings.applyTo(this.layer, MASK);

    return { kind: 'complete', end: this.position };
  }

  private readText(): void {
    const start = this.position;

    if (this.hasSeenRoot) {
      this.position = search(TAG_START, this.text, start);
      this.addContent({ start, end: this.position, escaping: XML_TEXT });
    } else {
      this.consume(PROLOG_FILLER);
    }
  }

  private readMarkup(): boolean {
    if (this.take('</')) {
      return this.readEndTag();
    }

    if (this.take('<!--')) {
      return this.readAside('-->');
    }

    if (this.take('<?')) {
      this.isEvident ||= this.text.startsWith('xml', this.position);

      return this.readAside('?>');
    }

    if (this.hasSeenRoot && this.take('<![CDATA[')) {
      return this.readCdata();
    }

    if (!this.hasSeenRoot && matchesAt(DECLARATION, this.text, this.position)) {
      return this.readDeclaration();
    }

    return this.take('<') && this.readStartTag();
  }

  private readStartTag(): boolean {
    const name = this.consume(NAME);

    if (name === '') {
      return false;
    }

    this.endContent();
    this.hasSeenRoot = true;

    for (this.consume(SPACES); !this.take('>'); this.consume(SPACES)) {
      if (this.take('/>')) {
        this.isEvident = true;

        return true;
      }

      if (!this.readAttribute()) {
        return false;
      }
    }

    this.openElements.push(name);

    if (this.secret === undefined && isListed(this.layer.names, name)) {
      this.secret = { start: this.position, depth: this.openElements.length };
    }

    return true;
  }

  private readAttribute(): boolean {
    const name = this.consume(NAME);

    if (name === '' || this.consume(EQUALS) === '') {
      return false;
    }

    const quote = this.text.charAt(this.position++);
    const value = this.readUntil(quote, XML_ATTRIBUTE);

    this.isEvident = true;

    // A namespace is a name, not data, and the document would mean something else without it.
    if (value !== undefined && this.secret === undefined && !NAMESPACE_DECLARATION.test(name)) {
      if (isListed(this.layer.names, name)) {
        this.findings.secrets.push(value);
      } else {
        this.addInnerText([value]);
      }
    }

    return value !== undefined;
  }

  private readEndTag(): boolean {
    const tagStart = this.position - '</'.length;
    const name = this.consume(NAME);

    this.isEvident = true;
    this.endContent();
    this.consume(SPACES);

    if (this.secret?.depth === this.openElements.length) {
      this.findings.secrets.push({ start: this.secret.start, end: tagStart });
      this.secret = undefined;
    }

    return name === this.openElements.pop() && this.take('>');
  }

  private readCdata(): boolean {
    const section = this.readUntil(']]>', VERBATIM);

    this.isEvident = true;

    if (section !== undefined) {
      this.addContent(section);
    }

    return section !== undefined;
  }

  /** A comment or a processing instruction. */
  private readAside(terminator: string): boolean {
    const aside = this.readUntil(terminator, VERBATIM);

    if (aside !== undefined && this.secret === undefined) {
      this.addInnerText([aside]);
    }

    return aside !== undefined;
  }

  private readDeclaration(): boolean {
    const keyword = this.consume(DECLARATION).toUpperCase();
    const start = this.position;
    let hasLiteral = false;

    this.isEvident = true;

    for (;;) {
      this.position = search(DECLARATION_MARK, this.text, this.position);

      const mark = this.text.charAt(this.position++);
      const literal = mark === '"' || mark === "'" ? this.readUntil(mark, VERBATIM) : undefined;

      if (literal === undefined) {
        break;
      }

      hasLiteral = true;
      this.addInnerText([literal]);
    }

    const hasDefault = keyword.startsWith('<!ATTLIST') && hasLiteral;

    // Entities can spell a name out of parts, or hold a value far from its element.
    if (
      keyword.startsWith('<!ENTITY') ||
      (hasDefault && this.layer.names.areIn(this.text.slice(start, this.position)))
    ) {
      this.layer.refuse(REFUSALS.declarations);
    }

    return this.position < this.text.length;
  }

  private addContent(piece: Piece): void {
    if (this.secret === undefined && piece.end > piece.start) {
      this.content.push(piece);
    }
  }

  private endContent(): void {
    if (this.content.length > 0) {
      this.addInnerText(this.content);
      this.content = [];
    }
  }

  private addInnerText(pieces: readonly Piece[]): void {
    const [first] = pieces as [Piece];

    if (pieces.length > 1 || this.layer.names.mayBeIn(this.text.slice(first.start, first.end))) {
      this.findings.innerTexts.push(pieces);
    }
  }

  /** Passes the terminator too. */
  private readUntil(terminator: string, escaping: Escaping): Piece | undefined {
    const start = this.position;
    const end = this.text.indexOf(terminator, start);

    this.position = end < 0 ? this.text.length : end + terminator.length;

    return end < 0 ? undefined : { start, end, escaping };
  }

  /** Empty if the pattern does not match here. */
  private consume(pattern: RegExp): string {
    const start = this.position;

    this.position = matchEnd(pattern, this.text, start) ?? start;

    return this.text.slice(start, this.position);
  }

  private take(markup: string): boolean {
    const isThere = this.text.startsWith(markup, this.position);

    this.position += isThere ? markup.length : 0;

    return isThere;
  }
}
