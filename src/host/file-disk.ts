// The real disk. What it makes is for this process's user alone.

import { constants } from 'node:fs';
import { type FileHandle, mkdir, open, readdir, rename, rm, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { joinSmall } from '../base/bytes.js';
import { Coalescer } from '../base/scheduling.js';
import type { Disk, File } from '../env/disk.js';
import { blockSizeOf } from './block-size.js';

export const PRIVATE_FILE_MODE = 0o600;
export const PRIVATE_FOLDER_MODE = 0o700;

/** Saves a second trip to the thread pool. Elsewhere it is missing, or flushes less than `fdatasync` does in Node. */
const FLUSH_FLAG = process.platform === 'linux' ? constants.O_DSYNC : 0;

export type SyncObserver = (elapsedMs: number) => void;

/** The right to change the directory. */
export interface FileOwner {
  /** Rejects if another process may be using it. */
  confirm(): Promise<void>;
}

/** What is left of the chunks after their first `bytes`. */
function skipBytes(chunks: readonly Uint8Array[], bytes: number): Uint8Array[] {
  let toSkip = bytes;

  return chunks.flatMap((chunk) => {
    const skipped = Math.min(toSkip, chunk.length);

    toSkip -= skipped;

    return skipped === chunk.length ? [] : [chunk.subarray(skipped)];
  });
}

/** Shorter than asked for only at the end of the file. */
export async function readAt(handle: FileHandle, position: number, length: number): Promise<Buffer> {
  const buffer = Buffer.allocUnsafeSlow(length);
  let filled = 0;

  while (filled < length) {
    const { bytesRead } = await handle.read(buffer, filled, length - filled, position + filled);

    if (bytesRead === 0) {
      break;
    }

    filled += bytesRead;
  }

  return buffer.subarray(0, filled);
}

class RealFile implements File {
  constructor(
    private readonly handle: FileHandle,
    private readonly flushesWrites: boolean,
    private readonly observeSync: SyncObserver | undefined,
    private readonly ownership: FileOwner | undefined,
  ) {}

  read(position: number, length: number): Promise<Buffer> {
    return readAt(this.handle, position, length);
  }

  async write(position: number, chunks: readonly Uint8Array[]): Promise<void> {
    await this.ownership?.confirm();

    const startMs = performance.now();

    // A write that fills the disk is short, and only the next one fails.
    for (let rest = joinSmall(chunks), next = position; rest.length > 0;) {
      const { bytesWritten } = await this.handle.writev(rest, next);

      rest = skipBytes(rest, bytesWritten);
      next += bytesWritten;
    }

    if (this.flushesWrites) {
      await (FLUSH_FLAG ? this.noteSynced(startMs) : this.sync());
    }
  }

  async size(): Promise<number> {
    return (await this.handle.stat()).size;
  }

  async truncate(size: number): Promise<void> {
    await this.ownership?.confirm();
    await this.handle.truncate(size);
  }

  async sync(): Promise<void> {
    const startMs = performance.now();

    await this.handle.datasync();
    await this.noteSynced(startMs);
  }

  close(): Promise<void> {
    return this.handle.close();
  }

  private noteSynced(startMs: number): Promise<void> | undefined {
    this.observeSync?.(performance.now() - startMs);

    // An acknowledgement may follow.
    return this.ownership?.confirm();
  }
}

export class FileDisk implements Disk {
  private ownership: FileOwner | undefined;
  private blockBytes: Promise<number> | undefined;
  private readonly directorySyncs = new Map<string, { readonly syncs: Coalescer; callers: number }>();

  constructor(
    private readonly root: string,
    private readonly observeSync?: SyncObserver,
  ) {}

  /** From now on, nothing is changed or reported as synced once the ownership is lost. */
  dependOn(ownership: FileOwner): void {
    this.ownership = ownership;
  }

  async open(path: string): Promise<File> {
    return new RealFile(await open(join(this.root, path), 'r+'), false, this.observeSync, this.ownership);
  }

  create(path: string): Promise<File> {
    return this.createFile(path, false);
  }

  createFlushing(path: string): Promise<File> {
    return this.createFile(path, true);
  }

  async list(path: string): Promise<string[]> {
    try {
      return (await readdir(join(this.root, path))).sort();
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') {
        return [];
      }

      throw error;
    }
  }

  async makeDirectory(path: string): Promise<void> {
    await this.ownership?.confirm();
    await mkdir(join(this.root, path), { recursive: true, mode: PRIVATE_FOLDER_MODE });
  }

  async rename(from: string, to: string): Promise<void> {
    await this.ownership?.confirm();
    await rename(join(this.root, from), join(this.root, to));
  }

  async remove(path: string): Promise<void> {
    await this.ownership?.confirm();
    await rm(join(this.root, path), { recursive: true, force: true });
  }

  async space(): Promise<{ freeBytes: number; totalBytes: number }> {
    const stats = await statfs(this.root);
    const blockBytes = await (this.blockBytes ??= blockSizeOf(this.root, stats));

    return { freeBytes: stats.bavail * blockBytes, totalBytes: stats.blocks * blockBytes };
  }

  /** Those who ask while the directory is being synced share the next sync, as the logs of a new topic do. */
  async syncDirectory(path: string): Promise<void> {
    const shared = this.directorySyncs.get(path) ?? {
      syncs: new Coalescer(() => this.syncNow(path)),
      callers: 0,
    };

    this.directorySyncs.set(path, shared);
    shared.callers += 1;

    try {
      await shared.syncs.run();
    } finally {
      if (--shared.callers === 0) {
        this.directorySyncs.delete(path);
      }
    }
  }

  private async createFile(path: string, flushesWrites: boolean): Promise<File> {
    await this.ownership?.confirm();

    const flags = constants.O_RDWR | constants.O_CREAT | constants.O_TRUNC | (flushesWrites ? FLUSH_FLAG : 0);
    const handle = await open(join(this.root, path), flags, PRIVATE_FILE_MODE);

    return new RealFile(handle, flushesWrites, this.observeSync, this.ownership);
  }

  private async syncNow(path: string): Promise<void> {
    // Windows cannot sync a directory, and journals changes to one by itself.
    if (process.platform === 'win32') {
      return;
    }

    const directory = await open(join(this.root, path), 'r');

    try {
      await directory.sync();
    } finally {
      await directory.close();
    }
  }
}
