// The writes that wait, on a leader, until enough replicas hold them.

import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { ticksIn } from './tuning.js';

/** Ends a wait that nothing else would, such as one on a disk that hangs. The sender then tries again. */
const MAX_WAIT_TICKS = ticksIn(10_000);

export type Holders = 'leader' | 'majority' | 'all';

interface Waiter {
  readonly index: number;
  readonly holders: Holders;
  readonly held: Deferred;
  readonly lastTick: number;
}

export class WriteWaiters {
  /** The senders' windows and the wait's limit bound these. */
  private waiters: Waiter[] = [];
  private ticks = 0;

  get isEmpty(): boolean {
    return this.waiters.length === 0;
  }

  waitsFor(holders: Holders): boolean {
    return this.waiters.some((waiter) => waiter.holders === holders);
  }

  add(index: number, holders: Holders): Promise<void> {
    const held = new Deferred();

    this.waiters.push({ index, holders, held, lastTick: this.ticks + MAX_WAIT_TICKS });

    return held.promise;
  }

  /** Takes the index up to which each set of replicas holds the log. */
  release(reached: Readonly<Record<Holders, number>>): void {
    for (const { held } of this.take(({ index, holders }) => index <= reached[holders])) {
      held.resolve();
    }
  }

  /** The entries are in the log, so each may yet be committed. Default: every waiter. */
  fail(error: TowpathError, holders?: Holders): void {
    for (const { held } of this.take((waiter) => waiter.holders === (holders ?? waiter.holders))) {
      held.reject(error.withOutcome('unknown'));
    }
  }

  tick(): void {
    this.ticks += 1;

    for (const { held } of this.take(({ lastTick }) => lastTick <= this.ticks)) {
      held.reject(
        new TowpathError('BUSY', 'The replicas are slow to write. Check their disks.', {
          outcome: 'unknown',
        }),
      );
    }
  }

  private take(test: (waiter: Waiter) => boolean): Waiter[] {
    const taken: Waiter[] = [];
    const kept: Waiter[] = [];

    for (const waiter of this.waiters) {
      (test(waiter) ? taken : kept).push(waiter);
    }

    this.waiters = kept;

    return taken;
  }
}
