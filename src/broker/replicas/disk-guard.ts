// Watches the free space. Below a floor, the node tells its peers, and no partition with a replica here takes
// records. What is left is for votes, elections, deletes and retention.

import { GIB, MIB } from '../../base/units.js';
import { msUntilBeat, sleep } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import type { Mesh } from '../../peer/mesh.js';

const NEAR_INTERVAL_MS = 100;

/** No disk takes this much between two checks, so a node that is further from its floor need not wake for them. */
const FAR_BYTES = 4 * GIB;
const FAR_INTERVAL_MS = 250;

/** The default floor is the smaller of these. */
const DEFAULT_FLOOR_BYTES = 256 * MIB;
const DEFAULT_FLOOR_SHARE = 0.1;

export class DiskGuard {
  /** As of the last check. */
  space = { freeBytes: 0, totalBytes: 0 };

  /** Whether compactions and saved tables may be written. They free space in the end, so half the floor is theirs. */
  hasRoomForUpkeep = true;
  private isFar = false;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'disk' | 'logger'>,
    private readonly mesh: Mesh,
    private readonly minFreeBytes: number | undefined,
  ) {}

  async check(): Promise<void> {
    const { disk, logger } = this.env;
    const { freeBytes, totalBytes } = (this.space = await disk.space());
    const floorBytes =
      this.minFreeBytes ?? Math.min(DEFAULT_FLOOR_BYTES, Math.floor(totalBytes * DEFAULT_FLOOR_SHARE));
    const isLow = freeBytes < floorBytes;

    this.hasRoomForUpkeep = freeBytes >= floorBytes / 2;
    this.isFar = freeBytes - floorBytes >= FAR_BYTES;

    if (this.mesh.announceLowOnDisk(isLow)) {
      if (isLow) {
        logger.warn({ freeBytes, floorBytes }, 'The disk is nearly full; writes are refused');
      } else {
        logger.info({ freeBytes, floorBytes }, 'The disk has room again; writes resume');
      }
    }
  }

  /** Runs until the signal is aborted. A disk that cannot say keeps its last standing; its writes will tell. */
  async watch(signal: AbortSignal): Promise<void> {
    const { clock } = this.env;

    for (;;) {
      await sleep(clock, msUntilBeat(clock, this.isFar ? FAR_INTERVAL_MS : NEAR_INTERVAL_MS), signal);
      await this.check().catch(() => {});
    }
  }
}
