// How a subscription makes way for a receiver that says it is overloaded:
//
//   1. A refusal begins a wait, in which nothing is sent. It costs its own message an attempt.
//   2. Refusals of what was in flight by then are part of the same overload, and cost nothing.
//   3. After the wait one message is sent. If it is refused too, a wait of twice the length begins.
//   4. Each delivery lets one more be in flight.

import { HOUR_MS, SECOND_MS } from '../base/units.js';
import type { Clock } from '../env/clock.js';
import type { PushResult } from '../env/outbound.js';
import { DeliveryType } from '../gen/towpath/v1/record_pb.js';

const FIRST_WAIT_MS = SECOND_MS;
const LONGEST_WAIT_MS = 30 * SECOND_MS;

/** The most of a `Retry-After` that is respected. */
const MAX_RETRY_AFTER_MS = HOUR_MS;

/** The statuses that Standard Webhooks names, and 529, which some services use for "overloaded". */
const HTTP_OVERLOADS = new Set([429, 502, 503, 504, 529]);

/** A subscription has one mail address, so whatever the relay puts off concerns all its mail. */
function saysOverloaded(type: DeliveryType, { status = 0 }: PushResult): boolean {
  return type === DeliveryType.MAIL ? status >= 400 && status < 500 : HTTP_OVERLOADS.has(status);
}

export function askedWaitMs({ retryAfterMs = 0 }: PushResult): number {
  return Math.min(Math.ceil(retryAfterMs), MAX_RETRY_AFTER_MS);
}

/** The sending between two waits. A worker has one message in flight at a time. */
export interface Round {
  /** The generation rises when what the receiver has said so far is forgotten. */
  readonly generation: number;
  workers: number;
  maxWorkers: number;
}

const NO_WAIT = { wallMs: -Infinity, monotonicMs: -Infinity };

export class Overload {
  round: Round = { generation: 0, workers: 0, maxWorkers: Infinity };

  /** A wait ends by either clock, since a test moves only the wall clock, and a wall clock may be set back. */
  end = NO_WAIT;

  private nextWaitMs = FIRST_WAIT_MS;

  constructor(
    private readonly clock: Clock,

    /** Tells the other nodes of a wait that this one has begun. */
    private readonly announce: (waitMs: number) => void,
  ) {}

  get isWaiting(): boolean {
    return this.remainingMs > 0;
  }

  /** Begins a wait, or lengthens it. */
  wait(waitMs: number): void {
    const { clock, round } = this;

    this.round = { generation: round.generation, workers: 0, maxWorkers: 1 };

    if (waitMs > this.remainingMs) {
      this.end = { wallMs: clock.wallMs() + waitMs, monotonicMs: clock.monotonicMs() + waitMs };
    }
  }

  forget(): void {
    this.round = { generation: this.round.generation + 1, workers: 0, maxWorkers: Infinity };
    this.end = NO_WAIT;
    this.nextWaitMs = FIRST_WAIT_MS;
  }

  /** Takes note of what became of a message that was sent in this round. Returns whether that counts as an attempt. */
  note(round: Round, type: DeliveryType, result: PushResult): boolean {
    const isCurrent = round === this.round;

    if (isCurrent && result.error === undefined) {
      round.maxWorkers += 1;
      this.nextWaitMs = FIRST_WAIT_MS;
    }

    if (!saysOverloaded(type, result)) {
      return true;
    }

    const askedMs = askedWaitMs(result);

    if (isCurrent) {
      this.waitEverywhere(Math.max(askedMs, this.nextWaitMs));
      this.nextWaitMs = Math.min(2 * this.nextWaitMs, LONGEST_WAIT_MS);
    } else if (round.generation === this.round.generation && askedMs >= this.remainingMs + FIRST_WAIT_MS) {
      this.waitEverywhere(askedMs);
    }

    return isCurrent;
  }

  private waitEverywhere(waitMs: number): void {
    this.wait(waitMs);
    this.announce(waitMs);
  }

  private get remainingMs(): number {
    const { clock, end } = this;

    return Math.max(Math.min(end.wallMs - clock.wallMs(), end.monotonicMs - clock.monotonicMs()), 0);
  }
}
