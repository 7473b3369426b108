// Sorted tables that are too large for memory, and that can be made again from a log. None outlives its process.

export interface ScratchRow {
  readonly key: Uint8Array;
  readonly value: Uint8Array;
}

export interface RowChange {
  readonly key: Uint8Array;

  /** Absent to delete the row. */
  readonly value?: Uint8Array | undefined;
}

export interface RowRange {
  /** Both are left out. */
  readonly after: Uint8Array;
  readonly before: Uint8Array;
  readonly maxRows: number;

  /** The row that passes this is the last. */
  readonly maxBytes: number;
}

/** Once any call has failed, the table is of no more use. */
export interface ScratchTable {
  get(keys: readonly Uint8Array[]): Promise<(Uint8Array | undefined)[]>;

  /** In order of their keys. None only if the range has none. */
  range(range: RowRange): Promise<ScratchRow[]>;

  /** In order. */
  write(changes: readonly RowChange[]): Promise<void>;

  /** Frees its space, in the background. */
  discard(): void;
}

export interface Scratch {
  /** An empty one. */
  open(): ScratchTable;
}
