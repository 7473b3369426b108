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

export async function scanSegment(file: File, path: string, options: ScanOptions = {}): Promise<Scan> {
  const fileSize = await file.size();

  // More than our own header is read, because a newer version's may be longer and must still be recognised.
  let chunk = await file.read(0, Math.min(fileSize, SCAN_CHUNK_BYTES));
  let chunkStart = 0;

  const header = new NumberReader(decodeBlock(FORMAT, chunk, path), path);
  const index = emptyIndex({ position: SEGMENT_HEADER_BYTES, index: header.next(), offset: header.next() });
  const { summary } = index;

  if (!header.isDone) {
    throw damaged(path, 'its header is too long');
  }

  while (summary.size < fileSize && summary.lastIndex + 1 !== options.beforeIndex) {
    const decoded = decodeEntry(chunk, summary.size - chunkStart);

    if (decoded.status === 'damaged') {
      return { index, fault: decoded.cause };
    }

    if (decoded.status === 'short') {
      chunkStart = summary.size;
      chunk = await file.read(
        chunkStart,
        Math.min(Math.max(decoded.neededBytes, SCAN_CHUNK_BYTES), fileSize - chunkStart),
      );

      if (chunk.length < decoded.neededBytes) {
        return { index, fault: 'it ends in the middle of an entry', isCutShort: true };
      }
    } else if (canFollow(summary, decoded.entry)) {
      addToIndex(index, decoded.entry);
      options.onEntry?.(decoded.entry);
    } else {
      return { index, fault: `entry ${decoded.entry.index} is out of place` };
    }
  }

  return { index, fault: undefined };
}
