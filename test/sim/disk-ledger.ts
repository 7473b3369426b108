// Which nodes have written and which have fsynced each entry, as seen from inside the fake disks.
//
// It forgets nothing. An acknowledgement may be on its way while a replica loses its copy, and was true when made.

import { compareEnds, type LogEnd } from '../../src/base/log-end.js';
import { folderOf } from '../../src/broker/replicas/replica-folders.js';
import type { Entry } from '../../src/storage/entry.js';
import { decodeJournal, entriesOf, JOURNAL_HEADER } from '../../src/storage/journal/format.js';
import type { SimCluster } from './sim-cluster.js';
import { entriesIn, isInAttachment, readStoredLog, recordsOf } from './stored-log.js';

export interface LedgerEntry {
  readonly folder: string;
  readonly index: number;
  readonly records: readonly { offset: number; value: string }[];
  readonly size: number;
  readonly needsFlush: boolean;
  readonly firstWrittenMs: number;
  readonly writtenBy: Set<number>;
  readonly flushedBy: Set<number>;
}

const NOWHERE: LogEnd = { lastIndex: 0, lastTerm: 0 };

export class DiskLedger {
  private readonly byFolder = new Map<string, Map<number, LedgerEntry>>();
  private readonly byValue = new Map<string, LedgerEntry[]>();
  private readonly furthest = new Map<string, LogEnd>();

  constructor(private readonly cluster: SimCluster) {
    for (const { id, disk } of cluster.machines.values()) {
      disk.onStored = (path, bytes, isDurable) => {
        if (path.startsWith('partitions/') && path.endsWith('.log') && !isInAttachment(path)) {
          const folder = path.slice(0, path.lastIndexOf('/'));

          entriesIn(bytes).forEach((entry) => this.note(id, folder, entry, isDurable));
        } else if (path.startsWith('journal/')) {
          const hasHeader = bytes.subarray(0, JOURNAL_HEADER.length).equals(JOURNAL_HEADER);
          const file = hasHeader ? bytes : Buffer.concat([JOURNAL_HEADER, bytes]);

          for (const { group, bytes: extent } of decodeJournal(file, path).extents) {
            entriesIn(entriesOf(extent)).forEach((entry) => this.note(id, folderOf(group), entry, isDurable));
          }
        }
      };
    }
  }

  entriesOf(folder: string): LedgerEntry[] {
    return [...(this.byFolder.get(folder)?.values() ?? [])];
  }

  find(folder: string, entry: Entry): LedgerEntry | undefined {
    return this.byFolder.get(folder)?.get(keyOf(entry));
  }

  /** The latest entry that the node ever wrote to this log. */
  furthestOn(node: number, folder: string): LogEnd {
    return this.furthest.get(`${node} ${folder}`) ?? NOWHERE;
  }

  /** How many nodes have had the value at this place. */
  holdersOf(folder: string, offset: number, value: string): { holders: number; flushedHolders: number } {
    const entries = this.entriesWith(folder, offset, value);

    return {
      holders: Math.max(0, ...entries.map(({ writtenBy }) => writtenBy.size)),
      flushedHolders: Math.max(0, ...entries.map(({ flushedBy }) => flushedBy.size)),
    };
  }

  /** Whether the node never had the value at this place, and its log begins after it. */
  hasSkipped(node: number, folder: string, offset: number, value: string): boolean {
    return (
      !this.entriesWith(folder, offset, value).some(({ writtenBy }) => writtenBy.has(node)) &&
      readStoredLog(this.cluster.machine(node).disk, folder).startOffset > offset
    );
  }

  private entriesWith(folder: string, offset: number, value: string): LedgerEntry[] {
    return (this.byValue.get(value) ?? []).filter(
      (entry) => entry.folder === folder && entry.records[offset - entry.records[0].offset]?.value === value,
    );
  }

  private note(node: number, folder: string, entry: Entry, isDurable: boolean): void {
    const known = this.find(folder, entry) ?? this.add(folder, entry);
    const end = { lastIndex: entry.index, lastTerm: entry.term };

    known.writtenBy.add(node);

    if (isDurable) {
      known.flushedBy.add(node);
    } else if (compareEnds(end, this.furthestOn(node, folder)) > 0) {
      this.furthest.set(`${node} ${folder}`, end);
    }
  }

  private add(folder: string, entry: Entry): LedgerEntry {
    const added = {
      folder,
      index: entry.index,
      records: recordsOf(entry),
      size: entry.size,
      needsFlush: entry.flush,
      firstWrittenMs: this.cluster.clock.monotonicMs(),
      writtenBy: new Set<number>(),
      flushedBy: new Set<number>(),
    };

    this.byFolder.set(folder, (this.byFolder.get(folder) ?? new Map()).set(keyOf(entry), added));

    for (const { value } of added.records) {
      this.byValue.set(value, [...(this.byValue.get(value) ?? []), added]);
    }

    return added;
  }
}

/** The header's checksum covers the term and the payload, so with the index it tells entries apart. */
function keyOf({ index, header }: Entry): number {
  return index * 2 ** 32 + (header as Buffer).readUInt32LE(0);
}
