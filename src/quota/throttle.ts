// Holds one application to a rate of bytes, over the whole cluster.
//
// Every node keeps the same account at the full rate. It charges its own clients' bytes at once, and the other nodes' when
// it hears of them. Bytes pass first and are paid for afterwards, so a batch of any size gets through, and none is held in
// memory meanwhile. A client then waits until all that was charged before it began to wait is paid, which starves nobody.

import { SECOND_MS } from '../base/units.js';
import { sleep } from '../base/wait.js';
import type { Clock } from '../env/clock.js';

/** What has not been used is saved up for this long. It covers the time that word from the other nodes takes. */
const BURST_SECONDS = 0.25;

/** A wait notices a new limit within this time. */
const MAX_STEP_MS = SECOND_MS;

/** The time constant of `recentRate`. */
const RECENT_SECONDS = 3;

/** What a client is told of a wait must fit an int32. */
const MAX_TOLD_MS = 2 ** 31 - 1;

interface WaitOptions {
  /** Default: none. */
  readonly maxWaitMs?: number;

  /** Called at the start, with step 0, and then once a second. */
  readonly onStep?: (leftMs: number, step: number) => void;
}

export class Throttle {
  /** How often a client has been slowed or turned away. */
  hitCount = 0;

  private chargedBytes = 0;
  private paidBytes = 0;
  private unsharedBytes = 0;
  private recentBytes = 0;
  private settledMs = -Infinity;

  constructor(
    private readonly clock: Clock,

    /** In bytes a second, and infinite for no limit. */
    private readonly rate: () => number,
  ) {}

  /** Until all that has been charged is paid. */
  get waitMs(): number {
    return this.msUntil(this.chargedBytes);
  }

  /** Of this node's own clients, in bytes a second. */
  get recentRate(): number {
    this.settle();

    return this.recentBytes / RECENT_SECONDS;
  }

  /** For a read, so that a slow one comes evenly and not in rare large pieces. */
  fit(maxBytes: number): number {
    return Math.min(maxBytes, Math.ceil(this.rate() * BURST_SECONDS));
  }

  /** Returns `waitMs`. */
  charge(bytes: number): number {
    if (this.settle() !== Infinity) {
      this.chargedBytes += bytes;
      this.unsharedBytes += bytes;
    }

    this.recentBytes += bytes;

    return this.chargedBytes > this.paidBytes ? this.waitMs : 0;
  }

  chargeForPeer(bytes: number): void {
    this.settle();
    this.chargedBytes += bytes;
  }

  /** What this node's clients have been charged since the last call. */
  takeUnshared(): number {
    const bytes = this.unsharedBytes;

    this.unsharedBytes = 0;

    return bytes;
  }

  /** Nothing if there is no need to wait. */
  whenPaid(signal: AbortSignal, options: WaitOptions = {}): Promise<void> | undefined {
    return this.chargedBytes > this.paidBytes && this.waitMs > 0
      ? this.wait(this.chargedBytes, signal, options)
      : undefined;
  }

  private async wait(
    chargedBytes: number,
    signal: AbortSignal,
    { maxWaitMs = Infinity, onStep }: WaitOptions,
  ): Promise<void> {
    const endMs = this.clock.monotonicMs() + maxWaitMs;
    const leftMs = (): number => Math.min(this.msUntil(chargedBytes), endMs - this.clock.monotonicMs());

    this.hitCount += 1;

    for (let waitMs = leftMs(), step = 0; waitMs > 0; waitMs = leftMs(), step += 1) {
      onStep?.(waitMs, step);
      await sleep(this.clock, Math.min(waitMs, MAX_STEP_MS), signal);
    }
  }

  private msUntil(chargedBytes: number): number {
    const rate = this.settle();
    const waitMs = Math.ceil((SECOND_MS * (chargedBytes - this.paidBytes)) / rate);

    return Math.min(Math.max(waitMs, 0), MAX_TOLD_MS);
  }

  /** Pays for the time that has passed, and returns the rate. */
  private settle(): number {
    const nowMs = this.clock.monotonicMs();
    const seconds = (nowMs - this.settledMs) / SECOND_MS;
    const rate = this.rate();

    this.settledMs = nowMs;
    this.recentBytes *= Math.exp(-seconds / RECENT_SECONDS);
    this.paidBytes =
      rate === Infinity
        ? this.chargedBytes
        : Math.min(this.paidBytes + rate * seconds, this.chargedBytes + rate * BURST_SECONDS);

    return rate;
  }
}
