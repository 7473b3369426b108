// Opens the LevelDB that the history's three stores share, and begins a new one in place of one that is damaged.

import { existsSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Level } from 'level';
import { messageOf } from '../base/error.js';
import type { Logger } from '../env/logger.js';
import { AS_BYTES } from './keys.js';
import { copyAuditLog, type Operation } from './level-audit-store.js';

/** A file among the database's, which asks the next opening for a new one. */
const DAMAGE_MARK = 'DAMAGED';

/** Where LevelDB's repair puts what it has replaced. */
const SET_ASIDE_FOLDER = 'lost';

/** `level` declares only what browsers have too. */
const FileLevel = Level as unknown as Record<'destroy' | 'repair', (location: string) => Promise<void>>;

/** LevelDB's own error, which a failure to open wraps. */
export function causeOf(error: unknown): NodeJS.ErrnoException {
  return ((error as Error).cause ?? error) as NodeJS.ErrnoException;
}

/** LevelDB takes its lock before it reads anything, so it reports these only when no other process has it. */
function isBeyondUse({ code, message }: NodeJS.ErrnoException): boolean {
  return code === 'LEVEL_CORRUPTION' || (code === 'LEVEL_IO_ERROR' && message.includes('No such file'));
}

/** It never rejects. */
export function markDamaged({ location }: Level): Promise<void> {
  return writeFile(join(location, DAMAGE_MARK), '').catch(() => {});
}

/** Returns why the database must be discarded, or nothing once it is open. */
async function tryOpening(database: Level): Promise<string | undefined> {
  try {
    await database.open();
  } catch (error) {
    if (!isBeyondUse(causeOf(error))) {
      throw error;
    }

    return messageOf(causeOf(error));
  }

  return existsSync(join(database.location, DAMAGE_MARK)) ? 'It was found damaged earlier.' : undefined;
}

/** Repairing sets aside the files that cannot be read, any of which would end a walk over the others. */
async function salvage(database: Level): Promise<Operation[]> {
  try {
    await database.close();
    await FileLevel.repair(database.location);
    await database.open();

    return await copyAuditLog(database);
  } catch {
    return [];
  }
}

export async function openHistory(database: Level, logger: Logger | undefined): Promise<void> {
  const { location } = database;
  const reason = await tryOpening(database);

  if (reason === undefined) {
    return;
  }

  const auditLog = await salvage(database);

  await database.close();

  // This takes the lock, so it cannot harm another process's database.
  await FileLevel.destroy(location);
  await rm(join(location, SET_ASIDE_FOLDER), { recursive: true, force: true });
  await rm(join(location, DAMAGE_MARK), { force: true });
  logger?.warn(
    { reason },
    'The history could not be used, and begins anew with what could be read of the audit log. Earlier events are gone from traces',
  );
  await database.open();
  await database.batch(auditLog, { ...AS_BYTES, sync: true });
}
