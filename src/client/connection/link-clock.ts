// The clock for a client's timeouts. It leaves out the time in which calls wait behind bytes that are crossing a slow
// link, since that time says nothing about the cluster, and trying again would only send the same bytes again.

import type { Clock, Timer } from '../../env/clock.js';

/** A timer that is put off must last until congestion can be reported again. */
const LEAST_EXTENSION_MS = 2000;

/** Congestion is known only afterwards, so this clock may step back a little. */
export class LinkClock implements Clock {
  private discountedMs = 0;
  private discountedUntilMs = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** Leaves out the time that has just passed. Several connections may report the same. */
  discount(durationMs: number): void {
    const nowMs = this.clock.monotonicMs();

    this.discountedMs += Math.min(durationMs, nowMs - this.discountedUntilMs);
    this.discountedUntilMs = nowMs;
  }

  hasStoodStillWithin(durationMs: number): boolean {
    return this.clock.monotonicMs() - this.discountedUntilMs < durationMs;
  }

  monotonicMs(): number {
    return this.clock.monotonicMs() - this.discountedMs;
  }

  wallMs(): number {
    return this.clock.wallMs();
  }

  after(delayMs: number, callback: () => void): Timer {
    let allowedForMs = this.discountedMs;
    let isUnreferenced = false;

    const fire = (): void => {
      const owedMs = this.discountedMs - allowedForMs;

      allowedForMs = this.discountedMs;

      if (owedMs > 0) {
        timer = this.clock.after(Math.max(owedMs, Math.min(delayMs, LEAST_EXTENSION_MS)), fire);

        if (isUnreferenced) {
          timer.unref?.();
        }
      } else {
        callback();
      }
    };
    let timer = this.clock.after(delayMs, fire);

    return {
      cancel: () => timer.cancel(),
      unref: () => {
        isUnreferenced = true;
        timer.unref?.();
      },
    };
  }

  defer(callback: () => void): void {
    this.clock.defer(callback);
  }
}
