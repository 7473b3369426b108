// A data directory that can only be read, for the offline tools. It works on a read-only mount too.

import { open, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { MIB } from '../base/units.js';
import type { Disk, File } from '../env/disk.js';
import { readAt } from '../host/file-disk.js';
import { damaged } from '../storage/block.js';

/** Small files are read whole, so this is the bound on memory. It is twice what a peer frame can carry. */
const MAX_READ_BYTES = 64 * MIB;

function refuse(): Promise<never> {
  return Promise.reject(new Error('The data directory is open for reading only.'));
}

async function openToRead(root: string, path: string): Promise<File> {
  const handle = await open(join(root, path), 'r');

  async function read(position: number, length: number): Promise<Buffer> {
    if (length > MAX_READ_BYTES) {
      throw damaged(path, 'it is far too large for its kind');
    }

    return readAt(handle, position, length);
  }

  return {
    read,
    size: async () => (await handle.stat()).size,
    close: () => handle.close(),
    write: refuse,
    truncate: refuse,
    sync: refuse,
  };
}

async function list(path: string): Promise<string[]> {
  try {
    return (await readdir(path)).sort();
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) {
      return [];
    }

    throw error;
  }
}

export function readOnlyDisk(root: string): Disk {
  return {
    open: (path) => openToRead(root, path),
    list: (path) => list(join(root, path)),
    create: refuse,
    createFlushing: refuse,
    makeDirectory: refuse,
    rename: refuse,
    remove: refuse,
    syncDirectory: refuse,
    space: refuse,
  };
}
