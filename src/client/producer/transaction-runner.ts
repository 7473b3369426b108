// Runs a producer's transactions, one after another, and speaks to their coordinator.
//
// Each transaction has an epoch, which the call that ended the one before has given. A batch that comes late has an old
// one, and so is never a part of the next. After a call that failed the epoch is in doubt, and the next transaction asks
// for a new one, which also aborts whatever was left open.

import { create } from '@bufbuild/protobuf';
import { Deferred } from '../../base/deferred.js';
import { Code, isDenial, TowpathError } from '../../base/error.js';
import { Limiter } from '../../base/scheduling.js';
import { SECOND_MS } from '../../base/units.js';
import { abortable, Condition, sharedAbortController, throwIfAborted, withTimeout } from '../../base/wait.js';
import {
  CommitTransactionRequestSchema,
  InitTransactionsRequestSchema,
  type TransactionRef,
  TransactionRefSchema,
} from '../../gen/towpath/v1/transaction_pb.js';
import { methods } from '../../protocol/methods.js';
import type { Router } from '../connection/router.js';
import type { CallOptions } from '../options.js';
import type { SendPath } from './send-path.js';
import type { Transaction } from './transaction.js';
import { TransactionSends } from './transaction-sends.js';
import { upgradePending } from './upgrade-pending.js';

const MAX_TRANSACTIONS = 10_000;

/** A close may have used up its own time already, so it spends little more on an abort. */
const LAST_ABORT_MS = SECOND_MS;

type Work<T> = (transaction: Transaction) => T | PromiseLike<T>;

export interface TransactionTimeouts {
  /** How long each call to the coordinator keeps trying. */
  readonly callMs: number;

  /** How long a transaction may stay open, and how long one may wait for its turn. */
  readonly transactionMs: number;
}

/** Only the coordinator's own refusal says that no attempt has committed. */
function failureOfCommit(error: unknown): TowpathError {
  const failure = TowpathError.from(error);

  if (failure.reason === 'PRODUCER_FENCED' || isDenial(failure)) {
    return failure;
  }

  return failure.withOutcome(failure.reason === 'TRANSACTION_ABORTED' ? 'not-written' : 'unknown');
}

export class TransactionRunner {
  private readonly line = new Limiter(1);
  private readonly closing = sharedAbortController();
  private readonly callOptions: CallOptions;
  private readonly ended = new Condition();

  /** The one that is running, and those that wait. */
  private count = 0;
  private running: TransactionSends | undefined;

  /** For the next transaction. Absent while that is in doubt. */
  private epoch: number | undefined;

  /** Once it has had the id, the producer never takes it back from another. */
  private hasHadId = false;
  private lastAbort: Promise<void> | undefined;

  constructor(
    private readonly router: Router,
    readonly path: SendPath,
    private readonly transactionalId: string,
    private readonly timeouts: TransactionTimeouts,
  ) {
    this.callOptions = { timeoutMs: timeouts.callMs, signal: this.closing.signal };
  }

  async run<T>(work: Work<T>): Promise<T> {
    if (this.count >= MAX_TRANSACTIONS) {
      throw new TowpathError(
        'BUSY',
        `No more than ${MAX_TRANSACTIONS} transactions can wait in a producer. Await earlier ones before making more.`,
      );
    }

    const turnEnded = new Deferred();

    this.count += 1;

    try {
      await this.takeTurn(turnEnded.promise);

      return await this.transact(work);
    } finally {
      turnEnded.resolve();
      this.count -= 1;
      this.ended.notify();
    }
  }

  whenIdle(signal: AbortSignal): Promise<void> {
    return this.ended.until(() => this.count === 0 || this.closing.signal.aborted, signal);
  }

  /** Tries to abort a transaction that may be open, since that holds readers back until it times out. It never rejects. */
  close(): Promise<void> {
    const closed = new TowpathError('CLOSED', 'The producer was closed before the transaction had ended.');

    this.closing.abort(closed);
    this.running?.fail(closed);
    this.path.close(closed);
    this.ended.notify();

    return (this.lastAbort ??= this.abortWhatIsOpen());
  }

  private async abortWhatIsOpen(): Promise<void> {
    const mayBeOpen = this.hasHadId && (this.epoch === undefined || this.running?.hasSent);

    if (mayBeOpen) {
      await this.initialise({ timeoutMs: Math.min(this.timeouts.callMs, LAST_ABORT_MS) }).catch(() => {});
    }
  }

  /** The wait is bounded, since a transaction that is awaited inside another would wait for ever. */
  private async takeTurn(turnEnded: Promise<void>): Promise<void> {
    const turn = new Deferred();

    void this.line.run(() => {
      turn.resolve();

      return turnEnded;
    });

    if (this.line.hasWaiters) {
      await withTimeout(this.router.linkClock, this.timeouts.transactionMs, [this.closing.signal], (signal) =>
        abortable(turn.promise, signal),
      ).catch(() => {
        throwIfAborted(this.closing.signal);

        throw new TowpathError(
          'TIMED_OUT',
          "Timed out behind the producer's earlier transactions. They run one at a time, so do not await one inside " +
            'another, and use several producers to run several at once.',
        );
      });
    }
  }

  private async transact<T>(work: Work<T>): Promise<T> {
    const epoch = (this.epoch ??= await this.initialise());
    const transaction = create(TransactionRefSchema, { transactionalId: this.transactionalId, epoch });
    const sends = new TransactionSends(this.path);
    let value: T;

    throwIfAborted(this.closing.signal);
    this.path.enter(transaction);
    this.running = sends;

    try {
      value = await work(sends.transaction);
      await sends.finish();
    } catch (error) {
      await this.abort(sends);

      // Whatever became of that send, nobody will read it.
      throw sends.failure !== undefined && error === sends.failure
        ? sends.failure.withOutcome('not-written')
        : error;
    } finally {
      this.running = undefined;
    }

    if (sends.hasSent) {
      await this.commit(transaction);
    }

    return value;
  }

  private async initialise(options = this.callOptions): Promise<number> {
    const request = create(InitTransactionsRequestSchema, {
      transactionalId: this.transactionalId,
      producerId: this.path.producerId,
      timeoutMs: this.timeouts.transactionMs,
      resumes: this.hasHadId,
    });

    try {
      const { epoch } = await this.router.call(methods.initTransactions, request, options);

      this.hasHadId = true;

      return epoch;
    } catch (error) {
      const refusal = TowpathError.from(error);

      // A node of an earlier release has no such method.
      throw (refusal.code === Code.unimplemented ? upgradePending('A transaction') : refusal).withOutcome(
        'not-written',
      );
    }
  }

  private async commit(transaction: TransactionRef): Promise<void> {
    const request = create(CommitTransactionRequestSchema, { transaction, producerId: this.path.producerId });

    this.epoch = undefined;

    try {
      this.epoch = (await this.router.call(methods.commitTransaction, request, this.callOptions)).epoch;
    } catch (error) {
      throw failureOfCommit(error);
    }
  }

  /** If the coordinator cannot be told, it aborts the transaction at the next one, at the close, or when its time is up. */
  private async abort(sends: TransactionSends): Promise<void> {
    sends.abort();

    if (sends.hasSent) {
      this.epoch = await this.initialise().catch(() => undefined);
    }
  }
}
