// The SDK's producer: admits sends in call order, within a bounded buffer, and hands them to the batching below.

import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { type ProducerId, randomProducerId } from '../base/ids.js';
import { Queue } from '../base/queue.js';
import { checkTopicName } from '../base/topic-name.js';
import { MIB } from '../base/units.js';
import { abortable, abortReason, Condition, throwIfAborted, timedOut, withTimeout } from '../base/wait.js';
import type { Random } from '../env/random.js';
import type { AppendedBatch } from '../gen/towpath/v1/broker_pb.js';
import { MeasuredRecord, type RecordInput } from '../record/encode.js';
import { IdempotentSender } from '../record/idempotent-sender.js';
import { Dispatcher, type Route } from './dispatcher.js';
import { type OpenBatch, PartitionWriter } from './partition-writer.js';
import type { CallOptions, Router } from './router.js';
import { type Receipt, receiptOf, SendResult } from './send-result.js';
import { TopicWriter } from './topic-writer.js';

export interface ProducerOptions {
  /**
   * 0: do not wait. 1: wait for the leader, though a failover may lose the message. -1 (default): wait for a
   * majority, or for every replica on a topic with synchronous replication.
   */
  readonly acks?: 0 | 1 | -1;

  /** How long a send may wait for room, and then how long it is retried, in milliseconds. Default: the client's. */
  readonly timeoutMs?: number;

  /** Sends wait while this many bytes are unacknowledged. Default: 32 MiB. */
  readonly bufferBytes?: number;
}

export interface SendOptions {
  /** Default: by key, and without one, the same partition for a whole batch. */
  readonly partition?: number;

  /** Ends the wait. A message that was already on its way may still be written. */
  readonly signal?: AbortSignal;
}

/** A send that waits its turn. It holds the caller's records, not a copy. */
interface WaitingSend {
  readonly topic: TopicWriter;
  readonly largestRecordBytes: number;
  readonly options: SendOptions;
  readonly sinceMs: number;
  admit(): void;
  reject(error: unknown): void;
}

const NO_OPTIONS: SendOptions = {};

export class Producer {
  private readonly acks: number;
  private readonly timeoutMs: number;
  private readonly bufferBytes: number;
  private readonly id: ProducerId;
  private readonly dispatcher: Dispatcher;

  /** By each spelling of a name that has been used. */
  private readonly topics = new Map<string, TopicWriter>();
  private readonly senders: { abort(error: TowpathError): void }[] = [];
  private readonly scheduled = new Set<PartitionWriter>();

  /** The timeout bounds how long a send stays here. */
  private readonly waiting = new Queue<WaitingSend>();
  private readonly drained = new Condition();
  private bufferedBytes = 0;
  private closing: Promise<void> | undefined;

  /** Set once closing has given up on what was left. */
  private abandoned: TowpathError | undefined;

