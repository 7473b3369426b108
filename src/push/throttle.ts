// How fast one subscription pushes from this node. Each has its own, so that a slow endpoint holds up no other.

import { Queue } from '../base/queue.js';
import { ReadAccount, type ReadBudget } from '../base/read-budget.js';
import { Limiter } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import { Condition, sleep } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import { Room } from '../subscription/room.js';

export const MAX_POSTS_IN_FLIGHT = 32;

/** All of a node's subscriptions share the connections to the relay. */
export const MAX_MAILS_IN_FLIGHT = 4;

/** More than can be in flight, as each may be held by one slow message. */
const MAX_DELIVERIES = 2 * MAX_POSTS_IN_FLIGHT;

/** Timers are coarser than a high rate, so turns that were missed within this time are made up for. */
const CATCH_UP_MS = 10;

/** Messages that must be sent one after another. */
export interface Lane {
  /** Aborted when its messages are no longer ours to send. */
  readonly signal: AbortSignal;

  /** Resolves with whether there is more. It never rejects. */
  sendNext(): Promise<boolean>;
}

export class Throttle {
  readonly room = new Room(MAX_DELIVERIES);
  readonly reads: ReadAccount;

  /** This node's share of the subscription's rate. 0 for no limit. */
  ratePerSecond = 0;

  /** The room bounds these. */
  private readonly waiting = new Queue<Lane>();
  private readonly drained = new Condition();
  private readonly gate = new Limiter(1);
  private workers = 0;
  private lastTurnMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly maxInFlight: number,
    readBudget: ReadBudget,
  ) {
    this.reads = new ReadAccount(readBudget);
  }

  /** How many records to take ahead: enough to keep every place busy, and few, since a retry queues behind them. */
  get lookahead(): number {
    return Math.min(4 * this.maxInFlight, Math.ceil(this.ratePerSecond) || Infinity);
  }

  whenHungry(signal: AbortSignal): Promise<void> {
    return this.drained.until(() => this.waiting.length < this.lookahead, signal);
  }

  add(lane: Lane): void {
    this.waiting.push(lane);

    if (this.workers < this.maxInFlight) {
      void this.work();
    }
  }

  private async work(): Promise<void> {
    const { waiting } = this;

    this.workers += 1;

    while (waiting.length > 0) {
      const lane = this.ratePerSecond > 0 ? await this.gate.run(() => this.takeInTurn()) : waiting.shift();

      if (waiting.length < this.lookahead) {
        this.drained.notify();
      }

      if (lane !== undefined && (await lane.sendNext())) {
        waiting.push(lane);
      }
    }

    this.workers -= 1;
  }

  /** It naps, since the rate may be changed meanwhile. */
  private async takeInTurn(): Promise<Lane | undefined> {
    const { clock, waiting } = this;

    while (this.ratePerSecond > 0 && waiting.first?.signal.aborted === false) {
      const nowMs = clock.monotonicMs();
      const turnMs = this.lastTurnMs + SECOND_MS / this.ratePerSecond;

      if (turnMs <= nowMs) {
        this.lastTurnMs = nowMs - turnMs <= CATCH_UP_MS ? turnMs : nowMs;
        break;
      }

      await sleep(clock, Math.ceil(Math.min(turnMs - nowMs, SECOND_MS)), waiting.first.signal).catch(
        () => {},
      );
    }

    return waiting.shift();
  }
}
