// Tells a transfer that has stalled from one on a slow link.

/** How often transfers are looked at while memory is short. */
export const PACE_CHECK_MS = 500;

/** A step is this part of the whole, so that a client cannot keep its room for long by moving a trickle. */
const STEPS = 32;

export class Pace {
  private movedBytes = 0;
  private idleChecks = 0;

  /** `patienceMs` is the time that each step may take. */
  constructor(private readonly patienceMs: number) {}

  noteMoved(bytes: number, wholeBytes: number): void {
    this.movedBytes += bytes;

    if (this.movedBytes * STEPS >= wholeBytes) {
      this.restart();
    }
  }

  restart(): void {
    this.movedBytes = 0;
    this.idleChecks = 0;
  }

  /** Returns whether the transfer has stalled. Counting checks, not time, blames no client for the node's own pause. */
  check(): boolean {
    this.idleChecks += 1;

    return this.idleChecks * PACE_CHECK_MS > this.patienceMs;
  }
}
