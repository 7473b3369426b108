// Shares a node between its compactions and its clients. They run few at a time, and rest while the node takes writes.

import { Limiter } from '../../base/scheduling.js';
import { sleep } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import type { Cleanings } from '../../partition/upkeep.js';

/** A compaction works for about this long at a stretch. */
const SLICE_MS = 4;

/** It then rests for this many times as long, if records were appended meanwhile. */
const REST_FACTOR = 5;
const MAX_REST_MS = 250;

export class NodeCleanings implements Cleanings {
  private readonly background = new Limiter(1);

  /** An operator does not wait behind a large topic's. */
  private readonly asked = new Limiter(2);
  private heldUntilMs = -Infinity;

  constructor(
    private readonly clock: Clock,

    /** Changes whenever a replica of the node's takes a record. */
    private readonly countRecords: () => number,
  ) {}

  /** Begins none for this long, unless it is asked for. */
  hold(durationMs: number): void {
    this.heldUntilMs = Math.max(this.heldUntilMs, this.clock.monotonicMs() + durationMs);
  }

  run(isAsked: boolean, job: (pause: () => Promise<void>) => Promise<void>): Promise<void> {
    return (isAsked ? this.asked : this.background).run(async () =>
      isAsked || this.clock.monotonicMs() >= this.heldUntilMs ? job(this.newPause()) : undefined,
    );
  }

  private newPause(): () => Promise<void> {
    const { clock } = this;
    let sliceStartMs = clock.monotonicMs();
    let seenCount = this.countRecords();

    return async () => {
      const workedMs = clock.monotonicMs() - sliceStartMs;

      if (workedMs >= SLICE_MS) {
        const earlierCount = seenCount;

        seenCount = this.countRecords();
        await (seenCount !== earlierCount
          ? sleep(clock, Math.min(REST_FACTOR * workedMs, MAX_REST_MS))
          : new Promise<void>((resolve) => clock.defer(resolve)));
        sliceStartMs = clock.monotonicMs();
      }
    };
  }
}
