// Opens a log as a crash may have left it. It finishes an interrupted install or removal, cuts a torn tail and
// rebuilds missing indexes. It reads in full only the segments from the newest checkpoint on.

import { present } from '../base/assert.js';
import { MIB } from '../base/units.js';
import type { Disk, File } from '../env/disk.js';
import type { Logger } from '../env/logger.js';
import { Attachment, attachmentName, type Attachments, byKind, listAttachments } from './attachment.js';
import { damaged, isDamage } from './block.js';
import { readFile, replaceFile } from './files.js';
import type { Checkpoint } from './checkpoint.js';
import type { Entry } from './entry.js';
import { type LogFile, LogFolder } from './log-folder.js';
import type { StorageResources } from './resources.js';
import { Segment } from './segment.js';
import { scanSegment } from './segment-file.js';
import { decodeIndex, encodeIndex, type SegmentIndex } from './segment-index.js';

export interface RecoveryOptions {
  readonly path: string;
  readonly logger: Logger;

  /** What the log starts from if it does not exist yet. */
  readonly initial: Checkpoint;

  /** Entries up to here were flushed, so a fault among them is damage and not a torn tail. */
  readonly flushedIndex: number;

  /** Reads every segment and checkpoint, and not only those that start-up needs. */
  readonly checksAll?: boolean;

  /** Called before a tail is cut. It may throw instead. */
  readonly beforeCut?: (tail: { path: string; fault: string; isCutShort: boolean }) => Promise<void>;
}

export interface RecoveredLog {
  readonly folder: LogFolder;

  /** At least one, all flushed. The last is open. */
  readonly segments: Segment[];
  readonly attachments: Attachments;
  readonly oldestCheckpoint: Checkpoint;
  readonly newestCheckpoint: Checkpoint;

  /** Those after the newest checkpoint. */
  readonly configurationEntries: readonly Entry[];
}

export async function recoverLog(
  resources: StorageResources,
  options: RecoveryOptions,
): Promise<RecoveredLog> {
  const folder = new LogFolder(resources.disk, options.path);
  const { initial } = options;
  const found = await folder.list();

  if (
    found.length === 0 &&
    options.flushedIndex === 0 &&
    (await folder.create(initial, resources.newLogSyncs))
  ) {
    const segment = Segment.empty(resources, folder, initial.index + 1, initial.endOffset);

    segment.hasCheckpoint = true;

    return {
      folder,
      segments: [segment],
      attachments: {},
      oldestCheckpoint: initial,
      newestCheckpoint: initial,
      configurationEntries: [],
    };
  }

  const files = await settleFolder(folder, found, initial);
  const baseIndexesOf = (kind: LogFile['kind']): number[] =>
    files.filter((file) => file.kind === kind).map((file) => file.baseIndex);
  const checkpoints = new Set(baseIndexesOf('checkpoint'));
  const indexed = new Set(baseIndexesOf('index'));
  const baseIndexes = baseIndexesOf('log');
  const newestBaseIndex = present([...checkpoints].at(-1), 'a settled folder has a checkpoint');
  const reader = new SegmentRecovery(resources.disk, folder, options);
  const segments: Segment[] = [];

  for (const baseIndex of checkpoints) {
    if (!baseIndexes.includes(baseIndex)) {
      throw damaged(folder.pathOf(baseIndex, 'log'), 'it is missing');
    }
  }

  for (const baseIndex of baseIndexes) {
    const state = baseIndex === baseIndexes.at(-1) ? 'open' : 'closed';
    const isApplied = baseIndex < newestBaseIndex && !options.checksAll;
    const stored = isApplied && indexed.has(baseIndex) ? await reader.storedIndex(baseIndex) : undefined;
    const segment = new Segment(resources, folder, stored ?? (await reader.scan(baseIndex, state)), state);
    const previous = segments.at(-1)?.summary;

    if (segment.baseIndex !== baseIndex || (previous && previous.lastIndex + 1 !== baseIndex)) {
      throw damaged(folder.pathOf(baseIndex, 'log'), 'it does not follow on from the segment before it');
    }

    segment.hasCheckpoint = checkpoints.has(baseIndex);

    if (options.checksAll && segment.hasCheckpoint) {
      await folder.readCheckpoint(baseIndex);
    }

    segments.push(segment);
  }

  const oldestCheckpoint = await folder.readCheckpoint(present(baseIndexes[0], 'a log has a segment'));

  return {
    folder,
    segments,
    attachments: await openAttachments(resources, folder.path, oldestCheckpoint),
    oldestCheckpoint,
    newestCheckpoint: await folder.readCheckpoint(newestBaseIndex),
    configurationEntries: reader.configurationEntries.filter((entry) => entry.index >= newestBaseIndex),
  };
}

