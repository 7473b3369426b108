// One Produce stream: starts each request's batches in the order that they came, and answers each request when
// its batches have ended.

import { Budget } from '../../base/budget.js';
import type { Completion } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { errorToWire } from '../../base/error-codec.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { checkTopicName, normalizeTopicName } from '../../base/topic-name.js';
import { MIB } from '../../base/units.js';
import { throwIfAborted } from '../../base/wait.js';
import { checkTransactionalId } from '../../coordinator/transactions/steps.js';
import type { Logger } from '../../env/logger.js';
import type { RawProduceBatch, RawProduceRequest } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { CompressedBatch, ProduceResponse, ProduceResult } from '../../gen/towpath/v1/broker_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { TopicInfo } from '../../metadata/state.js';
import type { Receipt } from '../../partition/receipt.js';
import type { Unpacker } from '../../partition/unpacker.js';
import { compressionFromWire, encodingOf } from '../../record/encoding.js';
import { partitionCountChanged, scanPlaced } from '../../record/placed-batch.js';
import { checkBatchSize, type ScannedBatch } from '../../record/scan.js';
import type { Caller } from '../gate.js';
import type { Routes } from '../routes.js';
import { type Target, targetOf } from '../target.js';
import type { Tracer } from '../trace/tracer.js';
import { claimOf, receiptToWire, sequenceFromWire } from '../write/wire.js';
import { BATCH_OVERHEAD_BYTES } from '../write/write.js';
import { checkAcks, type WritePath } from '../write/write-path.js';
import type { RequestSource, Sink } from './call.js';

/** The stream is not read while this much of it is unanswered. */
const MAX_IN_FLIGHT_BYTES = 16 * MIB;
const MAX_BATCHES_PER_REQUEST = 4096;

export interface ProduceParts {
  readonly logger: Logger;
  readonly metadata: Metadata;
  readonly routes: Routes;
  readonly writes: WritePath;
  readonly tracer: Tracer;
  readonly unpacker: Unpacker;
}

/** The answer to one request, as it fills. */
interface Answer {
  readonly requestId: bigint;
  readonly acks: number | undefined;
  readonly throttleMs: number;
  readonly results: ProduceResult[];
  missing: number;

  /** What it counts for in the stream's budget. */
  bytes: number;
}

/** One batch's place in its answer. */
class Slot implements Completion<Receipt> {
  partitionCount = 0;
  recordCount = 0;
  target: Target | undefined;

  constructor(
    private readonly session: ProduceSession,
    readonly answer: Answer,
    readonly place: number,
  ) {}

  resolve(receipt: Receipt): void {
    this.session.fill(this, receipt);
  }

  reject(error: TowpathError): void {
    this.session.fill(this, error);
  }
}

export class ProduceSession {
  private readonly budget = new Budget(MAX_IN_FLIGHT_BYTES);
  private hasLoggedLoss = false;

  /** For how long the latest request stops the stream, by its caller's rate. */
  private throttleMs = 0;

  constructor(
    private readonly parts: ProduceParts,
    private readonly caller: Caller,
    private readonly responses: Sink<ProduceResponse>,
    private readonly signal: AbortSignal,
  ) {}

  /** Resolves when the client has sent its last request and all are answered. */
  async run(requests: RequestSource<RawProduceRequest>, releaseRequest?: () => void): Promise<void> {
    await this.parts.metadata.refresh(this.signal);

    // Otherwise a client could have each request free, by opening another stream.
    await this.whenPaid({ isTold: false });

    await requests.forEach((request) => {
      const started = this.start(request);

      return started === undefined
        ? this.awaitRoom(releaseRequest)
        : started.then(() => this.awaitRoom(releaseRequest));
    });

    await this.budget.whenIdle(this.signal);
  }

  /** The node's budget for writes counts the request now. A client that takes no answers could make this wait for ever. */
  private awaitRoom(releaseRequest: (() => void) | undefined): Promise<void> | undefined {
    const paid = this.throttleMs > 0 ? this.whenPaid({ isTold: true }) : undefined;

    releaseRequest?.();

    return this.budget.isSpent ? Promise.all([paid, this.budget.whenRoom(this.signal)]).then() : paid;
  }

