// A file that belongs to a log's oldest checkpoint, for state that is too large to be in it. It is laid out as a segment,
// with entries that count from 1, and never changes once it is written. Each has a folder of its own in the log's:
//
//   archive-ID/   the records that compaction has kept from before the log's start
//   table-ID/     the rows of the partition's table
//   spill-ID/     no attachment, but the notes of a compaction that is under way

import { assert } from '../base/assert.js';
import { MIB } from '../base/units.js';
import type { Disk } from '../env/disk.js';
import { damaged, isDamage } from './block.js';
import type { AttachmentKind, AttachmentRef } from './checkpoint.js';
import { createEntry, type Draft, type Entry, sizeOf } from './entry.js';
import { readFile } from './files.js';
import { LogFolder } from './log-folder.js';
import type { StorageResources } from './resources.js';
import { Segment, targetOf } from './segment.js';
import { scanSegment } from './segment-file.js';
import { decodeIndex, type SegmentIndex } from './segment-index.js';

const FOLDER_NAME = /^(archive|table|spill)-\d+$/;

/** One long fsync at the end would hold up those of the node's writes. */
const SYNC_INTERVAL_BYTES = 8 * MIB;

export type Attachments = Readonly<Partial<Record<AttachmentKind, Attachment | undefined>>>;

export function attachmentName({ kind, id }: { kind: AttachmentKind | 'spill'; id: number }): string {
  return `${kind}-${id}`;
}

export function refsOf(attachments: Attachments): AttachmentRef[] {
  return Object.values(attachments).flatMap((attachment) => attachment?.ref ?? []);
}

export function byKind(attachments: readonly Attachment[]): Attachments {
  return Object.fromEntries(attachments.map((attachment) => [attachment.ref.kind, attachment]));
}

/** The names of the folders in a log's that hold attachments, whole or not. */
export async function listAttachments(disk: Disk, logPath: string): Promise<string[]> {
  return (await disk.list(logPath)).filter((name) => FOLDER_NAME.test(name));
}

/** Reads all of one, and throws if any of it is missing or damaged. */
export async function scanAttachment(disk: Disk, logPath: string, ref: AttachmentRef): Promise<SegmentIndex> {
  const folder = new LogFolder(disk, `${logPath}/${attachmentName(ref)}`);
  const path = folder.pathOf(1, 'log');

  if (!(await folder.list()).some(({ kind }) => kind === 'log')) {
    throw damaged(path, 'it is missing');
  }

  const file = await disk.open(path);
  const { index, fault } = await scanSegment(file, path).finally(() => file.close());

  if (fault !== undefined || index.summary.size !== ref.size) {
    throw damaged(path, `${fault ?? 'it ends early'} at byte ${index.summary.size}`);
  }

  return index;
}

/** Nothing if the index is missing, is damaged or does not fit its file. */
async function storedIndex(
  disk: Disk,
  folder: LogFolder,
  ref: AttachmentRef,
): Promise<SegmentIndex | undefined> {
  const path = folder.pathOf(1, 'index');
  const kinds = (await folder.list()).map(({ kind }) => kind);

  if (!kinds.includes('index') || !kinds.includes('log')) {
    return undefined;
  }

  const file = await disk.open(folder.pathOf(1, 'log'));
  const size = await file.size().finally(() => file.close());

  try {
    const index = decodeIndex(await readFile(disk, path), path);

    return index.summary.size === size && size === ref.size ? index : undefined;
  } catch (error) {
    return isDamage(error) ? undefined : Promise.reject(error);
  }
}

export class Attachment {
  constructor(
    private readonly disk: Disk,
    private readonly path: string,
    readonly ref: AttachmentRef,
    readonly segment: Segment,
  ) {}

  static async open(resources: StorageResources, logPath: string, ref: AttachmentRef): Promise<Attachment> {
    const { disk } = resources;
    const folder = new LogFolder(disk, `${logPath}/${attachmentName(ref)}`);
    const index = (await storedIndex(disk, folder, ref)) ?? (await scanAttachment(disk, logPath, ref));

    return new Attachment(disk, folder.path, ref, new Segment(resources, folder, index, 'closed'));
  }

  get lastIndex(): number {
    return this.segment.summary.lastIndex;
  }

  /** About `maxBytes` of entries from this one on. A reader of them all has checked every byte of the file. */
  async read(index: number, maxBytes: number): Promise<Entry[]> {
    if (index === 1) {
      await this.segment.verifyStart();
    }

    return this.segment.read(targetOf({ index }), this.lastIndex, maxBytes);
  }

  async remove(): Promise<void> {
    await this.segment.retire();
    await this.disk.remove(this.path);
  }
}

export class AttachmentWriter {
  private unsyncedBytes = 0;

  private constructor(
    private readonly disk: Disk,
    private readonly folder: LogFolder,
    private readonly name: Omit<AttachmentRef, 'size'>,
    private readonly segment: Segment,
  ) {}

  /** Makes an attachment of what `fill` appends. If that fails, nothing is left. */
  static async write(
    resources: StorageResources,
    logPath: string,
    start: Omit<AttachmentRef, 'size'>,
    fill: (writer: AttachmentWriter) => Promise<void>,
  ): Promise<Attachment> {
    const { disk } = resources;
    const folder = new LogFolder(disk, `${logPath}/${attachmentName(start)}`);
    const segment = Segment.empty(resources, folder, 1, start.baseOffset);

    try {
      await folder.make();
      await folder.createSegment(1, start.baseOffset);

      const writer = new AttachmentWriter(disk, folder, start, segment);

      await fill(writer);

      return await writer.finish();
    } catch (error) {
      await segment.retire();
      await disk.remove(folder.path);
      throw error;
    }
  }

  get size(): number {
    return this.segment.summary.size;
  }

  get nextIndex(): number {
    return this.segment.summary.lastIndex + 1;
  }

  add(drafts: readonly (Draft & { readonly term: number })[]): Promise<void> {
    return this.append(drafts.map((draft, place) => createEntry(this.nextIndex + place, draft.term, draft)));
  }

  async append(entries: readonly Entry[]): Promise<void> {
    await this.segment.append(entries, () => {});
    this.unsyncedBytes += sizeOf(entries);

    if (this.unsyncedBytes >= SYNC_INTERVAL_BYTES) {
      this.unsyncedBytes = 0;
      await this.segment.sync();
    }
  }

  private async finish(): Promise<Attachment> {
    const { disk, folder, name, segment, size } = this;

    assert(!segment.isEmpty, 'an attachment has an entry');
    await segment.sync();
    await segment.close();

    return new Attachment(disk, folder.path, { ...name, size }, segment);
  }
}