/** Any others were being written, or were about to be removed. */
async function openAttachments(
  resources: StorageResources,
  path: string,
  { attachments: refs = [] }: Checkpoint,
): Promise<Attachments> {
  const opened = await Promise.all(refs.map((ref) => Attachment.open(resources, path, ref)));

  for (const name of await listAttachments(resources.disk, path)) {
    if (!refs.some((ref) => attachmentName(ref) === name)) {
      await resources.disk.remove(`${path}/${name}`);
    }
  }

  return byKind(opened);
}

/** Returns the folder's files once nothing in it is half done. */
async function settleFolder(
  folder: LogFolder,
  found: readonly LogFile[],
  initial: Checkpoint,
): Promise<LogFile[]> {
  const install = found.find((file) => file.kind === 'install');

  // If only the process died, what it did last may not be durable yet, and we are about to build on it.
  await folder.make();
  await folder.sync();

  if (install !== undefined) {
    await folder.finishInstall(await folder.readCheckpoint(install.baseIndex, 'install'));
  } else if (found.every((file) => file.kind === 'temporary')) {
    await folder.install(initial);
  }

  await folder.finishRemoval();

  const all = await folder.list();
  const files = all.filter((file) => file.kind !== 'temporary');
  const startIndex = files[0]?.baseIndex ?? 1;

  if (!files.some((file) => file.kind === 'checkpoint' && file.baseIndex === startIndex)) {
    throw damaged(folder.pathOf(startIndex, 'checkpoint'), 'it is missing');
  }

  await folder.removeFiles(all.filter((file) => file.kind === 'temporary'));

  return files;
}

class SegmentRecovery {
  readonly configurationEntries: Entry[] = [];

  constructor(
    private readonly disk: Disk,
    private readonly folder: LogFolder,
    private readonly options: RecoveryOptions,
  ) {}

  /** Nothing if the index is damaged or does not fit its segment. */
  async storedIndex(baseIndex: number): Promise<SegmentIndex | undefined> {
    const path = this.folder.pathOf(baseIndex, 'index');
    const segment = await this.disk.open(this.folder.pathOf(baseIndex, 'log'));

    try {
      const index = decodeIndex(await readFile(this.disk, path), path);
      const fits = index.points[0]?.index === baseIndex && index.summary.size === (await segment.size());

      return fits ? index : undefined;
    } catch (error) {
      if (isDamage(error)) {
        return undefined;
      }

      throw error;
    } finally {
      await segment.close();
    }
  }

  async scan(baseIndex: number, state: 'open' | 'closed'): Promise<SegmentIndex> {
    const path = this.folder.pathOf(baseIndex, 'log');
    const file = await this.disk.open(path);

    try {
      const {
        index,
        fault,
        isCutShort = false,
      } = await scanSegment(file, path, {
        onEntry: (entry) => this.note(entry),
      });
      const { size, lastIndex } = index.summary;

      // A segment is flushed before the next is made, so only the open one can be torn.
      if (state === 'closed' ? fault !== undefined : lastIndex < this.options.flushedIndex) {
        throw damaged(path, `${fault ?? 'flushed entries are missing'} at byte ${size}`);
      }

      if (fault !== undefined) {
        await this.options.beforeCut?.({ path, fault: `${fault} at byte ${size}`, isCutShort });

        const bytes = (await file.size()) - size;

        this.options.logger.warn({ path, bytes, lastIndex, fault }, 'Cut a torn tail');
        await file.truncate(size);
      }

      if (state === 'open') {
        await this.flushAfresh(file, index);
      } else {
        await replaceFile(this.disk, this.folder.pathOf(baseIndex, 'index'), encodeIndex(index));
      }

      return index;
    } finally {
      await file.close();
    }
  }

  /**
   * After a failed fsync, the kernel keeps the pages that it could not write and calls them clean. They read well
   * until the next power cut. So whatever is not known to be flushed is written again, and not merely synced.
   */
  private async flushAfresh(file: File, { points, summary }: SegmentIndex): Promise<void> {
    const { flushedIndex } = this.options;
    const unsure =
      flushedIndex < summary.lastIndex
        ? (points.findLast((point) => point.index <= flushedIndex + 1) ?? points[0])
        : undefined;

    for (let position = unsure?.position ?? summary.size; position < summary.size; position += MIB) {
      const chunk = await file.read(position, Math.min(MIB, summary.size - position));

      await file.write(position, [chunk]);
    }

    await file.sync();
  }

  private note(entry: Entry): void {
    if (entry.kind === 'configuration') {
      this.configurationEntries.push(entry);
    }
  }
}
