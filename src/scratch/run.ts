// A run of files whose rows are sorted throughout, and the reading of several runs as one.

import { countWhile } from '../base/search.js';
import { type PackedRow, rowsIn } from './packed-rows.js';
import { blocksOf, removeFile, type RunFile } from './run-file.js';

/** Is greater than any key, whose characters are bytes. */
export const END = '\u0100';

export class Run {
  /** The rows before this key have been dropped, though its first file may still hold some. */
  private from = '';

  constructor(
    readonly tier: number,
    readonly files: RunFile[] = [],
  ) {}

  *rowsFrom(wanted: string): Generator<PackedRow, void> {
    const from = wanted > this.from ? wanted : this.from;

    for (const file of this.files.slice(this.countFilesBefore(from))) {
      for (const block of blocksOf(file, from)) {
        for (const row of rowsIn(block)) {
          if (row.key >= from) {
            yield row;
          }
        }
      }
    }
  }

  dropBefore(key: string): void {
    this.from = key > this.from ? key : this.from;
    this.files.splice(0, this.countFilesBefore(key)).forEach(removeFile);
  }

  private countFilesBefore(key: string): number {
    return countWhile(this.files.length, (place) => (this.files[place] as RunFile).lastKey < key);
  }
}

/** Reads a bounded stretch of some runs, the oldest first. Of the rows with one key, the latest run's counts. */
export class Scan {
  /** Of the row that it has come to, and has not passed. */
  key = END;

  constructor(
    private readonly runs: readonly Run[],
    private readonly from: string,

    /** The rows that do not count are among these bytes. */
    private readonly maxBytes: number,
  ) {}

  /** In order of their keys. */
  *rows({ withDeletions }: { withDeletions: boolean }): Generator<PackedRow, void> {
    const cursors = this.runs
      .map((run) => run.rowsFrom(this.from))
      .map((rest) => ({ row: rest.next().value, rest }));

    for (let byteCount = 0; ;) {
      let least: PackedRow | undefined;

      for (const { row } of cursors) {
        least = row && (least === undefined || row.key <= least.key) ? row : least;
      }

      this.key = least?.key ?? END;

      if (least === undefined || byteCount >= this.maxBytes) {
        return;
      }

      if (withDeletions || !least.isDeletion) {
        yield least;
      }

      for (const cursor of cursors) {
        if (cursor.row?.key === least.key) {
          byteCount += cursor.row.bytes.length;
          cursor.row = cursor.rest.next().value;
        }
      }
    }
  }
}
