// The readers that wait at the end of one replica. They share one watch on the group, and only a wait with a time
// limit has a timer.

import { MINUTE_MS } from '../base/units.js';
import { every, onAbort, throwIfAborted } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { Group } from '../replication/group.js';

/** The install of a snapshot moves the end with no notice until it is over, which may take long. */
const RECHECK_INTERVAL_MS = MINUTE_MS;

interface Waiter {
  readonly offset: number;
  readonly isCommittedOnly: boolean;
  readonly wasStale: boolean;
  readonly end: (error?: unknown) => void;
}

export class TailWaiters {
  private readonly waiters = new Set<Waiter>();
  private isWatching = false;

  constructor(
    private readonly clock: Clock,
    private readonly group: Group,
    private readonly ends: Readonly<Record<'endOffset' | 'highWatermark', number>>,
  ) {}

  /**
   * For an offset that has no record yet. Resolves when it has, when the replica turns stale or fresh, or when the time
   * is up. Rejects if the replica stops.
   */
  wait(offset: number, maxWaitMs: number, signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      throwIfAborted(signal);

      const end = (error?: unknown): void => {
        timer?.cancel();
        stopListening();
        stopWaiting();

        return error === undefined ? resolve() : reject(error);
      };
      const timer = maxWaitMs === Infinity ? undefined : this.clock.after(maxWaitMs, () => end());
      const stopListening = onAbort(signal, end);
      const stopWaiting = this.listen(offset, end);
    });
  }

  /** The same with a callback, which is called until the function that this returns is. */
  listen(offset: number, end: Waiter['end'], isCommittedOnly = true): () => void {
    const waiter: Waiter = { offset, isCommittedOnly, wasStale: this.group.isStale, end };

    this.waiters.add(waiter);

    if (!this.isWatching) {
      this.isWatching = true;
      void this.watch();
    }

    return () => void this.waiters.delete(waiter);
  }

  /** It ends with the first change that finds nobody waiting, so a reader who keeps up does not renew it. */
  private async watch(): Promise<void> {
    const recheck = every(this.clock, RECHECK_INTERVAL_MS, () => this.wake());

    try {
      await this.group.until(() => {
        const isIdle = this.waiters.size === 0;

        this.isWatching = !isIdle;
        this.wake();

        return isIdle;
      });
    } catch (error) {
      this.isWatching = false;
      this.waiters.forEach((waiter) => waiter.end(error));
    } finally {
      recheck.cancel();
    }
  }

  private wake(): void {
    const { endOffset, highWatermark } = this.ends;
    const { isStale } = this.group;

    for (const waiter of this.waiters) {
      if (
        (waiter.isCommittedOnly ? endOffset : highWatermark) > waiter.offset ||
        isStale !== waiter.wasStale
      ) {
        waiter.end();
      }
    }
  }
}
