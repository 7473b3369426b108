// The node's budget for requests, on all ports together. `RequestReader` draws on it for one stream.
//
// A request claims its bytes before they are read or inflated, and keeps them until the broker is done with it. Each
// size of request has a pool of its own, so that a flood of large ones holds up no small one. A request waits for
// a pool only while it holds nothing of that pool or a later one, so no two can wait for each other.

import { Budget } from '../../base/budget.js';
import { KIB, MIB } from '../../base/units.js';
import type { Clock, Timer } from '../../env/clock.js';
import { PACE_CHECK_MS } from './pace.js';

/** A call's own objects take more than this, and so it is not counted. */
export const FREE_BYTES = 4 * KIB;

const TIERS = [
  { requestBytes: FREE_BYTES, poolBytes: Infinity },
  { requestBytes: 64 * KIB, poolBytes: 16 * MIB },
  { requestBytes: 2 * MIB, poolBytes: 32 * MIB },
  { requestBytes: Infinity, poolBytes: 96 * MIB },
];

/** For what clients have sent ahead of being read. Flow control keeps all but thousands of streams under it. */
const MAX_EARLY_BYTES = 128 * MIB;

export interface Tier {
  /** The largest request that draws on it. */
  readonly requestBytes: number;
  readonly pool: Budget;
}

export interface Sender {
  /** Whether it has room that others wait for, and is not filling it. It is asked each `PACE_CHECK_MS`. */
  isInTheWay(): boolean;

  /** Ends its call, and gives back all that it holds. */
  refuse(): void;
}

export class Intake {
  /** Those whose request has room, and has not all arrived. */
  readonly arriving = new Set<Sender>();

  private readonly tiers = TIERS.map(({ requestBytes, poolBytes }) => ({
    requestBytes,
    pool: new Budget(poolBytes, 'both-ends'),
  }));

  /** First comes the one that has gone unread the longest. */
  private readonly early = new Map<Sender, number>();
  private earlyBytes = 0;
  private timer: Timer | undefined;

  constructor(private readonly clock: Clock) {}

  tierFor(bytes: number): Tier {
    return this.tiers.find(({ requestBytes }) => bytes <= requestBytes) as Tier;
  }

  /** Sets how much the sender has sent ahead. */
  noteEarly(sender: Sender, bytes: number): void {
    this.earlyBytes += bytes - (this.early.get(sender) ?? 0);

    if (bytes === 0) {
      this.early.delete(sender);

      return;
    }

    this.early.set(sender, bytes);

    while (this.earlyBytes > MAX_EARLY_BYTES) {
      this.early.keys().next().value?.refuse();
    }
  }

  /** Until no request waits for room, those that are in its way are refused. */
  noteWaiting(): void {
    this.timer ??= this.clock.after(PACE_CHECK_MS, () => {
      this.timer = undefined;
      [...this.arriving].filter((sender) => sender.isInTheWay()).forEach((sender) => sender.refuse());

      if (this.tiers.some(({ pool }) => pool.hasWaiters)) {
        this.noteWaiting();
      }
    });
    this.timer.unref?.();
  }
}
