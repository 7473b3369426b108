// Finds the records that a compaction keeps, in time that grows with their number and in memory that hardly does.
//
//   1. Each record's note is dealt into a bucket by the hash of its key.
//   2. A bucket is small enough to be gone through with a table. Each key's last offset is dealt into a window of offsets.
//   3. A window is small enough to be held as one bit for each offset, while its records are copied.

import { crc32 } from 'node:zlib';
import { murmur2 } from '../../record/partitioner.js';
import { endOfNote, LatestNotes, MAX_NOTE_BYTES, nameOf, writeNote } from './notes.js';
import { type Spill, SpillList } from './spill.js';

const BUCKETS = 256;

/** Of an offset's place in its window. */
const PLACE_BYTES = 3;

export interface SurvivorLimits {
  /** A bucket with more keys is gone through several times, for a share of them each. */
  readonly keysAtOnce: number;
  readonly offsetsPerWindow: number;
}

const LIMITS: SurvivorLimits = { keysAtOnce: 2 ** 18, offsetsPerWindow: 2 ** (8 * PLACE_BYTES) };

export class Survivors {
  private readonly buckets = Array.from({ length: BUCKETS }, () => new SpillList());

  /** By their first offsets. */
  private readonly windows = new Map<number, SpillList>();
  private lastKeptOffset = 0;

  /** A bit is set for each offset that survives. */
  private loaded = { start: 0, end: 0, bits: new Uint8Array() };

  constructor(
    private readonly spill: Spill,

    /** Awaited between pieces of work. */
    private readonly pause: () => Promise<void>,
    private readonly limits = LIMITS,
  ) {}

  /** In order of offset. The record survives unless a later one has its key. */
  note(key: Uint8Array, offset: number): void {
    const name = nameOf(key);
    const bucket = this.buckets[(murmur2(name) >>> 8) % BUCKETS] as SpillList;

    this.spill.makeRoom(bucket, MAX_NOTE_BYTES);
    bucket.filled = writeNote(bucket.open, bucket.filled, offset, key, name);
  }

  /** In any order. The record survives. */
  keep(offset: number): void {
    const place = offset % this.limits.offsetsPerWindow;
    const window = this.windows.get(offset - place) ?? this.addWindow(offset - place);

    this.spill.makeRoom(window, PLACE_BYTES);
    window.filled = window.open.writeUIntLE(place, window.filled, PLACE_BYTES);
    this.lastKeptOffset = Math.max(this.lastKeptOffset, offset);
  }

  /** For when all has been noted. */
  async judge(): Promise<void> {
    // The folder's name is random.
    const latest = new LatestNotes(crc32(this.spill.folder));

    await this.spill.write();

    for (const bucket of this.buckets.splice(0).filter(({ open }) => open.length > 0)) {
      // A bucket may be large only because one key has many records, so it is shared out only if it must be.
      for (let shareCount = 1; !(await this.judgeBucket(bucket, shareCount, latest));) {
        shareCount *= 2;
      }
    }
  }

  /** Whether `has` must await `load` for this offset. They are asked about in order. */
  isUnloaded(offset: number): boolean {
    return offset >= this.loaded.end;
  }

  async load(offset: number): Promise<void> {
    const { offsetsPerWindow } = this.limits;
    const start = offset - (offset % offsetsPerWindow);
    const placeCount = Math.min(Math.max(this.lastKeptOffset + 1 - start, 0), offsetsPerWindow);
    const bits = new Uint8Array(Math.ceil(placeCount / 8));

    for await (const chunk of this.spill.read(this.windows.get(start) ?? new SpillList())) {
      for (let position = 0; position < chunk.length; position += PLACE_BYTES) {
        const place = chunk.readUIntLE(position, PLACE_BYTES);

        bits[place >>> 3] = (bits[place >>> 3] as number) | (1 << (place & 7));
      }
    }

    this.loaded = { start, end: start + offsetsPerWindow, bits };
  }

  has(offset: number): boolean {
    const place = offset - this.loaded.start;

    return ((this.loaded.bits[place >>> 3] ?? 0) & (1 << (place & 7))) !== 0;
  }

  private addWindow(start: number): SpillList {
    const window = new SpillList();

    this.windows.set(start, window);

    return window;
  }

  /** Returns false if a share has too many keys. */
  private async judgeBucket(bucket: SpillList, shareCount: number, latest: LatestNotes): Promise<boolean> {
    for (let share = 0; share < shareCount; share += 1) {
      latest.clear();

      for await (const chunk of this.spill.read(bucket)) {
        for (let position = 0; position < chunk.length; position = endOfNote(chunk, position)) {
          if (shareCount === 1 || latest.hashOf(chunk, position) % shareCount === share) {
            latest.add(chunk, position);
          }
        }

        await this.pause();

        if (latest.size > this.limits.keysAtOnce) {
          return false;
        }
      }

      for (const offset of latest.offsets()) {
        this.keep(offset);
      }

      await this.spill.write();
    }

    return true;
  }
}
