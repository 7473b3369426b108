// Makes a data directory, and keeps the machine's other users out of one that was made with looser modes.

import { chmod, lstat, mkdir, open, readdir, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { messageOf } from '../../base/error.js';
import type { Logger } from '../../env/logger.js';
import { PRIVATE_FOLDER_MODE } from '../../host/file-disk.js';

const GROUP_AND_OTHERS = 0o077;
const OWNER = 0o700;

/** Marks a folder that is meant to be shared, as /tmp is. */
const STICKY = 0o1000;

/** What a node keeps at the top of its directory. Anything else there is the operator's. */
const OWN_NAME =
  /^(identity|votes|flushed|time|reserve|audit-backlog|history|journal|metadata|partitions)($|\.)/;

/** LevelDB takes its files' modes from the umask. That is the whole process's, so only a command may set it. */
export function keepNewFilesPrivate(): void {
  process.umask(GROUP_AND_OTHERS);
}

/** A new directory's name must outlast a power cut as much as anything in it. */
export async function makeDurably(path: string): Promise<void> {
  const firstMade = await mkdir(path, { recursive: true, mode: PRIVATE_FOLDER_MODE });

  if (firstMade !== undefined && process.platform !== 'win32') {
    for (let made = path; made.length >= firstMade.length; made = dirname(made)) {
      const parent = await open(dirname(made), 'r');

      await parent.sync().finally(() => parent.close());
    }
  }
}

async function restrict(path: string, mode: number): Promise<void> {
  if ((mode & GROUP_AND_OTHERS) !== 0 && (mode & STICKY) === 0) {
    await chmod(path, mode & OWNER);
  }
}

/** A link may lead to another disk, so its target is closed too. The walk ends there, since links can form a loop. */
export async function restrictTree(path: string, onFailure: (error: unknown) => void): Promise<void> {
  try {
    await restrict(path, (await stat(path)).mode).catch(onFailure);

    if ((await lstat(path)).isDirectory()) {
      await Promise.all((await readdir(path)).map((name) => restrictTree(join(path, name), onFailure)));
    }
  } catch (error) {
    onFailure(error);
  }
}

/** A mode that cannot be changed, as that of a volume which root owns, is logged and stops nothing. */
export async function makePrivate(root: string, logger: Logger | undefined): Promise<void> {
  if (process.platform === 'win32') {
    return;
  }

  let failure: unknown;

  function onFailure(error: unknown): void {
    failure ??= (error as NodeJS.ErrnoException).code === 'ENOENT' ? undefined : error;
  }

  await restrict(root, (await stat(root)).mode).catch(onFailure);

  for (const name of (await readdir(root)).filter((each) => OWN_NAME.test(each))) {
    await restrictTree(join(root, name), onFailure);
  }

  if (failure !== undefined) {
    logger?.warn({ reason: messageOf(failure) }, 'Part of the data directory stays open to other users');
  }
}
