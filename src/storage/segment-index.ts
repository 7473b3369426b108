// What a segment holds, and a sparse index into it by Raft index, offset and time. A closed segment's is kept in a
// file beside it, which can always be rebuilt.
//
//   body = u64 each: size, last index, end offset, first and last append time, count of term runs,
//          ( first index, term )*, ( position, index, offset, append time )*

import { assert } from '../base/assert.js';
import { KIB } from '../base/units.js';
import {
  BLOCK_HEADER_BYTES,
  damaged,
  decodeBlock,
  encodeBlock,
  type Format,
  NumberReader,
  packNumbers,
} from './block.js';
import { endOffsetOf, type Entry } from './entry.js';

const FORMAT: Format = { name: 'segment index', magic: 'TWIX', version: 1 };

/** A seek reads about this much before it reaches what it wants. */
const POINT_INTERVAL_BYTES = 64 * KIB;

/** A block of two numbers. The first point lies after it. */
export const SEGMENT_HEADER_BYTES = BLOCK_HEADER_BYTES + 16;

/** A place between two entries. */
export interface Point {
  readonly position: number;

  /** Of the entry after the point. */
  readonly index: number;

  /** Of the first record after the point. */
  readonly offset: number;

  /** Of the segment's last record before the point, or 0. */
  readonly appendTimeMs: number;
}

export interface Summary {
  /** In bytes, with the file's header. */
  size: number;

  /** One less than the segment's base index while it is empty. */
  lastIndex: number;
  endOffset: number;

  /** Both are 0 while the segment holds no records. */
  firstAppendTimeMs: number;
  lastAppendTimeMs: number;
  readonly terms: { readonly firstIndex: number; readonly term: number }[];
}

export interface SegmentIndex {
  readonly summary: Summary;

  /** In order. The first is at the start of the segment. */
  readonly points: Point[];
}

export function emptyIndex(start: Omit<Point, 'appendTimeMs'>): SegmentIndex {
  return {
    summary: {
      size: start.position,
      lastIndex: start.index - 1,
      endOffset: start.offset,
      firstAppendTimeMs: 0,
      lastAppendTimeMs: 0,
      terms: [],
    },
    points: [{ ...start, appendTimeMs: 0 }],
  };
}

export function canFollow({ lastIndex, endOffset }: Summary, entry: Entry): boolean {
  return entry.index === lastIndex + 1 && (entry.records?.baseOffset ?? endOffset) === endOffset;
}

export function addToIndex({ summary, points }: SegmentIndex, entry: Entry): void {
  assert(canFollow(summary, entry), 'indexes and offsets have no gaps');

  if (summary.size - (points.at(-1)?.position ?? 0) >= POINT_INTERVAL_BYTES) {
    points.push({
      position: summary.size,
      index: entry.index,
      offset: summary.endOffset,
      appendTimeMs: summary.lastAppendTimeMs,
    });
  }

  if (entry.term !== summary.terms.at(-1)?.term) {
    summary.terms.push({ firstIndex: entry.index, term: entry.term });
  }

  summary.size += entry.size;
  summary.lastIndex = entry.index;
  summary.endOffset = endOffsetOf(entry) ?? summary.endOffset;
  summary.lastAppendTimeMs = entry.records?.appendTimeMs ?? summary.lastAppendTimeMs;
  summary.firstAppendTimeMs ||= summary.lastAppendTimeMs;
}

export function encodeIndex({ summary, points }: SegmentIndex): Buffer {
  const { size, lastIndex, endOffset, firstAppendTimeMs, lastAppendTimeMs, terms } = summary;
  const numbers = [
    [size, lastIndex, endOffset, firstAppendTimeMs, lastAppendTimeMs, terms.length],
    ...terms.map((run) => [run.firstIndex, run.term]),
    ...points.map((point) => [point.position, point.index, point.offset, point.appendTimeMs]),
  ];

  return encodeBlock(FORMAT, packNumbers(numbers.flat()));
}

export function decodeIndex(block: Buffer, path: string): SegmentIndex {
  const body = new NumberReader(decodeBlock(FORMAT, block, path), path);
  const points: Point[] = [];
  const summary: Summary = {
    size: body.next(),
    lastIndex: body.next(),
    endOffset: body.next(),
    firstAppendTimeMs: body.next(),
    lastAppendTimeMs: body.next(),
    terms: [],
  };

  // One by one, so that a wild count runs into the end of the body and allocates nothing.
  for (let left = body.next(); left > 0; left -= 1) {
    summary.terms.push({ firstIndex: body.next(), term: body.next() });
  }

  while (!body.isDone) {
    points.push({
      position: body.next(),
      index: body.next(),
      offset: body.next(),
      appendTimeMs: body.next(),
    });
  }

  if (!arePointsInOrder({ summary, points })) {
    throw damaged(path, 'its points are out of order');
  }

  return { summary, points };
}

function arePointsInOrder({ summary, points }: SegmentIndex): boolean {
  const end = { position: summary.size, index: summary.lastIndex + 1, offset: summary.endOffset };

  return (
    points[0]?.position === SEGMENT_HEADER_BYTES &&
    points.every((point, order) => {
      const next = points[order + 1] ?? end;

      return point.position < next.position && point.index < next.index && point.offset <= next.offset;
    })
  );
}
