// What a walk through a log yields, and the steps that its segments share with its attachments.

import { messageOf } from '../base/error.js';
import type { Disk } from '../env/disk.js';
import type { Checkpoint } from '../storage/checkpoint.js';
import type { Entry } from '../storage/entry.js';
import { readFile } from '../storage/files.js';
import type { SegmentScanner } from '../storage/segment-file.js';
import { encodeIndex, type SegmentIndex } from '../storage/segment-index.js';
import { type Contents, contentsOf, type EntrySource } from './entry-contents.js';
import type { Finding, FindingKind } from './finding.js';

export interface EntryItem {
  readonly type: 'entry';
  readonly source: EntrySource;
  readonly entry: Entry;
  readonly contents: Contents;
  readonly file: string;
  readonly byte: number;
}

export type LogItem =
  | EntryItem
  | { readonly type: 'checkpoint'; readonly checkpoint: Checkpoint }
  | { readonly type: 'finding'; readonly finding: Finding };

export type Walk<Result = void> = AsyncGenerator<LogItem, Result>;

export function found(kind: FindingKind, file: string, byte: number | null, message: string): LogItem {
  return { type: 'finding', finding: { kind, file, byte, message } };
}

export async function* walkEntries(scanner: SegmentScanner, file: string, source: EntrySource): Walk {
  let byte = scanner.index.summary.size;

  for await (const entries of scanner.chunks()) {
    for (const entry of entries) {
      const contents = await contentsOf(entry, source).catch(messageOf);

      yield typeof contents === 'string'
        ? found('damage', file, byte, `entry ${entry.index}: ${contents}`)
        : { type: 'entry', source, entry, contents, file, byte };
      byte += entry.size;
    }
  }
}

/** Compares the stored index with the one that a scan has made. */
export async function* checkIndex(disk: Disk, file: string, index: SegmentIndex): Walk {
  const expected = encodeIndex(index);
  const stored = await readFile(disk, file).catch(() => undefined);

  if (stored === undefined) {
    yield found('rebuildable-index', file, null, 'it is missing or unreadable; the node will rebuild it');
  } else if (!stored.equals(expected)) {
    const differing = expected.findIndex((byte, position) => byte !== stored[position]);
    const byte = differing < 0 ? expected.length : differing;

    yield found('rebuildable-index', file, byte, 'it does not match its segment, and can be rebuilt');
  }
}
