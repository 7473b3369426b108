// The SDK's producer: checks each send, and hands it to the path for plain sends or to the one for transactions.

import { Budget } from '../../base/budget.js';
import { TowpathError } from '../../base/error.js';
import { randomId } from '../../base/ids.js';
import { MIB, MINUTE_MS } from '../../base/units.js';
import { withTimeout } from '../../base/wait.js';
import type { Random } from '../../env/random.js';
import { type Compression, COMPRESSIONS } from '../../record/compression.js';
import type { RecordInput } from '../../record/encode.js';
import type { Router } from '../connection/router.js';
import { CALL_RULES, type CallOptions, checkOptions, checkValue, RULES, wholeNumber } from '../options.js';
import { type InputOf, type OptionalSchema, SCHEMA_RULE } from '../schema/standard-schema.js';
import { BatchSend, type RecordResults } from './send.js';
import { sendMany, sendOne } from './send-calls.js';
import type { AnySendOptions, RecordOf, SendOptions } from './send-options.js';
import { SendPath, type SendSettings } from './send-path.js';
import type { ScheduledResult, SendResult } from './send-result.js';
import type { Transaction } from './transaction.js';
import { TransactionRunner } from './transaction-runner.js';

export interface ProducerOptions<Schema extends OptionalSchema = undefined> {
  /**
   * 0 does not wait. 1 waits for the leader, though a failover may lose the message. -1 waits for a majority, or for
   * every replica on a topic with synchronous replication. Default: -1.
   */
  readonly acks?: 0 | 1 | -1 | undefined;

  /** How long a send may wait for room, and then how long it is retried, in milliseconds. Default: the client's. */
  readonly timeoutMs?: number | undefined;

  /** Sends wait while this many bytes are unacknowledged. Default: 32 MiB. */
  readonly bufferBytes?: number | undefined;

  /** Each batch is compressed on the event loop, and is stored and replicated so. Default: `'none'`. */
  readonly compression?: Compression | undefined;

  /** Checks each value, which is then sent as JSON. Default: none, and a value is a string or bytes. */
  readonly schema?: Schema | undefined;

  /** Names the producer's transactions. A later producer with the same one fences this one. Default: a random one. */
  readonly transactionalId?: string | undefined;

  /** A transaction that stays open for this many milliseconds is aborted. At most 15 minutes. Default: 1 minute. */
  readonly transactionTimeoutMs?: number | undefined;
}

type ImmediateRecord<Value> = RecordOf<Value> & { readonly deliverAt?: null | undefined };
type ScheduledRecord<Value> = RecordOf<Value> & { readonly deliverAt: RecordInput['deliverAt'] };

const MAX_TRANSACTIONAL_ID_BYTES = 1024;

const PRODUCER_RULES = {
  acks: { expected: '0, 1 or -1', accepts: (value: unknown) => value === 0 || value === 1 || value === -1 },
  timeoutMs: RULES.positive,
  bufferBytes: RULES.positive,
  compression: {
    expected: "'none', 'gzip', 'snappy', 'lz4' or 'zstd'",
    accepts: (value: unknown) => COMPRESSIONS.some((name) => name === value),
  },
  schema: SCHEMA_RULE,
  transactionalId: {
    expected: `a string of 1 to ${MAX_TRANSACTIONAL_ID_BYTES} bytes`,
    accepts: (value: unknown) =>
      typeof value === 'string' && value !== '' && Buffer.byteLength(value) <= MAX_TRANSACTIONAL_ID_BYTES,
  },
  transactionTimeoutMs: wholeNumber(1, 15 * MINUTE_MS),
};

export class Producer<Value = RecordInput['value']> implements AsyncDisposable {
  private readonly settings: SendSettings;
  private readonly path: SendPath;
  private readonly transactionalId: string | undefined;
  private readonly transactionTimeoutMs: number;

  /** Made for the first transaction. */
  private transactions: TransactionRunner | undefined;
  private isClosing = false;

  /** @internal */
  constructor(
    private readonly router: Router,
    private readonly random: Random,
    options: ProducerOptions<OptionalSchema>,
    private readonly onClosed: () => void,
  ) {
    checkOptions('producer', options, PRODUCER_RULES);

    this.settings = {
      acks: options.acks ?? -1,
      timeoutMs: options.timeoutMs ?? router.timeoutMs,
      compression: options.compression ?? 'none',
      schema: options.schema,
      buffer: new Budget(options.bufferBytes ?? 32 * MIB),
    };
    this.path = new SendPath(router, random, this.settings);
    this.transactionalId = options.transactionalId;
    this.transactionTimeoutMs = options.transactionTimeoutMs ?? MINUTE_MS;
  }

  /**
   * Resolves when the message is acknowledged. Messages for one partition are written in call order, at most once
   * each, and batched behind the call. Do not change a record's buffers until then. A record that the
   * broker refuses, for its key, its value or its tags, fails alone.
   */
  send<Schema extends OptionalSchema = undefined>(
    topic: string,
    record: ImmediateRecord<InputOf<Schema, Value>>,
    options?: SendOptions<Schema>,
  ): Promise<SendResult>;

