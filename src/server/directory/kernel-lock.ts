// An exclusive flock(2) on a directory itself. It has no name that could be removed, it holds across containers that
// share the volume, and the kernel releases it however the process ends.
//
// Node has no call for it, so the flock(1) of util-linux or BusyBox makes it on a descriptor that it inherits. The lock
// belongs to the open directory, and so stays with this process when that program has ended.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { FileHandle } from 'node:fs/promises';
import { text } from 'node:stream/consumers';

/** `unsupported`: the system has no such program, or the file system no such lock. */
export type LockOutcome = 'locked' | 'in-use' | 'unsupported';

/** Closing the handle releases the lock. */
export async function tryKernelLock(directory: FileHandle): Promise<LockOutcome> {
  try {
    const child = spawn('flock', ['-x', '-n', '3'], { stdio: ['ignore', 'ignore', 'pipe', directory.fd] });
    const [[code], complaint] = await Promise.all([once(child, 'exit'), child.stderr && text(child.stderr)]);

    // BusyBox exits with 1 for every failure, but only a conflict is silent.
    return code === 0 ? 'locked' : code === 1 && complaint === '' ? 'in-use' : 'unsupported';
  } catch {
    return 'unsupported';
  }
}
