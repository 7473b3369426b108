// Takes a run's own files out of Linux's page cache, and leaves the rest of the machine's alone.

import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { open, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { MIB } from '../src/base/units.js';

export const CAN_DROP_PAGE_CACHE = process.platform === 'linux';

export async function dropPageCache(folder: string, minBytes = 0): Promise<void> {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);

    await (entry.isDirectory() ? dropPageCache(path, minBytes) : dropFile(path, minBytes)).catch(
      (error: unknown) => {
        // A running server may have removed it.
        if (existsSync(path)) {
          throw error;
        }
      },
    );
  }
}

/** Drops the large files again in each period until the work has ended, so that what it reads twice comes from the disk twice. */
export async function keepOutOfPageCache(
  folder: string,
  periodMs: number,
  work: Promise<void>,
): Promise<void> {
  const ended = work.then(
    () => true,
    () => true,
  );

  for (let hasEnded = false; !hasEnded;) {
    const period = sleep(periodMs, false, { ref: false });

    await dropPageCache(folder, MIB);
    hasEnded = await Promise.race([ended, period]);
  }
}

/** The kernel keeps a page that is not yet on the disk. Node has no `posix_fadvise`, and dd does. */
async function dropFile(path: string, minBytes: number): Promise<void> {
  const file = await open(path);

  try {
    if ((await file.stat()).size >= minBytes) {
      await file.datasync();
      await promisify(execFile)('dd', [`if=${path}`, 'iflag=nocache', 'count=0']);
    }
  } finally {
    await file.close();
  }
}
