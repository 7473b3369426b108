// The writes that wait, on a leader, until enough replicas hold them.

import type { Completion } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { Queue } from '../base/queue.js';
import { ticksIn } from './tuning.js';

/** Ends a wait that nothing else would, such as one on a disk that hangs. The sender then tries again. */
const MAX_WAIT_TICKS = ticksIn(10_000);

const ALL_HOLDERS = ['leader', 'majority', 'all'] as const;

export type Holders = (typeof ALL_HOLDERS)[number];

interface Waiter {
  readonly index: number;
  readonly lastTick: number;
  readonly value: unknown;
  readonly completion: Completion<unknown>;
}

export class WriteWaiters {
  /** In order of arrival. That is the log's order, but for a retry, which waits a little longer than it must. */
  private readonly queues: Partial<Record<Holders, Queue<Waiter>>> = {};
  private ticks = 0;

  waitsFor(holders: Holders): boolean {
    return this.queues[holders]?.first !== undefined;
  }

  /** The senders' windows and the wait's limit bound the queues. */
  add<T>(index: number, holders: Holders, value: T, completion: Completion<T>): void {
    (this.queues[holders] ??= new Queue()).push({
      index,
      lastTick: this.ticks + MAX_WAIT_TICKS,
      value,
      completion,
    });
  }

  /** Takes the index up to which these replicas hold the log. */
  release(holders: Holders, heldIndex: number): void {
    const queue = this.queues[holders];

    while (queue?.first !== undefined && queue.first.index <= heldIndex) {
      const { value, completion } = queue.shift() as Waiter;

      completion.resolve(value);
    }
  }

  /** The entries are in the log, so each may yet be committed. Default: every waiter. */
  fail(error: TowpathError, which: readonly Holders[] = ALL_HOLDERS): void {
    for (const { completion } of which.flatMap((holders) => this.queues[holders]?.drain() ?? [])) {
      completion.reject(error.withOutcome('unknown'));
    }
  }

  tick(): void {
    this.ticks += 1;

    for (const holders of ALL_HOLDERS) {
      const queue = this.queues[holders];

      while (queue?.first !== undefined && queue.first.lastTick <= this.ticks) {
        queue.shift()?.completion.reject(
          new TowpathError('BUSY', 'The replicas are slow to write. Check their disks.', {
            outcome: 'unknown',
          }),
        );
      }
    }
  }
}
