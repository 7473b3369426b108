// Ways to order and share asynchronous work.

import { Deferred } from './deferred.js';
import { Queue } from './queue.js';

/** Runs at most a given number of jobs at once, starting them in the order given. */
export class Limiter {
  private readonly waiting = new Queue<Deferred>();

  constructor(private free: number) {}

  get hasWaiters(): boolean {
    return this.waiting.length > 0;
  }

  async run<T>(job: () => Promise<T>): Promise<T> {
    if (this.free > 0) {
      this.free -= 1;
    } else {
      const turn = new Deferred();

      this.waiting.push(turn);
      await turn.promise;
    }

    try {
      return await job();
    } finally {
      const next = this.waiting.shift();

      if (next === undefined) {
        this.free += 1;
      } else {
        next.resolve();
      }
    }
  }
}

/** Group commit: runs one job at a time, and all who ask while it runs share the next run. */
export class Coalescer {
  private running = false;
  private next: Deferred | undefined;

  constructor(private readonly job: () => Promise<void>) {}

  /** Settles with a run that starts after this call. */
  run(): Promise<void> {
    const run = (this.next ??= new Deferred());

    if (!this.running) {
      void this.work();
    }

    return run.promise;
  }

  private async work(): Promise<void> {
    this.running = true;

    while (this.next !== undefined) {
      const run = this.next;

      this.next = undefined;

      try {
        run.resolve(await this.job());
      } catch (error) {
        run.reject(error);
      }
    }

    this.running = false;
  }
}

/** Has the source make its next item while the caller works on this one. When it ends, the source has stopped. */
export async function* readAhead<Item>(source: AsyncGenerator<Item, void>): AsyncGenerator<Item, void> {
  try {
    for (let step = await source.next(); !step.done;) {
      const next = source.next();

      // It may fail before its turn.
      next.catch(() => {});
      yield step.value;
      step = await next;
    }
  } finally {
    await source.return();
  }
}
