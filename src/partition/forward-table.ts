// How far each forwarding subscription has come into this partition, by which a repeat is told from a new record.
// Unlike a producer, an entry is dropped only with its subscription.

import type { ForwardMark } from '../gen/towpath/internal/v1/partition_pb.js';

/** The entries that hold forwarded records have this producer, which no client can. */
export const FORWARDER_ID = 0n;

/** With that producer, this epoch stands for records from a backup, which have no mark. */
export const IMPORT_EPOCH = 1;

/** Whether the first mark is of a later record than the second. */
export function isAfter(mark: ForwardMark, other: ForwardMark): boolean {
  return (mark.generation - other.generation || mark.term - other.term || mark.offset - other.offset) > 0n;
}

function keyOf({ subscriptionId, sourceGroup }: ForwardMark): string {
  return `${subscriptionId} ${sourceGroup}`;
}

export class ForwardTable {
  private readonly marks = new Map<string, ForwardMark>();

  constructor(marks: readonly ForwardMark[] = []) {
    marks.forEach((mark) => this.record(mark));
  }

  get all(): ForwardMark[] {
    return [...this.marks.values()];
  }

  /** The latest from the same subscription and partition. */
  latestLike(mark: ForwardMark): ForwardMark | undefined {
    return this.marks.get(keyOf(mark));
  }

  record(mark: ForwardMark): void {
    this.marks.set(keyOf(mark), mark);
  }

  forget(subscriptionId: number): void {
    this.all
      .filter((mark) => mark.subscriptionId === subscriptionId)
      .forEach((mark) => this.marks.delete(keyOf(mark)));
  }
}
