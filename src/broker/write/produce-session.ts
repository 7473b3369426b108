// One Produce stream: starts each request's batches in the order that they came, and answers each request when
// its batches have ended.

import { create } from '@bufbuild/protobuf';
import { refuse } from '../../access/permit.js';
import { TowpathError } from '../../base/error.js';
import { errorToWire } from '../../base/error-codec.js';
import { checkTopicName, normalizeTopicName } from '../../base/topic-name.js';
import { MIB } from '../../base/units.js';
import { throwIfAborted } from '../../base/wait.js';
import type { Logger } from '../../env/logger.js';
import type { RawProduceBatch, RawProduceRequest } from '../../gen/towpath/internal/v1/raw_pb.js';
import {
  type AppendedBatch,
  type ProduceResponse,
  ProduceResponseSchema,
  type ProduceResult,
  ProduceResultSchema,
} from '../../gen/towpath/v1/broker_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { TopicInfo } from '../../metadata/state.js';
import { partitionCountChanged, type PlacedBatch } from '../../record/placed-batch.js';
import { scanBatch } from '../../record/scan.js';
import type { Sink } from '../rpc/call.js';
import type { Caller } from '../gate.js';
import type { Routes } from '../routes.js';
import { type Target, targetOf } from '../target.js';
import type { Tracer } from '../trace/tracer.js';
import { Budget } from './budget.js';
import { sequenceFromWire } from './sequence-codec.js';
import { BATCH_OVERHEAD_BYTES, checkAcks, type WritePath } from './write-path.js';

/** The stream is not read while this much of it is unanswered. */
const MAX_IN_FLIGHT_BYTES = 16 * MIB;
const MAX_BATCHES_PER_REQUEST = 4096;

export interface ProduceParts {
  readonly logger: Logger;
  readonly metadata: Metadata;
  readonly routes: Routes;
  readonly writes: WritePath;
  readonly tracer: Tracer;
}

export class ProduceSession {
  private readonly budget = new Budget(MAX_IN_FLIGHT_BYTES);
  private hasLoggedLoss = false;

  constructor(
    private readonly parts: ProduceParts,
    private readonly caller: Caller,
    private readonly responses: Sink<ProduceResponse>,
    private readonly signal: AbortSignal,
  ) {}

  /** Resolves when the client has sent its last request and all are answered. */
  async run(requests: AsyncIterable<RawProduceRequest>, releaseRequest?: () => void): Promise<void> {
    const iterator = requests[Symbol.asyncIterator]();

    await this.parts.metadata.refresh(this.signal);

    while (await this.startNext(iterator)) {
      // The node's budget for writes counts it now. A client that takes no answers could make this wait for ever.
      releaseRequest?.();

      if (this.budget.isSpent) {
        await this.budget.whenRoom(this.signal);
      }
    }

    await this.budget.whenIdle(this.signal);
  }

  /** A function of its own, since a loop would keep its last request alive for as long as the stream is idle. */
  private async startNext(requests: AsyncIterator<RawProduceRequest>): Promise<boolean> {
    const { done, value } = await requests.next();

    if (!done) {
      throwIfAborted(this.signal);
      await this.start(value);
    }

    return !done;
  }

  private async start(request: RawProduceRequest): Promise<void> {
    const { writes } = this.parts;
    const results: Promise<ProduceResult>[] = [];
    let bytes = BATCH_OVERHEAD_BYTES;

    if (request.batches.length > MAX_BATCHES_PER_REQUEST) {
      throw new TowpathError(
        'BATCH_TOO_LARGE',
        `A request can hold at most ${MAX_BATCHES_PER_REQUEST} batches. Send fewer at a time.`,
      );
    }

    for (const batch of request.batches) {
      if (writes.mustWait) {
        await writes.whenReady(this.signal);
      }

      const topic = this.cachedTopic(batch) ?? (await this.currentTopic(batch));

      results.push(this.append(topic, batch, request.acks));
      bytes += batch.batch.length + BATCH_OVERHEAD_BYTES;
    }

    void this.budget.hold(bytes, this.answer(request.requestId, request.acks, results));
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
    const { permit } = this.caller;

    try {
      // A denial comes first, so that it does not tell whether there is such a topic.
      if (permit.whyNot('publish', checkTopicName(name)) !== undefined) {
        await metadata.refresh(this.signal);
        refuse(permit.whyNot('publish', checkTopicName(name)));
      }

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

  /** The batch takes its place in line before this returns. It never rejects. */
  private async append(
    topic: TopicInfo | TowpathError,
    batch: RawProduceBatch,
    acks: number | undefined,
  ): Promise<ProduceResult> {
    const result = create(ProduceResultSchema);
    let target: Target | undefined;

    try {
      if (topic instanceof TowpathError) {
        throw topic;
      }

      result.partitionCount = topic.placements.length;
      target = targetOf(topic, batch.partition);

      const scanned = { ...scanBatch(batch.batch), partitionCount: batch.partitionCount };

      this.caller.permit.checkBatch(topic.name, scanned.bytes);

      const appended = await this.write(target, scanned, batch.sequence, acks);

      result.result = { case: 'appended', value: appended };

      if (topic.settings.logging) {
        this.parts.tracer.notePublish(this.caller, target.group, appended, scanned.recordCount);
      }
    } catch (error) {
      this.caller.noteFailure(error);
      result.result = { case: 'error', value: errorToWire(TowpathError.from(error)) };
    }

    result.leader = target && this.parts.routes.leaderOf(target);

    return result;
  }

  private write(
    target: Target,
    scanned: PlacedBatch,
    sequence: RawProduceBatch['sequence'],
    acks: number | undefined,
  ): Promise<AppendedBatch> {
    const { writes } = this.parts;

    // What a client has sent is written even if it then leaves, as it may at acks=0.
    return sequence === undefined
      ? writes.appendOnBehalf(target, scanned, checkAcks(acks))
      : writes.appendSequenced(target, scanned, sequenceFromWire(sequence), checkAcks(acks));
  }

  private async answer(
    requestId: bigint,
    acks: number | undefined,
    pending: Promise<ProduceResult>[],
  ): Promise<void> {
    const results = await Promise.all(pending);

    if (acks !== 0) {
      return this.responses.send(create(ProduceResponseSchema, { requestId, results }));
    }

    for (const { result } of results) {
      if (result.case === 'error' && !this.hasLoggedLoss) {
        this.hasLoggedLoss = true;
        this.parts.logger.warn({ reason: result.value.message }, 'A stream with acks=0 is losing writes');
      }
    }
  }
}
