// Appends a delivery's records to another topic, each once. Every target partition gets its records in source order,
// and remembers the last, so whatever a failover sends again is recognised there.

import { create, toBinary } from '@bufbuild/protobuf';
import { refuse } from '../access/permit.js';
import type { Permits } from '../access/permits.js';
import { TowpathError } from '../base/error.js';
import { FeatureLevel } from '../base/feature-level.js';
import { type GroupId, groupIdOf, partitionOf } from '../base/ids.js';
import { RangeSet } from '../base/range-set.js';
import { retry } from '../base/retry.js';
import { DEFAULT_TIMEOUT_MS, sleep, withTimeout } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import { type ForwardMark, ForwardMarkSchema } from '../gen/towpath/internal/v1/partition_pb.js';
import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { RecordSchema } from '../gen/towpath/v1/record_pb.js';
import type { SubscriptionInfo } from '../metadata/subscription-info.js';
import { partitionForKey } from '../record/partitioner.js';
import { isCountChange } from '../record/placed-batch.js';
import { joinRecords, keyOf } from '../record/scan.js';
import { splitBatch, withoutRouting } from '../record/select.js';
import type { Picked } from '../subscription/window.js';

/** More than a topic can have partitions. */
const GENERATIONS_PER_MOVE = 2048;

/** Gives this node's metadata time to catch up with a leader that knows of more partitions. */
const PLACE_AGAIN_AFTER_MS = 100;

/** One attempt, on a partition's leader. It resolves with a test for whether that partition now has a record. */
export type Forward = (
  target: GroupId,
  batch: Uint8Array,
  placing: { readonly first: ForwardMark; readonly last: ForwardMark; readonly partitionCount: number },
  signal: AbortSignal,
) => Promise<(mark: ForwardMark) => boolean>;

export interface Source {
  readonly group: GroupId;

  /** Of the latest move that its window has made. */
  readonly moveNumber: number;
}

/** The records that went to one partition, by their place in the delivery. */
export interface Share {
  readonly positions: RangeSet;
  readonly failure: TowpathError | undefined;
}

interface Parcel {
  readonly position: number;
  readonly record: Uint8Array;
  readonly term: bigint;
  readonly offset: bigint;
}

interface Placing {
  readonly markOf: (parcel: Parcel) => ForwardMark;
  readonly check: (batch: Uint8Array) => void;

  /** 0 while some node would not check it. */
  readonly partitionCount: number;
}

function shareOf(parcels: readonly Parcel[], failure: TowpathError | undefined): Share {
  return {
    positions: new RangeSet(parcels.map(({ position }) => ({ start: position, end: position + 1 }))),
    failure,
  };
}

function entriesOf(
  batches: readonly RawDeliveredBatch[],
): { batch: RawDeliveredBatch; record: Uint8Array; offset: bigint }[] {
  return batches.flatMap((batch) =>
    splitBatch(batch.batch).map((record, position) => ({
      batch,
      record,
      offset: batch.offsets[position] ?? batch.baseOffset + BigInt(position),
    })),
  );
}

export class Forwarder {
  constructor(
    private readonly clock: Clock,
    private readonly permits: Permits,
    private readonly attempt: Forward,
  ) {}

  /**
   * It rides out a failover of the target. Each of the target's partitions succeeds or fails by itself, and a share
   * that failed may have been written.
   */
  forward(
    subscription: SubscriptionInfo,
    source: Source,
    picked: Picked,
    signal: AbortSignal,
  ): Promise<Share[]> {
    return withTimeout(this.clock, DEFAULT_TIMEOUT_MS, [signal], async (limit) => {
      const ended: Share[] = [];

      for (let unplaced = RangeSet.of(0, picked.offsets.size); ;) {
        const shares = await this.place(subscription, source, picked, unplaced, limit);
        const refused = shares.filter(({ failure }) => isCountChange(failure));

        if (refused.length === 0 || limit.aborted) {
          return [...ended, ...shares];
        }

        ended.push(...shares.filter((share) => !refused.includes(share)));
        unplaced = new RangeSet(refused.flatMap(({ positions }) => positions.ranges()));
        await sleep(this.clock, PLACE_AGAIN_AFTER_MS, limit).catch(() => {});
      }
    });
  }

