// The order rule of a window: which unsettled records may go out next. One invariant holds for every order: of the
// records that it keeps apart, those that are out are all in one delivery, and are the oldest.

import { assert } from '../../base/assert.js';
import { RangeSet } from '../../base/range-set.js';
import type { Progress } from '../../partition/progress.js';
import type { RecordSlice } from '../../partition/record-slice.js';

export interface Ordering {
  /** Whether the ordering has looked at as many unsettled records as it may, so that later ones wait. */
  readonly isFull: boolean;

  /** When the next retry falls due that nothing else holds back. Infinite if there is none. */
  readonly nextDueTimeMs: number;

  /** Where to read for the next delivery, if there may be one before the end. */
  nextOffset(nowMs: number, endOffset: number): number | undefined;

  /** Picks a delivery, which may be empty, from the slice. The chosen records count as out from now on. */
  choose(slice: RecordSlice, maxRecords: number, nowMs: number): RangeSet;

  /** Of some records that are out, those that no other of them holds back. */
  headsOf(offsets: RangeSet): RangeSet;

  /** These records are no longer out. The progress already says what became of them. */
  noteReturned(offsets: RangeSet): void;

  /** These offsets, which were not out, have been settled because they have no record. */
  noteGone(offsets: RangeSet): void;

  /** Records that were waiting have been settled, or have new due times. */
  rearrange(): void;
}

/** Whether a record must be a delivery by itself. */
export function goesSingly({ marks, retries }: Progress, offset: number): boolean {
  return offset < marks.quarantineBelow || retries.has(offset);
}

/** Partition order: strict FIFO, which looks inside no record. */
export class PartitionOrdering implements Ordering {
  readonly isFull = false;
  private outCount = 0;

  constructor(private readonly progress: Progress) {}

  get nextDueTimeMs(): number {
    return this.outCount > 0 ? Infinity : (this.headDueTimeMs ?? Infinity);
  }

  nextOffset(nowMs: number, endOffset: number): number | undefined {
    const { cursor } = this.progress;

    return this.outCount === 0 && cursor < endOffset && (this.headDueTimeMs ?? 0) <= nowMs
      ? cursor
      : undefined;
  }

  choose(slice: RecordSlice, maxRecords: number, nowMs: number): RangeSet {
    const { progress } = this;
    const head = this.nextOffset(nowMs, slice.end);

    if (head === undefined || head < slice.start) {
      return new RangeSet();
    }

    // Only a member that took more than one record can have failed one that is not the head.
    const end = [...progress.retries.keys()].reduce((lowest, offset) => Math.min(lowest, offset), slice.end);
    const chosen = goesSingly(progress, head)
      ? RangeSet.of(head)
      : progress.settled.gaps(head, end).atRanks(RangeSet.of(0, maxRecords));

    this.outCount = chosen.size;

    return chosen;
  }

  headsOf(offsets: RangeSet): RangeSet {
    return offsets.atRanks(RangeSet.of(0));
  }

  noteReturned(offsets: RangeSet): void {
    assert(offsets.size <= this.outCount, 'in partition order, all that is out is in one delivery');
    this.outCount -= offsets.size;
  }

  noteGone(): void {}

  rearrange(): void {}

  private get headDueTimeMs(): number | undefined {
    return this.progress.retries.get(this.progress.cursor)?.dueTimeMs;
  }
}
