// Bounds the records that a node has read for its consumers, and that they have not taken yet.
//
// No consumer waits for another, or a few that have stalled would stop all the rest. As the budget runs out, reads get
// smaller instead. Once it is spent, each consumer has one small read at a time.

import { KIB, MIB } from './units.js';
import { Condition } from './wait.js';

/** A transport holds a copy or two of each response beside this. */
const BUDGET_BYTES = 64 * MIB;
const LEAST_CLAIM_BYTES = 64 * KIB;

/** A claim gets at most this much of what is free, which leaves some for those that come after it. */
const SHARE_OF_FREE = 1 / 8;

export interface ReadClaim {
  /** The most to read. A single record may still be larger. */
  readonly maxBytes: number;

  /** From now on it counts for what was in fact read. */
  resize(bytes: number): void;

  /** Only the first call counts, and no `resize` after it. */
  release(this: void): void;
}

export class ReadBudget {
  private claimedBytes = 0;

  get isSpent(): boolean {
    return this.claimedBytes >= BUDGET_BYTES;
  }

  /** For a consumer that reads once. One that reads on and on has a `ReadAccount`. */
  claim(wantedBytes: number, onRelease?: () => void): ReadClaim {
    const shareBytes = Math.floor((BUDGET_BYTES - this.claimedBytes) * SHARE_OF_FREE);
    const maxBytes = Math.min(wantedBytes, Math.max(shareBytes, LEAST_CLAIM_BYTES));
    let ownBytes = 0;
    let isReleased = false;

    const resize = (bytes: number): void => {
      if (!isReleased) {
        this.claimedBytes += bytes - ownBytes;
        ownBytes = bytes;
      }
    };

    const release = (): void => {
      if (!isReleased) {
        resize(0);
        isReleased = true;
        onRelease?.();
      }
    };

    resize(maxBytes);

    return { maxBytes, resize, release };
  }
}

/** The claims of one stream, member or push subscription. */
export class ReadAccount {
  private readonly released = new Condition();
  private claimCount = 0;

  constructor(private readonly budget: ReadBudget) {}

  /** While the budget is spent, it waits for this consumer's own claims to end. */
  async claim(wantedBytes: number, signal: AbortSignal): Promise<ReadClaim> {
    const mayClaim = (): boolean => this.claimCount === 0 || !this.budget.isSpent;

    // Of several that are woken together, the first has claimed by the time that the others run.
    while (!mayClaim()) {
      await this.released.until(mayClaim, signal);
    }

    this.claimCount += 1;

    return this.budget.claim(wantedBytes, () => {
      this.claimCount -= 1;
      this.released.notify();
    });
  }
}
