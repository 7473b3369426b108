// Keeps a few MiB of the disk in a file, and gives them back when something has filled the rest. Taking the
// directory's lock, starting a term and deleting a topic all need a little room.
//
// One process gives up at most half of the reserve. Whatever filled the disk may take that too, and the next start
// must still find some.

import { randomBytes } from 'node:crypto';
import { appendFile, stat, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { Coalescer } from '../../base/scheduling.js';
import { MIB, SECOND_MS } from '../../base/units.js';
import { REPLICAS_FOLDER } from '../../broker/replicas/replica-folders.js';
import type { File } from '../../env/disk.js';
import { FileDisk, PRIVATE_FILE_MODE, type SyncObserver } from '../../host/file-disk.js';

const FILE_NAME = 'reserve';

/** The whole reserve is the smaller of these. */
const WHOLE_BYTES = 4 * MIB;
const WHOLE_SHARE = 1 / 8;

/** The reserve shrinks to keep this much free, and grows only into what is free beyond twice this. */
const HEADROOM_BYTES = MIB;

/** A reserve that was found whole is not looked at for this long, while the disk has room. */
const WHOLE_FOR_MS = 900;

/** Twice the longest time between a running node's looks at its reserve. */
const KEEPER_PATIENCE_MS = 2 * SECOND_MS;
const KEEPER_POLL_MS = 50;

type Space = Awaited<ReturnType<FileDisk['space']>>;

/** The data directory's disk. The reserve follows the free space each time that is asked for. */
export class DiskWithReserve extends FileDisk {
  private readonly reservePath: string;
  private readonly adjuster = new Coalescer(() => this.adjust());
  private largestBytes = 0;
  private mayGrow = false;
  private takenForWholeUntilMs = 0;

  constructor(root: string, observeSync?: SyncObserver) {
    super(root, observeSync);
    this.reservePath = join(root, FILE_NAME);
  }

  /** Never fails: a node is better off running without a reserve than not at all. */
  makeRoom(): Promise<void> {
    return this.adjuster.run().catch(() => {});
  }

  /** For the holder of the directory's lock. Until then the reserve only shrinks. */
  startKeeping(): void {
    this.mayGrow = true;
  }

  /** What the reserve has given up does not count as free, or records would be let in to fill it. */
  override async space(): Promise<Space> {
    const found = await super.space();

    // Each look is a trip to the thread pool, which is most of what an idle node does.
    if (found.freeBytes >= HEADROOM_BYTES && performance.now() < this.takenForWholeUntilMs) {
      return found;
    }

    await this.makeRoom();

    const { freeBytes, totalBytes } = await super.space();
    const owedBytes = Math.max(wholeBytesOf(totalBytes) - (await this.reservedBytes()), 0);

    this.takenForWholeUntilMs = owedBytes === 0 ? performance.now() + WHOLE_FOR_MS : 0;

    return { freeBytes: Math.max(freeBytes - owedBytes, 0), totalBytes };
  }

  override async open(path: string): Promise<File> {
    return this.drawingOnReserve(path, await super.open(path));
  }

  override async create(path: string): Promise<File> {
    return this.drawingOnReserve(path, await super.create(path));
  }

  /**
   * The disk may fill between two looks at it, and a failed write of the metadata or the votes ends the node. So
   * those get a second try. A partition's replica is merely reopened, and its records must not use the reserve up.
   */
  private drawingOnReserve(path: string, file: File): File {
    if (path.startsWith(`${REPLICAS_FOLDER}/`)) {
      return file;
    }

    return {
      read: (position, length) => file.read(position, length),
      size: () => file.size(),
      truncate: (size) => file.truncate(size),
      sync: () => file.sync(),
      close: () => file.close(),
      write: (position, chunks) =>
        file.write(position, chunks).catch(async (error: NodeJS.ErrnoException) => {
          if (error.code !== 'ENOSPC') {
            throw error;
          }

          await this.makeRoom();
          await file.write(position, chunks);
        }),
    };
  }

  private reservedBytes(): Promise<number> {
    return sizeOf(this.reservePath);
  }

  private async adjust(): Promise<void> {
    const { freeBytes, totalBytes } = await super.space();
    const reservedBytes = await this.reservedBytes();

    this.largestBytes = Math.max(this.largestBytes, reservedBytes);

    const surplusBytes = reservedBytes - Math.ceil(this.largestBytes / 2);
    const shrinkBytes = Math.min(HEADROOM_BYTES - freeBytes, surplusBytes);
    const growBytes = Math.min(freeBytes - 2 * HEADROOM_BYTES, wholeBytesOf(totalBytes) - reservedBytes);

    if (shrinkBytes > 0) {
      this.takenForWholeUntilMs = 0;
      await truncate(this.reservePath, reservedBytes - shrinkBytes);
    } else if (growBytes > 0 && this.mayGrow) {
      // A file system that compresses would keep no room for zeros.
      await appendFile(this.reservePath, randomBytes(growBytes), { mode: PRIVATE_FILE_MODE });
    }
  }
}

/** Whether a node runs on the directory: it takes a byte off the reserve, and waits to see if that is put back. */
export async function isReserveKept(root: string): Promise<boolean> {
  const path = join(root, FILE_NAME);
  const leftBytes = (await sizeOf(path)) - 1;

  if (leftBytes >= 0) {
    await truncate(path, leftBytes);
  }

  for (let waitedMs = 0; waitedMs < KEEPER_PATIENCE_MS; waitedMs += KEEPER_POLL_MS) {
    await pause(KEEPER_POLL_MS);

    if ((await sizeOf(path)) > Math.max(leftBytes, 0)) {
      return true;
    }
  }

  return false;
}

function sizeOf(path: string): Promise<number> {
  return stat(path).then(
    ({ size }) => size,
    () => 0,
  );
}

function wholeBytesOf(totalBytes: number): number {
  return Math.min(WHOLE_BYTES, Math.floor(totalBytes * WHOLE_SHARE));
}
