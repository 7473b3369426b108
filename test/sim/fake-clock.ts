// Time that moves only when a test moves it.
//
// Callbacks run in order of their due time, and then in the order asked. Between any two, the real event loop
// turns once, so every promise chain has gone as far as it can.

import { setImmediate as settlePromises } from 'node:timers/promises';
import { countWhile } from '../../src/base/search.js';
import type { Clock, Timer } from '../../src/env/clock.js';

/** 2025-03-01T00:00:00Z. */
export const START_WALL_MS = 1_740_787_200_000;

const DEFAULT_LIMIT_MS = 60_000;

/** Work that keeps asking for no delay would never reach any limit in time. */
const MAX_STEPS_PER_INSTANT = 1_000_000;

interface Scheduled {
  readonly dueMs: number;
  readonly order: number;
  readonly callback: () => void;
}

/** One process's view of the clock. */
export interface ProcessClock extends Clock {
  /** None of the process's timers or deferred callbacks fire after this, whenever they were asked for. */
  kill(): void;
}

export class FakeClock implements Clock {
  /** The next to run is last. */
  private readonly schedule: Scheduled[] = [];
  private nextOrder = 0;
  private nowMs = 0;
  private wallOffsetMs = START_WALL_MS;
  private stepsThisInstant = 0;

  /** Timers and deferred callbacks that have neither run nor been cancelled. */
  get pendingCount(): number {
    return this.schedule.length;
  }

  monotonicMs(): number {
    return this.nowMs;
  }

  wallMs(): number {
    return Math.floor(this.nowMs + this.wallOffsetMs);
  }

  after(delayMs: number, callback: () => void): Timer {
    const scheduled = { dueMs: this.nowMs + (delayMs > 0 ? delayMs : 0), order: this.nextOrder, callback };

    this.nextOrder += 1;
    this.schedule.splice(this.positionOf(scheduled), 0, scheduled);

    return { cancel: () => this.cancel(scheduled) };
  }

  defer(callback: () => void): void {
    this.after(0, callback);
  }

  /** Moves wall time alone, either way. */
  jumpWall(byMs: number): void {
    this.wallOffsetMs += byMs;
  }

  /** Runs all that falls due within the time, the last instant included. */
  async advance(byMs: number): Promise<void> {
    await this.stepUntil(() => false, byMs);
  }

  /** Moves time until the test passes, and no further. It is tried after every callback. */
  async until(test: () => boolean, limitMs: number = DEFAULT_LIMIT_MS): Promise<void> {
    if (!(await this.stepUntil(test, limitMs))) {
      throw new Error(`Still not true after ${limitMs} ms of fake time: ${String(test)}`);
    }
  }

  /** Moves time until the promise settles, and settles the same way. */
  async run<T>(promise: PromiseLike<T>, limitMs: number = DEFAULT_LIMIT_MS): Promise<T> {
    let isSettled = false;
    const note = (): void => {
      isSettled = true;
    };

    promise.then(note, note);

    if (!(await this.stepUntil(() => isSettled, limitMs))) {
      throw new Error(`The promise is still pending after ${limitMs} ms of fake time.`);
    }

    return promise;
  }

  forProcess(): ProcessClock {
    let isAlive = true;
    const after = (delayMs: number, callback: () => void): Timer =>
      this.after(delayMs, () => {
        if (isAlive) {
          callback();
        }
      });

    return {
      monotonicMs: () => this.monotonicMs(),
      wallMs: () => this.wallMs(),
      after,
      defer: (callback) => void after(0, callback),
      kill: () => {
        isAlive = false;
      },
    };
  }

  /** Whether the test passed before the time was up. */
  private async stepUntil(test: () => boolean, limitMs: number): Promise<boolean> {
    const endMs = this.nowMs + limitMs;

    for (;;) {
      await settlePromises();

      if (test()) {
        return true;
      }

      const next = this.schedule.at(-1);

      if (next === undefined || next.dueMs > endMs) {
        this.moveTo(endMs);

        return test();
      }

      this.schedule.pop();
      this.moveTo(next.dueMs);
      next.callback();
    }
  }

  private moveTo(timeMs: number): void {
    this.stepsThisInstant = timeMs > this.nowMs ? 0 : this.stepsThisInstant + 1;
    this.nowMs = Math.max(this.nowMs, timeMs);

    if (this.stepsThisInstant > MAX_STEPS_PER_INSTANT) {
      throw new Error(`Fake time is stuck at ${this.nowMs} ms: callbacks keep asking for no delay.`);
    }
  }

  private cancel(scheduled: Scheduled): void {
    const position = this.positionOf(scheduled);

    if (this.schedule[position] === scheduled) {
      this.schedule.splice(position, 1);
    }
  }

  private positionOf({ dueMs, order }: Scheduled): number {
    return countWhile(this.schedule.length, (position) => {
      const other = this.schedule[position] as Scheduled;

      return other.dueMs > dueMs || (other.dueMs === dueMs && other.order > order);
    });
  }
}
