// One text under inspection: a whole value, or text that was written inside it, such as a JSON string's content.
// An inner layer is decoded and scanned by itself, and its edits are carried back to the raw text around it.
//
// Scanners hand each stretch of a layer to at most one inner layer, and there are at most `MAX_LAYERS` of those
// within each other. That bounds the recursion and keeps the time linear.

import { decode, type Escaping, rawPositions } from './escapes.js';
import { Finder, type Span } from './finder.js';
import { holdsLabel } from './labels.js';
import { joinScopes, type Names, type Scope } from './names.js';
import { MAX_LAYERS, type Refusal, REFUSALS } from './refusals.js';

export const MASK = '***';

/** Scanners never build text. They list what to replace, so that all else stays as it was sent. */
export interface Edit extends Span {
  readonly replacement: string;
}

interface InnerText extends Span {
  readonly escaping: Escaping;
  readonly scope: Scope;
}

export type Finding = Edit | InnerText;

export class Layer {
  /** Once set, the edits mean nothing and scanners may stop. */
  refusal: Refusal | undefined;
  private readonly edits: Edit[] = [];
  private readonly prefilter: Finder;

  constructor(
    readonly text: string,
    readonly names: Names,
    private readonly scan: (layer: Layer) => void,
    readonly scope: Scope,
    private readonly depth = 0,
  ) {
    this.prefilter = new Finder(names.prefilter, text);
  }

  /** Returns the edits, in order. They do not overlap. */
  inspect(): readonly Edit[] {
    if (this.depth > MAX_LAYERS) {
      this.giveUp(0, REFUSALS.tooManyLayers);
    } else if (this.scope.length > 0 || this.passesPrefilter(0, this.text.length)) {
      this.scan(this);
    }

    return this.edits.length > 1 ? this.edits.sort((one, other) => one.start - other.start) : this.edits;
  }

  /** Whether a stretch is worth a closer look. Stretches must be asked about in order. */
  passesPrefilter(start: number, end: number): boolean {
    return this.prefilter.next(start) < end;
  }

  /** For a rest that cannot be read. Without a listed name it has nothing to hide. */
  giveUp(start: number, refusal: Refusal): void {
    if (holdsLabel(this.text.slice(start), this.names)) {
      this.refusal ??= refusal;
    }
  }

  apply(finding: Finding): void {
    if ('replacement' in finding) {
      this.edits.push(finding);
    } else {
      this.descend(finding);
    }
  }

  private descend({ start, end, escaping, scope }: InnerText): void {
    const { names, scan, depth } = this;
    const raw = this.text.slice(start, end);
    const inner = new Layer(decode(raw, escaping), names, scan, joinScopes(scope, names.top), depth + 1);
    const edits = inner.inspect();
    const rawOf = rawPositions(raw, escaping);

    this.refusal ??= inner.refusal;

    for (const edit of edits) {
      this.edits.push({
        start: start + rawOf(edit.start),
        end: start + rawOf(edit.end),
        replacement: escaping.encode(edit.replacement),
      });
    }
  }
}
