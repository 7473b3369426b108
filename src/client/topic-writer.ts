// One producer's view of one topic: what it may send, and which partition each record goes to.

import { quote, TowpathError } from '../base/error.js';
import type { LocateResponse } from '../gen/towpath/v1/broker_pb.js';
import type { MeasuredRecord } from '../record/encode.js';
import { recordTooLarge } from '../record/format.js';
import { partitionForKey } from '../record/partitioner.js';
import type { OpenBatch, PartitionWriter } from './partition-writer.js';
import type { Route } from './route.js';

export class TopicWriter {
  readonly route: Route;
  private readonly writers: (PartitionWriter | undefined)[] = [];

  /** Whether the route came from a node with no quorum. */
  private isStale = false;

  constructor(
    topic: string,

    /** Records without a key go here until the batch leaves. */
    private keylessPartition: number,
    private readonly createWriter: (route: Route, partition: number) => PartitionWriter,
  ) {
    this.route = { topic, leaders: [], maxMessageBytes: 0, isOutdated: true };
  }

  update({ leaders: located, maxMessageBytes, stale }: LocateResponse): void {
    // Going back to fewer partitions, on the word of a node that is out of date, would move keys.
    const leaders = stale && located.length < this.route.leaders.length ? this.route.leaders : located;

    Object.assign(this.route, { leaders, maxMessageBytes, isOutdated: false });
    this.isStale = stale;
    this.keylessPartition %= leaders.length;
  }

  /** Whether the topic needs a fresh look before these records are taken or refused. */
  isInDoubt(largestRecordBytes: number, partition: number | undefined): boolean {
    return this.route.isOutdated || this.refusal(largestRecordBytes, partition) !== undefined;
  }

  /** Why the topic, as last seen, would not take these records. */
  refusal(largestRecordBytes: number, partition: number | undefined): TowpathError | undefined {
    const { topic, leaders, maxMessageBytes } = this.route;

    const isUnknown = partition !== undefined && leaders[partition] === undefined;

    if (isUnknown && this.isStale) {
      return new TowpathError(
        'NO_LEADER',
        `No partition ${partition} of topic ${quote(topic)} is known, and there is no quorum to ask. Try again.`,
      );
    }

    if (isUnknown) {
      return new TowpathError(
        'PARTITION_NOT_FOUND',
        `Topic ${quote(topic)} has no partition ${partition}. Use one from 0 to ${leaders.length - 1}.`,
      );
    }

    return largestRecordBytes > maxMessageBytes
      ? recordTooLarge(largestRecordBytes, maxMessageBytes)
      : undefined;
  }

  /** Returns the batch whose last record it now is. */
  add(record: MeasuredRecord, chosenPartition: number | undefined): OpenBatch {
    const partition = chosenPartition ?? this.partitionFor(record);

    return (this.writers[partition] ??= this.createWriter(this.route, partition)).add(record);
  }

  private partitionFor(record: MeasuredRecord): number {
    const partitionCount = this.route.leaders.length;

    if (record.key !== undefined) {
      return partitionForKey(record.key, partitionCount);
    }

    if (!this.writers[this.keylessPartition]?.hasRoomFor(record)) {
      this.keylessPartition = (this.keylessPartition + 1) % partitionCount;
    }

    return this.keylessPartition;
  }
}
