// A partition forgets a producer in time, and then lets it go on from any sequence. A producer whose first batch is
// refused looks just the same when its second arrives, and that would overtake the first. So a connection remembers
// where each partition's unwritten batches begin.

import type { Sequence } from '../record/idempotent-sender.js';

/** Only the entries of deleted topics could take it past the partitions of a cluster. */
const MAX_ENTRIES = 20_000;

export class RefusedBatches {
  private readonly firstUnwritten = new Map<string, Sequence>();

  /** Returns whether no earlier batch of the same producer is under way, or has been refused. */
  noteStarted(partition: string, sequence: Sequence): boolean {
    const first = this.firstUnwritten.get(partition);

    if (
      first?.producerId === sequence.producerId &&
      first.epoch === sequence.epoch &&
      first.firstSequence < sequence.firstSequence
    ) {
      return false;
    }

    if (this.firstUnwritten.set(partition, sequence).size > MAX_ENTRIES) {
      this.firstUnwritten.delete(this.firstUnwritten.keys().next().value as string);
    }

    return true;
  }

  noteWritten(partition: string): void {
    this.firstUnwritten.delete(partition);
  }
}
