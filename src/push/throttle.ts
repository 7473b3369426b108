// How fast one subscription pushes from this node. Each has its own, so that a slow endpoint holds up no other.

import { Limiter } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import { sleep, throwIfAborted } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import { Room } from '../subscription/room.js';

const MAX_IN_FLIGHT = 32;

/** More than can be in flight, as each may be held by one slow message. */
const MAX_DELIVERIES = 2 * MAX_IN_FLIGHT;

/** Timers are coarser than a high rate, so turns that were missed within this time are made up for. */
const CATCH_UP_MS = 10;

export class Throttle {
  readonly room = new Room(MAX_DELIVERIES);

  /** This node's share of the subscription's rate. 0 for no limit. */
  ratePerSecond = 0;

  private readonly slots = new Limiter(MAX_IN_FLIGHT);
  private readonly gate = new Limiter(1);
  private lastTurnMs = -Infinity;

  constructor(private readonly clock: Clock) {}

  run<T>(work: () => Promise<T>, signal: AbortSignal): Promise<T> {
    return this.slots.run(async () => {
      if (this.ratePerSecond > 0) {
        await this.gate.run(() => this.waitForTurn(signal));
      }

      throwIfAborted(signal);

      return work();
    });
  }

  /** It naps, since the rate may be changed meanwhile. */
  private async waitForTurn(signal: AbortSignal): Promise<void> {
    const { clock } = this;

    while (this.ratePerSecond > 0) {
      const nowMs = clock.monotonicMs();
      const turnMs = this.lastTurnMs + SECOND_MS / this.ratePerSecond;

      if (turnMs <= nowMs) {
        this.lastTurnMs = nowMs - turnMs <= CATCH_UP_MS ? turnMs : nowMs;

        return;
      }

      await sleep(clock, Math.ceil(Math.min(turnMs - nowMs, SECOND_MS)), signal);
    }
  }
}
