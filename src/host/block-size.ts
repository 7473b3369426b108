// The size of the blocks in which `statfs` counts a file system's space. On Linux that is `frsize`, which older
// releases of Node do not show. They show `bsize`, the best size of a transfer, which on Docker Desktop's mounts and
// other FUSE file systems can be 256 times as large.

import { execFile } from 'node:child_process';
import type { StatsFs } from 'node:fs';
import { promisify } from 'node:util';

const ASK_TIMEOUT_MS = 5000;

/** It never rejects. */
export async function blockSizeOf(path: string, stats: StatsFs & { frsize?: number }): Promise<number> {
  if (stats.frsize !== undefined || process.platform !== 'linux') {
    return stats.frsize || stats.bsize;
  }

  // Both coreutils and BusyBox print `frsize` for %S.
  const answer = await promisify(execFile)('stat', ['-f', '-c', '%S', '--', path], {
    timeout: ASK_TIMEOUT_MS,
  }).catch(() => undefined);

  return Number(answer?.stdout) || stats.bsize;
}
