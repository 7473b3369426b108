// A table as sorted runs of files, for rows that come in any order and are read in ranges. Each write makes a run, and runs
// of one tier are merged into one of the next. So a row is rewritten once more only when the table has grown sixfold.
// LevelDB rewrites it about ten times for each tenfold, and maps its files into the node's memory.
//
// A merge moves a file's worth of rows at a time from its inputs to its output. So the table can be read between any two
// steps, and needs no room for a second copy.

import { countWhile } from '../base/search.js';
import { MIB } from '../base/units.js';
import { keyAfter, type PackedRow, rowsIn } from './packed-rows.js';
import { blocksOf, removeFile, type RunFile, RunFileWriter } from './run-file.js';

const RUNS_PER_TIER = 6;

/** The tier of a run that is made of all the others. It is the oldest, so it needs no deletions. */
const WHOLE = Infinity;

interface Run {
  readonly tier: number;
  readonly files: RunFile[];

  /** A merge has taken the rows before this key. */
  from: string;
}

interface Merge {
  readonly inputs: readonly Run[];
  readonly output: Run;
}

export class RunTable {
  /** The oldest first. Of two rows with one key, the later run's counts. */
  private runs: Run[] = [];
  private merges: Merge[] = [];

  /** Its size when it was last merged whole. */
  private keptBytes = 0;

  constructor(
    private readonly newPath: () => string,
    private readonly fileBytes = MIB,
  ) {}

  /** In order. */
  write(rows: Iterable<PackedRow>): void {
    const latestFirst = [...rows].reverse();
    const writer = new RunFileWriter();
    let lastKey: string | undefined;

    for (const row of latestFirst.sort(
      (one, other) => Number(one.key > other.key) - Number(one.key < other.key),
    )) {
      if (row.key !== lastKey) {
        writer.add(row);
        lastKey = row.key;
      }
    }

    this.runs.push({ tier: 0, files: this.filesOf(writer), from: '' });
  }

  /** From the first key on, and without the second. */
  *range(from: string, before: string): Generator<PackedRow, void> {
    for (const row of latestRowsOf(this.runs, from)) {
      if (row.key >= before) {
        return;
      }

      if (!row.isDeletion) {
        yield row;
      }
    }
  }

  /** Takes each merge that is due one step on. Returns false if there is none. */
  mergeSome(): boolean {
    this.beginMerges();

    const { merges } = this;

    this.merges = merges.filter((merge) => this.step(merge));

    return merges.length > 0;
  }

  clear(): void {
    this.runs.splice(0).forEach(({ files }) => files.forEach(removeFile));
    this.merges = [];
  }

  private total(figure: 'rowCount' | 'deletionCount' | 'size'): number {
    return this.runs.flatMap(({ files }) => files).reduce((total, file) => total + file[figure], 0);
  }

  /** Whether half of its rows have been deleted, or half of its bytes may have been. */
  private get isWasteful(): boolean {
    const deletionCount = this.total('deletionCount');

    return (
      deletionCount > 0 &&
      (3 * deletionCount >= this.total('rowCount') || this.total('size') >= 2 * this.keptBytes)
    );
  }

  private beginMerges(): void {
    if (this.merges.length === 0 && this.isWasteful) {
      return this.begin([...this.runs], WHOLE);
    }

    const busy = new Set(this.merges.flatMap(({ inputs, output }) => [...inputs, output]));
    let neighbours: Run[] = [];

    for (const run of [...this.runs]) {
      neighbours = busy.has(run) ? [] : [...neighbours.filter(({ tier }) => tier === run.tier), run];

      if (neighbours.length === RUNS_PER_TIER) {
        this.begin(neighbours.splice(0), run.tier + 1);
      }
    }
  }

  private begin(inputs: readonly Run[], tier: number): void {
    const output = { tier, files: [], from: '' };

    this.runs.splice(this.runs.indexOf(inputs[0] as Run), 0, output);
    this.merges.push({ inputs, output });
  }

  /** Returns whether the merge has more to do. */
  private step({ inputs, output }: Merge): boolean {
    const writer = new RunFileWriter();
    let takenBytes = 0;
    let next: string | undefined;

    for (const row of latestRowsOf(inputs, '')) {
      if (takenBytes >= this.fileBytes) {
        next = row.key;
        break;
      }

      takenBytes += row.bytes.length;

      if (!row.isDeletion || output.tier !== WHOLE) {
        writer.add(row);
      }
    }

    output.files.push(...this.filesOf(writer));
    inputs.forEach((input) => dropBefore(input, next ?? keyAfter(input.files.at(-1)?.lastKey ?? '')));

    if (next === undefined) {
      this.runs = this.runs.filter((run) => !inputs.includes(run));
      this.keptBytes = output.tier === WHOLE ? this.total('size') : this.keptBytes;
    }

    return next !== undefined;
  }

  private filesOf(writer: RunFileWriter): RunFile[] {
    const file = writer.finish(this.newPath());

    return file === undefined ? [] : [file];
  }
}

function countFilesBefore({ files }: Run, key: string): number {
  return countWhile(files.length, (place) => (files[place] as RunFile).lastKey < key);
}

function dropBefore(run: Run, key: string): void {
  run.from = key;
  run.files.splice(0, countFilesBefore(run, key)).forEach(removeFile);
}

function* rowsOf(run: Run, wanted: string): Generator<PackedRow, void> {
  const from = wanted > run.from ? wanted : run.from;

  for (const file of run.files.slice(countFilesBefore(run, from))) {
    for (const block of blocksOf(file, from)) {
      for (const row of rowsIn(block)) {
        if (row.key >= from) {
          yield row;
        }
      }
    }
  }
}

/** In order of their keys, with deletions. */
function* latestRowsOf(runs: readonly Run[], from: string): Generator<PackedRow, void> {
  const cursors = runs.map((run) => rowsOf(run, from)).map((rest) => ({ row: rest.next().value, rest }));

  for (;;) {
    let least: PackedRow | undefined;

    for (const { row } of cursors) {
      least = row && (least === undefined || row.key <= least.key) ? row : least;
    }

    if (least === undefined) {
      return;
    }

    yield least;

    for (const cursor of cursors) {
      if (cursor.row?.key === least.key) {
        cursor.row = cursor.rest.next().value;
      }
    }
  }
}
