// A set of whole numbers, kept as runs, so that a million in a row cost as much as one.

import { countWhile } from './search.js';

/** From `start` up to, but not including, `end`. */
export interface Range {
  readonly start: number;
  readonly end: number;
}

export class RangeSet {
  /** How many numbers it holds. */
  size = 0;

  /** Each run's start and end, in order. No run is empty, and no two touch. */
  private readonly edges: number[] = [];

  constructor(ranges: Iterable<Range> = []) {
    for (const { start, end } of ranges) {
      this.add(start, end);
    }
  }

  static of(start: number, end = start + 1): RangeSet {
    return new RangeSet([{ start, end }]);
  }

  get first(): number | undefined {
    return this.edges[0];
  }

  /** The number after the highest, or 0. */
  get end(): number {
    return this.edges.at(-1) ?? 0;
  }

  has(value: number): boolean {
    return this.edgesThrough(value) % 2 === 1;
  }

  /** The lowest number, from this one on, that is not in the set. */
  nextOutside(value: number): number {
    const position = this.edgesThrough(value);

    return position % 2 === 1 ? (this.edges[position] as number) : value;
  }

  add(start: number, end = start + 1): void {
    this.paint(start, end, true);
  }

  delete(start: number, end = start + 1): void {
    this.paint(start, end, false);
  }

  addAll(other: RangeSet): void {
    other.ranges().forEach(({ start, end }) => this.add(start, end));
  }

  deleteAll(other: RangeSet): void {
    other.ranges().forEach(({ start, end }) => this.delete(start, end));
  }

  /** The runs that lie between the bounds, cut to fit. */
  ranges(start = 0, end = Infinity): Range[] {
    const ranges: Range[] = [];
    const first = this.edgesThrough(start);

    for (let position = first - (first % 2); (this.edges[position] ?? end) < end; position += 2) {
      ranges.push({
        start: Math.max(this.edges[position] as number, start),
        end: Math.min(this.edges[position + 1] as number, end),
      });
    }

    return start < end ? ranges : [];
  }

  /** The numbers between the bounds that are not in the set. */
  gaps(start: number, end: number): RangeSet {
    const gaps = RangeSet.of(start, end);

    this.ranges(start, end).forEach((range) => gaps.delete(range.start, range.end));

    return gaps;
  }

  /** The ranges should not overlap, or the work grows with their product. */
  intersection(ranges: readonly Range[]): RangeSet {
    return new RangeSet(ranges.flatMap(({ start, end }) => this.ranges(start, end)));
  }

  /** The members that have as many others below them as one of the given numbers says. */
  atRanks(ranks: RangeSet): RangeSet {
    const members = new RangeSet();
    let rank = 0;

    for (const { start, end } of this.ranges()) {
      for (const wanted of ranks.ranges(rank, rank + end - start)) {
        members.add(start + wanted.start - rank, start + wanted.end - rank);
      }

      rank += end - start;
    }

    return members;
  }

  forEach(visit: (value: number) => void): void {
    for (const { start, end } of this.ranges()) {
      for (let value = start; value < end; value += 1) {
        visit(value);
      }
    }
  }

  /** How many edges are at or below the value. It is odd inside a run. */
  private edgesThrough(value: number): number {
    const { edges } = this;

    return value >= this.end
      ? edges.length
      : countWhile(edges.length, (at) => (edges[at] as number) <= value);
  }

  private paint(start: number, end: number, isIn: boolean): void {
    const { edges } = this;

    if (start >= end) {
      return;
    }

    // The commonest case by far: the last run grows.
    if (isIn && start === edges.at(-1)) {
      edges[edges.length - 1] = end;
      this.size += end - start;

      return;
    }

    const held = this.ranges(start, end).reduce((total, range) => total + range.end - range.start, 0);
    const below = this.edgesThrough(start - 1);
    const through = this.edgesThrough(end);
    const needsEdge = (count: number): boolean => (count % 2 === 1) !== isIn;

    edges.splice(
      below,
      through - below,
      ...(needsEdge(below) ? [start] : []),
      ...(needsEdge(through) ? [end] : []),
    );
    this.size += isIn ? end - start - held : -held;
  }
}
