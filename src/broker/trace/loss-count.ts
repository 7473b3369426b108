// Counts the events that had to be dropped, and says so in the node's log without flooding it.

import { MINUTE_MS } from '../../base/units.js';
import type { Env } from '../../env/env.js';

export class LossCount {
  total = 0;
  private nextWarningMs = -Infinity;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'logger'>,
    private readonly warning: string,
  ) {}

  add(count: number, reason: string): void {
    const nowMs = this.env.clock.monotonicMs();

    this.total += count;

    if (nowMs >= this.nextWarningMs) {
      this.nextWarningMs = nowMs + MINUTE_MS;
      this.env.logger.warn({ reason, droppedSinceStart: this.total }, this.warning);
    }
  }
}
