// The files of one log. Each is named after the index of a segment's first entry.
//
//   0000000000000001.log          the segment
//   0000000000000001.index        its index, once it is closed
//   0000000000000001.checkpoint   the state before it, once that much has been applied
//   0000000000000001.install      a checkpoint that is replacing everything else in the folder
//   0000000000000001.start        everything before this segment is being removed
//
// The log starts at its oldest segment, which has a checkpoint. That may name attachments, in folders beside these files.

import type { Limiter } from '../base/scheduling.js';
import type { Disk } from '../env/disk.js';
import { damaged } from './block.js';
import { folderOf, readFile, replaceFile, TEMPORARY_SUFFIX, writeFile } from './files.js';
import { type AttachmentRef, type Checkpoint, decodeCheckpoint, encodeCheckpoint } from './checkpoint.js';
import { encodeSegmentHeader } from './segment-file.js';

/** How a rename says that its target is taken: by a folder with files, a mount point, a link, or on Windows any folder. */
const TARGET_TAKEN = ['ENOTEMPTY', 'EEXIST', 'EBUSY', 'ENOTDIR', 'EPERM'];

export type FileKind = 'log' | 'index' | 'checkpoint' | 'install' | 'start';

export interface LogFile {
  readonly name: string;
  readonly baseIndex: number;
  readonly kind: FileKind | 'temporary';
}

export class LogFolder {
  constructor(
    private readonly disk: Disk,
    readonly path: string,
  ) {}

  pathOf(baseIndex: number, kind: FileKind): string {
    return `${this.path}/${String(baseIndex).padStart(16, '0')}.${kind}`;
  }

  /** In order of base index. Files that are not ours are left out, and so left alone. */
  async list(): Promise<LogFile[]> {
    return (await this.disk.list(this.path)).flatMap((name) => {
      const match = /^(\d{16})\.(log|index|checkpoint|install|start)(\.tmp)?$/.exec(name);

      return match
        ? { name, baseIndex: Number(match[1]), kind: match[3] ? 'temporary' : (match[2] as FileKind) }
        : [];
    });
  }

  /**
   * Makes the folder, with an empty log that follows the checkpoint. It is filled under a temporary name, so a crash
   * leaves all of it or none. Returns false, having changed nothing, if something is in the folder's place.
   */
  async create(checkpoint: Checkpoint, syncs: Limiter): Promise<boolean> {
    const { disk } = this;
    const draft = new LogFolder(disk, this.path + TEMPORARY_SUFFIX);
    const baseIndex = checkpoint.index + 1;

    await disk.makeDirectory(draft.path);
    await writeFile(disk, draft.pathOf(baseIndex, 'checkpoint'), encodeCheckpoint(checkpoint), syncs);
    await writeFile(
      disk,
      draft.pathOf(baseIndex, 'log'),
      encodeSegmentHeader(baseIndex, checkpoint.endOffset),
      syncs,
    );
    await syncs.run(() => draft.sync());

    try {
      await disk.rename(draft.path, this.path);
    } catch (error) {
      if (!TARGET_TAKEN.includes((error as NodeJS.ErrnoException).code ?? '')) {
        throw error;
      }

      await disk.remove(draft.path);

      return false;
    }

    await disk.syncDirectory(folderOf(this.path));

    return true;
  }

  async make(): Promise<void> {
    await this.disk.makeDirectory(this.path);
    await this.disk.syncDirectory(folderOf(this.path));
  }

  sync(): Promise<void> {
    return this.disk.syncDirectory(this.path);
  }

  async removeFiles(files: readonly LogFile[]): Promise<void> {
    for (const { name } of files) {
      await this.disk.remove(`${this.path}/${name}`);
    }
  }

  createSegment(baseIndex: number, baseOffset: number): Promise<void> {
    return replaceFile(this.disk, this.pathOf(baseIndex, 'log'), encodeSegmentHeader(baseIndex, baseOffset));
  }

  async readCheckpoint(
    baseIndex: number,
    kind: 'checkpoint' | 'install' = 'checkpoint',
  ): Promise<Checkpoint> {
    const path = this.pathOf(baseIndex, kind);
    const checkpoint = decodeCheckpoint(await readFile(this.disk, path), path);

    if (checkpoint.index + 1 !== baseIndex) {
      throw damaged(path, `it is the checkpoint after entry ${checkpoint.index}`);
    }

    return checkpoint;
  }

  writeCheckpoint(checkpoint: Checkpoint, kind: 'checkpoint' | 'install' = 'checkpoint'): Promise<void> {
    return replaceFile(this.disk, this.pathOf(checkpoint.index + 1, kind), encodeCheckpoint(checkpoint));
  }

  /** Writes nothing if the checkpoint names just these, so that retention works on a full disk. */
  async nameAttachments(baseIndex: number, attachments: readonly AttachmentRef[]): Promise<void> {
    const checkpoint = await this.readCheckpoint(baseIndex);
    const idsOf = (refs: readonly AttachmentRef[] = []): string =>
      refs
        .map(({ id }) => id)
        .toSorted((left, right) => left - right)
        .join();

    if (idsOf(checkpoint.attachments) !== idsOf(attachments)) {
      await this.writeCheckpoint({ ...checkpoint, attachments });
    }
  }

  /** Moves the start in one step. A file that goes missing in any other way is then known to be damage. */
  async beginRemoval(oldBaseIndex: number, newBaseIndex: number): Promise<void> {
    // The old checkpoint becomes the marker, because a rename works on a full disk.
    await this.disk.rename(this.pathOf(oldBaseIndex, 'checkpoint'), this.pathOf(newBaseIndex, 'start'));
    await this.sync();
  }

  /** Does nothing unless a removal has begun. */
  async finishRemoval(): Promise<void> {
    const files = await this.list();
    const marker = files.findLast((file) => file.kind === 'start');

    if (marker !== undefined) {
      await this.removeFiles(files.filter((file) => file.baseIndex < marker.baseIndex));
      await this.sync();
      await this.removeFiles([marker]);
    }
  }

  /** Replaces the log with an empty one that follows the checkpoint. After a crash it is one or the other. */
  async install(checkpoint: Checkpoint): Promise<void> {
    await this.writeCheckpoint(checkpoint, 'install');
    await this.finishInstall(checkpoint);
  }

  /** May be repeated from the top for as long as the install file exists. */
  async finishInstall({ index, endOffset }: Checkpoint): Promise<void> {
    await this.removeFiles((await this.list()).filter((file) => file.kind !== 'install'));
    await this.createSegment(index + 1, endOffset);
    await this.disk.rename(this.pathOf(index + 1, 'install'), this.pathOf(index + 1, 'checkpoint'));
    await this.sync();
  }
}
