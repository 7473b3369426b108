// The Publish call: partitions a thin client's records, and gives a result for each.

import { create } from '@bufbuild/protobuf';
import { hashOf } from '../../access/secrets.js';
import { completeWith, Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { errorToWire } from '../../base/error-codec.js';
import type { ProducerId } from '../../base/ids.js';
import { SECOND_MS } from '../../base/units.js';
import { throwIfAborted, withTimeout } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import type { RawPublishRequest } from '../../gen/towpath/internal/v1/raw_pb.js';
import {
  type AppendedBatch,
  type PublishResponse,
  PublishResponseSchema,
  type PublishResult,
  PublishResultSchema,
} from '../../gen/towpath/v1/broker_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { TopicInfo } from '../../metadata/state.js';
import { IdempotentSender } from '../../record/idempotent-sender.js';
import { partitionForKey } from '../../record/partitioner.js';
import { isCountChange, type PlacedBatch } from '../../record/placed-batch.js';
import { checkRecordSizes, joinRecords, keyOf, scanBatch, type ScannedBatch } from '../../record/scan.js';
import type { Context } from '../rpc/handler.js';
import { type Target, targetOf } from '../target.js';
import type { Tracer } from '../trace/tracer.js';
import { type Acks, checkAcks, type WritePath } from './write-path.js';

/** Keeps the response under 4 MiB, and the work for each record short. */
const MAX_RECORDS = 10_000;

/** Long enough for a flood to make way, and short enough to tell a client that the node's writes are stuck. */
const MAX_ROOM_WAIT_MS = 5 * SECOND_MS;

const RETRY_TIMEOUT_MS = 30 * SECOND_MS;

interface Writer {
  readonly caller: Context['caller'];

  /** Absent at acks 0, where the write outlives the call. */
  readonly signal: AbortSignal | undefined;
}

/** The records that went to one partition. */
interface Share {
  readonly partition: number;

  /** In the request. */
  readonly places: readonly number[];
  readonly outcome: AppendedBatch | TowpathError;
}

export class Publisher {
  constructor(
    private readonly env: Pick<Env, 'clock' | 'random' | 'logger'>,
    private readonly metadata: Metadata,
    private readonly writes: WritePath,
    private readonly tracer: Tracer,
  ) {}

  async publish(request: RawPublishRequest, { caller, signal }: Context): Promise<PublishResponse> {
    const acks = checkAcks(request.acks);
    const { turns } = this.writes;
    const whole = await turns.run(() => scanBatch(joinRecords(checkCount(request.records))));
    const { topic, isStale } = await this.metadata.topic(request.topic, signal, [request.partition ?? 0]);

    // Everything that the request itself can get wrong is found before any partition is written to.
    await turns.run(() => caller.permit.checkBatch(topic.name, whole.bytes));
    checkRecordSizes(whole, topic.settings.maxMessageBytes);
    targetOf(topic, request.partition ?? 0);

    if (this.writes.mustWait) {
      await this.awaitRoom(signal);
    }

    const outcomes = this.write(request, topic, isStale, { caller, signal: acks === 0 ? undefined : signal });

    if (acks === 0) {
      return create(PublishResponseSchema);
    }

    const shares = await outcomes;
    const failures = shares.flatMap(({ outcome }) => (outcome instanceof TowpathError ? [outcome] : []));

    if (failures.length === shares.length) {
      throw failures.find(({ outcome }) => outcome === 'unknown') ?? failures[0];
    }

    return turns.run(() => responseOf(shares));
  }

  private async awaitRoom(signal: AbortSignal): Promise<void> {
    try {
      await withTimeout(this.env.clock, MAX_ROOM_WAIT_MS, [signal], (limit) => this.writes.whenReady(limit));
    } catch {
      throw new TowpathError('BUSY', 'The node has too many writes in flight. Try again, more slowly.');
    }

    throwIfAborted(signal);
  }

  /**
   * A count of partitions that a quorum has confirmed since the call began is current enough. Any other is stated, and
   * the records that a leader refuses for it are placed again. A request with an id begins with the topic's first count,
   * since it may be a repeat: a leader answers what it has, and refuses the rest. It never rejects.
   */
  private write(
    request: RawPublishRequest,
    topic: TopicInfo,
    isStale: boolean,
    writer: Writer,
  ): Promise<Share[]> {
    const places = [...request.records.keys()];
    const dependsOnCount =
      request.partition === undefined &&
      (request.requestId !== '' || request.records.some((record) => keyOf(record)));

    return dependsOnCount
      ? this.place(request, places, { topic, isStale, count: countAfter(0, request, topic) }, writer)
      : this.writeOnce(request, places, topic, 0, writer);
  }

  /** Each refused share goes on by itself, so that its batches are the same in every repeat, whatever else fails. */
  private async place(
    request: RawPublishRequest,
    places: readonly number[],
    { topic, isStale, count }: { topic: TopicInfo; isStale: boolean; count: number },
    writer: Writer,
  ): Promise<Share[]> {
    const isLast = count === topic.placements.length;
    const shares = await this.writeOnce(request, places, topic, isLast && !isStale ? 0 : count, writer);
    const placeAgain = async (share: Share): Promise<Share[]> => {
      try {
        const latest = isLast ? await this.currentTopic(topic, writer) : topic;
        const next = {
          topic: latest,
          isStale: isStale && !isLast,
          count: countAfter(count, request, latest),
        };

        return await this.place(request, share.places, next, writer);
      } catch (error) {
        const outcome = TowpathError.from(error).withOutcome('not-written');

        this.noteFailure(request, topic, outcome);

        return [{ ...share, outcome }];
      }
    };

    return (
      await Promise.all(
        shares.map(async (share) => (isCountChange(share.outcome) ? placeAgain(share) : share)),
      )
    ).flat();
  }

  private async currentTopic(topic: TopicInfo, { signal }: Writer): Promise<TopicInfo> {
    await withTimeout(this.env.clock, RETRY_TIMEOUT_MS, [signal], (limit) =>
      this.metadata.becomeCurrent(limit),
    );

    return this.metadata.state.latestOf(topic);
  }

  /** The records take their places in line before this returns. With a count of 0, none is stated. */
  private writeOnce(
    request: RawPublishRequest,
    wanted: readonly number[],
    topic: TopicInfo,
    partitionCount: number,
    { caller, signal }: Writer,
  ): Promise<Share[]> {
    const recordsAt = (places: readonly number[]): Uint8Array[] =>
      places.map((place) => request.records[place] as Uint8Array);
    const count = partitionCount || topic.placements.length;

    // Under each count a partition gets another share of the records, and so they must be another producer's.
    const growths = topic.stored.earlierPartitionCounts.filter((earlier) => earlier < count);
    const scope = [caller.permit.principal.id, ...(request.partition === undefined ? growths : [])];
    const producerId = producerIdOf(scope, request.requestId, recordsAt(wanted));
    const shares = [...this.partition(request, wanted, count, producerId)];

    return Promise.all(
      shares.map(async ([partition, places]) => {
        const target = targetOf(topic, partition);
        const batch = { ...scanBatch(joinRecords(recordsAt(places))), partitionCount };
        const outcome = await this.append(target, batch, producerId, checkAcks(request.acks), signal).catch(
          (error: unknown) => inRequest(TowpathError.from(error), places),
        );

        if (outcome instanceof TowpathError) {
          this.noteFailure(request, topic, outcome);
        } else if (topic.settings.logging) {
          this.tracer.notePublish(caller, target.group, outcome, batch.recordCount);
        }

        return { partition, places, outcome };
      }),
    );
  }

  private noteFailure({ acks }: RawPublishRequest, { name }: TopicInfo, failure: TowpathError): void {
    const isLost = acks === 0 && !isCountChange(failure);

    this.env.logger[isLost ? 'warn' : 'debug']({ topic: name, reason: failure.message }, 'A write failed');
  }

  private append(
    target: Target,
    batch: PlacedBatch,
    producerId: ProducerId | undefined,
    acks: Acks,
    signal: AbortSignal | undefined,
  ): Promise<AppendedBatch> {
    if (producerId === undefined) {
      return this.writes.appendOnBehalf(target, batch, acks, signal);
    }

    const sender = new IdempotentSender<ScannedBatch, AppendedBatch>(
      this.env.clock,
      producerId,
      (_, sequence, completion) =>
        completeWith(this.writes.appendSequenced(target, batch, sequence, acks), completion),
    );
    const appended = new Deferred<AppendedBatch>();

    sender.send(batch, { timeoutMs: RETRY_TIMEOUT_MS, signal }, appended);

    return appended.promise.finally(() => sender.release());
  }

  /** The places in the request of each partition's records. */
  private partition(
    request: RawPublishRequest,
    wanted: readonly number[],
    partitionCount: number,
    producerId: ProducerId | undefined,
  ): Map<number, number[]> {
    const shares = new Map<number, number[]>();
    const keylessPartition =
      producerId === undefined
        ? this.env.random.below(partitionCount)
        : Number(producerId % BigInt(partitionCount));

    for (const place of wanted) {
      const key = keyOf(request.records[place] as Uint8Array);
      const partition = request.partition ?? (key ? partitionForKey(key, partitionCount) : keylessPartition);
      const places = shares.get(partition) ?? [];

      places.push(place);
      shares.set(partition, places);
    }

    return shares;
  }
}

/** A request with an id is the only batch of a producer of its own, so a partition knows it when it comes again. */
function producerIdOf(
  scope: readonly number[],
  requestId: string,
  records: Uint8Array[],
): ProducerId | undefined {
  return !requestId
    ? undefined
    : hashOf(
        JSON.stringify([...scope, requestId, hashOf(joinRecords(records)).toString('hex')]),
      ).readBigUInt64LE() || 1n;
}

function countAfter(
  count: number,
  { requestId }: RawPublishRequest,
  { stored, placements }: TopicInfo,
): number {
  return (requestId && stored.earlierPartitionCounts.find((earlier) => earlier > count)) || placements.length;
}

function checkCount(records: Uint8Array[]): Uint8Array[] {
  if (records.length > MAX_RECORDS) {
    throw new TowpathError(
      'BATCH_TOO_LARGE',
      `Publish takes at most ${MAX_RECORDS} records, not ${records.length}. Send fewer at a time, or use Produce.`,
    );
  }

  return records;
}

/** A partition knows only its own share of the records, and the client counts through them all. */
function inRequest(error: TowpathError, places: readonly number[]): TowpathError {
  const { reason, message, outcome, refusedRecords } = error;

  return refusedRecords.length === 0
    ? error
    : new TowpathError(reason, message, {
        outcome,
        refusedRecords: refusedRecords.map((place) => places[place] as number),
      });
}

function responseOf(shares: readonly Share[]): PublishResponse {
  const results: PublishResult[] = [];

  for (const { partition, places, outcome } of shares) {
    places.forEach((place, position) => (results[place] = resultOf(partition, outcome, position)));
  }

  return create(PublishResponseSchema, { results });
}

function resultOf(partition: number, outcome: AppendedBatch | TowpathError, position: number): PublishResult {
  if (outcome instanceof TowpathError) {
    // The list would be repeated for each record, so a result names only the first that was refused.
    const value = errorToWire(outcome);

    value.refusedRecords = value.refusedRecords.slice(0, 1);

    return create(PublishResultSchema, { partition, result: { case: 'error', value } });
  }

  const { idPrefix, appendTimeMs, durability } = outcome;
  const offset = outcome.baseOffset + BigInt(position);

  return create(PublishResultSchema, {
    partition,
    result: { case: 'published', value: { id: idPrefix + offset, offset, appendTimeMs, durability } },
  });
}
