// The time that a call is allowed. A signal with its timer and listeners costs more than most calls' own work, so it
// is made only when someone waits on it.

import type { Clock, Timer } from '../env/clock.js';
import { linkSignals, timedOut } from './wait.js';

export class Deadline {
  /** On the monotonic clock. */
  readonly deadlineMs: number;
  private linked: ReturnType<typeof linkSignals> | undefined;
  private timer: Timer | undefined;
  private isReleased = false;

  /** It also passes when one of the parents is aborted, which may be made on demand too. */
  constructor(
    private readonly clock: Clock,
    timeoutMs: number,
    private readonly parents: () => readonly AbortSignal[],
  ) {
    this.deadlineMs = clock.monotonicMs() + timeoutMs;
  }

  /** Aborted at the deadline, with any of the parents, and on release. Read it only in order to wait. */
  get signal(): AbortSignal {
    return (this.linked ??= this.link()).scope.signal;
  }

  /** Must be called when the call ends. */
  release(): void {
    this.isReleased = true;
    this.timer?.cancel();
    this.linked?.release();
  }

  private link(): ReturnType<typeof linkSignals> {
    const linked = linkSignals(this.parents());
    const leftMs = this.deadlineMs - this.clock.monotonicMs();

    if (this.isReleased) {
      linked.release();
    } else {
      this.timer = this.clock.after(Math.max(leftMs, 0), () => linked.scope.abort(timedOut()));
    }

    return linked;
  }
}