  /** The client hears of the wait each second. The answer to the request that caused it tells of the first. */
  private whenPaid({ isTold }: { readonly isTold: boolean }): Promise<void> | undefined {
    const onStep = (throttleMs: number, step: number): void => {
      if (step > 0 || !isTold) {
        this.responses.post(
          { $typeName: 'towpath.v1.ProduceResponse', requestId: 0n, results: [], throttleMs },
          () => {},
        );
      }
    };

    return this.caller.account.publishRate.whenPaid(this.signal, { onStep });
  }

  /** Returns a promise only if some batch has to wait. */
  private start({ requestId, acks, batches }: RawProduceRequest): Promise<void> | undefined {
    throwIfAborted(this.signal);

    if (batches.length > MAX_BATCHES_PER_REQUEST) {
      throw new TowpathError(
        'BATCH_TOO_LARGE',
        `A request can hold at most ${MAX_BATCHES_PER_REQUEST} batches. Send fewer at a time.`,
      );
    }

    const sentBytes = batches.reduce(
      (total, { batch, compressed }) => total + (compressed?.content ?? batch).length,
      0,
    );
    const bytes = sentBytes + (batches.length + 1) * BATCH_OVERHEAD_BYTES;
    const throttleMs = this.caller.account.publishRate.charge(sentBytes);
    const answer: Answer = { requestId, acks, throttleMs, results: [], missing: batches.length, bytes };

    this.throttleMs = throttleMs;
    this.budget.take(bytes);

    if (batches.length === 0) {
      this.send(answer);
    }

    for (const [place, batch] of batches.entries()) {
      const topic = this.parts.writes.mustWait || batch.compressed ? undefined : this.cachedTopic(batch);

      if (topic === undefined) {
        return this.startSlowly(answer, batches, place);
      }

      this.append(answer, place, topic, batch);
    }

    return undefined;
  }

  private async startSlowly(
    answer: Answer,
    batches: readonly RawProduceBatch[],
    from: number,
  ): Promise<void> {
    const { writes } = this.parts;

    for (const [behind, batch] of batches.slice(from).entries()) {
      if (writes.mustWait) {
        await writes.whenReady(this.signal);
      }

      const topic = this.cachedTopic(batch) ?? (await this.currentTopic(batch));
      const inflated =
        topic instanceof TowpathError
          ? undefined
          : batch.compressed && (await this.inflate(topic, batch.compressed));

      this.append(answer, from + behind, topic, batch, inflated);
    }
  }

  /** Checks a compressed batch, and its tags if the grant has any. */
  private async inflate(
    { name }: TopicInfo,
    { compression, content }: CompressedBatch,
  ): Promise<ScannedBatch | TowpathError> {
    const { metadata, unpacker } = this.parts;
    const { permit } = this.caller;

    try {
      await metadata.requireLevel(FeatureLevel.two, 'A compressed batch', this.signal);
      checkBatchSize(content.length);

      const batch = await unpacker.scan({
        bytes: content,
        encoding: encodingOf(compressionFromWire(compression)),
      });

      permit.checkBatch(
        name,
        permit.rightsOn(name).publishTags.length > 0 ? await unpacker.unpack(batch) : content,
      );

      return batch;
    } catch (error) {
      return TowpathError.from(error);
    }
  }

  /** Nothing if the cached copy might refuse the batch, because then it may be out of date. */
  private cachedTopic({
    topic: name,
    partition,
    batch,
    sequence,
    partitionCount,
  }: RawProduceBatch): TopicInfo | undefined {
    const topic = this.parts.metadata.state.topicsByName.get(normalizeTopicName(name));
    const mayBeTooLarge = sequence === undefined && batch.length > (topic?.settings.maxMessageBytes ?? 0);
    const mayBeDenied = topic === undefined || !this.caller.permit.rightsOn(topic.name).publish;

    return mayBeDenied || mayBeTooLarge || topic.placements.length < Math.max(partition + 1, partitionCount)
      ? undefined
      : topic;
  }

