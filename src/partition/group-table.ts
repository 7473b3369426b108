// The consumer groups whose coordinator is this partition's leader, as every replica derives them from the log.

import { create, toBinary } from '@bufbuild/protobuf';
import type { GroupId } from '../base/ids.js';
import {
  type CommittedOffset,
  type ConsumerGroupChange,
  ConsumerGroupChangeSchema,
  PartitionSnapshotSchema,
  type StoredGeneration,
  StoredGenerationSchema,
} from '../gen/towpath/internal/v1/partition_pb.js';

/** About what each takes in memory beside its text and bytes. */
const GROUP_BYTES = 512;
const MEMBER_BYTES = 512;
const OFFSET_BYTES = 128;

export interface StoredGroup {
  readonly name: string;

  /** The principal that first used it. 0 for anonymous. */
  ownerId: number;

  /** Of its last change. */
  timeMs: number;
  generation: StoredGeneration | undefined;
  readonly offsets: Map<GroupId, CommittedOffset>;
}

export function weightOfOffset(offset: CommittedOffset | undefined): number {
  return offset === undefined ? 0 : OFFSET_BYTES + Buffer.byteLength(offset.metadata);
}

export function weightOfGeneration(generation: StoredGeneration | undefined): number {
  return generation === undefined
    ? 0
    : toBinary(StoredGenerationSchema, generation).length + generation.members.length * MEMBER_BYTES;
}

export class GroupTable {
  readonly groups = new Map<string, StoredGroup>();

  /** About what it all takes in memory. */
  weight = 0;

  apply({
    name,
    ownerId,
    timeMs,
    generation,
    offsets,
    removedPartitions,
    deletes,
  }: ConsumerGroupChange): void {
    const known = this.groups.get(name);
    const group = known ?? { name, ownerId, timeMs: 0, generation: undefined, offsets: new Map() };

    this.weight += known === undefined ? GROUP_BYTES + name.length : 0;
    this.groups.set(name, Object.assign(group, { ownerId, timeMs: Number(timeMs) }));

    if (generation !== undefined || deletes) {
      this.weight += weightOfGeneration(generation) - weightOfGeneration(group.generation);
      group.generation = generation;
    }

    for (const partition of deletes ? [...group.offsets.keys()] : removedPartitions.map(Number)) {
      this.weight -= weightOfOffset(group.offsets.get(partition));
      group.offsets.delete(partition);
    }

    for (const offset of offsets) {
      this.weight += weightOfOffset(offset) - weightOfOffset(group.offsets.get(Number(offset.partition)));
      group.offsets.set(Number(offset.partition), offset);
    }

    if (deletes) {
      this.weight -= GROUP_BYTES + name.length;
      this.groups.delete(name);
    }
  }

  /** Each group as it is at the call, as one change from nothing. */
  whole(): ConsumerGroupChange[] {
    return [...this.groups.values()].map(({ timeMs, offsets, ...group }) =>
      create(ConsumerGroupChangeSchema, { ...group, timeMs: BigInt(timeMs), offsets: [...offsets.values()] }),
    );
  }
}

/** A piece of a partition's snapshot. */
export function encodeGroup(group: ConsumerGroupChange): Uint8Array {
  return toBinary(PartitionSnapshotSchema, create(PartitionSnapshotSchema, { consumerGroups: [group] }));
}
