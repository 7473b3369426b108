// A small file system of the run's own, which can really be filled: a tmpfs on one node's data directory.
// It is mounted in a private mount namespace, so that nothing else sees it and no crash can leave it behind.

import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmdirSync } from 'node:fs';
import { open, rm, statfs } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { MIB } from '../../src/base/units.js';

/** The first is for root, and the second for anyone where user namespaces are allowed. */
const UNSHARE_FLAGS = [['--mount'], ['--user', '--map-root-user', '--mount']];

function mountArguments(path: string, bytes: number): string[] {
  return ['-t', 'tmpfs', '-o', `size=${bytes}`, 'tmpfs', path];
}

/** The flags with which `unshare` gives a namespace where a tmpfs can be mounted, if there are any. */
export function findUnshareFlags(): string[] | undefined {
  const path = mkdtempSync(join(tmpdir(), 'towpath-mount-'));

  try {
    return UNSHARE_FLAGS.find(
      (flags) => spawnSync('unshare', [...flags, 'mount', ...mountArguments(path, MIB)]).status === 0,
    );
  } finally {
    rmdirSync(path);
  }
}

export class SmallDisk {
  private readonly ballastPath: string;

  /** Mounts it. */
  constructor(
    readonly node: number,
    private readonly path: string,
    bytes: number,
  ) {
    mkdirSync(path);
    execFileSync('mount', mountArguments(path, bytes));
    this.ballastPath = join(path, 'ballast');
  }

  /** Takes all but this share of the disk. With 0, it goes on until the kernel refuses. */
  async fill(shareLeft: number): Promise<void> {
    const ballast = await open(this.ballastPath, 'a');
    const zeros = Buffer.alloc(MIB);

    try {
      while (shareLeft === 0 || (await this.freeShare()) > shareLeft) {
        await ballast.write(zeros);
      }
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') {
        throw error;
      }
    } finally {
      await ballast.close();
    }
  }

  free(): Promise<void> {
    return rm(this.ballastPath, { force: true });
  }

  /** Lazy, because an interrupted fill may still have its file open. */
  unmount(): void {
    execFileSync('umount', ['--lazy', this.path]);
  }

  private async freeShare(): Promise<number> {
    const { bavail, blocks } = await statfs(this.path);

    return bavail / blocks;
  }
}
