// The reads that wait until a replica has applied everything that was committed before they began.

import { Deferred } from '../base/deferred.js';
import type { TowpathError } from '../base/error.js';
import { abortable } from '../base/wait.js';
import type { ConfirmedRead } from '../raft/effects.js';

/** `stale`: there is no leader to ask, so the replica has only what it knows to be committed. */
export type Freshness = 'current' | 'stale';

interface Waiter {
  /** Any request from this id on was made after the read began, so its answer will do. */
  readonly firstRequestId: number;
  readonly passed: Deferred<Freshness>;
  index: number | undefined;
}

export class ReadBarrier {
  private readonly waiters = new Set<Waiter>();
  private nextRequestId = 1;
  private wantsRequest = false;

  async wait(signal: AbortSignal | undefined): Promise<Freshness> {
    const waiter: Waiter = { firstRequestId: this.nextRequestId, passed: new Deferred(), index: undefined };

    this.waiters.add(waiter);
    this.wantsRequest = true;

    try {
      return await abortable(waiter.passed.promise, signal);
    } finally {
      this.waiters.delete(waiter);
    }
  }

  /** A request may have been lost, or sent to a leader that is gone. */
  askAgain(): void {
    for (const waiter of this.waiters) {
      this.wantsRequest ||= waiter.index === undefined;
    }
  }

  /** One request serves all who wait. */
  takeRequest(): number | undefined {
    const { wantsRequest } = this;

    this.wantsRequest = false;

    return wantsRequest ? this.nextRequestId++ : undefined;
  }

  confirm({ id, index }: ConfirmedRead): void {
    for (const waiter of this.waiters) {
      if (waiter.firstRequestId <= id) {
        waiter.index ??= index;
      }
    }
  }

  release(appliedIndex: number, acceptsStale: boolean): void {
    for (const waiter of this.waiters) {
      const isCurrent = (waiter.index ?? Infinity) <= appliedIndex;

      if (isCurrent || acceptsStale) {
        waiter.passed.resolve(isCurrent ? 'current' : 'stale');
      }
    }
  }

  fail(error: TowpathError): void {
    this.waiters.forEach((waiter) => waiter.passed.reject(error));
  }
}
