// Appends a delivery's records to another topic, each once. Every target partition gets its records in source order,
// and remembers the last, so whatever a failover sends again is recognised there.

import { create, toBinary } from '@bufbuild/protobuf';
import { type GroupId, groupIdOf, partitionOf } from '../base/ids.js';
import { retry } from '../base/retry.js';
import { DEFAULT_TIMEOUT_MS, withTimeout } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import { type ForwardMark, ForwardMarkSchema } from '../gen/towpath/internal/v1/partition_pb.js';
import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { RecordSchema } from '../gen/towpath/v1/record_pb.js';
import type { MetadataState } from '../metadata/state.js';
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

interface Parcel {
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
    private readonly state: MetadataState,
    private readonly attempt: Forward,
  ) {}

  /** It rides out a failover of the target. If it fails, some of the records may have been forwarded. */
  async forward(
    subscription: SubscriptionInfo,
    source: GroupId,
    picked: Picked,
    signal: AbortSignal,
  ): Promise<void> {
    const { id: topicId, placements } = this.state.existingTopic(subscription.settings.toTopic);
    const stored = entriesOf(picked.stored);
    const shares = new Map<number, Parcel[]>();

    // With more partitions, a key may go where later records have been, and must not pass for a repeat there.
    const generation = BigInt(subscription.stored.moveNumber * GENERATIONS_PER_MOVE + placements.length);
    const origin = { subscriptionId: subscription.id, sourceGroup: BigInt(source), generation };
    const markOf = ({ term, offset }: Parcel): ForwardMark =>
      create(ForwardMarkSchema, { ...origin, term, offset });

    entriesOf(picked.batches).forEach(({ batch, record, offset }, position) => {
      const key = keyOf(record);
      const partition = key
        ? partitionForKey(key, placements.length)
        : partitionOf(source) % placements.length;
      const stamp = toBinary(
        RecordSchema,
        create(RecordSchema, { origin: { id: batch.idPrefix + offset, topic: batch.topic } }),
      );
      const place = stored[position] as (typeof stored)[number];
      const share = shares.get(partition) ?? [];

      share.push({
        record: Buffer.concat([withoutRouting(record), stamp]),
        term: place.batch.term,
        offset: place.offset,
      });
      shares.set(partition, share);
    });

    // All must have ended before the window gives these records out again.
    const outcomes = await withTimeout(this.clock, DEFAULT_TIMEOUT_MS, [signal], (limit) =>
      Promise.allSettled(
        [...shares].map(([partition, parcels]) =>
          this.deliver(groupIdOf(topicId, partition), parcels, markOf, limit),
        ),
      ),
    );

    for (const outcome of outcomes) {
      if (outcome.status === 'rejected') {
        throw outcome.reason;
      }
    }
  }

  private async deliver(
    target: GroupId,
    parcels: readonly Parcel[],
    markOf: (parcel: Parcel) => ForwardMark,
    signal: AbortSignal,
  ): Promise<void> {
    for (let rest = parcels; rest.length > 0;) {
      const batch = joinRecords(rest.map(({ record }) => record));
      const marks = { first: markOf(rest[0] as Parcel), last: markOf(rest.at(-1) as Parcel) };
      const isThere = await retry(this.clock, signal, () => this.attempt(target, batch, marks, signal));

      rest = isThere(marks.last) ? [] : rest.filter((parcel) => !isThere(markOf(parcel)));
    }
  }
}
