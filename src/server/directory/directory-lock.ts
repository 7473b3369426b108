// Keeps a second process off a data directory, with two locks that the kernel releases however the process ends.
//
// The first is on the directory itself, so nothing that is removed inside it has any effect. The second is LevelDB's, on
// history/LOCK. It is the only one that release 0.1.0 knows, and the only one that reaches other machines over NFS.
// That file can be removed, so the holder watches it, takes it again at once, and stops if another process was quicker.

import { existsSync } from 'node:fs';
import { type FileHandle, open, realpath, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { Level } from 'level';
import { Deferred } from '../../base/deferred.js';
import { messageOf, TowpathError } from '../../base/error.js';
import { SECOND_MS } from '../../base/units.js';
import type { Logger } from '../../env/logger.js';
import { causeOf, markDamaged, openHistory } from '../../history/database.js';
import { hasHiddenHolder } from './hidden-holder.js';
import { tryKernelLock } from './kernel-lock.js';
import { makeDurably, makePrivate, restrictTree } from './private-directory.js';

const WATCH_INTERVAL_MS = 100;

/** How long a look at the lock file counts. Another process needs longer to get from that lock to its first write. */
const LOOK_LASTS_MS = 20;

/** Lets a removal finish, which would fail if it met new files. */
const REMOVAL_PAUSE_MS = 50;
const REOPEN_INTERVAL_MS = SECOND_MS;

/** A process that opened the database a second time would silently lose its lock, so it must never try. */
const lockedHere = new Set<string>();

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

/** Nothing if there is no such file. */
async function inodeOf(path: string): Promise<bigint | undefined> {
  try {
    return (await stat(path, { bigint: true })).ino;
  } catch (error) {
    if (['ENOENT', 'ENOTDIR', 'ESTALE'].includes((error as NodeJS.ErrnoException).code ?? '')) {
      return undefined;
    }

    throw error;
  }
}

export class DirectoryLock {
  /** The history. It is closed for a moment when it is reopened, and for longer while its disk fails. */
  readonly database: Level;

  private readonly loss = new Deferred<Error>();
  private lossError: Error | undefined;
  private lockInode: bigint | undefined;
  private lookedAtMs = -Infinity;
  private looking: Promise<void> | undefined;
  private hasHistoryFailed = false;
  private reopenedAtMs = -Infinity;
  private watchTimer: NodeJS.Timeout | undefined;
  private isReleased = false;

  private constructor(
    readonly path: string,
    private readonly directory: FileHandle,
    private readonly logger: Logger | undefined,
  ) {
    this.database = new Level(join(path, 'history'));
  }

  static async take(path: string, logger: Logger | undefined): Promise<DirectoryLock> {
    const directory = await open(path, 'r');
    let lock: DirectoryLock | undefined;

    try {
      const outcome = await tryKernelLock(directory);

      if (outcome === 'in-use' || (await hasHiddenHolder(path, lockFileOf(path)))) {
        throw inUse(path);
      }

      if (outcome === 'unsupported' && process.platform === 'linux') {
        logger?.warn(
          { dataDir: path },
          'The program flock is missing or failed, so only history/LOCK guards the directory',
        );
      }

      lock = new DirectoryLock(path, directory, logger);
      await lock.start();

      return lock;
    } catch (error) {
      await lock?.database.close();
      await directory.close();
      throw error;
    }
  }

  /** Resolves if another process may be using the directory. The holder must then stop. */
  get lost(): Promise<Error> {
    return this.loss.promise;
  }

  get isLost(): boolean {
    return this.lossError !== undefined;
  }

  /** Rejects once the lock is lost. To be called before each change to the directory, and after each sync. */
  async confirm(): Promise<void> {
    const sinceMs = performance.now() - LOOK_LASTS_MS;

    // A look that is under way may have begun too long ago.
    while (this.lookedAtMs < sinceMs && !this.isReleased && !this.isLost) {
      await (this.looking ??= this.look().finally(() => (this.looking = undefined)));
    }

    if (this.lossError !== undefined) {
      throw this.lossError;
    }
  }

  /** After one failed write, LevelDB fails every other until it has been opened again. */
  reopenHistorySoon(): void {
    this.hasHistoryFailed = true;
  }

  /** Has the next opening discard the database. It never rejects. */
  markDamaged(): Promise<void> {
    return markDamaged(this.database);
  }

  async release(): Promise<void> {
    if (this.isReleased) {
      return;
    }

    this.isReleased = true;
    clearInterval(this.watchTimer);
    await this.looking;

    try {
      await this.database.close();
    } finally {
      await this.directory.close();
      lockedHere.delete(this.path);
    }
  }

  /** Opens the history, and begins to watch its lock file. */
  async start(): Promise<void> {
    // A node on a full disk must start, so that topics can be deleted. Its history waits for room.
    await this.openDatabase().catch((error: unknown) =>
      /no space left|quota exceeded/i.test(messageOf(causeOf(error))) ? undefined : Promise.reject(error),
    );
    await makePrivate(this.path, this.logger);
    this.watchTimer = setInterval(() => void this.confirm().catch(() => {}), WATCH_INTERVAL_MS).unref();
  }

  private async openDatabase(): Promise<void> {
    try {
      await openHistory(this.database, this.logger);
    } finally {
      this.hasHistoryFailed = this.database.status !== 'open';
      this.lockInode = await inodeOf(lockFileOf(this.path));
    }
  }

  /** It never rejects. A disk that cannot say what it holds will fail the write as well. */
  private async look(): Promise<void> {
    const startMs = performance.now();
    const inode = await inodeOf(lockFileOf(this.path)).catch(() => this.lockInode);

    if (inode !== this.lockInode) {
      await this.takeAgain().catch((error: unknown) => this.lose(messageOf(error)));
    } else if (this.hasHistoryFailed && startMs - this.reopenedAtMs >= REOPEN_INTERVAL_MS) {
      await this.reopen();
    }

    this.lookedAtMs = startMs;
  }

  private async takeAgain(): Promise<void> {
    await pause(REMOVAL_PAUSE_MS);

    const { ino } = await this.directory.stat({ bigint: true });

    if ((await inodeOf(this.path)) !== ino || !existsSync(join(this.path, 'identity'))) {
      this.lose('the directory was removed, emptied or replaced');
    } else if (existsSync(lockFileOf(this.path))) {
      this.lose('another process has replaced history/LOCK');
    } else {
      this.logger?.warn({ dataDir: this.path }, 'The file history/LOCK was removed, and is made again');
      await this.reopen();

      if (this.database.status !== 'open') {
        this.lose('history/LOCK was removed, and cannot be made again');
      }
    }
  }

  private async reopen(): Promise<void> {
    try {
      await this.database.close();
      await this.openDatabase();
      await restrictTree(this.database.location, () => {});
    } catch (error) {
      if (causeOf(error).code === 'LEVEL_LOCKED') {
        this.lose('another process has taken history/LOCK');
      }
    }

    this.reopenedAtMs = performance.now();
  }

  private lose(cause: string): void {
    this.lossError ??= new TowpathError(
      'UNAVAILABLE',
      `The lock on the data directory ${this.path} is lost: ${cause}. Run one process on it, and start that again.`,
      { outcome: 'unknown' },
    );
    this.loss.resolve(this.lossError);
  }
}

function lockFileOf(path: string): string {
  return join(path, 'history', 'LOCK');
}

/** Makes the directory if it is not there, and closes it to other users. */
export async function lockDirectory(given: string, logger?: Logger): Promise<DirectoryLock> {
  const path = await makeDurably(resolve(given))
    .then(() => realpath(given))
    .catch((error: unknown) => Promise.reject(unusable(given, error)));

  if (lockedHere.has(path)) {
    throw inUse(path);
  }

  lockedHere.add(path);

  try {
    return await DirectoryLock.take(path, logger);
  } catch (error) {
    lockedHere.delete(path);

    if (error instanceof TowpathError) {
      throw error;
    }

    throw causeOf(error).code === 'LEVEL_LOCKED' ? inUse(path) : unusable(path, causeOf(error));
  }
}
