// The directory that a backup is in. It holds secrets, so only its owner may look.

import { chmod, mkdir, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { quote, TowpathError } from '../../base/error.js';

export interface Source {
  readonly size: number;

  /** The next bytes. Fewer than asked for only at the end. */
  read(length: number): Promise<Buffer>;
  close(): Promise<void>;
}

export interface Sink {
  write(bytes: Uint8Array): Promise<void>;
  sync(): Promise<void>;
  close(): Promise<void>;
}

export interface Folder {
  /** How errors speak of a file. */
  pathOf(name: string): string;

  /** Throws if the directory itself is missing. */
  checkExists(): Promise<void>;

  /** Nothing if there is no such file. */
  open(name: string): Promise<Source | undefined>;

  /** Fails if there is such a file. */
  create(name: string): Promise<Sink>;
  remove(name: string): Promise<void>;

  /** Durably, and only once the names of all other files are durable. */
  publish(from: string, to: string): Promise<void>;
}

async function syncDirectory(path: string): Promise<void> {
  // Windows cannot sync a directory, and journals changes to one by itself.
  if (process.platform !== 'win32') {
    const directory = await open(path, 'r');

    await directory.sync().finally(() => directory.close());
  }
}

export class DiskFolder implements Folder {
  constructor(private readonly root: string) {}

  /** Makes the directory, or takes an empty one. */
  static async claim(root: string): Promise<DiskFolder> {
    await mkdir(root, { recursive: true, mode: 0o700 });

    if ((await readdir(root)).length > 0) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `${quote(root)} is not empty. Give each backup a new directory.`,
      );
    }

    await chmod(root, 0o700);
    await syncDirectory(dirname(resolve(root)));

    return new DiskFolder(root);
  }

  pathOf(name: string): string {
    return join(this.root, name);
  }

  async checkExists(): Promise<void> {
    const found = await stat(this.root).catch((error: NodeJS.ErrnoException) =>
      error.code === 'ENOENT' ? undefined : Promise.reject(error),
    );

    if (!found?.isDirectory()) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `There is no directory ${quote(this.root)}. Check the path.`,
      );
    }
  }

  async open(name: string): Promise<Source | undefined> {
    const file = await open(this.pathOf(name), 'r').catch((error: NodeJS.ErrnoException) =>
      error.code === 'ENOENT' ? undefined : Promise.reject(error),
    );

    return (
      file && {
        size: (await file.stat()).size,
        close: () => file.close(),

        async read(length) {
          const buffer = Buffer.allocUnsafe(length);
          let filled = 0;

          for (let last = -1; filled < length && last !== 0; filled += last) {
            last = (await file.read(buffer, filled, length - filled, null)).bytesRead;
          }

          return buffer.subarray(0, filled);
        },
      }
    );
  }

  async create(name: string): Promise<Sink> {
    const file = await open(this.pathOf(name), 'wx', 0o600);

    return { write: (bytes) => file.writeFile(bytes), sync: () => file.sync(), close: () => file.close() };
  }

  remove(name: string): Promise<void> {
    return rm(this.pathOf(name), { force: true });
  }

  async publish(from: string, to: string): Promise<void> {
    await syncDirectory(this.root);
    await rename(this.pathOf(from), this.pathOf(to));
    await syncDirectory(this.root);
  }
}
