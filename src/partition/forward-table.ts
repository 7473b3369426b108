// How far each forwarding subscription has come into this partition, by which a repeat is told from a new record.
// Unlike a producer, an entry is dropped only with its subscription. There is one for each count of partitions that
// the topic has had: under a new count, a key may come here that later records have passed by.

import type { ForwardMark } from '../gen/towpath/internal/v1/partition_pb.js';

/** The entries that hold forwarded records have this producer, which no client can. */
export const FORWARDER_ID = 0n;

/** With that producer, this epoch stands for records with no mark: from a backup, or a Kafka producer that is not idempotent. */
export const UNNUMBERED_EPOCH = 1;

/** More than a topic can have partitions. */
const GENERATIONS_PER_SEEK = 2048;

export function generationOf(seekNumber: number, partitionCount: number): bigint {
  return BigInt(seekNumber * GENERATIONS_PER_SEEK + partitionCount);
}

export function partitionCountOf({ generation }: ForwardMark): number {
  return Number(generation) % GENERATIONS_PER_SEEK;
}

function seekNumberOf({ generation }: ForwardMark): number {
  return Math.floor(Number(generation) / GENERATIONS_PER_SEEK);
}

/** Whether a partition that has reached one mark has the other's record, if its count of partitions sent that there. */
export function covers(reached: ForwardMark | undefined, mark: ForwardMark): reached is ForwardMark {
  return (
    reached !== undefined &&
    seekNumberOf(reached) >= (mark.resetNumber || seekNumberOf(mark)) &&
    (reached.term - mark.term || reached.offset - mark.offset) >= 0n
  );
}

function sourceOf({ subscriptionId, sourceGroup }: ForwardMark): string {
  return `${subscriptionId} ${sourceGroup}`;
}

export class ForwardTable {
  /** By source, the oldest first. */
  private readonly marks = new Map<string, readonly ForwardMark[]>();

  constructor(marks: readonly ForwardMark[] = []) {
    marks.forEach((mark) => this.record(mark));
  }

  get all(): ForwardMark[] {
    return [...this.marks.values()].flat();
  }

  /** The latest from the same subscription and partition, under the same count of partitions. */
  latestLike(mark: ForwardMark): ForwardMark | undefined {
    return this.fromSourceOf(mark).find((other) => partitionCountOf(other) === partitionCountOf(mark));
  }

  /** Whether its source has already forwarded by a later seek or count. */
  isOutdated(mark: ForwardMark): boolean {
    return this.fromSourceOf(mark).some(({ generation }) => generation > mark.generation);
  }

  record(mark: ForwardMark): void {
    const replaced = this.latestLike(mark);

    this.marks.set(sourceOf(mark), [...this.fromSourceOf(mark).filter((other) => other !== replaced), mark]);
  }

  forget(subscriptionId: number): void {
    this.all
      .filter((mark) => mark.subscriptionId === subscriptionId)
      .forEach((mark) => this.marks.delete(sourceOf(mark)));
  }

  private fromSourceOf(mark: ForwardMark): readonly ForwardMark[] {
    return this.marks.get(sourceOf(mark)) ?? [];
  }
}
