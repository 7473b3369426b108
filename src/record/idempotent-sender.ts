// Gets batches into one partition in order and at most once, through lost replies and changes of leader. The SDK
// uses it, and so does a node on behalf of clients that bring no sequence.
//
// Batches are numbered in call order and pipelined. When an attempt fails, sending stops until every attempt in
// flight has ended, and then goes on from the oldest unsettled batch. A batch that is given up leaves a gap, which
// the leader reports for the next one; the epoch is then raised and what is left is numbered again. A batch that
// may have been written is never numbered again, because the leader could not tell it from a new one.
//
// A batch that is refused for some of its records may go on without them. It keeps its number, which is safe even
// if an earlier attempt was written, since the leader refuses a known number with another count of records.
// Once it is sure that the batch was never written whole, it is also sure that none behind it was written, since
// the leader passes no gap. Those are then in no doubt, whatever became of their replies.
//
// Each event changes the state and then calls `advance`, which alone makes attempts and calls completions. So an
// attempt may end before it returns, and a completion may call the sender again.

import type { Completion } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import type { ProducerId } from '../base/ids.js';
import { isTransient, retryDelayMs } from '../base/retry.js';
import { MIB } from '../base/units.js';
import { timedOut } from '../base/wait.js';
import type { Clock, Timer } from '../env/clock.js';
import type { TransactionClaim } from '../gen/towpath/internal/v1/transaction_pb.js';
import { isCountChange } from './placed-batch.js';

/** A partition remembers this many batches of each producer, so no more may be in flight. */
export const MAX_BATCHES_IN_FLIGHT = 16;

/** With one more batch, still less than a partition takes uncommitted before it refuses. */
const MAX_BYTES_IN_FLIGHT = 16 * MIB;

export interface Sequence {
  readonly producerId: ProducerId;
  readonly epoch: number;
  readonly firstSequence: number;

  /** Set if an earlier attempt may have been written: how long ago the first was made. */
  readonly retryAgeMs: number | undefined;

  /** Set by the node that takes a batch of a transaction. */
  readonly transaction?: TransactionClaim | undefined;
}

/** Sends one batch. It must end by itself, also when the other side has died. To throw is to reject. */
export type Attempt<Batch, Receipt> = (
  batch: Batch,
  sequence: Sequence,
  completion: Completion<Receipt>,
) => void;

export interface SendLimits {
  readonly timeoutMs: number;
}

export interface Shortening<Batch> {
  /** Takes the records that the error names out of the batch. The error's outcome is theirs. */
  dropRefused(batch: Batch, refusal: TowpathError): void;

  /** Whether what was acknowledged survives a change of leader. */
  readonly areReceiptsFinal: boolean;
}

/** One batch, from `send` until it is settled. It is also the completion of its attempt, of which it has one at a time. */
class Pending<Batch, Receipt> implements Completion<Receipt> {
  firstSequence = 0;
  state: 'waiting' | 'in-flight' | 'settled' = 'waiting';

  /** Whether it has lost records since it was numbered. */
  isShortened = false;
  attemptStartedMs = 0;

  /** When the first attempt that may have been written was made. */
  uncertainSinceMs: number | undefined;
  failingSinceMs: number | undefined;
  lastFailure: TowpathError | undefined;

  /** What the caller is told. Once set, it does not change. */
  answer: Receipt | TowpathError | undefined;
  isAnswered = false;

  constructor(
    readonly batch: Batch,
    readonly caller: Completion<Receipt>,
    readonly timeoutMs: number,
    readonly deadlineMs: number,
    private readonly endAttempt: (item: Pending<Batch, Receipt>, result: Receipt | TowpathError) => void,
  ) {}

  resolve(receipt: Receipt): void {
    this.endAttempt(this, receipt);
  }

  reject(error: TowpathError): void {
    this.endAttempt(this, error);
  }
}

export class IdempotentSender<
  Batch extends { readonly recordCount: number; readonly bytes?: Uint8Array },
  Receipt,
