// Appends a delivery's records to another topic, each once. Every target partition gets its records in source order,
// and remembers the last, so whatever a failover sends again is recognised there. If the target has grown since, a
// record now belongs elsewhere, so the partitions that its earlier counts chose are asked first.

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
import type { SubscriptionInfo } from '../metadata/subscriptions/subscription-info.js';
import type { TopicInfo } from '../metadata/topics/topic-tree.js';
import { covers, generationOf } from '../partition/forward-table.js';
import type { Marks } from '../partition/progress.js';
import { partitionForKey } from '../record/partitioner.js';
import { isCountChange } from '../record/placed-batch.js';
import { joinRecords, keyOf } from '../record/scan.js';
import { splitBatch, withoutRouting } from '../record/select.js';
import type { Picked } from '../subscription/window/window.js';

/** Gives this node's metadata time to catch up with a leader that knows of more partitions. */
const PLACE_AGAIN_AFTER_MS = 100;

/** Each call is one attempt, on a partition's leader, and resolves with the mark that the partition has reached. */
export interface ForwardTargets {
  append(
    target: GroupId,
    batch: Uint8Array,
    plan: { readonly first: ForwardMark; readonly last: ForwardMark; readonly partitionCount: number },
    signal: AbortSignal,
  ): Promise<ForwardMark>;
  findMark(target: GroupId, like: ForwardMark, signal: AbortSignal): Promise<ForwardMark | undefined>;
}

/** A window's partition, for as long as one pusher holds it. */
export interface Source {
  readonly group: GroupId;
  readonly marks: Pick<Marks, 'seekNumber' | 'resetNumber'>;

  /** The final marks under the target's earlier counts, by target partition and count. */
  readonly finalMarks: Map<string, Promise<ForwardMark | undefined>>;
}

/** The records that went to one partition, by their place in the delivery. */
export interface Share {
  readonly positions: RangeSet;
  readonly failure: TowpathError | undefined;
}

interface ForwardedRecord {
  readonly position: number;
  readonly record: Uint8Array;
  readonly key: Uint8Array | undefined;
  readonly term: bigint;
  readonly offset: bigint;
}

interface ForwardPlan {
  readonly source: Source;
  readonly target: TopicInfo;
  readonly markOf: (item: ForwardedRecord, partitionCount?: number) => ForwardMark;
  readonly check: (batch: Uint8Array) => void;

  /** The target's count of partitions, for its leader to check. 0 while some node would not check it. */
  readonly partitionCount: number;
}

function partitionFor(source: Source, { key }: ForwardedRecord, partitionCount: number): number {
  return key ? partitionForKey(key, partitionCount) : partitionOf(source.group) % partitionCount;
}

