// Finds a node that still runs on a data directory although it holds no lock there: it has no lock on the directory
// itself, as in release 0.1.0, and its lock file has been removed.

import { existsSync } from 'node:fs';
import { readdir, readlink } from 'node:fs/promises';
import { join } from 'node:path';
import { isReserveKept } from './disk-reserve.js';

/** Linux lists the open files of each process that this one may look at, even of one that is frozen. */
async function isOpenThoughRemoved(path: string): Promise<boolean> {
  const list = (folder: string): Promise<string[]> => readdir(folder).catch(() => []);

  for (const id of (await list('/proc')).filter((name) => /^\d+$/.test(name))) {
    const folder = `/proc/${id}/fd`;
    const links = (await list(folder)).map((name) => readlink(join(folder, name)).catch(() => ''));

    if ((await Promise.all(links)).includes(`${path} (deleted)`)) {
      return true;
    }
  }

  return false;
}

/** A node in another container shows itself only by keeping its reserve whole. */
export async function hasHiddenHolder(root: string, lockFile: string): Promise<boolean> {
  const hasBeenUsed = ['identity', 'reserve'].some((name) => existsSync(join(root, name)));

  return (
    hasBeenUsed && !existsSync(lockFile) && ((await isOpenThoughRemoved(lockFile)) || isReserveKept(root))
  );
}
