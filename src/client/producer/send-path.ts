// Takes the sends of one producer id through admission to the batching below.
//
//   Send -> AdmissionQueue -> TopicWriter -> PartitionWriter -> IdempotentSender -> Dispatcher -> ProduceStream
//
// Results come back by callback, through the Attempt and the ProducerBatch. The only promise is the caller's own.

import type { Budget } from '../../base/budget.js';
import { asBuffer } from '../../base/bytes.js';
import type { TowpathError } from '../../base/error.js';
import { type ProducerId, randomProducerId } from '../../base/ids.js';
import { checkTopicName } from '../../base/topic-name.js';
import { SECOND_MS } from '../../base/units.js';
import { throwIfAborted } from '../../base/wait.js';
import type { Random } from '../../env/random.js';
import type { TransactionRef } from '../../gen/towpath/v1/transaction_pb.js';
import { type Compression, COMPRESSIONS, loadCodec } from '../../record/compression.js';
import { IdempotentSender } from '../../record/idempotent-sender.js';
import type { Router } from '../connection/router.js';
import { isBadCredentials } from '../connection/security.js';
import { checkOptions } from '../options.js';
import type { StandardSchema } from '../schema/standard-schema.js';
import { AdmissionQueue } from './admission-queue.js';
import { Dispatcher } from './dispatcher.js';
import { FlushScheduler } from './flush-scheduler.js';
import type { Verdict } from './json-records.js';
import type { Batching, BatchSender } from './partition-writer.js';
import type { Compress } from './route.js';
import type { Send } from './send.js';
import type { Submitter } from './send-calls.js';
import { type AnySendOptions, SEND_RULES } from './send-options.js';
import { TopicWriter } from './topic-writer.js';

export interface SendSettings {
  readonly acks: number;
  readonly timeoutMs: number;
  readonly compression: Compression;
  readonly schema: StandardSchema | undefined;

  /** A producer's plain sends and its transactions share it. */
  readonly buffer: Budget;
}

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

export class SendPath implements Submitter {
  readonly producerId: ProducerId;
  readonly schema: StandardSchema | undefined;
  private readonly dispatcher: Dispatcher;

  /** By each spelling of a name that has been used. */
  private readonly topics = new Map<string, TopicWriter>();
  private readonly batching: Batching;
  private readonly admission: AdmissionQueue;

  constructor(
    private readonly router: Router,
    private readonly random: Random,
    private readonly settings: SendSettings,
  ) {
    const { acks, timeoutMs, buffer } = settings;

    this.producerId = randomProducerId(random);
    this.schema = settings.schema;

    // At acks 0 no caller waits for the replies, but without them batches could not be kept in order across nodes.
    this.dispatcher = new Dispatcher(router, acks === -1 ? -1 : 1, (error) => this.noteFailure(error));
    this.batching = {
      acks,
      limits: { timeoutMs },
      buffer,
      scheduler: new FlushScheduler(router.clock, this.dispatcher),
    };
    this.admission = new AdmissionQueue(router.linkClock, buffer, timeoutMs, (topic, partition) =>
      this.refreshRoute(topic, partition),
    );
  }

  submit<T>(
    name: string,
    send: Send<T>,
    options: AnySendOptions | undefined,
    verdict?: Promise<Verdict>,
  ): Promise<T> {
    const signal = options?.signal;

    checkOptions('send', options, SEND_RULES);
    throwIfAborted(signal);
    this.admission.admit(
      send,
      this.topics.get(name) ?? this.addTopic(name),
      options?.partition,
      signal,
      verdict,
    );

    if (signal !== undefined) {
      send.endOn(signal);
    }

    return send.promise;
  }

  /** Every batch from now on is a part of this transaction, so each earlier send must have settled. */
  enter(transaction: TransactionRef): void {
    this.dispatcher.transaction = transaction;
  }

  /** Sends the batches that are waiting for more records. */
  sendOpenBatches(): void {
    this.topics.forEach((topic) => topic.sendOpenBatches());
  }

  whenEmpty(signal: AbortSignal): Promise<void> {
    return this.admission.whenEmpty(signal);
  }

  /** Fails every send that has not settled. Later ones are taken as usual. */
  abort(error: TowpathError): void {
    this.admission.rejectAll(error);
    this.abortBatches(error);
  }

  close(error: TowpathError): void {
    this.abort(error);
    this.dispatcher.close();
  }

  /** A partition that a node without a quorum does not know may be new, so the other nodes get a moment to say. */
  private async refreshRoute(topic: TopicWriter, partition = 0): Promise<void> {
    const { router } = this;
    const { timeoutMs, compression } = this.settings;
    const name = topic.route.topic;
    const located = await router.locate(name, { timeoutMs });
    const mayBeNew =
      located.stale && partition >= Math.max(located.leaders.length, topic.route.leaders.length);

    topic.route.compress = located.takesCompression ? await compressorOf(compression) : undefined;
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
        locateBeyond: (wanted, count) => this.router.locate(wanted, this.batching.limits, count),
      });

    this.topics.set(name, topic).set(spelling, topic);

    return topic;
  }

  private senderFor(topic: TopicWriter, partition: number): BatchSender {
    return new IdempotentSender(
      this.router.clock,
      this.producerId,
      (batch, sequence, completion) => {
        const refusal =
          batch.partitionCount > 0 && sequence.retryAgeMs === undefined ? topic.whyReturned() : undefined;

        if (refusal === undefined) {
          this.dispatcher.append(topic.route, partition, batch, sequence, completion);
        } else {
          queueMicrotask(() => completion.reject(refusal));
        }
      },
      {
        dropRefused: (batch, refusal) => batch.dropRefused(refusal),
        areReceiptsFinal: this.settings.acks === -1,
      },
      this.router.linkClock,
    );
  }

  /** With bad credentials, each batch that waits would only try them once more. */
  private noteFailure(failure: TowpathError): void {
    if (isBadCredentials(failure)) {
      this.abortBatches(failure);
    }
  }

  private abortBatches(error: TowpathError): void {
    this.topics.forEach((topic) => topic.abort(error));
  }
}