  private async currentTopic({
    topic: name,
    partition,
    partitionCount,
  }: RawProduceBatch): Promise<TopicInfo | TowpathError> {
    const { metadata } = this.parts;

    try {
      // A denial comes first, so that it does not tell whether there is such a topic.
      await this.caller.authorize('publish', checkTopicName(name), { signal: this.signal });

      const { topic, isStale } = await metadata.topic(name, this.signal, [partition]);

      // The topic has been deleted, and made again with fewer. A count that has risen is for the leader to find.
      return !isStale && topic.placements.length < partitionCount
        ? partitionCountChanged(topic.name, partitionCount, topic.placements.length)
        : topic;
    } catch (error) {
      throwIfAborted(this.signal);

      return TowpathError.from(error);
    }
  }

  /** The batch takes its place in line before this returns. */
  private append(
    answer: Answer,
    place: number,
    topic: TopicInfo | TowpathError,
    sent: RawProduceBatch,
    inflated?: ScannedBatch | TowpathError,
  ): void {
    const { writes } = this.parts;
    const slot = new Slot(this, answer, place);

    try {
      if (topic instanceof TowpathError) {
        throw topic;
      }

      slot.partitionCount = topic.placements.length;
      slot.target = targetOf(topic, sent.partition);

      if (inflated instanceof TowpathError) {
        throw inflated;
      }

      const { partitionCount } = sent;
      const batch = inflated ? { ...inflated, partitionCount } : scanPlaced(sent.batch, partitionCount);
      const acks = checkAcks(answer.acks);

      slot.recordCount = batch.recordCount;

      if (inflated === undefined) {
        this.caller.permit.checkBatch(topic.name, batch.bytes);
      }

      if (sent.transaction !== undefined) {
        checkTransactionalId(sent.transaction.transactionalId);
      }

      // What a client has sent is written even if it then leaves, as it may at acks=0.
      if (sent.sequence !== undefined) {
        const sequence = sequenceFromWire(
          sent.sequence,
          sent.transaction && claimOf(this.caller, sent.transaction),
        );

        writes.appendSequenced(slot.target, batch, sequence, acks, slot);
      } else if (sent.transaction === undefined) {
        writes.appendOnBehalf(slot.target, batch, { acks, isOrdered: true }, slot);
      } else {
        throw new TowpathError('INVALID_ARGUMENT', 'A batch of a transaction needs a sequence. Give it one.');
      }
    } catch (error) {
      this.caller.noteFailure(error);
      slot.reject(TowpathError.from(error));
    }
  }

  /** For its own slots. */
  fill({ answer, place, target, partitionCount, recordCount }: Slot, outcome: Receipt | TowpathError): void {
    const { routes, tracer } = this.parts;
    const isFailure = outcome instanceof TowpathError;

    if (!isFailure && target?.topic.settings.logging) {
      tracer.notePublish(this.caller, target.group, outcome, recordCount);
    }

    answer.results[place] = {
      $typeName: 'towpath.v1.ProduceResult',
      result: isFailure
        ? { case: 'error', value: errorToWire(outcome) }
        : { case: 'appended', value: receiptToWire(outcome) },
      leader: target && routes.leaderOf(target),
      partitionCount,
    };
    answer.missing -= 1;

    if (answer.missing === 0) {
      this.send(answer);
    }
  }

  private send({ requestId, acks, throttleMs, results, bytes }: Answer): void {
    if (acks !== 0) {
      const response: ProduceResponse = {
        $typeName: 'towpath.v1.ProduceResponse',
        requestId,
        results,
        throttleMs,
      };

      return this.responses.post(response, () => this.budget.release(bytes));
    }

    for (const { result } of results) {
      if (result.case === 'error' && !this.hasLoggedLoss) {
        this.hasLoggedLoss = true;
        this.parts.logger.warn({ reason: result.value.message }, 'A stream with acks=0 is losing writes');
      }
    }

    this.budget.release(bytes);
  }
}
