// What keeps one kind of row for all of a node's scratch tables.

import type { RowRange, RowChange, ScratchRow } from '../env/scratch.js';

/** As `ScratchTable`, for the table with that number. After one failed call, any other may fail. */
export interface Store {
  get(table: number, keys: readonly Uint8Array[]): Promise<(Uint8Array | undefined)[]>;
  range(table: number, range: RowRange): Promise<ScratchRow[]>;
  write(table: number, changes: readonly RowChange[]): Promise<void>;
  discard(table: number): Promise<void>;
  close(): Promise<void>;
}
