// The clock for a client's timeouts. It leaves out the time in which calls wait behind bytes that are crossing a slow
// link, or behind a quota, since that time says nothing about the cluster, and trying again would only send the same
// bytes again.

import type { Clock, Timer } from '../../env/clock.js';

/** A timer that is put off must last until congestion can be reported again. */
const LEAST_EXTENSION_MS = 2000;

/** Congestion is known only afterwards, so this clock may step back a little. */
export class LinkClock implements Clock {
  private discountedMs = 0;
  private discountedUntilMs = -Infinity;
  private stillUntilMs = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** Leaves out the time that has just passed. Several connections may report the same. */
  discount(durationMs: number): void {
    const nowMs = this.update();

    this.discountedMs += Math.min(durationMs, nowMs - this.discountedUntilMs);
    this.discountedUntilMs = nowMs;
  }

  /** Leaves out the time that is about to pass. */
  standStill(durationMs: number): void {
    this.discountedUntilMs = this.update();
    this.stillUntilMs = Math.max(this.stillUntilMs, this.discountedUntilMs + durationMs);
  }

  hasStoodStillWithin(durationMs: number): boolean {
    return this.update() - this.discountedUntilMs < durationMs;
  }

  monotonicMs(): number {
    return this.update() - this.discountedMs;
  }

  wallMs(): number {
    return this.clock.wallMs();
  }

  after(delayMs: number, callback: () => void): Timer {
    this.update();

    let allowedForMs = this.discountedMs;
    let isUnreferenced = false;

    const fire = (): void => {
      this.update();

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

  /** Counts what has passed of a standstill, and returns the real time. */
  private update(): number {
    const nowMs = this.clock.monotonicMs();
    const untilMs = Math.min(nowMs, this.stillUntilMs);

    if (untilMs > this.discountedUntilMs) {
      this.discountedMs += untilMs - this.discountedUntilMs;
      this.discountedUntilMs = untilMs;
    }

    return nowMs;
  }
}
