// Reads the records of a stopped node's replica straight from its segment files.

import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { decodeEntry, type Entry } from '../../src/storage/entry.js';
import { encodeSegmentHeader, SEGMENT_HEADER_BYTES } from '../../src/storage/segment-file.js';
import type { ReplicaFacts } from '../checker/history.js';
import { recordsOf } from '../sim/stored-log.js';

async function readSegment(path: string): Promise<{ baseOffset: number; entries: Entry[] }> {
  const bytes = await readFile(path);
  const baseIndex = Number(bytes.readBigUInt64LE(SEGMENT_HEADER_BYTES - 16));
  const baseOffset = Number(bytes.readBigUInt64LE(SEGMENT_HEADER_BYTES - 8));
  const entries: Entry[] = [];

  if (!encodeSegmentHeader(baseIndex, baseOffset).equals(bytes.subarray(0, SEGMENT_HEADER_BYTES))) {
    throw new Error(`${path} has a damaged header.`);
  }

  for (let position = SEGMENT_HEADER_BYTES; position < bytes.length;) {
    const decoded = decodeEntry(bytes, position);

    if (decoded.status !== 'whole') {
      throw new Error(`${path} is ${decoded.status} at byte ${position}.`);
    }

    entries.push(decoded.entry);
    position += decoded.entry.size;
  }

  return { baseOffset, entries };
}

/** Throws if a segment is not whole. */
export async function readStoredReplica(
  folder: string,
): Promise<Pick<ReplicaFacts, 'startOffset' | 'records'>> {
  const names = (await readdir(folder)).filter((name) => name.endsWith('.log')).toSorted();
  const segments = [];

  for (const name of names) {
    segments.push(await readSegment(join(folder, name)));
  }

  return {
    startOffset: segments[0]?.baseOffset ?? 0,
    records: segments.flatMap(({ entries }) => entries.flatMap(recordsOf)),
  };
}
