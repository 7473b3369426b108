// The least that one node does on disk for new partitions, as a process: `make-files.js PARENT FOLDERS FILES`.
// On SIGUSR2 it makes the folders, with that many small files in each, flushes them all, and says so.

import { once } from 'node:events';
import { mkdir, open, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

/** Twice the threads that it is given, so that none of them waits for the event loop. */
const AT_ONCE = 32;
const CONTENT = Buffer.alloc(64);

const [parent = '', folders, files] = process.argv.slice(2);
let started = 0;

async function flushFolder(path: string): Promise<void> {
  const folder = await open(path);

  await folder.sync();
  await folder.close();
}

async function keepMaking(): Promise<void> {
  while (started < Number(folders)) {
    const folder = join(parent, String(started));

    started += 1;
    await mkdir(folder);

    for (let file = 0; file < Number(files); file += 1) {
      await writeFile(join(folder, String(file)), CONTENT, { flush: true });
    }

    await flushFolder(folder);
  }
}

// The process lives until its sandbox ends it.
setInterval(() => {}, 60_000);
await mkdir(parent);

const told = once(process, 'SIGUSR2');

console.log('Ready.');
await told;
await Promise.all(Array.from({ length: AT_ONCE }, keepMaking));
await flushFolder(parent);
console.log('Done.');
