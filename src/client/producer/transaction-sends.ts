// The sends of one transaction: how many are unsettled, and the first that failed.

import { TowpathError } from '../../base/error.js';
import { Condition } from '../../base/wait.js';
import type { RecordInput } from '../../record/encode.js';
import type { StandardSchema } from '../schema/standard-schema.js';
import type { Verdict } from './json-records.js';
import type { Send } from './send.js';
import { sendMany, sendOne, type Submitter } from './send-calls.js';
import type { AnySendOptions } from './send-options.js';
import type { SendPath } from './send-path.js';
import type { Transaction } from './transaction.js';

export class TransactionSends implements Submitter {
  /** If not, the coordinator has never heard of the transaction. */
  hasSent = false;

  /** Once it is set, the transaction is never committed. */
  failure: TowpathError | undefined;
  private isEnded = false;
  private unsettledCount = 0;
  private readonly changed = new Condition();

  readonly transaction: Transaction = {
    send: (topic, record, options) => this.watch(() => sendOne(this, topic, record as RecordInput, options)),
    sendBatch: (topic, records, options) =>
      this.watch(() => sendMany(this, topic, records as readonly RecordInput[], options)),
  };

  constructor(private readonly path: SendPath) {}

  get schema(): StandardSchema | undefined {
    return this.path.schema;
  }

  /** Takes no more sends. Resolves once each is acknowledged, and rejects as soon as one has failed. */
  async finish(): Promise<void> {
    this.isEnded = true;
    this.path.sendOpenBatches();
    await this.changed.until(() => this.unsettledCount === 0 || this.failure !== undefined);

    if (this.failure !== undefined) {
      throw this.failure;
    }
  }

  /** Fails the sends that are unsettled, so that none of their batches is left for the next transaction. */
  abort(): void {
    const aborted = new TowpathError(
      'TRANSACTION_ABORTED',
      'The transaction was aborted before this send was acknowledged.',
    );

    this.isEnded = true;
    this.fail(aborted);
    this.path.abort(aborted);
  }

  fail(error: TowpathError): void {
    this.failure ??= error;
    this.changed.notify();
  }

  /** A send need not be awaited, since the transaction reports its failure. One that comes too late reports its own. */
  private watch<T>(send: () => Promise<T>): Promise<T> {
    if (this.isEnded && this.failure === undefined) {
      return Promise.reject(
        new TowpathError(
          'CLOSED',
          "The transaction has ended. Make each send before the transaction's work returns.",
        ),
      );
    }

    let sent: Promise<T>;

    try {
      sent = send();
    } catch (error) {
      this.fail(TowpathError.from(error));
      sent = Promise.reject(error);
    }

    this.unsettledCount += 1;
    sent.then(this.onAcknowledged, this.onFailed);

    return sent;
  }

  submit<T>(
    topic: string,
    send: Send<T>,
    options: AnySendOptions | undefined,
    verdict?: Promise<Verdict>,
  ): Promise<T> {
    if (this.failure !== undefined) {
      throw new TowpathError(
        'TRANSACTION_ABORTED',
        `The transaction has already failed. ${this.failure.message}`,
        {
          cause: this.failure,
        },
      );
    }

    if (send.hasDirectives) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        'A record in a transaction cannot have idempotencyKey or deliverAt. Send it with producer.send.',
      );
    }

    this.hasSent = true;

    return this.path.submit(topic, send, options, verdict);
  }

  private readonly onAcknowledged = (): void => {
    this.unsettledCount -= 1;

    if (this.unsettledCount === 0) {
      this.changed.notify();
    }
  };

  private readonly onFailed = (error: unknown): void => {
    this.unsettledCount -= 1;
    this.fail(TowpathError.from(error));
  };
}
