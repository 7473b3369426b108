// Reading and replacing a small file as a whole.

import { posix } from 'node:path';
import type { Limiter } from '../base/scheduling.js';
import type { Disk } from '../env/disk.js';

export const TEMPORARY_SUFFIX = '.tmp';

export async function readFile(disk: Disk, path: string): Promise<Buffer> {
  const file = await disk.open(path);

  try {
    return await file.read(0, await file.size());
  } finally {
    await file.close();
  }
}

export function folderOf(path: string): string {
  return path.includes('/') ? posix.dirname(path) : '';
}

/** Makes the contents durable, but not the file's name. With `syncs`, its fsync takes a turn there. */
export async function writeFile(
  disk: Disk,
  path: string,
  contents: Uint8Array,
  syncs?: Limiter,
): Promise<void> {
  const file = await disk.create(path);

  try {
    await file.write(0, [contents]);
    await (syncs?.run(() => file.sync()) ?? file.sync());
  } finally {
    await file.close();
  }
}

/** Durable and atomic: after a crash the path holds the old contents or the new. */
export async function replaceFile(disk: Disk, path: string, contents: Uint8Array): Promise<void> {
  await writeFile(disk, path + TEMPORARY_SUFFIX, contents);
  await disk.rename(path + TEMPORARY_SUFFIX, path);
  await disk.syncDirectory(folderOf(path));
}