  /** @internal */
  constructor(
    private readonly router: Router,
    private readonly random: Random,
    options: ProducerOptions,
    private readonly onClosed: () => void,
  ) {
    this.acks = options.acks ?? -1;
    this.timeoutMs = options.timeoutMs ?? router.timeoutMs;
    this.bufferBytes = options.bufferBytes ?? 32 * MIB;
    this.id = randomProducerId(random);
    this.dispatcher = new Dispatcher(router, this.acks);

    if (![0, 1, -1].includes(this.acks)) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `acks must be 0, 1 or -1, not ${JSON.stringify(this.acks)}.`,
      );
    }

    if (!(this.timeoutMs > 0 && this.bufferBytes > 0)) {
      throw new TowpathError('INVALID_ARGUMENT', 'timeoutMs and bufferBytes must be above 0.');
    }
  }

  /**
   * Resolves when the message is acknowledged. Messages for one partition are written in call order, at most once
   * each, and batched behind the call. Do not change a record's buffers until then.
   */
  send(topic: string, record: RecordInput, options: SendOptions = NO_OPTIONS): Promise<SendResult> {
    try {
      const measured = new MeasuredRecord(record);

      return this.submit(topic, measured.size, options, (writer) => {
        const batch = writer.add(measured, options.partition);
        const position = batch.writer.recordCount - 1;

        return batch.receipt.promise.then((receipt) => new SendResult(receipt, position));
      });
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Like `send`, with one promise for many records and a result for each. If one record is invalid, none is sent.
   * It is not atomic: an error whose outcome is `unknown` may have left some of them written.
   */
  async sendBatch(
    topic: string,
    records: readonly RecordInput[],
    options: SendOptions = NO_OPTIONS,
  ): Promise<SendResult[]> {
    if (!Array.isArray(records)) {
      throw new TowpathError('INVALID_ARGUMENT', 'sendBatch takes an array of records. Use send for one.');
    }

    const measured = records.map((record: RecordInput) => new MeasuredRecord(record));
    const largestRecordBytes = measured.reduce((largest, record) => Math.max(largest, record.size), 0);

    return this.submit(topic, largestRecordBytes, options, (writer) =>
      addAll(writer, measured, options.partition),
    );
  }

  /** Resolves once no send is left unsettled. Each one's own promise says how it ended. */
  flush({ signal, timeoutMs = 2 * this.timeoutMs }: CallOptions = {}): Promise<void> {
    return withTimeout(this.router.clock, timeoutMs, [signal], (scope) =>
      this.drained.until(() => this.waiting.length === 0 && this.bufferedBytes === 0, scope),
    );
  }

  /** Takes no more sends and waits for those under way. If the wait is cut short, they fail with `CLOSED`. */
  close(options: CallOptions = {}): Promise<void> {
    return (this.closing ??= this.drainAndClose(options));
  }

  private async drainAndClose({ signal, timeoutMs = 2 * this.timeoutMs }: CallOptions): Promise<void> {
    await withTimeout(this.router.clock, timeoutMs, [signal], async (scope) => {
      await this.flush({ signal: scope, timeoutMs }).catch(() => {});

      const abandoned = new TowpathError(
        'CLOSED',
        'The producer was closed before this send was acknowledged.',
      );

      this.abandoned = abandoned;
      this.waiting.drain().forEach((send) => send.reject(abandoned));
      this.senders.forEach((sender) => sender.abort(abandoned));
      await this.dispatcher.close(scope);
    });

    this.onClosed();
  }

  private submit<T>(
    name: string,
    largestRecordBytes: number,
    options: SendOptions,
    add: (topic: TopicWriter) => Promise<T>,
  ): Promise<T> {
    if (this.closing !== undefined) {
      throw new TowpathError('CLOSED', 'The producer is closed. Make a new one to go on.');
    }

    throwIfAborted(options.signal);

    const topic = this.topics.get(name) ?? this.addTopic(name);
    const mayPass =
      this.waiting.length === 0 &&
      this.bufferedBytes < this.bufferBytes &&
      !topic.route.isOutdated &&
      topic.refusal(largestRecordBytes, options.partition) === undefined;

    if (mayPass) {
      return interruptible(add(topic), options.signal);
    }

    const { promise, resolve, reject } = new Deferred<T>();
    const sinceMs = this.router.clock.monotonicMs();

    this.waiting.push({
      topic,
      largestRecordBytes,
      options,
      sinceMs,
      reject,
      admit: () => void add(topic).then(resolve, reject),
    });

    if (this.waiting.length === 1) {
      void this.admitWaiting();
    }

    return interruptible(promise, options.signal);
  }

  /** A send stays first in the queue while it is dealt with, so that none overtakes it. */
  private async admitWaiting(): Promise<void> {
    const { clock } = this.router;

    // A refusal stands only if the topic was looked at after the send was made, as its settings may have changed.
    const lookups = new Map<TopicWriter, { atMs: number; failure?: unknown }>();

    for (let send = this.waiting.first; send !== undefined; send = this.waiting.first) {
      const { topic, largestRecordBytes, options, sinceMs } = send;

      if (this.bufferedBytes >= this.bufferBytes) {
        await this.drained.until(() => this.bufferedBytes < this.bufferBytes);
      }

      const isDoubtful = topic.route.isOutdated || topic.refusal(largestRecordBytes, options.partition);

      if (isDoubtful && (lookups.get(topic)?.atMs ?? -Infinity) < sinceMs) {
        lookups.set(topic, { atMs: clock.monotonicMs(), failure: await this.lookUp(topic) });
      }

      if (this.waiting.shift() !== send) {
        return;
      }

      const failure =
        (isDoubtful && lookups.get(topic)?.failure) ||
        topic.refusal(largestRecordBytes, options.partition) ||
        (options.signal?.aborted && abortReason(options.signal)) ||
        (clock.monotonicMs() - sinceMs > this.timeoutMs && timedOut());

      if (failure) {
        send.reject(failure);
      } else {
        send.admit();
      }
    }

    this.drained.notify();
  }

  /** Returns why it failed, if it did. */
  private async lookUp(topic: TopicWriter): Promise<TowpathError | undefined> {
    try {
      topic.update(await this.router.locate(topic.route.topic, { timeoutMs: this.timeoutMs }));

      return undefined;
    } catch (error) {
      return TowpathError.from(error).withOutcome('not-written');
    }
  }

  private addTopic(spelling: string): TopicWriter {
    const name = checkTopicName(spelling);
    const topic =
      this.topics.get(name) ??
      new TopicWriter(name, this.random.below(2 ** 20), (route, partition) =>
        this.createWriter(route, partition),
      );

    this.topics.set(name, topic).set(spelling, topic);

    return topic;
  }

  private createWriter(route: Route, partition: number): PartitionWriter {
    const { dispatcher, timeoutMs } = this;
    const sender = new IdempotentSender<{ bytes: Uint8Array; recordCount: number }, AppendedBatch>(
      this.router.clock,
      this.id,
      ({ bytes }, sequence) => dispatcher.append(route, partition, bytes, sequence),
    );

    this.senders.push(sender);

    return new PartitionWriter({
      deliver: async (bytes, recordCount) => {
        if (this.abandoned !== undefined) {
          throw this.abandoned;
        }

        if (this.acks !== 0) {
          return receiptOf(partition, await sender.send({ bytes, recordCount }, timeoutMs));
        }

        await dispatcher.appendUnacknowledged(route, partition, bytes, timeoutMs);

        return receiptOf(partition, undefined);
      },
      schedule: (writer) => this.schedule(writer),
      account: (bytes) => {
        this.bufferedBytes += bytes;

        if (bytes < 0) {
          this.drained.notify();
        }
      },
    });
  }

  private schedule(writer: PartitionWriter): void {
    if (this.scheduled.size === 0) {
      this.router.clock.defer(() => {
        const due = [...this.scheduled];

        this.scheduled.clear();
        due.forEach((scheduled) => scheduled.sendIfDue());
      });
    }

    this.scheduled.add(writer);
  }
}

/** Once a send has been made, an abort cannot say that it was not written. */
function interruptible<T>(result: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (signal === undefined) {
    return result;
  }

  return abortable(result, signal).catch((error: unknown) => {
    throw signal.aborted ? TowpathError.from(error).withOutcome('unknown') : error;
  });
}

async function addAll(
  topic: TopicWriter,
  records: readonly MeasuredRecord[],
  partition: number | undefined,
): Promise<SendResult[]> {
  const positions = new Uint32Array(records.length);
  const batches = records.map((record, order) => {
    const batch = topic.add(record, partition);

    positions[order] = batch.writer.recordCount - 1;

    return batch;
  });
  const receipts = new Map<OpenBatch, Receipt>();
  const failures: TowpathError[] = [];

  await Promise.all(
    [...new Set(batches)].map((batch) =>
      batch.receipt.promise.then(
        (receipt) => receipts.set(batch, receipt),
        (error: unknown) => failures.push(TowpathError.from(error)),
      ),
    ),
  );

  if (failures[0] !== undefined) {
    const isClean = receipts.size === 0 && failures.every((failure) => failure.outcome === 'not-written');

    throw failures[0].withOutcome(isClean ? 'not-written' : 'unknown');
  }

  return batches.map(
    (batch, order) => new SendResult(receipts.get(batch) as Receipt, positions[order] as number),
  );
}
