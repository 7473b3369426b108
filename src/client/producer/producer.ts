// The SDK's producer: checks each send, and takes it through admission to the batching below.
//
//   Send -> AdmissionQueue -> TopicWriter -> PartitionWriter -> IdempotentSender -> Dispatcher -> ProduceStream
//
// Results come back by callback, through the Attempt and the ProducerBatch. The only promise is the caller's own.

import { Budget } from '../../base/budget.js';
import { asBuffer } from '../../base/bytes.js';
import { TowpathError } from '../../base/error.js';
import { type ProducerId, randomProducerId } from '../../base/ids.js';
import { checkTopicName } from '../../base/topic-name.js';
import { MIB, SECOND_MS } from '../../base/units.js';
import { throwIfAborted, withTimeout } from '../../base/wait.js';
import type { Random } from '../../env/random.js';
import { type Compression, COMPRESSIONS, loadCodec } from '../../record/compression.js';
import { measureChecked, type MeasuredRecord, type RecordInput } from '../../record/encode.js';
import { IdempotentSender } from '../../record/idempotent-sender.js';
import type { Router } from '../connection/router.js';
import { isBadCredentials } from '../connection/security.js';
import { CALL_RULES, type CallOptions, checkOptions, RULES } from '../options.js';
import { AdmissionQueue } from './admission-queue.js';
import { Dispatcher } from './dispatcher.js';
import { FlushScheduler } from './flush-scheduler.js';
import type { Batching, BatchSender } from './partition-writer.js';
import type { Compress } from './route.js';
import { BatchSend, type RecordResults, resultsOrThrow, type Send, SingleSend } from './send.js';
import type { SendResult } from './send-result.js';
import { TopicWriter } from './topic-writer.js';

export interface ProducerOptions {
  /**
   * 0: do not wait. 1: wait for the leader, though a failover may lose the message. -1 (default): wait for a
   * majority, or for every replica on a topic with synchronous replication.
   */
  readonly acks?: 0 | 1 | -1 | undefined;

  /** How long a send may wait for room, and then how long it is retried, in milliseconds. Default: the client's. */
  readonly timeoutMs?: number | undefined;

  /** Sends wait while this many bytes are unacknowledged. Default: 32 MiB. */
  readonly bufferBytes?: number | undefined;

  /** Each batch is compressed on the event loop, and is stored and replicated so. Default: `'none'`. */
  readonly compression?: Compression | undefined;
}

export interface SendOptions {
  /** Default: by key, and without one, the same partition for a whole batch. */
  readonly partition?: number | undefined;

  /** Ends the wait. A message that was already on its way may still be written. */
  readonly signal?: AbortSignal | undefined;
}

const PRODUCER_RULES = {
  acks: { expected: '0, 1 or -1', accepts: (value: unknown) => value === 0 || value === 1 || value === -1 },
  timeoutMs: RULES.positive,
  bufferBytes: RULES.positive,
  compression: {
    expected: "'none', 'gzip', 'snappy', 'lz4' or 'zstd'",
    accepts: (value: unknown) => COMPRESSIONS.some((name) => name === value),
  },
};
const SEND_RULES = { partition: RULES.partition, signal: RULES.signal };
const NO_OPTIONS: SendOptions = {};
const ASK_OTHER_NODES_MS = 3 * SECOND_MS;

async function compressorOf(name: Compression): Promise<Compress | undefined> {
  const codec = name === 'none' ? undefined : await loadCodec(name);
  const compression = COMPRESSIONS.indexOf(name);

  return (
    codec &&
    ((batch) => ({
      $typeName: 'towpath.v1.CompressedBatch',
      compression,
      content: codec.compress(asBuffer(batch)),
    }))
  );
}

export class Producer {
  private readonly acks: number;
  private readonly timeoutMs: number;
  private readonly compression: Compression;
  private readonly id: ProducerId;
  private readonly dispatcher: Dispatcher;

  /** By each spelling of a name that has been used. */
  private readonly topics = new Map<string, TopicWriter>();
  private readonly batching: Batching;
  private readonly admission: AdmissionQueue;
  private isClosing = false;

  /** @internal */
  constructor(
    private readonly router: Router,
    private readonly random: Random,
    options: ProducerOptions,
    private readonly onClosed: () => void,
  ) {
    checkOptions('producer', options, PRODUCER_RULES);

    this.acks = options.acks ?? -1;
    this.timeoutMs = options.timeoutMs ?? router.timeoutMs;
    this.compression = options.compression ?? 'none';
    this.id = randomProducerId(random);

    // At acks 0 no caller waits for the replies, but without them batches could not be kept in order across nodes.
    this.dispatcher = new Dispatcher(router, this.acks === -1 ? -1 : 1, (error) => this.noteFailure(error));
    this.batching = {
      acks: this.acks,
      limits: { timeoutMs: this.timeoutMs },
      buffer: new Budget(options.bufferBytes ?? 32 * MIB),
      scheduler: new FlushScheduler(router.clock, this.dispatcher),
    };
    this.admission = new AdmissionQueue(
      router.linkClock,
      this.batching.buffer,
      this.timeoutMs,
      (topic, partition) => this.refreshRoute(topic, partition),
    );
  }

