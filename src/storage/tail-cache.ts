// Keeps the newest entries of all a node's logs in memory, within one budget, so that followers and readers who
// keep up seldom touch the disk. The budget is small, because a buffer that outlives two minor garbage collections
// is freed only by a full one, which costs more than reading it again.

import { Queue } from '../base/queue.js';
import { countWhile } from '../base/search.js';
import { KIB } from '../base/units.js';
import type { Clock } from '../env/clock.js';
import type { Entry } from './entry.js';

/** Under a moderate load the budget would last for seconds, so all but the last few entries also go by their age. */
const MAX_AGE_MS = 150;
const AGELESS_BYTES = 512 * KIB;

interface Slot {
  readonly entry: Entry;
  admittedMs: number;

  /** The offset of the next record after this entry. */
  readonly endOffset: number;
  readonly owner: Queue<Slot>;
}

/** Where to begin a read: at an entry, or at the entry that holds a record. */
export type Start = { readonly index: number } | { readonly offset: number };

export class TailBudget {
  private readonly oldestFirst = new Queue<Slot>();
  private bytes = 0;

  constructor(
    private readonly clock: Clock,
    private readonly maxBytes: number,
  ) {}

  admit(slot: Slot): void {
    const nowMs = this.clock.monotonicMs();

    slot.admittedMs = nowMs;
    this.oldestFirst.push(slot);
    this.bytes += slot.entry.weight;

    while (
      this.bytes > this.maxBytes ||
      (this.bytes > AGELESS_BYTES && nowMs - (this.oldestFirst.first as Slot).admittedMs > MAX_AGE_MS)
    ) {
      const oldest = this.oldestFirst.shift() as Slot;

      this.bytes -= oldest.entry.weight;

      // Its log may have dropped it already.
      if (oldest.owner.first === oldest) {
        oldest.owner.shift();
      }
    }
  }
}

/** The last entries that were written to one log, without gaps. */
export class TailCache {
  private readonly slots = new Queue<Slot>();

  /** The last of the slots, which the budget has not been given. */
  private readonly pinned = new Queue<Slot>();
  private pinnedAfterIndex = Infinity;

  constructor(private readonly budget: TailBudget) {}

  add(entry: Entry, endOffset: number): void {
    const slot = { entry, admittedMs: NaN, endOffset, owner: this.slots };

    this.slots.push(slot);
    this.pinned.push(slot);
    this.pinAfter(this.pinnedAfterIndex);
  }

  pinAfter(index: number): void {
    this.pinnedAfterIndex = index;

    while (this.pinned.first !== undefined && this.pinned.first.entry.index <= index) {
      this.budget.admit(this.pinned.shift() as Slot);
    }
  }

  truncateFrom(index: number): void {
    for (const slots of [this.slots, this.pinned]) {
      while ((slots.last?.entry.index ?? -1) >= index) {
        slots.pop();
      }
    }
  }

  /** Nothing if the first entry is not here. */
  read(start: Start, lastIndex: number, maxBytes: number): Entry[] | undefined {
    const entries: Entry[] = [];
    let position = this.positionOf(start);
    let bytes = 0;

    for (let slot = this.slots.at(position); slot !== undefined; slot = this.slots.at(++position)) {
      if (slot.entry.index > lastIndex || bytes >= maxBytes) {
        break;
      }

      entries.push(slot.entry);
      bytes += slot.entry.weight;
    }

    return entries.length === 0 ? undefined : entries;
  }

  private positionOf(start: Start): number {
    if ('index' in start) {
      return start.index - (this.slots.first?.entry.index ?? Infinity);
    }

    const position = countWhile(
      this.slots.length,
      (at) => (this.slots.at(at) as Slot).endOffset <= start.offset,
    );
    const baseOffset = this.slots.at(position)?.entry.records?.baseOffset ?? Infinity;

    return baseOffset <= start.offset ? position : -1;
  }
}