> {
  /** In sequence order. The first is not settled. The callers' budgets bound it. */
  private readonly pending: Pending<Batch, Receipt>[] = [];

  /** Those whose callers have yet to be given their answer. */
  private readonly answered: Pending<Batch, Receipt>[] = [];
  private isAdvancing = false;

  /** Due no later than any batch's deadline. It outlasts the batch that set it, so that the next needs none. */
  private deadlineTimer: Timer | undefined;
  private deadlineTimerDueMs = Infinity;
  private epoch = 0;
  private nextSequence = 0;
  private attemptsInFlight = 0;

  /** Refused records have left a gap: no batch with a higher number than this is ever written in this epoch. */
  private lastWritableSequence = Infinity;

  /** Rounds of attempts that failed since the last success. */
  private failedRounds = 0;
  private state: { kind: 'sending' } | { kind: 'draining' } | { kind: 'resting'; timer: Timer } = {
    kind: 'sending',
  };

  constructor(
    private readonly clock: Clock,
    private readonly producerId: ProducerId,
    private readonly attempt: Attempt<Batch, Receipt>,

    /** Without it, a batch that is refused for some of its records fails whole. */
    private readonly shortening?: Shortening<Batch>,

    /** For the batches' timeouts. It may stand still while they cross a slow link. */
    private readonly timeoutClock: Pick<Clock, 'after' | 'monotonicMs'> = clock,
  ) {}

  /** Whether the last attempts failed. */
  get isFailing(): boolean {
    return this.failedRounds > 0;
  }

  send(batch: Batch, { timeoutMs }: SendLimits, completion: Completion<Receipt>): void {
    const deadlineMs = this.timeoutClock.monotonicMs() + timeoutMs;
    const item = new Pending(batch, completion, timeoutMs, deadlineMs, this.endAttempt);

    item.firstSequence = this.nextSequence;
    this.nextSequence += batch.recordCount;
    this.pending.push(item);
    this.watchDeadline(deadlineMs, timeoutMs);
    this.advance();
  }

  /** Ends the caller's wait. A batch that may have been written goes on, lest it leave a gap for others. */
  withdraw(batch: Batch, reason: TowpathError): void {
    const item = this.pending.find((other) => other.batch === batch);

    if (item !== undefined) {
      const failure = reason.reason === 'TIMED_OUT' ? timedOut(this.latestFailure(item)) : reason;

      if (item.state === 'waiting' && item.uncertainSinceMs === undefined) {
        this.giveUp(item, failure);
      } else {
        this.answer(item, failure.withOutcome('unknown'));
      }

      this.advance();
    }
  }

  /** Gives up on every unsettled batch. */
  abort(error: TowpathError): void {
    for (const item of this.pending.splice(0)) {
      this.giveUp(item, error);
    }

    this.release();
    this.advance();
  }

  /** Cancels the timer that an idle sender keeps. Call it before dropping a sender that has had only a short life. */
  release(): void {
    if (this.pending.length === 0) {
      this.deadlineTimer?.cancel();
      this.deadlineTimerDueMs = Infinity;
    }
  }

  private watchDeadline(deadlineMs: number, delayMs: number): void {
    if (deadlineMs < this.deadlineTimerDueMs) {
      this.deadlineTimer?.cancel();
      this.deadlineTimerDueMs = deadlineMs;
      this.deadlineTimer = this.timeoutClock.after(delayMs, () => this.expire());

      // While a batch is unsettled, its attempt or the pause before the next keeps the process alive.
      this.deadlineTimer.unref?.();
    }
  }

  private expire(): void {
    const nowMs = this.timeoutClock.monotonicMs();
    const dueMs = Math.max(nowMs, this.deadlineTimerDueMs);

    let nextMs = Infinity;

    for (const item of this.pending.filter(({ state }) => state !== 'settled')) {
      if (item.deadlineMs <= dueMs) {
        this.giveUp(item, timedOut(this.latestFailure(item)));
      } else {
        nextMs = Math.min(nextMs, item.deadlineMs);
      }
    }

    this.deadlineTimerDueMs = Infinity;
    this.watchDeadline(nextMs, nextMs - nowMs);
    this.advance();
  }

  private latestFailure(item: Pending<Batch, Receipt>): TowpathError | undefined {
    return this.pending[0]?.lastFailure ?? item.lastFailure;
  }

  /** Makes the attempts that are due, and gives callers their answers. */
  private advance(): void {
    if (this.isAdvancing) {
      return;
    }

    this.isAdvancing = true;

    try {
      do {
        for (let next = this.nextToSend(); next !== undefined; next = this.nextToSend()) {
          this.makeAttempt(next);
        }
      } while (this.completeNext());
    } finally {
      this.isAdvancing = false;
    }
  }

  private nextToSend(): Pending<Batch, Receipt> | undefined {
    if (this.state.kind !== 'sending') {
      return undefined;
    }

    // After a failure one batch goes first, so that a partition with no leader is not sent the whole window.
    const window = Math.min(this.failedRounds === 0 ? MAX_BATCHES_IN_FLIGHT : 1, this.pending.length);

    for (let position = 0, bytes = 0; position < window && bytes < MAX_BYTES_IN_FLIGHT; position += 1) {
      const item = this.pending[position] as Pending<Batch, Receipt>;

      if (item.state === 'waiting') {
        return item;
      }

      bytes += item.batch.bytes?.length ?? 0;
    }

    return undefined;
  }

  /** Returns whether there was a caller to answer. */
  private completeNext(): boolean {
    const item = this.answered.shift();

    if (item?.answer instanceof TowpathError) {
      item.caller.reject(item.answer);
    } else {
      item?.caller.resolve(item.answer as Receipt);
    }

    return item !== undefined;
  }

  private makeAttempt(item: Pending<Batch, Receipt>): void {
    const startedMs = this.clock.monotonicMs();
    const { uncertainSinceMs, firstSequence } = item;
    const retryAgeMs = uncertainSinceMs === undefined ? undefined : Math.ceil(startedMs - uncertainSinceMs);

    item.state = 'in-flight';
    item.attemptStartedMs = startedMs;
    this.attemptsInFlight += 1;

    try {
      this.attempt(
        item.batch,
        { producerId: this.producerId, epoch: this.epoch, firstSequence, retryAgeMs },
        item,
      );
    } catch (error) {
      item.reject(TowpathError.from(error));
    }
  }

  private readonly endAttempt = (item: Pending<Batch, Receipt>, result: Receipt | TowpathError): void => {
    if (result instanceof TowpathError) {
      this.noteFailure(item, result, item.attemptStartedMs);
    } else {
      this.failedRounds = 0;
      this.answer(item, result);
      this.settle(item);

      if (item.isShortened && this.shortening?.areReceiptsFinal) {
        this.noteGapBehind(item);
      }
    }

    this.attemptsInFlight -= 1;

    if (this.state.kind === 'draining' && this.attemptsInFlight === 0) {
      this.recover();
    }

    this.advance();
  };

  private noteFailure(item: Pending<Batch, Receipt>, failure: TowpathError, startedMs: number): void {
    if (item.state === 'settled') {
      return;
    }

    item.state = 'waiting';
    item.lastFailure = failure;
    item.failingSinceMs ??= this.clock.monotonicMs();
    this.state = { kind: 'draining' };

    if (failure.outcome === 'unknown') {
      item.uncertainSinceMs ??= startedMs;
    }

    if (isCountChange(failure)) {
      item.uncertainSinceMs = undefined;
      this.noteGapBehind(item);
      this.giveUp(item, failure);
    } else if (failure.refusedRecords.length > 0) {
      this.noteRefusal(item, failure);
    } else if (!isTransient(failure) && failure.reason !== 'SEQUENCE_GAP') {
      this.giveUp(item, failure);
    } else if (this.clock.monotonicMs() - item.failingSinceMs > item.timeoutMs) {
      // The timer may be standing still for other traffic, and a batch that fails must still end.
      this.giveUp(item, timedOut(this.latestFailure(item)));
    }
  }

  private noteRefusal(item: Pending<Batch, Receipt>, refusal: TowpathError): void {
    const { batch, uncertainSinceMs } = item;
    const countBefore = batch.recordCount;

    if (uncertainSinceMs === undefined) {
      this.noteGapBehind(item);
    }

    this.shortening?.dropRefused(
      batch,
      refusal.withOutcome(uncertainSinceMs === undefined ? 'not-written' : 'unknown'),
    );

    if (batch.recordCount === 0 || batch.recordCount === countBefore) {
      this.giveUp(item, refusal);
    } else {
      item.lastFailure = undefined;
      item.isShortened = true;
    }
  }

  private noteGapBehind({ firstSequence }: Pending<Batch, Receipt>): void {
    this.lastWritableSequence = Math.min(this.lastWritableSequence, firstSequence);
  }

  /** Decides how to go on, once nothing is in flight. */
  private recover(): void {
    const oldest = this.pending[0];

    this.state = { kind: 'sending' };

    for (const item of this.pending) {
      if (item.firstSequence > this.lastWritableSequence) {
        item.uncertainSinceMs = undefined;
      }
    }

    // A gap in front of the oldest batch will never be filled, unless that batch has merely overtaken one that
    // has succeeded since. It was sent alone after a failed round, so it overtook nothing.
    const isStranded = oldest?.lastFailure?.reason === 'SEQUENCE_GAP' && this.failedRounds > 0;

    // The leader need not be left to report a gap, unless a batch must first be settled under its present number.
    const mayCloseGap =
      this.lastWritableSequence < Infinity &&
      this.pending.every((item) => item.uncertainSinceMs === undefined);

    if (isStranded || mayCloseGap) {
      this.raiseEpoch();

      return;
    }

    this.failedRounds += 1;

    if (oldest?.lastFailure !== undefined && isTransient(oldest.lastFailure)) {
      const timer = this.clock.after(retryDelayMs(this.failedRounds), () => {
        this.state = { kind: 'sending' };
        this.advance();
      });

      this.state = { kind: 'resting', timer };
    }
  }

  private raiseEpoch(): void {
    const lost = new TowpathError(
      'SEQUENCE_GAP',
      'An earlier batch was lost or given up, and it is not known whether this one was written. ' +
        'Read the partition to find out, or send it again and accept a duplicate.',
    );

    this.epoch += 1;
    this.nextSequence = 0;
    this.lastWritableSequence = Infinity;

    for (const item of this.pending.splice(0)) {
      if (item.uncertainSinceMs !== undefined) {
        this.giveUp(item, lost);
      } else if (item.state === 'waiting') {
        item.firstSequence = this.nextSequence;
        item.lastFailure = undefined;
        item.isShortened = false;
        this.nextSequence += item.batch.recordCount;
        this.pending.push(item);
      }
    }
  }

  private giveUp(item: Pending<Batch, Receipt>, failure: TowpathError): void {
    const uncertain = item.state === 'in-flight' || item.uncertainSinceMs !== undefined;

    this.answer(item, failure.withOutcome(uncertain ? 'unknown' : 'not-written'));
    this.settle(item);
  }

  /** Only the first answer counts. */
  private answer(item: Pending<Batch, Receipt>, answer: Receipt | TowpathError): void {
    if (!item.isAnswered) {
      item.isAnswered = true;
      item.answer = answer;
      this.answered.push(item);
    }
  }

  private settle(item: Pending<Batch, Receipt>): void {
    item.state = 'settled';

    while (this.pending[0]?.state === 'settled') {
      this.pending.shift();
    }

    if (this.pending.length === 0 && this.state.kind === 'resting') {
      this.state.timer.cancel();
      this.state = { kind: 'sending' };
    }
  }
}
