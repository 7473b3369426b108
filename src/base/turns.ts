// Spreads work over turns of the event loop, so that Raft's ticks and heartbeats run in between.

import type { Clock } from '../env/clock.js';
import { Deferred } from './deferred.js';
import { Queue } from './queue.js';

/** A fifth of the interval between heartbeats. */
const TURN_MS = 20;
const MAX_STARTS_PER_TURN = 256;

export class Turns {
  private readonly waiting = new Queue<Deferred>();
  private startMs: number | undefined;
  private isEndDue = false;

  constructor(private readonly clock: Clock) {}

  /** Whether this turn's time is used up, or other work already waits for a later one. */
  get isOver(): boolean {
    return this.waiting.length > 0 || !this.hasTime();
  }

  /** Runs the work in this turn or a later one, in the order asked. */
  run<T>(work: () => T): T | Promise<T> {
    return this.isOver ? this.next().then(work) : work();
  }

  /** Resolves in a later turn that has time left. Work must follow with no other wait, or its time is not counted. */
  next(): Promise<void> {
    const turn = new Deferred();

    this.waiting.push(turn);
    this.scheduleEnd();

    return turn.promise;
  }

  private hasTime(): boolean {
    const nowMs = this.clock.monotonicMs();

    this.startMs ??= nowMs;
    this.scheduleEnd();

    return nowMs - this.startMs < TURN_MS;
  }

  private scheduleEnd(): void {
    if (!this.isEndDue) {
      this.isEndDue = true;
      this.clock.defer(this.end);
    }
  }

  /** Each start has a callback of its own, so that its work has been done when the next one looks at the time. */
  private readonly end = (): void => {
    this.isEndDue = false;
    this.startMs = undefined;

    for (let count = Math.min(this.waiting.length, MAX_STARTS_PER_TURN); count > 0; count -= 1) {
      this.clock.defer(this.startOne);
    }
  };

  private readonly startOne = (): void => {
    if (this.hasTime()) {
      this.waiting.shift()?.resolve();
    }
  };
}
