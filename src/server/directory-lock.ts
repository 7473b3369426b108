// Keeps a second process off a data directory. The lock is LevelDB's, which the kernel releases however the
// process ends. The same database holds the history, which is given up if it stands in the way of a start.

import { existsSync } from 'node:fs';
import { mkdir, open, realpath, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { Level } from 'level';
import { messageOf, TowpathError } from '../base/error.js';
import type { Logger } from '../env/logger.js';

/** A file among the database's, which asks the next start for a new one. */
const DAMAGE_MARK = 'DAMAGED';

/** A process that opened the database a second time would silently lose its lock, so it must never try. */
const lockedHere = new Set<string>();

export interface DirectoryLock {
  readonly path: string;

  /** Open for as long as the lock is held. */
  readonly database: Level;

  /** Has the next start discard the database. It never rejects. */
  markDamaged(): Promise<void>;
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

/** LevelDB takes its lock before it reads anything, so it reports these only when no other process has it. */
function isBeyondUse(error: unknown): boolean {
  const { cause } = error as { cause?: { code?: string } };

  return (
    cause?.code === 'LEVEL_CORRUPTION' ||
    (cause?.code === 'LEVEL_IO_ERROR' && /No such file|No space left/.test(messageOf(cause)))
  );
}

async function openDatabase(location: string, logger: Logger | undefined): Promise<Level> {
  const mark = join(location, DAMAGE_MARK);
  const database = new Level(location);
  let reason = 'It was found damaged in the last run.';

  try {
    await database.open();

    if (!existsSync(mark)) {
      return database;
    }

    await database.close();
  } catch (error) {
    if (!isBeyondUse(error)) {
      throw error;
    }

    reason = messageOf((error as Error).cause);
  }

  // `level` declares only what browsers have too. This takes the lock, so it cannot harm another process's database.
  await (Level as unknown as { destroy(location: string): Promise<void> }).destroy(location);
  await rm(mark, { force: true });
  logger?.warn(
    { reason },
    'The history could not be used, and begins anew. Earlier events are gone from traces',
  );
  await database.open();

  return database;
}

/** Makes the directory if it is not there. */
export async function lockDirectory(given: string, logger?: Logger): Promise<DirectoryLock> {
  const path = await makeDurably(resolve(given))
    .then(() => realpath(given))
    .catch((error: unknown) => Promise.reject(unusable(given, error)));

  if (lockedHere.has(path)) {
    throw inUse(path);
  }

  lockedHere.add(path);

  const location = join(path, 'history');
  const database = await openDatabase(location, logger).catch((error: unknown) => {
    const cause = (error as { cause?: { code?: string } }).cause;

    lockedHere.delete(path);
    throw cause?.code === 'LEVEL_LOCKED' ? inUse(path) : unusable(path, cause ?? error);
  });

  return {
    path,
    database,
    markDamaged: () => writeFile(join(location, DAMAGE_MARK), '').catch(() => {}),
    async release() {
      await database.close();
      lockedHere.delete(path);
    },
  };
}
