// One text under inspection: a whole value, or text that was written inside it, such as a JSON string's content.
// An inner layer is decoded and scanned by itself, and its edits are carried back to the raw text around it.
//
// Scanners hand each stretch of a layer to at most one inner layer, and there are at most `MAX_LAYERS` of those
// within each other. That bounds the recursion and keeps the time linear.

import { type Edit, MASK } from './edits.js';
import { decode, type Escaping, RawPositions } from './escapes.js';
import { Finder } from './finder.js';
import type { Names, Span } from './names.js';
import { MAX_LAYERS, type Refusal, REFUSALS } from './refusals.js';

/** A stretch of raw text. Several can make one inner text, as XML's text and CDATA sections do. */
export interface Piece extends Span {
  readonly escaping: Escaping;
}

interface DecodedPiece {
  readonly piece: Piece;
  readonly text: string;
}

export class Layer {
  /** Once set, the edits mean nothing and scanners may stop. */
  refusal: Refusal | undefined;
  private readonly edits: Edit[] = [];
  private readonly suspects: Finder;

  constructor(
    readonly text: string,
    readonly names: Names,
    private readonly scan: (layer: Layer) => void,
    readonly depth = 0,
  ) {
    this.suspects = new Finder(names.suspect, text);
  }

  /** Returns the edits, in order. */
  inspect(): readonly Edit[] {
    this.scan(this);

    return this.edits.length > 1 ? this.edits.sort((one, other) => one.start - other.start) : this.edits;
  }

  /** Whether a stretch is worth a closer look. Stretches must be asked about in order. */
  isSuspect(start: number, end: number): boolean {
    return this.suspects.next(start) < end;
  }

  mask(start: number, end: number, replacement = MASK): void {
    if (end - start !== replacement.length || !this.text.startsWith(replacement, start)) {
      this.edits.push({ start, end, replacement });
    }
  }

  refuse(refusal: Refusal): void {
    this.refusal ??= refusal;
  }

  /** For a rest that cannot be read. Without a listed name it has nothing to hide. */
  giveUp(start: number, refusal: Refusal): void {
    if (this.names.areIn(this.text.slice(start))) {
      this.refuse(refusal);
    }
  }

  descend(pieces: readonly Piece[]): void {
    const decoded = pieces.map((piece) => ({ piece, text: decode(this.rawOf(piece), piece.escaping) }));
    const text = decoded.reduce((joined, one) => joined + one.text, '');

    if (this.refusal !== undefined || !this.names.mayBeIn(text)) {
      return;
    }

    const inner = new Layer(text, this.names, this.scan, this.depth + 1);

    if (inner.depth > MAX_LAYERS) {
      inner.giveUp(0, REFUSALS.tooManyLayers);
    } else {
      this.carryBack(inner.inspect(), decoded);
    }

    this.refusal = inner.refusal;
  }

  private rawOf({ start, end }: Span): string {
    return this.text.slice(start, end);
  }

  /** An edit that spans pieces is cut up, so that the markup between them stays. The first has the mask. */
  private carryBack(edits: readonly Edit[], pieces: readonly DecodedPiece[]): void {
    let next = 0;
    let pieceStart = 0;

    for (let place = 0; place < pieces.length && next < edits.length; place += 1) {
      const { piece, text } = pieces[place] as DecodedPiece;
      const pieceEnd = pieceStart + text.length;
      const positions = new RawPositions(this.rawOf(piece), piece.escaping);

      for (let edit = edits[next]; edit !== undefined; edit = edits[++next]) {
        if (edit.start >= pieceEnd && place < pieces.length - 1) {
          break;
        }

        this.edits.push({
          start: piece.start + positions.of(Math.max(edit.start - pieceStart, 0)),
          end: piece.start + positions.of(Math.min(edit.end, pieceEnd) - pieceStart),
          replacement: edit.start < pieceStart ? '' : piece.escaping.encode(edit.replacement),
        });

        if (edit.end > pieceEnd) {
          break;
        }
      }

      pieceStart = pieceEnd;
    }
  }
}

/** What reading a document asks for. It is done only once the whole document has proved to be well formed. */
export class Findings {
  readonly secrets: Span[] = [];
  readonly innerTexts: (readonly Piece[])[] = [];

  applyTo(layer: Layer, replacement: string): void {
    for (const { start, end } of this.secrets) {
      layer.mask(start, end, replacement);
    }

    for (const pieces of this.innerTexts) {
      layer.descend(pieces);
    }
  }
}

export type Reading =
  | { readonly kind: 'complete'; readonly end: number }
  /** `end` is how far the reader looked. `isEvident` tells a broken document from text that opens like one. */
  | { readonly kind: 'broken'; readonly end: number; readonly isEvident: boolean }
  | { readonly kind: 'too-deep'; readonly end: number };
