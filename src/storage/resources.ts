// What all the logs of one node share, with the bound of each.

import { Limiter } from '../base/scheduling.js';
import { MIB } from '../base/units.js';
import type { Clock } from '../env/clock.js';
import type { Disk } from '../env/disk.js';
import { FilePool } from './file-pool.js';
import type { Point } from './segment-index.js';
import { TailBudget } from './tail-cache.js';

/** Logs that were made together also roll together, and each such write opens a file and syncs it. */
const MAX_SMALL_FILE_WRITES = 4;

/** Half of the threads that do file work, so that a new topic's fsyncs never hold up votes and reads. */
const MAX_NEW_LOG_SYNCS = 8;

/** Each holds whole entries in memory, and a thread of the pool that writes need too. */
const MAX_CONSUMER_READS = 8;

export interface StorageLimits {
  readonly maxOpenFiles: number;
  readonly tailCacheBytes: number;

  /** How many closed segments keep their index in memory. */
  readonly maxLoadedIndexes: number;
}

export const DEFAULT_STORAGE_LIMITS: StorageLimits = {
  maxOpenFiles: 2048,
  tailCacheBytes: 4 * MIB,
  maxLoadedIndexes: 64,
};

export class StorageResources {
  readonly files: FilePool;
  readonly tailBudget: TailBudget;

  /** For writing indexes, checkpoints and new segments, which does not go through the pool. */
  readonly smallFileWrites = new Limiter(MAX_SMALL_FILE_WRITES);

  readonly newLogSyncs = new Limiter(MAX_NEW_LOG_SYNCS);

  /** Replication and applying do not take turns with these. */
  readonly consumerReads = new Limiter(MAX_CONSUMER_READS);

  /** The one used longest ago first. */
  private readonly loadedIndexes = new Map<object, readonly Point[]>();

  constructor(
    readonly disk: Disk,
    readonly clock: Clock,
    private readonly limits: StorageLimits = DEFAULT_STORAGE_LIMITS,
  ) {
    this.files = new FilePool(disk, limits.maxOpenFiles);
    this.tailBudget = new TailBudget(clock, limits.tailCacheBytes);
  }

  /** The index points that belong to `key`, loaded if they are not in memory. */
  async pointsOf(key: object, load: () => Promise<readonly Point[]>): Promise<readonly Point[]> {
    const points = this.loadedIndexes.get(key) ?? (await load());

    this.loadedIndexes.delete(key);
    this.loadedIndexes.set(key, points);

    if (this.loadedIndexes.size > this.limits.maxLoadedIndexes) {
      this.loadedIndexes.delete(this.loadedIndexes.keys().next().value as object);
    }

    return points;
  }
}
