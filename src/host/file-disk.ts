// The real disk.

import { type FileHandle, mkdir, open, readdir, rename, rm, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { joinSmall } from '../base/bytes.js';
import type { Disk, File } from '../env/disk.js';

export type SyncObserver = (elapsedMs: number) => void;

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
    private readonly observeSync: SyncObserver | undefined,
  ) {}

  read(position: number, length: number): Promise<Buffer> {
    return readAt(this.handle, position, length);
  }

  async write(position: number, chunks: readonly Uint8Array[]): Promise<void> {
    // A write that fills the disk is short, and only the next one fails.
    for (let rest = joinSmall(chunks), next = position; rest.length > 0;) {
      const { bytesWritten } = await this.handle.writev(rest, next);

      rest = skipBytes(rest, bytesWritten);
      next += bytesWritten;
    }
  }

  async size(): Promise<number> {
    return (await this.handle.stat()).size;
  }

  truncate(size: number): Promise<void> {
    return this.handle.truncate(size);
  }

  async sync(): Promise<void> {
    const startMs = performance.now();

    await this.handle.datasync();
    this.observeSync?.(performance.now() - startMs);
  }

  close(): Promise<void> {
    return this.handle.close();
  }
}

export class FileDisk implements Disk {
  constructor(
    private readonly root: string,
    private readonly observeSync?: SyncObserver,
  ) {}

  async open(path: string): Promise<File> {
    return new RealFile(await open(join(this.root, path), 'r+'), this.observeSync);
  }

  async create(path: string): Promise<File> {
    return new RealFile(await open(join(this.root, path), 'w+'), this.observeSync);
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
    await mkdir(join(this.root, path), { recursive: true });
  }

  rename(from: string, to: string): Promise<void> {
    return rename(join(this.root, from), join(this.root, to));
  }

  remove(path: string): Promise<void> {
    return rm(join(this.root, path), { recursive: true, force: true });
  }

  async space(): Promise<{ freeBytes: number; totalBytes: number }> {
    const { bavail, blocks, bsize } = await statfs(this.root);

    return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
  }

  async syncDirectory(path: string): Promise<void> {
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
