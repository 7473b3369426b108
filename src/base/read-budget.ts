// Bounds the records that a node has read for its consumers, and that they have not taken yet.
//
// No consumer waits for another, or a few that have stalled would stop all the rest. As the budget runs out, reads get
// smaller instead. Once it is spent, each consumer has one small read at a time.
//
// The exception is a record that is far larger than its read may be. Those wait for a pool: one for clients, which the
// transport keeps moving by dropping those that have stalled, and one for pushes, which their timeouts keep moving.

import { Budget, Claim } from './budget.js';
import { Deferred } from './deferred.js';
import { KIB, MIB } from './units.js';
import { abortable } from './wait.js';
import { WaitingLine } from './waiting-line.js';

const BUDGET_BYTES = 64 * MIB;
const LEAST_CLAIM_BYTES = 64 * KIB;

const LARGE_RECORDS_BYTES = 128 * MIB;

/** A claim gets at most this much of what is free, which leaves some for those that come after it. */
const SHARE_OF_FREE = 1 / 8;

export interface ReadClaim {
  /** The most to read. A single record may still be larger. */
  readonly maxBytes: number;

  /** From now on it counts for what was in fact read. */
  resize(bytes: number): void;

  /**
   * For a consumer that cannot be refused one response. Returns nothing if a read of this size may be sent.
   * Otherwise the consumer must let go of it, await this, and read it again.
   */
  admit(bytes: number, signal: AbortSignal, pool?: 'clients' | 'pushes'): Promise<void> | undefined;

  /** Only the first call counts, and no `resize` after it. */
  release(this: void): void;
}

export class ReadBudget extends Budget {
  private readonly largeRecords = {
    clients: new Budget(LARGE_RECORDS_BYTES, 'both-ends'),
    pushes: new Budget(LARGE_RECORDS_BYTES, 'both-ends'),
  };

  constructor() {
    super(BUDGET_BYTES);
  }

  /** For a consumer that reads once. One that reads on and on has a `ReadAccount`. */
  claim(wantedBytes: number, onRelease?: () => void): ReadClaim {
    const shareBytes = Math.floor(this.freeBytes * SHARE_OF_FREE);
    const maxBytes = Math.min(wantedBytes, Math.max(shareBytes, LEAST_CLAIM_BYTES));
    let ownBytes = maxBytes;
    let isReleased = false;
    let large: Claim | undefined;
    let admitted: Deferred | undefined;

    const resize = (bytes: number): void => {
      if (!isReleased) {
        const freedBytes = ownBytes - bytes;

        ownBytes = bytes;
        this.release(freedBytes);
      }
    };

    const admit: ReadClaim['admit'] = (bytes, signal, pool = 'clients') => {
      if (!isReleased && bytes > 2 * maxBytes) {
        large ??= new Claim(this.largeRecords[pool], bytes, () => admitted?.resolve());
      }

      return large?.isWaiting ? abortable((admitted ??= new Deferred()).promise, signal) : undefined;
    };

    const release = (): void => {
      if (!isReleased) {
        resize(0);
        isReleased = true;
        large?.release();
        onRelease?.();
      }
    };

    this.take(maxBytes);

    return { maxBytes, resize, admit, release };
  }
}

/** The claims of one stream, member or push subscription. They are granted in the order asked. */
export class ReadAccount {
  /** With the bytes wanted. At most one for each partition. */
  private readonly waiting = new WaitingLine<number, ReadClaim>(() => this.grant());
  private claimCount = 0;

  private readonly grant = (): void => {
    this.budget.withdraw(this.grant);

    for (const waiter of this.waiting) {
      if (this.claimCount > 0 && this.budget.isSpent) {
        return this.budget.onRoom(this.grant);
      }

      this.claimCount += 1;
      waiter.grant(this.budget.claim(waiter.want, this.noteReleased));
    }
  };

  private readonly noteReleased = (): void => {
    this.claimCount -= 1;
    this.grant();
  };

  constructor(private readonly budget: ReadBudget) {}

  /** While the budget is spent, it waits for this consumer's own claims to end. */
  claim(wantedBytes: number, signal: AbortSignal): Promise<ReadClaim> {
    return this.waiting.join(wantedBytes, signal);
  }
}
