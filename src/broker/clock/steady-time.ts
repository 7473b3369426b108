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

export class SteadyTime {
  private jump: { readonly offsetMs: number; readonly sinceMs: number } | undefined;

  /** Whether it has met the cluster's time since the start. Until then it is behind by the time of the stop. */
  private hasCaughtUp = false;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'logger'>,

    /** Begins where the last run left it. Absent at the first start. */
    public offsetMs: number | undefined,
  ) {}

  /** How far the time has jumped while this node ran, if that does not count yet. */
  get heldJumpMs(): number | undefined {
    return this.hasCaughtUp && this.jump ? this.jump.offsetMs - (this.offsetMs ?? 0) : undefined;
  }

  /** A peer's steady time vouches for the agreed one, and is where a new node begins. */
  follow(agreedMs: number, ofPeers: readonly number[]): void {
    const nowMs = this.env.clock.monotonicMs();
    const isNear = (otherMs: number): boolean => Math.abs(agreedMs - otherMs) <= MAX_SKEW_MS;
    const steadyMs = (this.offsetMs ??= ofPeers[0] ?? agreedMs);
    const isRestart = !this.hasCaughtUp && agreedMs > steadyMs && agreedMs - steadyMs <= RESTART_ALLOWANCE_MS;
    const jump = this.jump && isNear(this.jump.offsetMs) ? this.jump : undefined;

    if (
      isNear(steadyMs) ||
      isRestart ||
      ofPeers.some(isNear) ||
      nowMs - (jump?.sinceMs ?? nowMs) >= JUMP_HOLD_MS
    ) {
      this.offsetMs = agreedMs;
      this.hasCaughtUp = true;
      this.jump = undefined;
    } else if (jump === undefined) {
      this.jump = { offsetMs: agreedMs, sinceMs: nowMs };
      this.env.logger[this.hasCaughtUp ? 'warn' : 'info'](
        { bySeconds: Math.round((agreedMs - steadyMs) / SECOND_MS) },
        `The time is far from where it last was. Retention goes by the new time once that has lasted ${formatDuration(JUMP_HOLD_MS)}`,
      );
    }
  }
}
