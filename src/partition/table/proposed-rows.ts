// A leader's view of its table, with the changes that it has proposed and that the table has yet to follow.

import { latin1Of } from '../../base/bytes.js';
import { Queue } from '../../base/queue.js';
import type { RowChange } from '../../env/scratch.js';
import { decodeRows, dueMsOf, isScheduleRow } from './rows.js';
import type { Table } from './table.js';

/** Writes wait while the table is this many rows behind. A longer backlog would only take memory. */
const MAX_ROWS = 20_000;

interface Change {
  readonly value: Uint8Array | undefined;
  readonly index: number;
}

export class ProposedRows {
  /** Of the last entry with rows. */
  lastIndex: number;

  /** No scheduled message is due before this. */
  earliestDueMs = 0;

  /** The oldest first. */
  private readonly changes = new Map<string, Change>();

  /** Entries after those of `changes`. They stay encoded until a row is asked for, which scheduling alone never does. */
  private readonly unread = new Queue<{ index: number; encoded: Uint8Array; rowCount: number }>();
  private unreadRowCount = 0;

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
    const proposed = keys.map((key) => this.changeOf(key));
    const stored = await this.table.get(keys, this.droppedIndex);

    return proposed.map((change, place) => (change === undefined ? stored[place] : change.value));
  }

  /** For a row that was read from the table since the last call of `record`. */
  isDeleted(key: Uint8Array): boolean {
    const change = this.changeOf(key);

    return change !== undefined && change.value === undefined;
  }

  /** The table must have come this far before a row that is read from it can be judged by `isDeleted`. */
  get leastIndex(): number {
    return this.droppedIndex;
  }

  async whenRoom(): Promise<void> {
    if (this.changes.size + this.unreadRowCount >= MAX_ROWS) {
      await this.table.reach(this.lastIndex);
    }
  }

  record(index: number, rows: readonly RowChange[], encoded: Uint8Array): void {
    this.dropFollowed();
    this.unread.push({ index, encoded, rowCount: rows.length });
    this.unreadRowCount += rows.length;

    for (const { key, value } of rows) {
      if (value !== undefined && isScheduleRow(key)) {
        this.earliestDueMs = Math.min(this.earliestDueMs, dueMsOf(key));
      }
    }

    this.scheduledCount += scheduledChangeOf(rows);
    this.lastIndex = index;
  }

  private changeOf(key: Uint8Array): Change | undefined {
    const { changes, unread } = this;

    for (let entry = unread.shift(); entry !== undefined; entry = unread.shift()) {
      for (const row of decodeRows(entry.encoded)) {
        const text = latin1Of(row.key);

        changes.delete(text);
        changes.set(text, { value: row.value, index: entry.index });
      }
    }

    this.unreadRowCount = 0;

    return changes.get(latin1Of(key));
  }

  private dropFollowed(): void {
    const isFollowed = ({ index }: { index: number }): boolean => index <= this.table.throughIndex;

    for (const [text, change] of this.changes) {
      if (!isFollowed(change)) {
        break;
      }

      this.changes.delete(text);
      this.droppedIndex = change.index;
    }

    for (const { index, rowCount } of this.unread.shiftWhile(isFollowed)) {
      this.unreadRowCount -= rowCount;
      this.droppedIndex = index;
    }
  }
}

/** A message is scheduled once, and is deleted only while it is there. */
export function scheduledChangeOf(rows: readonly RowChange[]): number {
  return rows.reduce((change, { key, value }) => change + (isScheduleRow(key) ? (value ? 1 : -1) : 0), 0);
}
