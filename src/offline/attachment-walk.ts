// Reads the attachments of a log's oldest checkpoint, and tells them from the folders that a node would remove.

import type { Disk, File } from '../env/disk.js';
import { decodeSummary } from '../partition/compaction/archive.js';
import { attachmentName, listAttachments } from '../storage/attachment.js';
import type { AttachmentKind, AttachmentRef, Checkpoint } from '../storage/checkpoint.js';
import type { Entry } from '../storage/entry.js';
import { LogFolder } from '../storage/log-folder.js';
import { SegmentScanner } from '../storage/segment-file.js';
import type { SegmentIndex } from '../storage/segment-index.js';
import { findingOf } from './finding.js';
import { checkIndex, found, type Walk, walkEntries } from './segment-walk.js';

/** What the checkpoint says of an attachment. */
interface Expected extends AttachmentRef {
  readonly logStartOffset: number;
}

function misfitOf({ points, summary }: SegmentIndex, expected: Expected): string | undefined {
  if (points[0]?.index !== 1 || points[0].offset !== expected.baseOffset) {
    return 'it is not the file that its checkpoint names';
  }

  if (summary.size !== expected.size) {
    return `it has ${summary.size} bytes, and its checkpoint says ${expected.size}`;
  }

  return expected.kind === 'archive' && summary.endOffset !== expected.logStartOffset
    ? `it ends at offset ${summary.endOffset}, and its log starts at ${expected.logStartOffset}`
    : undefined;
}

/** Returns what is wrong with an archive's summary, unless damage before it has been reported. */
async function* walkAndSum(entries: Walk): Walk<string | undefined> {
  let recordCount = 0;
  let last: Entry | undefined;
  let isWhole = true;

  for await (const item of entries) {
    if (item.type === 'entry') {
      recordCount += item.contents.recordCount;
      last = item.entry;
    } else {
      isWhole = false;
    }

    yield item;
  }

  return !isWhole || (last?.kind === 'command' && decodeSummary(last).recordCount === recordCount)
    ? undefined
    : `it does not end with a summary of its ${recordCount} records`;
}

async function* walkAttachment(disk: Disk, path: string, kind: AttachmentKind, expected?: Expected): Walk {
  const folder = new LogFolder(disk, path);
  const file = folder.pathOf(1, 'log');
  let handle: File | undefined;

  try {
    if (!(await folder.list()).some((listed) => listed.kind === 'log')) {
      yield found('damage', file, null, 'it is missing');

      return;
    }

    handle = await disk.open(file);

    const scanner = await SegmentScanner.open(handle, file);
    const entries = walkEntries(scanner, file, kind);
    const ofSummary = yield* kind === 'archive' ? walkAndSum(entries) : entries;
    const fault = scanner.fault ?? (expected && misfitOf(scanner.index, expected)) ?? ofSummary;

    if (typeof fault === 'string') {
      yield found('damage', file, scanner.index.summary.size, fault);
    } else {
      yield* checkIndex(disk, folder.pathOf(1, 'index'), scanner.index);
    }
  } catch (error) {
    yield { type: 'finding', finding: findingOf(file, error) };
  } finally {
    await handle?.close();
  }
}

/** With the checkpoint lost, nothing says which folders count. All are read, as an archive may be most of a topic. */
async function* walkUnnamed(disk: Disk, logPath: string): Walk {
  for (const name of await listAttachments(disk, logPath)) {
    const [kind] = name.split('-');

    if (kind === 'archive' || kind === 'table') {
      yield* walkAttachment(disk, `${logPath}/${name}`, kind);
    }
  }
}

export async function* walkAttachments(disk: Disk, logPath: string, oldest: Checkpoint | undefined): Walk {
  if (oldest === undefined) {
    return yield* walkUnnamed(disk, logPath);
  }

  const { attachments: refs = [], endOffset: logStartOffset } = oldest;

  for (const name of await listAttachments(disk, logPath)) {
    if (!refs.some((ref) => attachmentName(ref) === name)) {
      yield found(
        'leftover',
        `${logPath}/${name}`,
        null,
        'the log does not use it, and the node will remove it',
      );
    }
  }

  for (const ref of refs) {
    yield* walkAttachment(disk, `${logPath}/${attachmentName(ref)}`, ref.kind, { ...ref, logStartOffset });
  }
}
