// Paces the reads that catch followers up from disk, so that they leave room for live traffic.

import type { NodeId } from '../base/ids.js';
import { Limiter } from '../base/scheduling.js';
import { MIB, SECOND_MS } from '../base/units.js';
import { sleep } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { Mesh } from '../peer/mesh.js';

/** On a link where groups take turns, a backlog holds up only the groups that it belongs to. */
const FAIR_BACKLOG_BYTES = 16 * MIB;
const BACKLOG_BYTES = 4 * MIB;

const READS_PER_PEER = 4;
const FULL_DISK_POLL_MS = SECOND_MS;

/** Unused allowance is kept for this long, which makes up for timers that fire late. */
const BURST_MS = 100;

export class CatchUpPace {
  private readonly readers = new Map<NodeId, Limiter>();

  /** When all that was sent to new replicas will have been earned. */
  private earnedAtMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly mesh: Mesh,
    private readonly moveBytesPerSecond: number,
    private readonly closed: AbortSignal,
  ) {}

  /** Runs a read once the link to the follower has room. */
  run<T>(peer: NodeId, read: () => Promise<T>): Promise<T> {
    const limiter = this.readers.get(peer) ?? new Limiter(READS_PER_PEER);

    this.readers.set(peer, limiter);

    return limiter.run(async () => {
      const link = this.mesh.linkTo(peer);

      await link?.whenBacklogBelow(link.takesPieces ? FAIR_BACKLOG_BYTES : BACKLOG_BYTES);

      return read();
    });
  }

  /** Resolves when this much may go to a new replica. All of them share one rate. A repair does not wait here. */
  async admitMove(peer: NodeId, bytes: number): Promise<void> {
    const { clock } = this;

    while (this.mesh.isLowOnDisk(peer)) {
      await sleep(clock, FULL_DISK_POLL_MS, this.closed);
    }

    const nowMs = clock.monotonicMs();

    this.earnedAtMs =
      Math.max(this.earnedAtMs, nowMs - BURST_MS) + (bytes * SECOND_MS) / this.moveBytesPerSecond;

    if (bytes > 0 && this.earnedAtMs > nowMs) {
      await sleep(clock, this.earnedAtMs - nowMs, this.closed);
    }
  }
}
