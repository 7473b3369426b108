// Appends a delivery's records to another topic, each once. Every target partition gets its records in source order,
// and remembers the last, so whatever a failover sends again is recognised there.

import { create, toBinary } from '@bufbuild/protobuf';
import { refuse } from '../access/permit.js';
import type { Permits } from '../access/permits.js';
import { TowpathError } from '../base/error.js';
import { type GroupId, groupIdOf, partitionOf } from '../base/ids.js';
import { RangeSet } from '../base/range-set.js';
import { retry } from '../base/retry.js';
import { DEFAULT_TIMEOUT_MS, withTimeout } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import { type ForwardMark, ForwardMarkSchema } from '../gen/towpath/internal/v1/partition_pb.js';
import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { RecordSchema } from '../gen/towpath/v1/record_pb.js';
import type { SubscriptionInfo } from '../metadata/subscription-info.js';
import { partitionForKey } from '../record/partitioner.js';
import { joinRecords, keyOf } from '../record/scan.js';
import { splitBatch, withoutRouting } from '../record/select.js';
import type { Picked } from '../subscription/window.js';

/** More than a topic can have partitions. */
const GENERATIONS_PER_MOVE = 2048;

/** One attempt, on a partition's leader. It resolves with a test for whether that partition now has a record. */
export type Forward = (
  target: GroupId,
  batch: Uint8Array,
  marks: { readonly first: ForwardMark; readonly last: ForwardMark },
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
  async forward(
    subscription: SubscriptionInfo,
    source: Source,
    picked: Picked,
    signal: AbortSignal,
  ): Promise<Share[]> {
    const { id: topicId, name, placements } = this.permits.state.existingTopic(subscription.settings.toTopic);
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
    return withTimeout(this.clock, DEFAULT_TIMEOUT_MS, [signal], (limit) =>
      Promise.all(
        [...shares].map(async ([partition, parcels]) => ({
          positions: new RangeSet(parcels.map(({ position }) => ({ start: position, end: position + 1 }))),
          failure: await this.deliver(groupIdOf(topicId, partition), parcels, { markOf, check }, limit).then(
            () => undefined,
            (error: unknown) => TowpathError.from(error),
          ),
        })),
      ),
    );
  }

  private async deliver(
    target: GroupId,
    parcels: readonly Parcel[],
    { markOf, check }: { markOf: (parcel: Parcel) => ForwardMark; check: (batch: Uint8Array) => void },
    signal: AbortSignal,
  ): Promise<void> {
    for (let rest = parcels; rest.length > 0;) {
      const batch = joinRecords(rest.map(({ record }) => record));
      const marks = { first: markOf(rest[0] as Parcel), last: markOf(rest.at(-1) as Parcel) };
      const isThere = await retry(this.clock, signal, async () => {
        check(batch);

        return this.attempt(target, batch, marks, signal);
      });

      rest = isThere(marks.last) ? [] : rest.filter((parcel) => !isThere(markOf(parcel)));
    }
  }
}
