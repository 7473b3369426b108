// How often something may happen: a burst at once, and then one for each interval.

import type { Clock } from '../env/clock.js';

export interface Pace {
  readonly burst: number;
  readonly intervalMs: number;
}

export class Allowance {
  /** When all that has been spent will have been earned back. */
  private wholeAtMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly pace: Pace,
  ) {}

  /** 0 if one may be spent now. */
  get waitMs(): number {
    const { burst, intervalMs } = this.pace;

    return Math.max(this.wholeAtMs - (burst - 1) * intervalMs - this.clock.monotonicMs(), 0);
  }

  spend(): void {
    this.wholeAtMs = Math.max(this.wholeAtMs, this.clock.monotonicMs()) + this.pace.intervalMs;
  }

  refund(): void {
    this.wholeAtMs -= this.pace.intervalMs;
  }
}
