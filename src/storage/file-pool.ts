// Bounds the open files of a node, however many segments it has, by closing those used longest ago.

import { assert } from '../base/assert.js';
import { Limiter } from '../base/scheduling.js';
import type { Disk, File } from '../env/disk.js';

/** Half of the threads that do file work, so that slow fsyncs never hold up votes and reads. */
const MAX_CONCURRENT_SYNCS = 8;

/** A file that is opened when needed. A path that is removed and made again gets a new one. */
export interface PooledFile {
  readonly path: string;
  handle: Promise<File> | undefined;
  users: number;
  retired: boolean;
}

export class FilePool {
  /** The one used longest ago first. */
  private readonly open = new Set<PooledFile>();
  private readonly uses: Limiter;
  private readonly syncs = new Limiter(MAX_CONCURRENT_SYNCS);
  private hasSynced = false;

  constructor(
    private readonly disk: Disk,
    private readonly maxOpenFiles: number,
  ) {
    // No more are in use than may be open, so there is always an idle one to close.
    this.uses = new Limiter(maxOpenFiles);
  }

  /** Whether fsyncs or files are being waited for, and an fsync has ended since the last call. */
  checkIsBusy(): boolean {
    const { hasSynced } = this;

    this.hasSynced = false;

    return hasSynced && (this.syncs.hasWaiters || this.uses.hasWaiters);
  }

  add(path: string): PooledFile {
    return { path, handle: undefined, users: 0, retired: false };
  }

  use<T>(file: PooledFile, action: (handle: File) => Promise<T>): Promise<T> {
    return this.uses.run(async () => {
      assert(!file.retired, 'a retired file is not used');

      file.users += 1;
      this.open.delete(file);
      this.open.add(file);

      try {
        return await action(await (file.handle ??= this.openInPlaceOfAnother(file)));
      } finally {
        file.users -= 1;

        if (file.retired && file.users === 0) {
          await this.close(file);
        }
      }
    });
  }

  async sync(file: PooledFile): Promise<void> {
    await this.syncs.run(() => this.use(file, (handle) => handle.sync()));
    this.hasSynced = true;
  }

  /** Closes the file for good, once those who are using it have finished. */
  async retire(file: PooledFile): Promise<void> {
    file.retired = true;

    if (file.users === 0) {
      await this.close(file);
    }
  }

  private async openInPlaceOfAnother(file: PooledFile): Promise<File> {
    try {
      await this.closeOneIfFull();

      return await this.disk.open(file.path);
    } catch (error) {
      file.handle = undefined;
      throw error;
    }
  }

  private async closeOneIfFull(): Promise<void> {
    if (this.open.size > this.maxOpenFiles) {
      for (const candidate of this.open) {
        if (candidate.users === 0) {
          return this.close(candidate);
        }
      }
    }
  }

  private async close(file: PooledFile): Promise<void> {
    const { handle } = file;

    file.handle = undefined;
    this.open.delete(file);
    await (await handle)?.close();
  }
}
