// The order rule for `key` and `none`. Records wait in lanes, one for each key, and a lane that is held up stops no
// other. Only offsets are kept: a record that had to wait is read again.

import { crc32 } from 'node:zlib';
import { assert, present } from '../../base/assert.js';
import { Queue } from '../../base/queue.js';
import { RangeSet } from '../../base/range-set.js';
import { countWhile } from '../../base/search.js';
import type { Progress } from '../../partition/progress.js';
import { murmur2 } from '../../record/partitioner.js';
import { keyOf } from '../../record/scan.js';
import { goesSingly, type Ordering } from './ordering.js';
import type { RecordSlice } from '../../partition/record-slice.js';

export const MAX_WINDOW_RECORDS = 100_000;

/** A failing record takes far more room in a checkpoint than one that only waits. */
export const MAX_FAILING_RECORDS = 10_000;

interface Lane {
  /** The key's fingerprint. Absent for a record that holds nothing back, and so has a lane to itself. */
  readonly key: number | undefined;

  /** The lane's records, in order. Settled ones are dropped when they reach the front while none is out. */
  readonly offsets: Queue<number>;
  outCount: number;
}

/** 53 bits stand for a key of any size. Two keys that share them merely share a lane. */
function fingerprintOf(record: Uint8Array): number | undefined {
  const key = keyOf(record);

  return key && (murmur2(key) >>> 0) * 2 ** 21 + (crc32(key) >>> 11);
}

export class KeyOrdering implements Ordering {
  /** Every unsettled record below this offset is in a lane. */
  private frontier = 0;

  /** The frontier must get this far to find all the records that had failed before the ordering was made. */
  private readonly inheritedEnd: number;
  private readonly lanesByKey = new Map<number, Lane>();
  private readonly lanesByOffset = new Map<number, Lane>();

  /** A lane with nothing out is either ready, in the order of its turn, or resting, with the earliest due last. */
  private readonly ready = new Set<Lane>();
  private resting: { readonly lane: Lane; readonly dueTimeMs: number }[] = [];

  constructor(
    private readonly progress: Progress,
    private readonly goesByKey: boolean,
  ) {
    this.inheritedEnd = [...progress.retries.keys()].reduce((end, offset) => Math.max(end, offset + 1), 0);
  }

  get isFull(): boolean {
    const hasTooManyFailing =
      this.progress.retries.size >= MAX_FAILING_RECORDS && this.frontier >= this.inheritedEnd;

    return hasTooManyFailing || this.lanesByOffset.size >= MAX_WINDOW_RECORDS;
  }

  get nextDueTimeMs(): number {
    return this.resting.at(-1)?.dueTimeMs ?? Infinity;
  }

  nextOffset(nowMs: number, endOffset: number): number | undefined {
    while (this.nextDueTimeMs <= nowMs) {
      this.ready.add(present(this.resting.pop(), 'a lane is due').lane);
    }

    for (const { offsets } of this.ready) {
      if ((offsets.first as number) < endOffset) {
        return offsets.first;
      }
    }

    this.frontier = this.progress.settled.nextOutside(this.frontier);

    return this.frontier < endOffset && !this.isFull ? this.frontier : undefined;
  }

  choose(slice: RecordSlice, maxRecords: number, nowMs: number): RangeSet {
    const { progress } = this;
    const chosen = new RangeSet();

    /** The lanes in this delivery, and the position of the next record of each. */
    const opened = new Map<Lane, number>();

    slice.every((record, offset) => {
      const lane = progress.settled.has(offset) ? undefined : this.laneOf(record, offset, nowMs);

      if (lane === undefined || !(opened.has(lane) || this.ready.has(lane))) {
        return true;
      }

      const position = this.firstUnsettled(lane, opened.get(lane) ?? 0);
      const isSingle = goesSingly(progress, offset);

      if (lane.offsets.at(position) !== offset || (isSingle && chosen.size > 0)) {
        return true;
      }

      assert(opened.has(lane) || lane.outCount === 0, "a key's records are never in two deliveries at once");
      chosen.add(offset);
      opened.set(lane, position + 1);
      this.ready.delete(lane);
      lane.outCount += 1;

      return !isSingle && chosen.size < maxRecords;
    });

    return chosen;
  }

  headsOf(offsets: RangeSet): RangeSet {
    const heads = new RangeSet();
    const lanes = new Set<Lane | undefined>();

    offsets.forEach((offset) => {
      const lane = this.lanesByOffset.get(offset);

      if (!lanes.has(lane)) {
        lanes.add(lane);
        heads.add(offset);
      }
    });

    return heads;
  }

  noteReturned(offsets: RangeSet): void {
    offsets.forEach((offset) => {
      const lane = present(this.lanesByOffset.get(offset), 'a record that is out has a lane');

      assert(lane.outCount > 0, 'a lane gets back only what it gave out');
      lane.outCount -= 1;

      if (lane.outCount === 0) {
        this.requeue(lane, -Infinity);
      }
    });
  }

  /** Past the frontier, where nearly all gaps are found, no lane is affected. */
  noteGone({ first = Infinity }: RangeSet): void {
    if (first < this.frontier) {
      this.rearrange();
    }
  }

  rearrange(): void {
    const idle = [...this.ready, ...this.resting.map(({ lane }) => lane)];

    this.ready.clear();
    this.resting = [];
    idle.forEach((lane) => this.requeue(lane, -Infinity));
  }

  /** Gives the record at the frontier its lane, if there is room. Records past the frontier have none yet. */
  private laneOf(record: Uint8Array, offset: number, nowMs: number): Lane | undefined {
    if (offset !== this.progress.settled.nextOutside(this.frontier) || this.isFull) {
      return this.lanesByOffset.get(offset);
    }

    const key = this.goesByKey ? fingerprintOf(record) : undefined;
    const known = key === undefined ? undefined : this.lanesByKey.get(key);
    const lane = known ?? { key, offsets: new Queue(), outCount: 0 };

    lane.offsets.push(offset);
    this.lanesByOffset.set(offset, lane);
    this.frontier = offset + 1;

    if (key !== undefined) {
      this.lanesByKey.set(key, lane);
    }

    if (known === undefined) {
      this.requeue(lane, nowMs);
    }

    return lane;
  }

  private firstUnsettled({ offsets }: Lane, from: number): number {
    let position = from;

    while (position < offsets.length && this.progress.settled.has(offsets.at(position) as number)) {
      position += 1;
    }

    return position;
  }

  /** Finds the place of a lane that has nothing out, or drops it if it is empty. */
  private requeue(lane: Lane, nowMs: number): void {
    const { progress, resting } = this;

    assert(lane.outCount === 0, 'a lane waits for its turn only with nothing out');

    for (const offset of lane.offsets.shiftWhile((first) => progress.settled.has(first))) {
      this.lanesByOffset.delete(offset);
    }

    const head = lane.offsets.first;
    const dueTimeMs = progress.retries.get(head ?? NaN)?.dueTimeMs ?? -Infinity;

    if (head === undefined) {
      this.lanesByKey.delete(lane.key ?? NaN);
    } else if (dueTimeMs <= nowMs) {
      this.ready.add(lane);
    } else {
      const later = countWhile(resting.length, (at) => (resting[at]?.dueTimeMs ?? 0) > dueTimeMs);

      resting.splice(later, 0, { lane, dueTimeMs });
    }
  }
}
