// The cluster's time without its sudden jumps. A lone node has no peer to outvote its clock, and nodes on one machine
// or one time server jump together. So a jump counts here only once it has lasted.
//
// All times are offsets from the monotonic clock.

import { formatDuration, MINUTE_MS, SECOND_MS } from '../../base/units.js';
import type { Env } from '../../env/env.js';

/** Clocks that differ by less are taken to agree, and a smaller step is no jump. */
export const MAX_SKEW_MS = 5 * SECOND_MS;
export const JUMP_HOLD_MS = 10 * MINUTE_MS;

/** A node cannot tell a long stop from a clock that was set forward meanwhile. Up to this much is taken for a stop. */
const RESTART_ALLOWANCE_MS = 5 * MINUTE_MS;

interface Jump {
  readonly offsetMs: number;
  readonly sinceMs: number;

  /** False if it was there at the start, when it may be only the length of the stop. */
  readonly wasSeen: boolean;
}

function isNear(leftMs: number, rightMs: number): boolean {
  return Math.abs(leftMs - rightMs) <= MAX_SKEW_MS;
}

export class SteadyTime {
  private currentMs: number | undefined;
  private jump: Jump | undefined;

  /** Whether it has met the cluster's time since the start. Until then it is behind by the length of the stop. */
  private hasCaughtUp = false;

  constructor(private readonly env: Pick<Env, 'clock' | 'logger'>) {}

  /** Absent until a new node has learnt the time. */
  get offsetMs(): number | undefined {
    return this.currentMs;
  }

  /** How far the time has jumped while this node ran, if that does not count yet. */
  get heldJumpMs(): number | undefined {
    return this.jump?.wasSeen ? this.jump.offsetMs - (this.currentMs ?? 0) : undefined;
  }

  /** The time at which the node found itself at its start, if that is later and does not count yet. */
  get unconfirmedStartMs(): number | undefined {
    const { jump, currentMs = Infinity } = this;

    return jump && !jump.wasSeen && jump.offsetMs > currentMs ? jump.offsetMs : undefined;
  }

  /** Goes on from where an earlier run left off, unless it has a time already. */
  resumeAt(timeMs: number): void {
    this.currentMs ??= timeMs - this.env.clock.monotonicMs();
  }

  /** Whether the time could be this with no jump. */
  couldBe(offsetMs: number): boolean {
    const gainMs = offsetMs - (this.currentMs ?? offsetMs);

    return gainMs >= -MAX_SKEW_MS && gainMs <= (this.hasCaughtUp ? MAX_SKEW_MS : RESTART_ALLOWANCE_MS);
  }

  follow(agreedMs: number, ofPeers: readonly number[]): void {
    const nowMs = this.env.clock.monotonicMs();
    const isSameJump = this.jump !== undefined && isNear(this.jump.offsetMs, agreedMs);
    const hasLastedHere = isSameJump && nowMs - (this.jump?.sinceMs ?? nowMs) >= JUMP_HOLD_MS;
    const hasLastedOnPeer = ofPeers.some((peerMs) => isNear(peerMs, agreedMs));

    // A new node waits out a jump that its peers are waiting out. They would otherwise take its word that it has lasted.
    this.currentMs ??= ofPeers.length > 0 ? Math.min(...ofPeers) : agreedMs;

    if (this.couldBe(agreedMs) || hasLastedHere || hasLastedOnPeer) {
      this.currentMs = agreedMs;
      this.hasCaughtUp = true;
      this.jump = undefined;
    } else if (!isSameJump) {
      this.jump = {
        offsetMs: agreedMs,
        sinceMs: nowMs,
        wasSeen: this.hasCaughtUp || this.jump !== undefined,
      };
      this.env.logger.warn(
        { bySeconds: Math.round((agreedMs - this.currentMs) / SECOND_MS) },
        `The time is far from where it last was. Retention goes by the new time once that has lasted ${formatDuration(JUMP_HOLD_MS)}`,
      );
    }
  }
}
