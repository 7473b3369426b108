// Copies a journal's extents into their segments, for logs that did not get to write them. It may be repeated, and
// after a failed fsync that is what makes the pages dirty again.

import type { GroupId } from '../../base/ids.js';
import { Limiter } from '../../base/scheduling.js';
import type { Disk } from '../../env/disk.js';
import { LogFolder } from '../log-folder.js';
import { entriesOf, type Extent } from './format.js';

const CONCURRENT_SEGMENTS = 8;

/** By the path of their segment, each segment's in the order given. */
export function bySegment(
  disk: Disk,
  extents: readonly Extent[],
  folderOf: (group: GroupId) => string,
): Map<string, Extent[]> {
  const segments = new Map<string, Extent[]>();

  for (const extent of extents) {
    const path = new LogFolder(disk, folderOf(extent.group)).pathOf(extent.baseIndex, 'log');
    const own = segments.get(path) ?? [];

    own.push(extent);
    segments.set(path, own);
  }

  return segments;
}

/** Resolves with the extents that could not be made durable, and one reason. */
export async function replay(
  disk: Disk,
  segments: Map<string, Extent[]>,
): Promise<{ left: Extent[]; error?: unknown }> {
  const limiter = new Limiter(CONCURRENT_SEGMENTS);
  const left: Extent[][] = [];
  let error: unknown;

  await Promise.all(
    [...segments].map(([path, extents]) =>
      limiter
        .run(() => replayInto(disk, path, extents))
        .catch((cause: NodeJS.ErrnoException) => {
          // Retention or a delete has removed the segment. If anything else has, recovery finds it missing.
          if (cause.code !== 'ENOENT') {
            left.push(extents);
            error = cause;
          }
        }),
    ),
  );

  return { left: left.flat(), error };
}

async function replayInto(disk: Disk, path: string, extents: readonly Extent[]): Promise<void> {
  const file = await disk.open(path);
  const runs: { position: number; end: number; chunks: Buffer[] }[] = [];

  for (const { position, bytes } of extents) {
    const entries = entriesOf(bytes);
    const run = runs.at(-1);

    if (run?.end === position) {
      run.chunks.push(entries);
      run.end += entries.length;
    } else {
      runs.push({ position, end: position + entries.length, chunks: [entries] });
    }
  }

  try {
    for (const { position, chunks } of runs) {
      await file.write(position, chunks);
    }

    await file.sync();
  } finally {
    await file.close();
  }
}
