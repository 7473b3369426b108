// Tells a transfer that has stalled from one on a slow link.

import { KIB, SECOND_MS } from '../../base/units.js';

/** How often transfers are looked at while memory is short. */
export const PACE_CHECK_MS = 500;

/** A step is this part of the whole, so that a client cannot keep its room for long by moving a trickle. */
const STEPS = 32;

/** On a connection that moves this much between two checks, a transfer may only be waiting for its share. */
const BUSY_LINK_BYTES = 16 * KIB;
const BUSY_LINK_PATIENCE_MS = 30 * SECOND_MS;

export class Pace {
  private movedBytes = 0;

  /** The checks since the last step, and how many of the latest of them found the connection quiet. */
  private idleChecks = 0;
  private quietChecks = 0;
  private lastLinkBytes = Infinity;

  constructor(
    /** The time that each step may take. */
    private readonly patienceMs: number,

    /** All that the connection has moved in this direction, if other transfers share it. */
    private readonly linkBytes?: () => number,
  ) {}

  noteMoved(bytes: number, wholeBytes: number): void {
    this.movedBytes += bytes;

    if (this.movedBytes * STEPS >= wholeBytes) {
      this.restart();
    }
  }

  restart(): void {
    this.movedBytes = 0;
    this.idleChecks = 0;
    this.quietChecks = 0;
  }

  /** Returns whether the transfer has stalled. Counting checks, not time, blames no client for the node's own pause. */
  check(): boolean {
    const linkBytes = this.linkBytes?.() ?? 0;

    this.idleChecks += 1;
    this.quietChecks = linkBytes - this.lastLinkBytes >= BUSY_LINK_BYTES ? 0 : this.quietChecks + 1;
    this.lastLinkBytes = linkBytes;

    return (
      this.quietChecks * PACE_CHECK_MS > this.patienceMs ||
      this.idleChecks * PACE_CHECK_MS > BUSY_LINK_PATIENCE_MS
    );
  }
}
