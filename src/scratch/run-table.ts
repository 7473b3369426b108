// A table as sorted runs of files, for rows that come in any order, and are mostly read and deleted from the front. Each
// write makes a run, and runs of one tier are merged into one of the next. So a row is rewritten once more only when the
// table has grown twelvefold. LevelDB rewrites it about ten times for each tenfold, and maps its files into the node's memory.
//
// A merge moves a file's worth of rows at a time from its inputs to its output. So the table can be read between any two
// steps, and needs no room for a second copy.

import { MIB } from '../base/units.js';
import type { PackedRow } from './packed-rows.js';
import { END, Run, Scan } from './run.js';
import { type RunFile, writeRunFile } from './run-file.js';

const RUNS_PER_TIER = 12;

/** The tier of a run that is made of all the others. It is the oldest, so it needs no deletions. */
const WHOLE = Infinity;

interface Merge {
  readonly inputs: readonly Run[];
  readonly output: Run;
}

export interface RunRange {
  /** The first is in the range, and the second is not. */
  readonly from: string;
  readonly before: string;
  readonly maxRows: number;

  /** The row that passes this is the last. */
  readonly maxBytes: number;
}

export class RunTable {
  /** The oldest first. */
  private runs: Run[] = [];
  private merges: Merge[] = [];

  /** Whether its first rows may be deleted ones. */
  private needsTrim = false;

  /** Its size when it last had no deletions, or was merged whole. */
  private keptBytes = 0;

  constructor(
    private readonly newPath: () => string,

    /** About how much of the table any one step reads. */
    private readonly stepBytes = MIB,
  ) {}

  /** Of two rows with one key, the later counts. */
  write(rows: Iterable<PackedRow>): void {
    const sorted = [...rows].sort((one, other) => Number(one.key > other.key) - Number(one.key < other.key));
    const latest = sorted.filter(({ key }, place) => key !== sorted[place + 1]?.key);

    this.runs.push(new Run(0, this.filesOf(latest)));
    this.needsTrim ||= latest.some(({ isDeletion }) => isDeletion);
  }

  /** It may stop among deleted rows before it has found any. The range then has more only from `next` on. */
  read({ from, before, maxRows, maxBytes }: RunRange): { rows: PackedRow[]; next: string } {
    const scan = new Scan(this.runs, from, this.stepBytes);
    const rows: PackedRow[] = [];
    let byteCount = 0;

    for (const row of scan.rows({ withDeletions: true })) {
      if (row.key >= before || rows.length >= maxRows || byteCount > maxBytes) {
        break;
      }

      if (!row.isDeletion) {
        rows.push(row);
        byteCount += row.bytes.length;
      }
    }

    return { rows, next: scan.key };
  }

  /** Takes each piece of upkeep that is due one step on. Returns false if there is none. */
  tidySome(): boolean {
    if (this.needsTrim) {
      this.trim();
    }

    this.beginMerges();

    const { merges } = this;

    this.merges = merges.filter((merge) => this.step(merge));

    return merges.length > 0 || this.needsTrim;
  }

  clear(): void {
    this.runs.splice(0).forEach((run) => run.dropBefore(END));
    this.merges = [];
  }

  private get mergingRuns(): Set<Run> {
    return new Set(this.merges.flatMap(({ inputs, output }) => [...inputs, output]));
  }

  private total(figure: 'rowCount' | 'deletionCount' | 'size'): number {
    return this.runs.flatMap(({ files }) => files).reduce((total, file) => total + file[figure], 0);
  }

  /** Drops the deleted rows at the front, with their deletions. That rewrites nothing. */
  private trim(): void {
    const scan = new Scan(this.runs, '', this.stepBytes);
    const [first] = scan.rows({ withDeletions: false });
    const { mergingRuns } = this;

    this.runs.forEach((run) => run.dropBefore(scan.key));
    this.runs = this.runs.filter((run) => run.files.length > 0 || mergingRuns.has(run));
    this.needsTrim = first === undefined && scan.key !== END;
  }

  private beginMerges(): void {
    const deletionCount = this.total('deletionCount');
    const size = this.total('size');

    this.keptBytes = deletionCount === 0 ? size : this.keptBytes;

    // Half of its rows have been deleted, or so few that only its growth shows how large they may have been.
    const isWasteful = 3 * deletionCount >= this.total('rowCount') || size >= 2 * this.keptBytes;

    if (deletionCount > 0 && isWasteful && !this.needsTrim && this.merges.length === 0) {
      return this.begin([...this.runs], WHOLE);
    }

    const { mergingRuns } = this;
    let neighbours: Run[] = [];

    for (const run of [...this.runs]) {
      neighbours = mergingRuns.has(run) ? [] : [...neighbours.filter(({ tier }) => tier === run.tier), run];

      if (neighbours.length === RUNS_PER_TIER) {
        this.begin(neighbours.splice(0), run.tier + 1);
      }
    }
  }

  private begin(inputs: readonly Run[], tier: number): void {
    const output = new Run(tier);

    this.runs.splice(this.runs.indexOf(inputs[0] as Run), 0, output);
    this.merges.push({ inputs, output });
  }

  /** Returns whether the merge has more to do. */
  private step({ inputs, output }: Merge): boolean {
    const scan = new Scan(inputs, '', this.stepBytes);

    output.files.push(...this.filesOf(scan.rows({ withDeletions: output.tier !== WHOLE })));
    inputs.forEach((input) => input.dropBefore(scan.key));

    if (scan.key === END) {
      this.runs = this.runs.filter((run) => !inputs.includes(run));
      this.keptBytes = output.tier === WHOLE ? this.total('size') : this.keptBytes;
    }

    return scan.key !== END;
  }

  private filesOf(rows: Iterable<PackedRow>): RunFile[] {
    const file = writeRunFile(this.newPath(), rows);

    return file === undefined ? [] : [file];
  }
}
