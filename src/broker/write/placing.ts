// Cuts a thin client's records into one batch for each partition.

import { hashOf } from '../../access/secrets.js';
import type { ProducerId } from '../../base/ids.js';
import type { Random } from '../../env/random.js';
import type { TopicInfo } from '../../metadata/state.js';
import { partitionForKey } from '../../record/partitioner.js';
import { type PlacedBatch, scanPlaced } from '../../record/placed-batch.js';
import { joinRecords, keyOf } from '../../record/scan.js';
import type { Acks } from './write-path.js';

export interface Publication {
  readonly topic: string;

  /** Default: by each record's key. */
  readonly partition: number | undefined;
  readonly records: readonly Uint8Array[];
  readonly acks: Acks;

  /** Empty, or what makes a repeat of it known as one. */
  readonly requestId: string;
}

/** A topic as it is taken to be while records are placed. */
export interface Layout {
  readonly topic: TopicInfo;

  /** The topic's count of partitions, or an earlier one. */
  readonly count: number;

  /** Whether a quorum has confirmed the topic since the call began. Otherwise its leaders check the count. */
  readonly isConfirmed: boolean;
}

/** The records that go to one partition. */
export interface Share {
  readonly partition: number;

  /** In the publication. */
  readonly places: readonly number[];
  readonly batch: PlacedBatch;

  /** Set for a publication with an id. It is the only batch of a producer of its own, so a partition knows it again. */
  readonly producerId: ProducerId | undefined;
}

/**
 * The next count to place by. A publication with an id goes through all that the topic has had, since it may be a
 * repeat: a leader answers what it has, and refuses the rest.
 */
export function countAfter(count: number, { requestId, partition }: Publication, topic: TopicInfo): number {
  const earlier = requestId !== '' && partition === undefined ? topic.stored.earlierPartitionCounts : [];

  return earlier.find((other) => other > count) ?? topic.placements.length;
}

export function placeRecords(
  publication: Publication,
  wanted: readonly number[],
  layout: Layout,
  { callerId, random }: { readonly callerId: number; readonly random: Random },
): Share[] {
  const { count, topic, isConfirmed } = layout;
  const recordsAt = (places: readonly number[]): Uint8Array[] =>
    places.map((place) => publication.records[place] as Uint8Array);
  const producerId = publication.requestId
    ? producerIdOf(callerId, publication, layout, recordsAt(wanted))
    : undefined;
  const byPartition = new Map<number, number[]>();
  let keylessPartition = producerId === undefined ? undefined : Number(producerId % BigInt(count));
  let dependsOnCount = producerId !== undefined;

  for (const place of wanted) {
    const key =
      publication.partition === undefined ? keyOf(publication.records[place] as Uint8Array) : undefined;
    const partition =
      publication.partition ??
      (key ? partitionForKey(key, count) : (keylessPartition ??= random.below(count)));
    const places = byPartition.get(partition) ?? [];

    dependsOnCount ||= key !== undefined;
    places.push(place);
    byPartition.set(partition, places);
  }

  const isSure = isConfirmed && count === topic.placements.length;
  const statedCount = publication.partition === undefined && dependsOnCount && !isSure ? count : 0;

  return [...byPartition].map(([partition, places]) => ({
    partition,
    places,
    producerId,
    batch: scanPlaced(joinRecords(recordsAt(places)), statedCount),
  }));
}

function producerIdOf(
  callerId: number,
  { requestId, partition }: Publication,
  { topic, count }: Layout,
  records: Uint8Array[],
): ProducerId {
  // Under each count a partition gets another share of the records, and so they must be another producer's.
  const growths =
    partition === undefined ? topic.stored.earlierPartitionCounts.filter((earlier) => earlier < count) : [];
  const identity = [callerId, ...growths, requestId, hashOf(joinRecords(records)).toString('hex')];

  return hashOf(JSON.stringify(identity)).readBigUInt64LE() || 1n;
}
