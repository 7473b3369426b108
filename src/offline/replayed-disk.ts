// A data directory as a starting node would see it, with the journal's extents in their segments. Nothing is written.

import { folderOf } from '../broker/replicas/replica-folders.js';
import type { Disk, File } from '../env/disk.js';
import { readFile } from '../storage/files.js';
import { decodeJournal, entriesOf, type Extent } from '../storage/journal/format.js';
import { listJournalFiles } from '../storage/journal/journal.js';
import { bySegment } from '../storage/journal/replay.js';
import { type Finding, findingOf } from './finding.js';

/** What a harmed journal file has cost shows in the logs, which then end before their flush marks. */
export async function replayedDisk(disk: Disk): Promise<{ disk: Disk; findings: Finding[] }> {
  const extents: Extent[][] = [];
  const findings: Finding[] = [];

  for (const file of await listJournalFiles(disk)) {
    try {
      extents.push(decodeJournal(await readFile(disk, file), file).extents);
    } catch (error) {
      // A node that runs may have drained it meanwhile.
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT') {
        findings.push(findingOf(file, error));
      }
    }
  }

  const segments = bySegment(disk, extents.flat(), folderOf);

  return {
    disk: { ...disk, open: async (path) => withExtents(await disk.open(path), segments.get(path)) },
    findings,
  };
}

function withExtents(file: File, extents: readonly Extent[] | undefined): File {
  if (extents === undefined) {
    return file;
  }

  const end = extents.reduce(
    (most, { position, bytes }) => Math.max(most, position + entriesOf(bytes).length),
    0,
  );
  const size = async (): Promise<number> => Math.max(await file.size(), end);

  async function read(from: number, length: number): Promise<Buffer> {
    const stored = await file.read(from, length);
    const whole = Buffer.concat([stored], Math.max(stored.length, Math.min(length, end - from)));

    for (const { position, bytes } of extents ?? []) {
      const entries = entriesOf(bytes);

      if (position < from + whole.length && position + entries.length > from) {
        entries.copy(whole, Math.max(position - from, 0), Math.max(from - position, 0));
      }
    }

    return whole;
  }

  return { ...file, size, read };
}
