// Appends to one journal file. All that gathers in a turn, or while a write is under way, shares one flushed write.

import { totalLength } from '../../base/bytes.js';
import { Coalescer } from '../../base/scheduling.js';
import { Slabs } from '../../base/slab.js';
import { KIB } from '../../base/units.js';
import type { Disk, File } from '../../env/disk.js';
import { type Entry, sizeOf } from '../entry.js';
import {
  type Destination,
  encodeExtent,
  entriesOf,
  EXTENT_HEADER_BYTES,
  JOURNAL_FOLDER,
  JOURNAL_HEADER,
  seedOf,
} from './format.js';

/** A small write that lengthens the file adds these. The next ones then flush their data alone, and no new size. */
const PADDING = Buffer.alloc(256 * KIB);
const MAX_PADDED_WRITE_BYTES = 32 * KIB;

export class JournalWriter {
  /** Of all that has been added, written or not. */
  size = JOURNAL_HEADER.length;
  failure: { error: unknown } | undefined;

  private readonly seed: number;
  private readonly slabs = new Slabs(256 * KIB);
  private readonly turns = new Coalescer(() => this.writeGathered());
  private gathered: Buffer[] = [JOURNAL_HEADER];
  private gatheredFlush: Promise<void> | undefined;
  private file: File | undefined;
  private writtenSize = 0;
  private paddedSize = 0;

  /** Nothing is written here before `previous` has ended, nor at all if that fails, so no log gets a gap. */
  constructor(
    private readonly disk: Disk,
    readonly path: string,
    private readonly previous: Promise<void> | undefined,
  ) {
    this.seed = seedOf(path);
  }

  /** Returns the journal's own copy of the entries. */
  add(place: Destination, entries: readonly Entry[]): Buffer {
    const extent = this.slabs.take(EXTENT_HEADER_BYTES + sizeOf(entries));

    encodeExtent(extent, this.seed, place, entries);
    this.gathered.push(extent);
    this.size += extent.length;

    return entriesOf(extent);
  }

  /** Resolves once all that has been added is durable. After one failure, it always fails. */
  flush(): Promise<void> {
    return (this.gatheredFlush ??= this.turns.run());
  }

  async close(): Promise<void> {
    await this.flush().catch(() => {});
    await this.file?.close().catch(() => {});
  }

  private async writeGathered(): Promise<void> {
    try {
      // The wait also lets the other logs of this turn join.
      const file = await (this.failure
        ? Promise.reject(this.failure.error as Error)
        : (this.file ?? this.create()));
      const chunks = this.gathered;
      const position = this.writtenSize;
      const bytes = totalLength(chunks);

      this.gathered = [];
      this.gatheredFlush = undefined;
      this.writtenSize += bytes;

      if (this.writtenSize > this.paddedSize && bytes <= MAX_PADDED_WRITE_BYTES) {
        chunks.push(PADDING);
        this.paddedSize = this.writtenSize + PADDING.length;
      }

      if (bytes > 0) {
        await file.write(position, chunks);
      }
    } catch (error) {
      this.failure ??= { error };
      throw error;
    }
  }

  private async create(): Promise<File> {
    await this.previous;
    this.file = await this.disk.createFlushing(this.path);
    await this.disk.syncDirectory(JOURNAL_FOLDER);

    return this.file;
  }
}
