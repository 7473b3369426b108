// Where the records of an archived batch lie among its offsets, and when they were appended. Compaction joins what is
// left of many batches into one, and each record must keep both.
//
//   runs = ( offsets since the run before, count, zigzag of the time since the run before )*, each a varint

import { WireReader, writeVarint } from './wire.js';

const MAX_RUN_BYTES = 3 * 8;

/** Consecutive records that were appended together. */
export interface Run {
  /** Of the first, from the batch's first offset. */
  readonly offsetDelta: number;
  readonly count: number;
  readonly appendTimeMs: number;
}

export function encodeRuns(runs: readonly Run[]): Buffer {
  const bytes = Buffer.allocUnsafe(runs.length * MAX_RUN_BYTES);
  let position = 0;
  let end = 0;
  let timeMs = 0;

  for (const { offsetDelta, count, appendTimeMs } of runs) {
    const stepMs = appendTimeMs - timeMs;

    position = writeVarint(bytes, position, offsetDelta - end);
    position = writeVarint(bytes, position, count);
    position = writeVarint(bytes, position, stepMs < 0 ? -2 * stepMs - 1 : 2 * stepMs);
    end = offsetDelta + count;
    timeMs = appendTimeMs;
  }

  return bytes.subarray(0, position);
}

export function decodeRuns(bytes: Uint8Array): Run[] {
  const reader = new WireReader(bytes);
  const runs: Run[] = [];

  for (let end = 0, appendTimeMs = 0; reader.position < bytes.length;) {
    const offsetDelta = end + reader.uint32(bytes.length);
    const count = reader.uint32(bytes.length);
    const zigzag = reader.int64(bytes.length);

    appendTimeMs += zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
    end = offsetDelta + count;
    runs.push({ offsetDelta, count, appendTimeMs });
  }

  return runs;
}
