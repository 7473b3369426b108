// Walks any text from left to right. Every value starts here, since a format cannot be told from a first
// character: JSON and XML are documents met on the way, of which there may be one, many or none.

import { BACKSLASHES, decode, type Escaping, PERCENT, VERBATIM, XML_ATTRIBUTE } from './escapes.js';
import { Finder, matchesAt } from './finder.js';
import { maskJson } from './json.js';
import { findLabel, type Label } from './labels.js';
import type { Layer } from './layer.js';
import { isEncodedForm, plainValueOf } from './plain-value.js';
import { REFUSALS } from './refusals.js';
import { isListedTag, maskXml } from './xml.js';

/** Where something other than plain words may begin. */
const MARK = /[{}[\]()<"'\n]|%[\da-fA-F]{2}|\\["u]|&(?:#[\dxX]|(?:lt|quot|apos|amp);)/g;

const LINE_END = /[\r\n]/g;
const URL_PART_END = /[\s&"<>]/g;
const URL_PART_EDGE = /[\s&"<>=?]/;
const WORD_EDGE = /\s/;

/** An apostrophe or an inch mark has a word on the wrong side. */
const BEFORE_QUOTATION = /(?<=^|[\s=:,;([{])/y;
const AFTER_QUOTATION = /[\s,;&)\]}]|$/y;

export function maskText(layer: Layer): void {
  new TextScanner(layer, layer.text.length - layer.text.trimStart().length).scan();
}

class TextScanner {
  private readonly text: string;
  private position: number;

  /** All before this is masked or was handed to an inner layer, and must not be touched again. */
  private settled: number;
  private openBrackets = 0;
  private formVerdict: boolean | undefined;

  /** The next label, or null if there is no other. */
  private label: Label | null | undefined;

  /** How far each kind of attempt has looked in vain. To try again before that would take quadratic time. */
  private readonly triedUntil = { json: 0, xml: 0, percent: 0, backslashes: 0, entities: 0 };
  private readonly marks: Finder;
  private readonly lineEnds: Finder;
  private readonly urlPartEnds: Finder;

  constructor(
    private readonly layer: Layer,
    private readonly start: number,
  ) {
    this.text = layer.text;
    this.position = start;
    this.settled = start;
    this.marks = new Finder(MARK, this.text);
    this.lineEnds = new Finder(LINE_END, this.text);
    this.urlPartEnds = new Finder(URL_PART_END, this.text);
  }

  scan(): void {
    while (this.position < this.text.length && this.layer.refusal === undefined) {
      // No label starts with a brace, so the usual value is read without a search for either.
      if (this.text[this.position] === '{') {
        this.readJson();
        continue;
      }

      const mark = this.marks.next(this.position);
      const label = this.nextLabel();

      if (label !== null && label.start <= mark) {
        this.maskValue(label);
      } else {
        this.position = mark;
        this.readMark();
      }
    }
  }

  private isForm(): boolean {
    return (this.formVerdict ??= isEncodedForm(this.text));
  }

  private nextLabel(): Label | null {
    if (this.label === undefined || (this.label !== null && this.label.start < this.position)) {
      this.label = findLabel(this.text, this.position, this.layer.names) ?? null;
    }

    return this.label;
  }

  private maskValue(label: Label): void {
    const setting = { isInBrackets: this.openBrackets > 0, isEncodedForm: this.isForm() };
    const value = plainValueOf(this.text, label, setting);

    if (value !== undefined) {
      this.layer.mask(value.start, value.end, value.replacement);
    }

    this.settle(value?.next ?? label.end);
  }

  private readMark(): void {
    switch (this.text.charAt(this.position)) {
      case '{':
      case '[':
        return this.readJson();
      case '<':
        return this.readXml();
      case '"':
        return this.readQuotation(BACKSLASHES);
      case "'":
        return this.readQuotation(VERBATIM);
      case '%':
        return this.readUrlPart();
      case '\\':
        return this.readEscaped('backslashes', BACKSLASHES, this.lineEnds.next(this.position));
      case '&':
        return this.readEscaped('entities', XML_ATTRIBUTE, this.text.length);
      case '(':
        return this.pass(this.openBrackets + 1);
      case '\n':
        return this.pass(0);
      default:
        return this.pass(Math.max(this.openBrackets - 1, 0));
    }
  }

  private readJson(): void {
    if (this.position >= this.triedUntil.json) {
      const reading = maskJson(this.layer, this.position);

      if (reading.kind === 'complete') {
        return this.settle(reading.end);
      }

      if (reading.kind === 'too-deep' || reading.isEvident) {
        this.layer.giveUp(this.position, reading.kind === 'broken' ? REFUSALS.brokenJson : REFUSALS.tooDeep);

        return this.settle(this.text.length);
      }

      this.triedUntil.json = reading.end;
    }

    this.pass(this.openBrackets + 1);
  }

  /** Loose markup within other text, such as HTML, is read on as plain text, but for its listed elements. */
  private readXml(): void {
    const isListed = isListedTag(this.layer, this.position);

    if (isListed || this.position >= this.triedUntil.xml) {
      const reading = maskXml(this.layer, this.position);
      const isWholeValue = this.layer.depth === 0 && this.position === this.start;

      if (reading.kind === 'complete') {
        return this.settle(reading.end);
      }

      if (isListed || (isWholeValue && (reading.kind === 'too-deep' || reading.isEvident))) {
        this.layer.giveUp(this.position, reading.kind === 'broken' ? REFUSALS.brokenXml : REFUSALS.tooDeep);

        return this.settle(this.text.length);
      }

      this.triedUntil.xml = reading.end;
    }

    this.pass();
  }

  /** A quotation on one line, such as logfmt's `msg="..."`. No value inside it runs past its end. */
  private readQuotation(escaping: Escaping): void {
    const { text, position } = this;

    if (!matchesAt(BEFORE_QUOTATION, text, position)) {
      return this.pass();
    }

    const lineEnd = this.lineEnds.next(position);
    let end = position + 1;

    while (end < lineEnd && text[end] !== text[position]) {
      end += text[end] === '\\' ? 2 : 1;
    }

    if (end >= lineEnd || !matchesAt(AFTER_QUOTATION, text, end + 1)) {
      return this.pass();
    }

    // Apostrophes in two fields of a form are no pair.
    if (this.isForm() && text.slice(position, end).includes('&')) {
      return this.pass();
    }

    this.layer.descend([{ start: position + 1, end, escaping }]);
    this.settle(end + 1);
  }

  /** A name or a value of a form or a URL, with a percent escape in it. */
  private readUrlPart(): void {
    if (this.position < this.triedUntil.percent) {
      return this.pass();
    }

    const start = this.wordStart(URL_PART_EDGE);
    const end = this.beforeLabel(this.urlPartEnds.next(this.position));
    const equals = this.text.slice(start, end).indexOf('=');

    if (equals < 0 || this.text[start - 1] === '=') {
      return this.readStretch('percent', PERCENT, start, end);
    }

    const nameAndEquals = `${decode(this.text.slice(start, start + equals), PERCENT)}=`;

    if (findLabel(nameAndEquals, 0, this.layer.names)?.end === nameAndEquals.length) {
      return this.maskValue({ start, end: start + equals + 1, separator: 'equals', quote: '' });
    }

    this.readStretch('percent', PERCENT, start, end);
  }

  /** Escaped text with nothing around it to show where it ends, as when a log prints `{\"card\":1}`. */
  private readEscaped(kind: 'backslashes' | 'entities', escaping: Escaping, end: number): void {
    if (this.position < this.triedUntil[kind]) {
      return this.pass();
    }

    this.readStretch(kind, escaping, this.wordStart(WORD_EDGE), this.beforeLabel(end));
  }

  /** A stretch stops short of a label that is written plainly, whose value may well run past its end. */
  private beforeLabel(end: number): number {
    return Math.min(end, this.nextLabel()?.start ?? end);
  }

  private readStretch(
    kind: keyof typeof this.triedUntil,
    escaping: Escaping,
    start: number,
    end: number,
  ): void {
    if (!this.layer.names.mayBeIn(this.text.slice(start, end))) {
      this.triedUntil[kind] = end;

      return this.pass();
    }

    this.layer.descend([{ start, end, escaping }]);
    this.settle(end);
  }

  private wordStart(edge: RegExp): number {
    let start = this.position;

    while (start > this.settled && !edge.test(this.text.charAt(start - 1))) {
      start -= 1;
    }

    return start;
  }

  private pass(openBrackets = this.openBrackets): void {
    this.openBrackets = openBrackets;
    this.position += 1;
  }

  private settle(position: number): void {
    this.position = position;
    this.settled = position;
  }
}