  /**
   * Resolves when the message is acknowledged. Messages for one partition are written in call order, at most once
   * each, and batched behind the call. Do not change a record's buffers until then. A record that the
   * broker refuses, for its value or its tags, fails alone.
   */
  send(topic: string, record: RecordInput, options: SendOptions = NO_OPTIONS): Promise<SendResult> {
    try {
      return this.submit(topic, new SingleSend(measureChecked(record)), options);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Like `send`, with one promise for many records and a result for each. If one record is invalid, none is sent.
   * It is not atomic: an error whose outcome is `unknown` may have left some of them written. If the error has
   * `refusedRecords`, the broker refused the records at those places, and wrote all the others.
   */
  async sendBatch(
    topic: string,
    records: readonly RecordInput[],
    options: SendOptions = NO_OPTIONS,
  ): Promise<SendResult[]> {
    return resultsOrThrow(await this.sendEach(topic, records, options));
  }

  /**
   * `sendBatch` for a caller that accounts for each record. It rejects if none was sent, or at the signal.
   * @internal
   */
  async sendEach(
    topic: string,
    records: readonly RecordInput[],
    options: SendOptions = NO_OPTIONS,
  ): Promise<RecordResults> {
    if (!Array.isArray(records)) {
      throw new TowpathError('INVALID_ARGUMENT', 'sendBatch takes an array of records. Use send for one.');
    }

    const measured = new Array<MeasuredRecord>(records.length);
    let largestRecordBytes = 0;

    for (let order = 0; order < measured.length; order += 1) {
      const record = measureChecked(records[order] as RecordInput);

      measured[order] = record;
      largestRecordBytes = Math.max(largestRecordBytes, record.size);
    }

    return this.submit(topic, new BatchSend(measured, largestRecordBytes), options);
  }

  /** Resolves once no send is left unsettled. Each one's own promise says how it ended. */
  async flush(options: CallOptions = {}): Promise<void> {
    checkOptions('flush', options, CALL_RULES);

    const { signal, timeoutMs = 2 * this.timeoutMs } = options;

    await withTimeout(this.router.linkClock, timeoutMs, [signal], (scope) => this.admission.whenEmpty(scope));
  }

  /** Takes no more sends and waits for those under way. If the wait is cut short, they fail with `CLOSED`. */
  async close(options: CallOptions = {}): Promise<void> {
    checkOptions('close', options, CALL_RULES);

    const { signal, timeoutMs = 2 * this.timeoutMs } = options;

    this.isClosing = true;

    // Of several calls, the least patient ends the wait for all.
    await withTimeout(this.router.linkClock, timeoutMs, [signal], async (scope) => {
      await this.admission.whenEmpty(scope).catch(() => {});

      const abandoned = new TowpathError(
        'CLOSED',
        'The producer was closed before this send was acknowledged.',
      );

      this.admission.rejectAll(abandoned);
      this.abortAll(abandoned);
      this.dispatcher.close();
    });

    this.onClosed();
  }

  private submit<T>(name: string, send: Send<T>, options: SendOptions): Promise<T> {
    if (this.isClosing) {
      throw new TowpathError('CLOSED', 'The producer is closed. Make a new one to go on.');
    }

    if (options !== NO_OPTIONS) {
      checkOptions('send', options, SEND_RULES);
      throwIfAborted(options.signal);
    }

    const { partition, signal } = options;

    this.admission.admit(send, this.topics.get(name) ?? this.addTopic(name), partition, signal);

    if (signal !== undefined) {
      send.endOn(signal);
    }

    return send.promise;
  }

  /** A partition that a node without a quorum does not know may be new, so the other nodes get a moment to say. */
  private async refreshRoute(topic: TopicWriter, partition = 0): Promise<void> {
    const { router, timeoutMs } = this;
    const name = topic.route.topic;
    const located = await router.locate(name, { timeoutMs });
    const mayBeNew =
      located.stale && partition >= Math.max(located.leaders.length, topic.route.leaders.length);

    topic.route.compress = located.takesCompression ? await compressorOf(this.compression) : undefined;
    topic.update(
      mayBeNew
        ? await router
            .locate(name, { timeoutMs: Math.min(timeoutMs, ASK_OTHER_NODES_MS) }, partition)
            .catch(() => located)
        : located,
    );
  }

  private addTopic(spelling: string): TopicWriter {
    const name = checkTopicName(spelling);
    const topic =
      this.topics.get(name) ??
      new TopicWriter(name, this.random.below(2 ** 20), this.batching, {
        senderFor: (writer, partition) => this.senderFor(writer, partition),
        locateBeyond: (wanted, count) => this.router.locate(wanted, { timeoutMs: this.timeoutMs }, count),
      });

    this.topics.set(name, topic).set(spelling, topic);

    return topic;
  }

  private senderFor(topic: TopicWriter, partition: number): BatchSender {
    return new IdempotentSender(
      this.router.clock,
      this.id,
      (batch, sequence, completion) => {
        const refusal =
          batch.partitionCount > 0 && sequence.retryAgeMs === undefined ? topic.whyReturned() : undefined;

        if (refusal === undefined) {
          this.dispatcher.append(topic.route, partition, batch, sequence, completion);
        } else {
          queueMicrotask(() => completion.reject(refusal));
        }
      },
      { dropRefused: (batch, refusal) => batch.dropRefused(refusal), areReceiptsFinal: this.acks === -1 },
      this.router.linkClock,
    );
  }

  /** With bad credentials, each batch that waits would only try them once more. */
  private noteFailure(failure: TowpathError): void {
    if (isBadCredentials(failure)) {
      this.abortAll(failure);
    }
  }

  private abortAll(error: TowpathError): void {
    this.topics.forEach((topic) => topic.abort(error));
  }
}
