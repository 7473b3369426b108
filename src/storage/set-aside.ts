// The files that a salvage has taken out of a log. Recovery ignores them.
//
//   NAME.damaged-N            until the log has been refilled
//   NAME.damaged-N.accepted   for good, after an operator accepted the loss

import { MIB } from '../base/units.js';
import type { Disk, File } from '../env/disk.js';

export const SET_ASIDE_MARK = '.damaged-';

const ACCEPTED_SUFFIX = '.accepted';
const COPY_CHUNK_BYTES = MIB;

async function listSetAside(disk: Disk, folder: string): Promise<string[]> {
  const names = await disk.list(folder);

  return names.filter((name) => name.includes(SET_ASIDE_MARK)).map((name) => `${folder}/${name}`);
}

/** A suffix that no file in the folder has yet. */
export async function newSuffix(disk: Disk, folder: string): Promise<string> {
  return SET_ASIDE_MARK + (await listSetAside(disk, folder)).length;
}

/** Whether the log lost entries that have been neither fetched again nor given up. */
export async function awaitsRefill(disk: Disk, folder: string): Promise<boolean> {
  const paths = await listSetAside(disk, folder);

  return paths.some((path) => path.includes(`.log${SET_ASIDE_MARK}`) && !path.endsWith(ACCEPTED_SUFFIX));
}

/** Copies a file from a position on, durably. A copy that fails is removed, so that tries do not fill the disk. */
export async function copyAside(disk: Disk, source: File, from: number, path: string): Promise<void> {
  const size = await source.size();
  const copy = await disk.create(path);

  try {
    for (let position = from; position < size; position += COPY_CHUNK_BYTES) {
      const chunk = await source.read(position, Math.min(COPY_CHUNK_BYTES, size - position));

      await copy.write(position - from, [chunk]);
    }

    await copy.sync();
  } catch (error) {
    await disk.remove(path);
    throw error;
  } finally {
    await copy.close();
  }
}

/** Resolves with whether there was anything to discard. */
export async function discardSetAside(disk: Disk, folder: string): Promise<boolean> {
  const paths = (await listSetAside(disk, folder)).filter((path) => !path.endsWith(ACCEPTED_SUFFIX));

  for (const path of paths) {
    await disk.remove(path);
  }

  return paths.length > 0;
}

export async function keepSetAside(disk: Disk, folder: string): Promise<void> {
  for (const path of await listSetAside(disk, folder)) {
    if (!path.endsWith(ACCEPTED_SUFFIX)) {
      await disk.rename(path, path + ACCEPTED_SUFFIX);
    }
  }

  await disk.syncDirectory(folder);
}
