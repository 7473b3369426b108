// What became of each transaction in one log. A marker comes after its records, so this takes a pass of its own.

import type { ProducerId } from '../base/ids.js';
import { countWhile } from '../base/search.js';
import type { Disk } from '../env/disk.js';
import type { Entry } from '../storage/entry.js';
import { LogFolder } from '../storage/log-folder.js';
import { scanSegment } from '../storage/segment-file.js';

/** It is unknown if the marker may have been in a part that is damaged. */
export type TransactionOutcome = 'committed' | 'aborted' | 'open' | 'unknown';

interface Span {
  readonly firstIndex: number;
  readonly lastIndex: number;
  readonly outcome: TransactionOutcome;
}

export class TransactionOutcomes {
  /** Those that did not commit, in order. A partition bounds how many it has. */
  private readonly spans = new Map<ProducerId, Span[]>();

  /** The index at which each began. */
  private readonly open = new Map<ProducerId, number>();
  private lastIndex = 0;

  static async read(disk: Disk, logPath: string): Promise<TransactionOutcomes> {
    const outcomes = new TransactionOutcomes();
    const folder = new LogFolder(disk, logPath);
    let endsWell = true;

    for (const { baseIndex } of (await folder.list()).filter(({ kind }) => kind === 'log')) {
      // The walk itself reports what is wrong.
      endsWell = await outcomes.scan(disk, folder.pathOf(baseIndex, 'log')).catch(() => false);
    }

    outcomes.endAll(endsWell ? 'open' : 'unknown');

    return outcomes;
  }

  /** For an entry of a transaction's records. */
  of(producerId: ProducerId, index: number): TransactionOutcome {
    const spans = this.spans.get(producerId) ?? [];
    const span = spans[countWhile(spans.length, (at) => (spans[at] as Span).lastIndex < index)];

    if (span !== undefined && span.firstIndex <= index) {
      return span.outcome;
    }

    return index <= this.lastIndex ? 'committed' : 'unknown';
  }

  private async scan(disk: Disk, path: string): Promise<boolean> {
    const file = await disk.open(path);
    const onEntry = (entry: Entry): void => this.note(entry);
    const { fault, isCutShort } = await scanSegment(file, path, { onEntry }).finally(() => file.close());

    return fault === undefined || isCutShort === true;
  }

  private note({ index, records }: Entry): void {
    if (index !== this.lastIndex + 1) {
      this.endAll('unknown');
    }

    this.lastIndex = index;

    if (records?.transaction === 'data') {
      this.open.set(records.producerId, this.open.get(records.producerId) ?? index);
    } else if (records?.transaction !== undefined) {
      this.end(records.producerId, records.transaction === 'commit' ? 'committed' : 'aborted');
    }
  }

  private end(producerId: ProducerId, outcome: TransactionOutcome): void {
    const firstIndex = this.open.get(producerId);
    const spans = this.spans.get(producerId) ?? [];

    this.open.delete(producerId);

    if (firstIndex !== undefined && outcome !== 'committed') {
      spans.push({ firstIndex, lastIndex: this.lastIndex, outcome });
      this.spans.set(producerId, spans);
    }
  }

  private endAll(outcome: TransactionOutcome): void {
    for (const producerId of this.open.keys()) {
      this.end(producerId, outcome);
    }
  }
}
