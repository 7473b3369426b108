// Bounds the records that a node has read for its consumers, and that they have not taken yet.
//
// No consumer waits for another, or a few that have stalled would stop all the rest. As the budget runs out, reads get
// smaller instead. Once it is spent, each consumer has one small read at a time.

import { KIB, MIB } from './units.js';
import { WaitingLine } from './waiting-line.js';

/** A transport holds a copy or two of each response beside this. */
const BUDGET_BYTES = 64 * MIB;
const LEAST_CLAIM_BYTES = 64 * KIB;

/** Only records that are larger than their claims, or thousands of consumers, take it this far. */
const CEILING_BYTES = 4 * BUDGET_BYTES;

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
  /** Called in turn whenever a claim shrinks, for as long as there is room. */
  readonly awaitingRoom = new Set<() => void>();
  private claimedBytes = 0;

  get isSpent(): boolean {
    return this.claimedBytes >= BUDGET_BYTES;
  }

  /** Whether a call should be refused, rather than hold this much. A stream has no way to refuse one response. */
  isTooMuch(bytes: number): boolean {
    return bytes > 2 * LEAST_CLAIM_BYTES && this.claimedBytes > CEILING_BYTES;
  }

  /** For a consumer that reads once. One that reads on and on has a `ReadAccount`. */
  claim(wantedBytes: number, onRelease?: () => void): ReadClaim {
    const shareBytes = Math.floor((BUDGET_BYTES - this.claimedBytes) * SHARE_OF_FREE);
    const maxBytes = Math.min(wantedBytes, Math.max(shareBytes, LEAST_CLAIM_BYTES));
    let ownBytes = maxBytes;
    let isReleased = false;

    const resize = (bytes: number): void => {
      if (!isReleased) {
        this.claimedBytes += bytes - ownBytes;
        ownBytes = bytes;
        this.offerRoom();
      }
    };

    const release = (): void => {
      if (!isReleased) {
        resize(0);
        isReleased = true;
        onRelease?.();
      }
    };

    this.claimedBytes += maxBytes;

    return { maxBytes, resize, release };
  }

  private offerRoom(): void {
    for (const take of this.awaitingRoom) {
      if (this.isSpent) {
        break;
      }

      take();
    }
  }
}

/** The claims of one stream, member or push subscription. They are granted in the order asked. */
export class ReadAccount {
  /** With the bytes wanted. At most one for each partition. */
  private readonly waiting = new WaitingLine<number, ReadClaim>(() => this.grant());
  private claimCount = 0;

  private readonly grant = (): void => {
    for (const waiter of this.waiting) {
      if (this.claimCount > 0 && this.budget.isSpent) {
        this.budget.awaitingRoom.add(this.grant);

        return;
      }

      this.claimCount += 1;
      waiter.grant(this.budget.claim(waiter.want, this.noteReleased));
    }

    this.budget.awaitingRoom.delete(this.grant);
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