function shareOf(records: readonly ForwardedRecord[], failure: TowpathError | undefined): Share {
  return {
    positions: new RangeSet(records.map(({ position }) => ({ start: position, end: position + 1 }))),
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

function recordsOf(picked: Picked): ForwardedRecord[] {
  const stored = entriesOf(picked.stored);

  return entriesOf(picked.batches).map(({ batch, record, offset }, position) => {
    const origin = { id: batch.idPrefix + offset, topic: batch.topic };
    const stamp = toBinary(RecordSchema, create(RecordSchema, { origin }));
    const place = stored[position] as (typeof stored)[number];

    return {
      position,
      record: Buffer.concat([withoutRouting(record), stamp]),
      key: keyOf(record),
      term: place.batch.term,
      offset: place.offset,
    };
  });
}

export class Forwarder {
  constructor(
    private readonly clock: Clock,
    private readonly permits: Permits,
    private readonly targets: ForwardTargets,
  ) {}

  /**
   * A forward rides out the target's failover. Each of the target's partitions succeeds or fails by itself, and a share
   * that failed may have been written. One that is refused for its count must go back to the window, and not on to
   * another partition, where its mark could pass over an earlier record that has failed.
   */
  forward(
    subscription: SubscriptionInfo,
    source: Source,
    picked: Picked,
    signal: AbortSignal,
  ): Promise<Share[]> {
    return withTimeout(this.clock, DEFAULT_TIMEOUT_MS, [signal], async (limit) => {
      const shares = await this.place(subscription, source, picked, limit);

      if (shares.some(({ failure }) => isCountChange(failure))) {
        await sleep(this.clock, PLACE_AGAIN_AFTER_MS, limit).catch(() => {});
      }

      return shares;
    });
  }

  /** Sends the records by the count of partitions that this node now knows. */
  private async place(
    subscription: SubscriptionInfo,
    source: Source,
    picked: Picked,
    signal: AbortSignal,
  ): Promise<Share[]> {
    const { state } = this.permits;
    const target = state.existingTopic(subscription.settings.toTopic);
    const count = target.placements.length;
    const partitionCount = state.featureLevel >= FeatureLevel.two ? count : 0;
    const shares = new Map<number, ForwardedRecord[]>();

    // A new leader's log may know of a seek before its metadata does.
    const seekNumber = Math.max(subscription.stored.seekNumber, source.marks.seekNumber);
    const { resetNumber } = source.marks;
    const origin = { subscriptionId: subscription.id, sourceGroup: BigInt(source.group), resetNumber };
    const markOf = ({ term, offset }: ForwardedRecord, placedBy = count): ForwardMark =>
      create(ForwardMarkSchema, { ...origin, generation: generationOf(seekNumber, placedBy), term, offset });

    // Grants are checked before each attempt, so that a revocation also stops what waits for the target to come back.
    const check = (batch: Uint8Array): void => {
      const creator = this.permits.ofCreator(subscription);

      picked.batches.forEach(({ topic }) => refuse(creator.whyNot('subscribe', topic)));
      creator.checkBatch(target.name, batch);
    };

    for (const item of recordsOf(picked)) {
      const partition = partitionFor(source, item, count);
      const share = shares.get(partition) ?? [];

      share.push(item);
      shares.set(partition, share);
    }

    // Every share must have ended before the window gives these records out again.
    const plan = { source, target, markOf, check, partitionCount };
    const ends = [...shares].map(([partition, records]) =>
      this.deliver(groupIdOf(target.id, partition), records, plan, signal),
    );

    return (await Promise.all(ends)).flat();
  }

  /** Resolves with the share that the partition is known to have, and the share that failed. */
  private async deliver(
    target: GroupId,
    records: readonly ForwardedRecord[],
    plan: ForwardPlan,
    signal: AbortSignal,
  ): Promise<Share[]> {
    const { markOf, check, partitionCount } = plan;
    let rest = records;

    try {
      for (const count of plan.target.stored.earlierPartitionCounts) {
        rest = await this.unsentUnder(count, rest, plan, signal);
      }

      while (rest.length > 0) {
        const batch = joinRecords(rest.map(({ record }) => record));
        const marks = {
          first: markOf(rest[0] as ForwardedRecord),
          last: markOf(rest.at(-1) as ForwardedRecord),
        };
        const reached = await retry(this.clock, signal, async () => {
          check(batch);

          return this.targets.append(target, batch, { ...marks, partitionCount }, signal);
        });

        rest = covers(reached, marks.last) ? [] : rest.filter((item) => !covers(reached, markOf(item)));
      }

      return [shareOf(records, undefined)];
    } catch (error) {
      const failed = new Set(rest);
      const arrived = records.filter((item) => !failed.has(item));

      return [
        ...(arrived.length > 0 ? [shareOf(arrived, undefined)] : []),
        shareOf(rest, TowpathError.from(error)),
      ];
    }
  }

  /** Leaves out what arrived while the target had this earlier count of partitions. */
  private async unsentUnder(
    count: number,
    records: readonly ForwardedRecord[],
    { source, target, markOf }: ForwardPlan,
    signal: AbortSignal,
  ): Promise<ForwardedRecord[]> {
    const { finalMarks } = source;
    const unsent: ForwardedRecord[] = [];

    for (const item of records) {
      const group = groupIdOf(target.id, partitionFor(source, item, count));
      const mark = markOf(item, count);
      const name = `${group} ${count}`;

      if (!finalMarks.has(name)) {
        const found = retry(this.clock, signal, () => this.targets.findMark(group, mark, signal));

        finalMarks.set(name, found);
        found.catch(() => finalMarks.delete(name));
      }

      if (!covers(await finalMarks.get(name), mark)) {
        unsent.push(item);
      }
    }

    return unsent;
  }
}
