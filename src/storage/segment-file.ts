// The layout of a segment, and reading one from end to end.
//
//   segment = block( u64 base index, u64 base offset ), entry*

import { MIB } from '../base/units.js';
import type { File } from '../env/disk.js';
import { damaged, decodeBlock, encodeBlock, type Format, NumberReader, packNumbers } from './block.js';
import { decodeEntry, type Entry } from './entry.js';
import {
  addToIndex,
  canFollow,
  emptyIndex,
  SEGMENT_HEADER_BYTES,
  type SegmentIndex,
} from './segment-index.js';

const FORMAT: Format = { name: 'segment', magic: 'TWSG', version: 1 };
const SCAN_CHUNK_BYTES = MIB;

export { SEGMENT_HEADER_BYTES };

export function encodeSegmentHeader(baseIndex: number, baseOffset: number): Buffer {
  return encodeBlock(FORMAT, packNumbers([baseIndex, baseOffset]));
}

export interface ScanOptions {
  /** Default: scan to the end. */
  readonly beforeIndex?: number;
  readonly onEntry?: (entry: Entry) => void;
}

export interface Scan {
  /** Of the sound entries from the start. */
  readonly index: SegmentIndex;

  /** What is wrong with the bytes after those, if there are any. */
  readonly fault: string | undefined;

  /** The fault is only that the file ends early, as when a process is killed in the middle of a write. */
  readonly isCutShort?: boolean;
}

/** Reads a segment a chunk at a time, at its caller's pace. It is the scan of what it has returned so far. */
export class SegmentScanner implements Scan {
  fault: string | undefined;
  isCutShort = false;

  private chunkStart = 0;

  private constructor(
    private readonly file: File,
    private readonly fileSize: number,
    private chunk: Buffer,
    readonly index: SegmentIndex,
  ) {}

  /** Throws if the segment's header is damaged. */
  static async open(file: File, path: string): Promise<SegmentScanner> {
    const fileSize = await file.size();

    // More than our own header is read, because a newer version's may be longer and must still be recognised.
    const chunk = await file.read(0, Math.min(fileSize, SCAN_CHUNK_BYTES));
    const header = new NumberReader(decodeBlock(FORMAT, chunk, path), path);
    const index = emptyIndex({ position: SEGMENT_HEADER_BYTES, index: header.next(), offset: header.next() });

    if (!header.isDone) {
      throw damaged(path, 'its header is too long');
    }

    return new SegmentScanner(file, fileSize, chunk, index);
  }

  /** Yields the sound entries of each chunk, and ends at the first fault. */
  async *chunks(beforeIndex?: number): AsyncGenerator<Entry[]> {
    const { index, fileSize } = this;
    const { summary } = index;
    let entries: Entry[] = [];

    while (this.fault === undefined && summary.size < fileSize && summary.lastIndex + 1 !== beforeIndex) {
      const decoded = decodeEntry(this.chunk, summary.size - this.chunkStart);

      if (decoded.status === 'damaged') {
        this.fault = decoded.cause;
      } else if (decoded.status === 'short') {
        yield entries;
        entries = [];
        await this.readChunk(decoded.neededBytes);
      } else if (canFollow(summary, decoded.entry)) {
        addToIndex(index, decoded.entry);
        entries.push(decoded.entry);
      } else {
        this.fault = `entry ${decoded.entry.index} is out of place`;
      }
    }

    yield entries;
  }

  private async readChunk(neededBytes: number): Promise<void> {
    const start = this.index.summary.size;
    const length = Math.min(Math.max(neededBytes, SCAN_CHUNK_BYTES), this.fileSize - start);

    this.chunk = await this.file.read(start, length);
    this.chunkStart = start;

    if (this.chunk.length < neededBytes) {
      this.fault = 'it ends in the middle of an entry';
      this.isCutShort = true;
    }
  }
}

export async function scanSegment(file: File, path: string, options: ScanOptions = {}): Promise<Scan> {
  const scanner = await SegmentScanner.open(file, path);

  for await (const entries of scanner.chunks(options.beforeIndex)) {
    entries.forEach((entry) => options.onEntry?.(entry));
  }

  // Not the scanner itself, which would keep its last chunk alive.
  return { index: scanner.index, fault: scanner.fault, isCutShort: scanner.isCutShort };
}
