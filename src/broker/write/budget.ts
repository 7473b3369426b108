// A bound on bytes in flight, which slows those who would pass it.

import { Condition } from '../../base/wait.js';

export class Budget {
  private usedBytes = 0;
  private readonly released = new Condition();

  constructor(private readonly maxBytes: number) {}

  get isSpent(): boolean {
    return this.usedBytes >= this.maxBytes;
  }

  /** Counts the bytes until the work ends. One piece of work may pass the bound, so that any size can get through. */
  hold<T>(bytes: number, work: Promise<T>): Promise<T> {
    this.usedBytes += bytes;

    return work.finally(() => {
      this.usedBytes -= bytes;
      this.released.notify();
    });
  }

  whenRoom(signal: AbortSignal): Promise<void> {
    return this.released.until(() => !this.isSpent, signal);
  }

  whenIdle(signal: AbortSignal): Promise<void> {
    return this.released.until(() => this.usedBytes === 0, signal);
  }
}
