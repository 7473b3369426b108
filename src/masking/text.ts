// Walks any text from left to right. Every value starts here, since a format cannot be told from a first character.
// Documents that are met on the way are masked by their grammar. All else is plain text, a broken document too.

import { Finder, matchesAt, search, type Span } from './finder.js';
import { FormReader } from './form.js';
import { JsonReader } from './json.js';
import { findLabel, hiddenLabelEnd } from './labels.js';
import { type Layer, MASK } from './layer.js';
import { restOf, valueAfter } from './plain-value.js';
import { REFUSALS } from './refusals.js';
import { XmlReader } from './xml.js';

const READERS = { json: JsonReader, xml: XmlReader, form: FormReader };

/** An object, an element, a query, an array that starts a line, or a string that holds an object. */
const DOCUMENT_START = /[{<]|(?<=[\w/])\?|(?<=\n)\[|"(?=\[?\{\\")/g;
const NOT_SPACE = /\S/g;
const LINE_END = /[ \t]*(?:[\r\n]|$)/y;
const IN_END_TAG = /(?<=<\/(?:[\w.-]{1,64}:)?)/y;

export function scanText(layer: Layer): void {
  new TextScanner(layer).scan();
}

class TextScanner {
  private readonly text: string;

  /** All before this has been dealt with. It is never left at white space. */
  private settled = 0;
  private hasPassedPlainText = false;

  /** How far each reader has looked in vain. To try it again before that would take quadratic time. */
  private readonly triedUntil = { json: 0, xml: 0, form: 0 };

  constructor(private readonly layer: Layer) {
    this.text = layer.text;
    this.settle(0);
  }

  scan(): void {
    const { text, layer } = this;
    const documentStarts = new Finder(DOCUMENT_START, text);
    let position = this.readDocument(this.settled);
    let label: Span | undefined = { start: -1, end: -1 };

    while (this.settled < text.length && layer.refusal === undefined) {
      const start = documentStarts.next(position);

      if (label !== undefined && label.start < this.settled && start > this.settled) {
        label = findLabel(text, this.settled, layer.names);
      }

      if (label !== undefined && label.start >= this.settled && label.start < start) {
        this.maskValue(label);
        position = this.settled;
      } else if (start < text.length) {
        position = this.readDocument(start);
      } else {
        this.passPlainText(start);
      }
    }
  }

  private maskValue(label: Span): void {
    // An end tag that no element has claimed comes after its value.
    if (matchesAt(IN_END_TAG, this.text, label.start)) {
      this.mask(restOf(this.text, this.settled));
    } else if (this.passPlainText(label.start)) {
      this.mask(valueAfter(this.text, label));
    }
  }

  /** Returns where to look for the next document. */
  private readDocument(start: number): number {
    const { text, layer } = this;
    const mark = text.charAt(start);
    const kind = mark === '<' ? 'xml' : '{["'.includes(mark) ? 'json' : 'form';

    if (start < this.triedUntil[kind]) {
      return start + 1;
    }

    // Plain text may have said what the document is, as in `user={"card": 1}`.
    const isAlone = !this.hasPassedPlainText && start === this.settled;
    const reader = new READERS[kind](layer, start);
    const isWellFormed = reader.read(isAlone ? layer.scope : layer.names.anywhere);

    if (reader.isTooDeep) {
      layer.giveUp(start, REFUSALS.tooDeep);
    }

    if (!isWellFormed || (kind === 'json' && !this.isSurelyJson({ start, end: reader.position }, isAlone))) {
      this.triedUntil[kind] = reader.isTooDeep ? text.length : reader.position;

      return start + 1;
    }

    if (this.passPlainText(start)) {
      reader.findings.forEach((finding) => layer.apply(finding));
      this.settle(reader.position);
    }

    return this.settled;
  }

  /** `["card"]` and `"card"` are JSON, and also how a label starts. Within a quotation, `\\"` does not end a string. */
  private isSurelyJson({ start, end }: Span, isAlone: boolean): boolean {
    const { text } = this;

    switch (text.charAt(start)) {
      case '{':
        return isAlone || matchesAt(LINE_END, text, end) || !text.slice(start, end).includes('\\\\"');
      case '[':
        return matchesAt(LINE_END, text, end);
      default:
        return (isAlone && text.slice(end).trim() === '') || /^"\[?\{.*\}\]?"$/s.test(text.slice(start, end));
    }
  }

  /** Passes text in which no label shows. Returns false if escapes hid one, which takes all the rest. */
  private passPlainText(end: number): boolean {
    const { text, settled } = this;
    const labelEnd =
      end > settled
        ? hiddenLabelEnd(text.slice(settled, end), this.layer.names, end < text.length)
        : undefined;

    this.hasPassedPlainText ||= end > settled;
    this.settled = end;

    if (labelEnd !== undefined) {
      this.mask(restOf(text, settled + labelEnd));
    }

    return labelEnd === undefined;
  }

  private mask({ start, end }: Span): void {
    if (end > start) {
      this.layer.apply({ start, end, replacement: MASK });
    }

    this.hasPassedPlainText = true;
    this.settle(end);
  }

  private settle(end: number): void {
    const isAtText = end === this.text.length || this.text[end] === '{';

    this.settled = isAtText ? end : search(NOT_SPACE, this.text, end);
  }
}