  /** Sends the records at these positions, by the count of partitions that this node now knows. */
  private async place(
    subscription: SubscriptionInfo,
    source: Source,
    picked: Picked,
    positions: RangeSet,
    signal: AbortSignal,
  ): Promise<Share[]> {
    const { state } = this.permits;
    const { id: topicId, name, placements } = state.existingTopic(subscription.settings.toTopic);
    const partitionCount = state.featureLevel >= FeatureLevel.two ? placements.length : 0;
    const stored = entriesOf(picked.stored);
    const shares = new Map<number, Parcel[]>();

    // A new leader's log may know of a seek before its metadata does.
    const moveNumber = Math.max(subscription.stored.moveNumber, source.moveNumber);

    // With more partitions, a key may go where later records have been, and must not pass for a repeat there.
    const generation = BigInt(moveNumber * GENERATIONS_PER_MOVE + placements.length);
    const origin = { subscriptionId: subscription.id, sourceGroup: BigInt(source.group), generation };
    const markOf = ({ term, offset }: Parcel): ForwardMark =>
      create(ForwardMarkSchema, { ...origin, term, offset });

    // Before each attempt, so that a revocation also stops what waits for the target to come back.
    const check = (batch: Uint8Array): void => {
      const creator = this.permits.ofCreator(subscription);

      picked.batches.forEach(({ topic }) => refuse(creator.whyNot('subscribe', topic)));
      creator.checkBatch(name, batch);
    };

    entriesOf(picked.batches).forEach(({ batch, record, offset }, position) => {
      if (!positions.has(position)) {
        return;
      }

      const key = keyOf(record);
      const partition = key
        ? partitionForKey(key, placements.length)
        : partitionOf(source.group) % placements.length;
      const stamp = toBinary(
        RecordSchema,
        create(RecordSchema, { origin: { id: batch.idPrefix + offset, topic: batch.topic } }),
      );
      const place = stored[position] as (typeof stored)[number];
      const share = shares.get(partition) ?? [];

      share.push({
        position,
        record: Buffer.concat([withoutRouting(record), stamp]),
        term: place.batch.term,
        offset: place.offset,
      });
      shares.set(partition, share);
    });

    // All must have ended before the window gives these records out again.
    const ends = [...shares].map(([partition, parcels]) =>
      this.deliver(groupIdOf(topicId, partition), parcels, { markOf, check, partitionCount }, signal),
    );

    return (await Promise.all(ends)).flat();
  }

  /** Resolves with the share that the partition is known to have, and the share that failed. */
  private async deliver(
    target: GroupId,
    parcels: readonly Parcel[],
    { markOf, check, partitionCount }: Placing,
    signal: AbortSignal,
  ): Promise<Share[]> {
    let rest = parcels;

    try {
      while (rest.length > 0) {
        const batch = joinRecords(rest.map(({ record }) => record));
        const marks = { first: markOf(rest[0] as Parcel), last: markOf(rest.at(-1) as Parcel) };
        const isThere = await retry(this.clock, signal, async () => {
          check(batch);

          return this.attempt(target, batch, { ...marks, partitionCount }, signal);
        });

        rest = isThere(marks.last) ? [] : rest.filter((parcel) => !isThere(markOf(parcel)));
      }

      return [shareOf(parcels, undefined)];
    } catch (error) {
      const arrived = parcels.slice(0, parcels.length - rest.length);

      return [
        ...(arrived.length > 0 ? [shareOf(arrived, undefined)] : []),
        shareOf(rest, TowpathError.from(error)),
      ];
    }
  }
}
