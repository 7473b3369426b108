// Time that moves only when a test moves it.
//
// Callbacks run in order of their due time, and then in the order asked. Each runs in an immediate of its
// own, so between any two, every promise chain has gone as far as it can.

import { countWhile } from '../../src/base/search.js';
import type { Clock, Timer } from '../../src/env/clock.js';

/** 2025-03-01T00:00:00Z. */
export const START_WALL_MS = 1_740_787_200_000;

const DEFAULT_LIMIT_MS = 60_000;

/** Work that keeps asking for no delay would never reach any limit in time. */
const MAX_STEPS_PER_INSTANT = 1_000_000;

/** A turn of the real event loop costs a system call, so many steps share one. */
const STEPS_PER_TURN = 64;

interface Scheduled {
  readonly dueMs: number;
  readonly order: number;
  readonly callback: () => void;
}

/** One process's view of the clock. */
export interface ProcessClock extends Clock {
  /** None of the process's timers or deferred callbacks fire after this, whenever they were asked for. */
  kill(): void;

  /** SIGSTOP: what falls due waits for `resume`. */
  pause(): void;
  resume(): void;
  readonly isPaused: boolean;

  /** Runs the callback now, unless the process is paused or dead. */
  whenRunning(this: void, callback: () => void): void;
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

  /** `skewMs` is how far the wall clock of the process's machine is ahead. */
  forProcess(skewMs: () => number = () => 0): ProcessClock {
    let isAlive = true;
    const held: (() => void)[] = [];

    const whenRunning = (callback: () => void): void => {
      if (process.isPaused || held.length > 0) {
        held.push(callback);
      } else if (isAlive) {
        callback();
      }
    };

    const runHeld = (): void => {
      if (isAlive && !process.isPaused && held.length > 0) {
        this.defer(runHeld);
        held.shift()?.();
      }
    };

    const after = (delayMs: number, callback: () => void): Timer => {
      let isCancelled = false;
      const timer = this.after(delayMs, () => whenRunning(() => isCancelled || callback()));

      return {
        cancel: () => {
          isCancelled = true;
          timer.cancel();
        },
      };
    };

    const process = {
      isPaused: false,
      monotonicMs: () => this.monotonicMs(),
      wallMs: () => this.wallMs() + skewMs(),
      after,
      whenRunning,
      defer: (callback: () => void) => this.defer(() => whenRunning(callback)),
      kill: () => {
        isAlive = false;
      },
      pause: () => {
        process.isPaused = true;
      },
      resume: () => {
        process.isPaused = false;
        this.defer(runHeld);
      },
    };

    return process;
  }

  /** Whether the test passed before the time was up. */
  private stepUntil(test: () => boolean, limitMs: number): Promise<boolean> {
    const endMs = this.nowMs + limitMs;

    return new Promise((resolve, reject) => {
      let isOver = false;
      let stepsLeft = 0;

      const takeStep = (): void => {
        if (isOver) {
          return;
        }

        try {
          isOver = test() || !this.runNext(endMs);

          if (isOver) {
            resolve(test());
          } else if ((stepsLeft -= 1) === 0) {
            takeTurn();
          }
        } catch (error) {
          isOver = true;
          reject(error);
        }
      };

      function takeTurn(): void {
        for (; stepsLeft < STEPS_PER_TURN; stepsLeft += 1) {
          setImmediate(takeStep);
        }
      }

      takeTurn();
    });
  }

  /** If nothing is due by the end, moves there and returns false. */
  private runNext(endMs: number): boolean {
    const next = this.schedule.at(-1);

    if (next === undefined || next.dueMs > endMs) {
      this.moveTo(endMs);

      return false;
    }

    this.schedule.pop();
    this.moveTo(next.dueMs);
    next.callback();

    return true;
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
