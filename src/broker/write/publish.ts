// The Publish call: partitions a thin client's records, and gives a result for each.

import { createHash } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import { errorToWire } from '../../base/error-codec.js';
import type { ProducerId } from '../../base/ids.js';
import { SECOND_MS } from '../../base/units.js';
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
import { IdempotentSender } from '../../record/idempotent-sender.js';
import { partitionForKey } from '../../record/partitioner.js';
import { checkRecordSizes, joinRecords, keyOf, scanBatch, type ScannedBatch } from '../../record/scan.js';
import type { Context } from '../handler.js';
import { type Target, targetOf } from '../target.js';
import type { Journal } from '../trace/journal.js';
import { type Acks, checkAcks, type WritePath } from './write-path.js';

/** Keeps the response under 4 MiB, and the work for each record short. */
const MAX_RECORDS = 10_000;

const REPEATABLE_TIMEOUT_MS = 30 * SECOND_MS;

export class Publisher {
  constructor(
    private readonly env: Pick<Env, 'clock' | 'random' | 'logger'>,
    private readonly metadata: Metadata,
    private readonly writes: WritePath,
    private readonly journal: Journal,
  ) {}

  async publish(request: RawPublishRequest, { caller, signal }: Context): Promise<PublishResponse> {
    const acks = checkAcks(request.acks);
    const whole = scanBatch(joinRecords(checkCount(request.records)));
    const { topic } = await this.metadata.topic(request.topic, signal, [request.partition ?? 0]);

    // Everything that the request itself can get wrong is found before any partition is written to.
    caller.permit.checkBatch(topic.name, whole.bytes);
    checkRecordSizes(whole, topic.settings.maxMessageBytes);

    if (this.writes.budget.isSpent) {
      throw new TowpathError('BUSY', 'The node has too many writes in flight. Try again, more slowly.');
    }

    const producerId = producerIdOf(caller.permit.principal.id, request.requestId, whole);
    const shares = this.partition(request, topic.placements.length, producerId);
    const results: PublishResult[] = [];
    const failures: TowpathError[] = [];
    const targets = [...shares].map(([partition, share]) => ({ target: targetOf(topic, partition), share }));
    const appends = targets.map(async ({ target, share }) => {
      const batch = scanBatch(joinRecords(share.records));
      const outcome = await this.append(
        target,
        batch,
        producerId,
        acks,
        acks === 0 ? undefined : signal,
      ).catch((error: unknown) => inRequest(TowpathError.from(error), share.places));

      share.places.forEach(
        (place, position) => (results[place] = resultOf(target.partition, outcome, position)),
      );

      if (outcome instanceof TowpathError) {
        failures.push(outcome);
        this.env.logger[acks === 0 ? 'warn' : 'debug'](
          { topic: topic.name, reason: outcome.message },
          'A write failed',
        );
      } else if (topic.settings.logging) {
        this.journal.notePublish(caller, target.group, outcome, batch.recordCount);
      }
    });

    if (acks === 0) {
      return create(PublishResponseSchema);
    }

    await Promise.all(appends);

    if (failures.length === shares.size) {
      throw failures.find(({ outcome }) => outcome === 'unknown') ?? failures[0];
    }

    return create(PublishResponseSchema, { results });
  }

  private append(
    target: Target,
    batch: ScannedBatch,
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
      (_, sequence) => this.writes.appendSequenced(target, batch, sequence, acks),
    );

    return sender.send(batch, REPEATABLE_TIMEOUT_MS, signal);
  }

  /** Each partition's records, with their places in the request. */
  private partition(
    request: RawPublishRequest,
    partitionCount: number,
    producerId: ProducerId | undefined,
  ): Map<number, { records: Uint8Array[]; places: number[] }> {
    const shares = new Map<number, { records: Uint8Array[]; places: number[] }>();
    const keylessPartition =
      producerId === undefined
        ? this.env.random.below(partitionCount)
        : Number(producerId % BigInt(partitionCount));

    request.records.forEach((record, place) => {
      const key = keyOf(record);
      const partition = request.partition ?? (key ? partitionForKey(key, partitionCount) : keylessPartition);
      const share = shares.get(partition) ?? { records: [], places: [] };

      share.records.push(record);
      share.places.push(place);
      shares.set(partition, share);
    });

    return shares;
  }
}

/** A request with an id is the only batch of a producer of its own, so a partition knows it when it comes again. */
function producerIdOf(callerId: number, requestId: string, { bytes }: ScannedBatch): ProducerId | undefined {
  return requestId === ''
    ? undefined
    : createHash('sha256')
        .update(JSON.stringify([callerId, requestId]))
        .update(bytes)
        .digest()
        .readBigUInt64LE() || 1n;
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
