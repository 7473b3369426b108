// Finds the records that a later one with the same key has superseded, in time that grows with their number and in memory
// that is bounded. Keys are dealt into buckets by a hash, and the buckets spill into a file. Each is then small enough to
// be gone through with a table.

import { crc32 } from 'node:zlib';
import { KIB } from '../../base/units.js';
import type { Disk, File } from '../../env/disk.js';
import { murmur2 } from '../../record/partitioner.js';
import { damaged } from '../../storage/block.js';
import { endOfNote, LatestNotes, MAX_NOTE_BYTES, nameOf, offsetOfNote, writeNote } from './notes.js';

const BUCKETS = 256;
const CHUNK_BYTES = 32 * KIB;

export interface SurvivorLimits {
  /** A bucket with more notes is gone through several times, for a share of its keys each. */
  readonly keysAtOnce: number;

  /** One bit is kept for each of this many offsets. The buckets are read again for the next as many. */
  readonly offsetsAtOnce: number;
}

const LIMITS: SurvivorLimits = { keysAtOnce: 2 ** 18, offsetsAtOnce: 2 ** 28 };

interface Bucket {
  open: Buffer;
  filled: number;
  noteCount: number;

  /** Three numbers for each chunk in the file: its position, its length and its checksum. */
  readonly spilled: number[];
}

export class Survivors {
  private readonly buckets: Bucket[] = Array.from({ length: BUCKETS }, () => ({
    open: Buffer.alloc(0),
    filled: 0,
    noteCount: 0,
    spilled: [],
  }));
  private unwritten: Buffer[] = [];
  private spilledBytes = 0;
  private writtenBytes = 0;
  private file: File | undefined;
  private lastOffset = 0;

  /** A bit is set for each superseded offset from `start` on. */
  private verdicts = { start: 0, end: 0, bits: new Uint8Array() };

  constructor(
    private readonly disk: Disk,

    /** It is made if it is needed, and removed by `close`. */
    private readonly folder: string,

    /** Awaited between pieces of work. */
    private readonly pause: () => Promise<void>,
    private readonly limits = LIMITS,
  ) {}

  /** In order of offset. Await `spill` after every megabyte or so of records. */
  note(key: Uint8Array, offset: number): void {
    const name = nameOf(key);
    const bucket = this.buckets[(murmur2(name) >>> 8) % BUCKETS] as Bucket;

    if (bucket.filled + MAX_NOTE_BYTES > bucket.open.length) {
      this.makeRoom(bucket);
    }

    bucket.filled = writeNote(bucket.open, bucket.filled, offset, key, name);
    bucket.noteCount += 1;
    this.lastOffset = offset;
  }

  async spill(): Promise<void> {
    const chunks = this.unwritten;

    if (chunks.length > 0) {
      this.unwritten = [];

      if (this.file === undefined) {
        await this.disk.makeDirectory(this.folder);
        this.file = await this.disk.create(this.path);
      }

      await this.file.write(this.writtenBytes, chunks);
      this.writtenBytes = this.spilledBytes;
    }
  }

  /** Whether `isSuperseded` must await `judgeFrom` for this offset. */
  isUnjudged(offset: number): boolean {
    return offset >= this.verdicts.end;
  }

  isSuperseded(offset: number): boolean {
    const place = offset - this.verdicts.start;

    return ((this.verdicts.bits[place >>> 3] ?? 0) & (1 << (place & 7))) !== 0;
  }

  /** For when all has been noted. */
  async judgeFrom(start: number): Promise<void> {
    const { offsetsAtOnce } = this.limits;
    const bits = new Uint8Array(Math.ceil(Math.min(Math.max(this.lastOffset - start, 0), offsetsAtOnce) / 8));

    // The folder's name is random.
    const latest = new LatestNotes(crc32(this.folder));

    this.verdicts = { start, end: start + offsetsAtOnce, bits };
    await this.spill();

    for (const bucket of this.buckets.filter(({ noteCount }) => noteCount > 1)) {
      // A bucket may be large only because one key has many records, so it is shared out only if it must be.
      for (let shareCount = 1; !(await this.judgeBucket(bucket, shareCount, latest));) {
        shareCount *= 2;
      }
    }
  }

  async close(): Promise<void> {
    if (this.spilledBytes > 0) {
      await this.file?.close();
      await this.disk.remove(this.folder);
    }
  }

  private get path(): string {
    return `${this.folder}/notes`;
  }

  /** A bucket grows to a chunk, so that a small log needs neither much memory nor the file. */
  private makeRoom(bucket: Bucket): void {
    const used = bucket.open.subarray(0, bucket.filled);

    if (bucket.open.length < CHUNK_BYTES) {
      bucket.open = Buffer.concat([used], Math.max(4 * bucket.open.length, CHUNK_BYTES / 64));
    } else {
      bucket.spilled.push(this.spilledBytes, used.length, crc32(used));
      this.unwritten.push(Buffer.from(used));
      this.spilledBytes += used.length;
      bucket.filled = 0;
    }
  }

  /** Returns false if a share has too many keys. */
  private async judgeBucket(bucket: Bucket, shareCount: number, latest: LatestNotes): Promise<boolean> {
    for (let share = 0; share < shareCount; share += 1) {
      latest.clear();

      for await (const chunk of this.chunksOf(bucket)) {
        this.judgeChunk(chunk, latest, share, shareCount);
        await this.pause();

        if (latest.size > this.limits.keysAtOnce) {
          return false;
        }
      }

      for (const offset of latest.offsets()) {
        this.setSuperseded(offset, false);
      }
    }

    return true;
  }

  /** Every note counts as superseded until its key's latest is known, so the bits are mostly set in their order. */
  private judgeChunk(chunk: Buffer, latest: LatestNotes, share: number, shareCount: number): void {
    for (let position = 0; position < chunk.length; position = endOfNote(chunk, position)) {
      const offset = offsetOfNote(chunk, position);

      if (
        offset >= this.verdicts.start &&
        (shareCount === 1 || latest.hashOf(chunk, position) % shareCount === share)
      ) {
        latest.add(chunk, position);
        this.setSuperseded(offset, true);
      }
    }
  }

  private setSuperseded(offset: number, isSuperseded: boolean): void {
    const { start, bits } = this.verdicts;
    const place = offset - start;

    if (place < 8 * bits.length) {
      const others = (bits[place >>> 3] as number) & ~(1 << (place & 7));

      bits[place >>> 3] = others | (Number(isSuperseded) << (place & 7));
    }
  }

  private async *chunksOf({ spilled, open, filled }: Bucket): AsyncGenerator<Buffer> {
    for (let at = 0; at < spilled.length; at += 3) {
      const [position = 0, length = 0, checksum] = spilled.slice(at, at + 3);
      const chunk = await this.file?.read(position, length);

      if (chunk === undefined || crc32(chunk) !== checksum) {
        throw damaged(this.path, `it fails its checksum at byte ${position}`);
      }

      yield chunk;
    }

    yield open.subarray(0, filled);
  }
}
