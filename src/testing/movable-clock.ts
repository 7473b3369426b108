// The test broker's clock: the system's, with a wall time that a test can move on.

import { TowpathError } from '../base/error.js';
import { Limiter } from '../base/scheduling.js';
import { systemClock } from '../base/system.js';
import { formatDuration, parseDuration } from '../base/units.js';
import { DEFAULT_TIMEOUT_MS, withTimeout } from '../base/wait.js';
import type { Clock, Timer } from '../env/clock.js';

/** Time for a subscriber that the test has only just started to reach the broker. */
const ARRIVAL_MS = 100;

/** Waits until all that is due has been settled, and returns the wall time at which more falls due. */
type UntilQuiet = (quietMs: number, signal: AbortSignal) => Promise<number>;

export class MovableClock implements Clock {
  private aheadMs = 0;

  /** While it is being moved, the wall time stands still between steps, so that every delay comes out exact. */
  private heldMs: number | undefined;
  private readonly turns = new Limiter(1);

  monotonicMs(): number {
    return systemClock.monotonicMs();
  }

  wallMs(): number {
    return this.heldMs ?? systemClock.wallMs() + this.aheadMs;
  }

  after(delayMs: number, callback: () => void): Timer {
    return systemClock.after(delayMs, callback);
  }

  defer(callback: () => void): void {
    systemClock.defer(callback);
  }

  async advance(duration: string | number, untilQuiet: UntilQuiet): Promise<void> {
    const durationMs = typeof duration === 'string' ? parseDuration(duration) : duration;

    if (!Number.isSafeInteger(durationMs) || durationMs < 0) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `The clock cannot advance by ${duration}. Give whole milliseconds, or a duration such as '24h'.`,
      );
    }

    await this.turns.run(() => this.stepThrough(durationMs, untilQuiet));
  }

  private async stepThrough(durationMs: number, untilQuiet: UntilQuiet): Promise<void> {
    let nowMs = (this.heldMs = this.wallMs());
    const endMs = nowMs + durationMs;

    try {
      for (
        let dueMs = await this.settle(untilQuiet, ARRIVAL_MS);
        nowMs < endMs;
        dueMs = await this.settle(untilQuiet, 0)
      ) {
        nowMs = this.heldMs = Math.min(Math.max(dueMs, nowMs), endMs);
      }
    } finally {
      this.aheadMs = nowMs - systemClock.wallMs();
      this.heldMs = undefined;
    }
  }

  private settle(untilQuiet: UntilQuiet, quietMs: number): Promise<number> {
    return withTimeout(this, DEFAULT_TIMEOUT_MS, [], (signal) => untilQuiet(quietMs, signal)).catch(
      (error: unknown) => {
        throw new TowpathError(
          'TIMED_OUT',
          `The clock waited ${formatDuration(DEFAULT_TIMEOUT_MS)} for subscribers to settle their messages. ` +
            'Let each handler return or throw before the clock is advanced.',
          { cause: error },
        );
      },
    );
  }
}
