// How fast one subscription pushes from this node. Each has its own, so that a slow endpoint holds up no other.

import { Queue } from '../base/queue.js';
import { ReadAccount, type ReadBudget } from '../base/read-budget.js';
import { Limiter } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import { Condition, sleep } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import { Room } from '../subscription/room.js';
import { Overload, type Round } from './overload.js';

export const MAX_POSTS_IN_FLIGHT = 32;

/** All of a node's subscriptions share the connections to the relay. */
export const MAX_MAILS_IN_FLIGHT = 4;

/** There may be more deliveries than posts in flight, as one slow message can hold up a whole delivery. */
const MAX_DELIVERIES = 2 * MAX_POSTS_IN_FLIGHT;

/** Timers are coarser than a high rate, so turns that were missed within this time are made up for. */
const CATCH_UP_MS = 10;

/** Messages that must be sent one after another. */
export interface Lane {
  /** Aborted when the lane's messages are no longer this node's to send. */
  readonly signal: AbortSignal;

  /** Sends the lane's next message, and resolves with whether the lane has more. It never rejects. */
  sendNext(round: Round): Promise<boolean>;

  /** Ends the lane, with no attempt at the messages that it has left. */
  giveBack(): void;
}

export class Throttle {
  readonly room = new Room(MAX_DELIVERIES);
  readonly reads: ReadAccount;
  readonly overload: Overload;

  /** This node's share of the subscription's rate. 0 for no limit. */
  ratePerSecond = 0;

  /** The lanes that have a message to send. The bound on deliveries also bounds these. */
  private readonly waiting = new Queue<Lane>();
  private readonly drained = new Condition();
  private readonly gate = new Limiter(1);
  private workers = 0;
  private lastTurnMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly maxInFlight: number,
    readBudget: ReadBudget,
    announceWait: (waitMs: number) => void,
  ) {
    this.reads = new ReadAccount(readBudget);
    this.overload = new Overload(clock, announceWait);
  }

  /** How many records to take ahead: enough to keep every place busy, and few, since a retry queues behind them. */
  get lookahead(): number {
    return Math.min(4 * this.maxInFlight, Math.ceil(this.ratePerSecond) || Infinity);
  }

  whenReadyForMore(signal: AbortSignal): Promise<void> {
    return this.drained.until(() => this.waiting.length < this.lookahead && !this.overload.isWaiting, signal);
  }

  add(lane: Lane): void {
    this.waiting.push(lane);
    this.review();
  }

  /** Acts on a wait that has begun or ended, and on room for more in flight. */
  review(): void {
    const { waiting, overload } = this;
    const { round } = overload;

    // A wait may be long, and the memory for what was taken ahead is shared with other readers.
    if (overload.isWaiting) {
      waiting.drain().forEach((lane) => lane.giveBack());

      return;
    }

    while (waiting.length > 0 && this.workers < this.maxInFlight && round.workers < round.maxWorkers) {
      void this.work(round);
    }

    if (waiting.length < this.lookahead) {
      this.drained.notify();
    }
  }

  /** A worker ends with its round, so that a post which hangs from before a wait holds up none after it. */
  private async work(round: Round): Promise<void> {
    const { waiting, overload } = this;

    this.workers += 1;
    round.workers += 1;

    while (waiting.length > 0 && round === overload.round) {
      const lane =
        this.ratePerSecond > 0 ? await this.gate.run(() => this.takeInTurn(round)) : waiting.shift();

      if (waiting.length < this.lookahead) {
        this.drained.notify();
      }

      if (lane !== undefined && (await lane.sendNext(round))) {
        waiting.push(lane);
      }

      this.review();
    }

    this.workers -= 1;
    round.workers -= 1;
    this.review();
  }

  /** Waits for the rate's next turn, a second at most at a time, since the rate may be changed meanwhile. */
  private async takeInTurn(round: Round): Promise<Lane | undefined> {
    const { clock, waiting, overload } = this;

    while (this.ratePerSecond > 0 && waiting.first?.signal.aborted === false && round === overload.round) {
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

    return round === overload.round ? waiting.shift() : undefined;
  }
}