  /** A message that waits for its `deliverAt` has no offset yet. */
  send<Schema extends OptionalSchema = undefined>(
    topic: string,
    record: ScheduledRecord<InputOf<Schema, Value>>,
    options?: SendOptions<Schema>,
  ): Promise<ScheduledResult>;

  /** For a record whose type does not tell. If the result has `deliverAt`, it has no offset. */
  send<Schema extends OptionalSchema = undefined>(
    topic: string,
    record: RecordOf<InputOf<Schema, Value>>,
    options?: SendOptions<Schema>,
  ): Promise<SendResult>;
  send(topic: string, record: object, options?: AnySendOptions): Promise<ScheduledResult> {
    try {
      this.checkIsOpen();

      return sendOne(this.path, topic, record, options);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Like `send`, with one promise for many records and a result for each. If one record is invalid, none is sent.
   * It is not atomic: an error whose outcome is `unknown` may have left some of them written. If the error has
   * `refusedRecords`, the broker refused the records at those places, and wrote all the others.
   */
  sendBatch<Schema extends OptionalSchema = undefined>(
    topic: string,
    records: readonly ImmediateRecord<InputOf<Schema, Value>>[],
    options?: SendOptions<Schema>,
  ): Promise<SendResult[]>;

  /** A message that waits for its `deliverAt` has no offset yet. */
  sendBatch<Schema extends OptionalSchema = undefined>(
    topic: string,
    records: readonly ScheduledRecord<InputOf<Schema, Value>>[],
    options?: SendOptions<Schema>,
  ): Promise<ScheduledResult[]>;

  /** For records whose type does not tell. A result that has `deliverAt` has no offset. */
  sendBatch<Schema extends OptionalSchema = undefined>(
    topic: string,
    records: readonly RecordOf<InputOf<Schema, Value>>[],
    options?: SendOptions<Schema>,
  ): Promise<SendResult[]>;
  async sendBatch(
    topic: string,
    records: readonly object[],
    options?: AnySendOptions,
  ): Promise<ScheduledResult[]> {
    this.checkIsOpen();

    return sendMany(this.path, topic, records, options);
  }

  /**
   * `sendBatch` for a caller that accounts for each record. It rejects if none was sent, or at the signal.
   * @internal
   */
  async sendEach(
    topic: string,
    records: readonly RecordInput[],
    options?: SendOptions,
  ): Promise<RecordResults> {
    this.checkIsOpen();

    return this.path.submit(topic, new BatchSend(records), options);
  }

  /**
   * Writes all that `work` sends through its argument, or none of it. It commits once `work` has returned and each of
   * those sends is acknowledged, and resolves with what `work` returned. A throw, or a send that fails, aborts it.
   * Only an error whose outcome is `unknown` may have left it committed. A producer's transactions run one at a time.
   */
  async transaction<T>(work: (transaction: Transaction<Value>) => T | PromiseLike<T>): Promise<T> {
    checkValue("A transaction's work", work, RULES.callback);
    this.checkIsOpen();

    this.transactions ??= new TransactionRunner(
      this.router,
      new SendPath(this.router, this.random, { ...this.settings, acks: -1 }),
      this.transactionalId ?? randomId(this.random),
      { callMs: this.settings.timeoutMs, transactionMs: this.transactionTimeoutMs },
    );

    return this.transactions.run((transaction) => work(transaction as Transaction<Value>));
  }

  /** Resolves once no send is left unsettled. Each one's own promise says how it ended. */
  async flush(options: CallOptions = {}): Promise<void> {
    checkOptions('flush', options, CALL_RULES);

    const { signal, timeoutMs = 2 * this.settings.timeoutMs } = options;

    await withTimeout(this.router.linkClock, timeoutMs, [signal], async (scope) => {
      await this.transactions?.path.whenEmpty(scope);
      await this.path.whenEmpty(scope);
    });
  }

  /**
   * Takes no more sends or transactions, and waits for those under way. If the wait is cut short, they fail with
   * `CLOSED`, and up to a second more is spent on aborting a transaction that is still open.
   */
  async close(options: CallOptions = {}): Promise<void> {
    checkOptions('close', options, CALL_RULES);

    const { signal, timeoutMs = 2 * this.settings.timeoutMs } = options;

    this.isClosing = true;

    // Of several calls, the least patient ends the wait for all.
    await withTimeout(this.router.linkClock, timeoutMs, [signal], async (scope) => {
      await this.transactions?.whenIdle(scope).catch(() => {});
      await this.path.whenEmpty(scope).catch(() => {});

      this.path.close(
        new TowpathError('CLOSED', 'The producer was closed before this send was acknowledged.'),
      );
      await this.transactions?.close();
    });

    this.onClosed();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private checkIsOpen(): void {
    if (this.isClosing) {
      throw new TowpathError('CLOSED', 'The producer is closed. Make a new one to go on.');
    }
  }
}
