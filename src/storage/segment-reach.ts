// Finds how far a damaged segment once reached, by the entry headers that still pass their checksum.

import type { LogEnd } from '../base/log-end.js';
import { MIB } from '../base/units.js';
import type { File } from '../env/disk.js';
import { ENTRY_HEADER_BYTES, peekEntry } from './entry.js';

const CHUNK_BYTES = MIB;

/** `before` is where the log ended before this segment. An entry counts if all its bytes are there, right or wrong. */
export async function reachOfSegment(file: File, before: LogEnd): Promise<LogEnd> {
  const size = await file.size();
  let reach = before;
  let reachPosition = 0;
  let chunk: Buffer = Buffer.alloc(0);
  let chunkStart = 0;

  for (let position = 0; position + ENTRY_HEADER_BYTES <= size;) {
    if (position + ENTRY_HEADER_BYTES > chunkStart + chunk.length) {
      chunkStart = position;
      chunk = await file.read(position, Math.min(CHUNK_BYTES, size - position));
    }

    const entry = peekEntry(chunk, position - chunkStart);

    // A user's record may hold bytes that look like a header, so the index must fit the bytes that were passed over.
    const mostEntries = 1 + (position - reachPosition) / ENTRY_HEADER_BYTES;
    const fits =
      entry !== undefined && entry.index > reach.lastIndex && entry.index <= reach.lastIndex + mostEntries;

    if (fits && position + entry.size <= size) {
      reach = { lastIndex: entry.index, lastTerm: entry.term };
      position += entry.size;
      reachPosition = position;
    } else {
      position += 1;
    }
  }

  return reach;
}
