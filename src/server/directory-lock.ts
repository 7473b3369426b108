// Keeps a second process off a data directory. The lock is LevelDB's, which the kernel releases however the
// process ends.

import { mkdir, open, realpath } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { Level } from 'level';
import { messageOf, TowpathError } from '../base/error.js';

/** A process that opened the database a second time would silently lose its lock, so it must never try. */
const lockedHere = new Set<string>();

export interface DirectoryLock {
  readonly path: string;
  release(): Promise<void>;
}

function inUse(path: string): TowpathError {
  return new TowpathError(
    'CANNOT_START',
    `The data directory ${path} is in use by another Towpath process. Stop that one, or choose another --data-dir.`,
  );
}

function unusable(path: string, error: unknown): TowpathError {
  return new TowpathError(
    'CANNOT_START',
    `The data directory ${path} cannot be used (${messageOf(error)}). Check it, or choose another --data-dir.`,
    { cause: error },
  );
}

/** A new directory's name must outlast a power cut as much as anything in it. */
async function makeDurably(path: string): Promise<void> {
  const firstMade = await mkdir(path, { recursive: true });

  if (firstMade !== undefined && process.platform !== 'win32') {
    for (let made = path; made.length >= firstMade.length; made = dirname(made)) {
      const parent = await open(dirname(made), 'r');

      await parent.sync().finally(() => parent.close());
    }
  }
}

/** Makes the directory if it is not there. */
export async function lockDirectory(given: string): Promise<DirectoryLock> {
  const path = await makeDurably(resolve(given))
    .then(() => realpath(given))
    .catch((error: unknown) => Promise.reject(unusable(given, error)));

  if (lockedHere.has(path)) {
    throw inUse(path);
  }

  lockedHere.add(path);

  const database = new Level(join(path, 'history'));

  try {
    await database.open();
  } catch (error) {
    const cause = (error as { cause?: { code?: string } }).cause;

    lockedHere.delete(path);
    throw cause?.code === 'LEVEL_LOCKED' ? inUse(path) : unusable(path, cause ?? error);
  }

  return {
    path,
    async release() {
      await database.close();
      lockedHere.delete(path);
    },
  };
}
