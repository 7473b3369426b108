// The node's budget for responses that clients have not taken, on all ports together. `ResponseWriter` draws on it
// for one call.
//
// Consumers' streams wait for room before they read, in `ReadBudget`. This frees that room when stalled clients have it.

import { TowpathError } from '../../base/error.js';
import { KIB, MIB } from '../../base/units.js';
import type { Clock, Timer } from '../../env/clock.js';
import { PACE_CHECK_MS } from './pace.js';

/** Past this, calls whose clients have stalled are dropped. It is less than consumers' large records may take. */
const CROWDED_BYTES = 96 * MIB;

/** Past this, a call that can be made again is refused rather than given a large answer. */
const FULL_BYTES = 256 * MIB;
const MAX_SMALL_ANSWER_BYTES = 64 * KIB;

/** Past this, calls are dropped at once. Only thousands of streams take it so far. */
const MAX_BYTES = 448 * MIB;

export interface Receiver {
  readonly heldBytes: number;

  /** It is asked each `PACE_CHECK_MS`. */
  hasStalled(): boolean;

  /** Ends its call, and gives back all that it holds. */
  drop(): void;
}

export class Outflow {
  private heldBytes = 0;

  /** Those with something to take. First comes the one that has not moved for the longest. */
  private readonly receivers = new Set<Receiver>();
  private timer: Timer | undefined;

  constructor(private readonly clock: Clock) {}

  /** Throws unless there is room for the answer to a call that has changed nothing. */
  checkRoom(bytes: number): void {
    if (bytes > MAX_SMALL_ANSWER_BYTES && this.heldBytes >= FULL_BYTES) {
      throw new TowpathError(
        'BUSY',
        'This node holds too many large answers that clients have not taken. Try again, or use another node.',
      );
    }
  }

  add(receiver: Receiver, bytes: number): void {
    this.heldBytes += bytes;
    this.receivers.add(receiver);

    while (this.heldBytes > MAX_BYTES) {
      this.receivers.values().next().value?.drop();
    }

    this.watch();
  }

  /** The receiver has moved, and holds so many bytes less. */
  noteMoved(receiver: Receiver, freedBytes: number): void {
    this.heldBytes -= freedBytes;
    this.receivers.delete(receiver);

    if (receiver.heldBytes > 0) {
      this.receivers.add(receiver);
    }
  }

  private watch(): void {
    if (this.heldBytes > CROWDED_BYTES && this.timer === undefined) {
      this.timer = this.clock.after(PACE_CHECK_MS, () => this.dropStalled());
      this.timer.unref?.();
    }
  }

  private dropStalled(): void {
    const stalled = [...this.receivers].filter((receiver) => receiver.hasStalled());

    // The largest go first, so that the fewest go.
    for (const receiver of stalled.sort((left, right) => right.heldBytes - left.heldBytes)) {
      if (this.heldBytes > CROWDED_BYTES) {
        receiver.drop();
      }
    }

    this.timer = undefined;
    this.watch();
  }
}
