// A leader's view of its table, with the changes that it has proposed and that the table has yet to follow.

import { latin1Of } from '../../base/bytes.js';
import type { RowChange } from '../../env/scratch.js';
import { dueMsOf, isScheduleRow } from './rows.js';
import type { Table } from './table.js';

/** Writes wait while the table is this many rows behind. */
const MAX_ROWS = 100_000;

/** Stands for a scheduled message, of which only its being there is asked. */
const PRESENT = new Uint8Array();

export class ProposedRows {
  /** Of the last entry with rows. */
  lastIndex: number;

  /** No scheduled message is due before this. */
  earliestDueMs = 0;

  /** The oldest first. */
  private readonly changes = new Map<
    string,
    { readonly value: Uint8Array | undefined; readonly index: number }
  >();

  /** The changes up to this entry are only in the table. */
  private droppedIndex: number;

  constructor(
    private readonly table: Table,
    summary: { readonly lastIndex: number },
    public scheduledCount: number,
  ) {
    this.lastIndex = this.droppedIndex = summary.lastIndex;
  }

  /** As they are at the call. */
  async get(keys: readonly Uint8Array[]): Promise<(Uint8Array | undefined)[]> {
    const proposed = keys.map((key) => this.changes.get(latin1Of(key)));
    const stored = await this.table.get(keys, this.droppedIndex);

    return proposed.map((change, place) => (change === undefined ? stored[place] : change.value));
  }

  /** For a row that was read from the table since the last call of `record`. */
  isDeleted(key: Uint8Array): boolean {
    const change = this.changes.get(latin1Of(key));

    return change !== undefined && change.value === undefined;
  }

  /** The table must have come this far before a row that is read from it can be judged by `isDeleted`. */
  get leastIndex(): number {
    return this.droppedIndex;
  }

  async whenRoom(): Promise<void> {
    if (this.changes.size >= MAX_ROWS) {
      await this.table.reach(this.lastIndex);
    }
  }

  record(index: number, rows: readonly RowChange[]): void {
    const { changes } = this;

    for (const [text, change] of changes) {
      if (change.index > this.table.throughIndex) {
        break;
      }

      changes.delete(text);
      this.droppedIndex = change.index;
    }

    for (const { key, value } of rows) {
      const text = latin1Of(key);
      const isScheduled = value !== undefined && isScheduleRow(key);

      changes.delete(text);
      changes.set(text, { value: isScheduled ? PRESENT : value, index });
      this.earliestDueMs = Math.min(this.earliestDueMs, isScheduled ? dueMsOf(key) : Infinity);
    }

    this.scheduledCount += scheduledChangeOf(rows);
    this.lastIndex = index;
  }
}

/** A message is scheduled once, and is deleted only while it is there. */
export function scheduledChangeOf(rows: readonly RowChange[]): number {
  return rows.reduce((change, { key, value }) => change + (isScheduleRow(key) ? (value ? 1 : -1) : 0), 0);
}
