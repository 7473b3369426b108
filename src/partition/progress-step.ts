// What one subscription has gained in a partition since its last entry, and how many such steps share one.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { Deferred } from '../base/deferred.js';
import type { Range } from '../base/range-set.js';
import type { ProgressBatchSchema, ProgressChange } from '../gen/towpath/internal/v1/partition_pb.js';
import { Progress } from './progress.js';

/** Upper bounds on encoded sizes. A retry's does not count its error. */
const MAX_BYTES = { marks: 64, number: 10, retry: 48, character: 3 };

export class ProgressStep {
  readonly gained = new Progress();
  readonly committed = new Deferred();

  /** Whether what was settled or had failed before this step is forgotten. */
  resets = false;
  changesMarks = false;
  needsFlush = false;

  constructor(
    readonly subscriptionId: number,

    /** The ledger's, whose marks a change carries whole. */
    private readonly whole: Progress,
  ) {
    // Nobody may be waiting when the term ends.
    this.committed.promise.catch(() => {});
  }

  /** The offsets that it settles, if they are consecutive and it does nothing else. Most steps are such. */
  get plainRun(): Range | undefined {
    const runs = this.gained.settled.ranges();
    const isPlain = runs.length === 1 && this.gained.retries.size === 0 && !this.resets && !this.changesMarks;

    return isPlain ? runs[0] : undefined;
  }

  /** Once it is encoded. */
  get maxBytes(): number {
    const { settled, retries } = this.gained;
    const numbers = 2 * settled.ranges().length + this.whole.marks.handedBack.length;
    let bytes = MAX_BYTES.marks + numbers * MAX_BYTES.number;

    retries.forEach(({ error }) => (bytes += MAX_BYTES.retry + error.length * MAX_BYTES.character));

    return bytes;
  }

  toChange(): ProgressChange {
    this.gained.marks = this.whole.marks;

    return { ...this.gained.toChange(this.subscriptionId), resets: this.resets };
  }
}

/** Subscriptions that keep up settle the same offsets, and then each costs only its id. */
export function batchOf(steps: readonly ProgressStep[]): MessageInitShape<typeof ProgressBatchSchema> {
  const changes: ProgressChange[] = [];
  const runs = new Map<string, { start: bigint; count: bigint; subscriptionIds: number[] }>();

  for (const step of steps) {
    const run = step.plainRun;

    if (run === undefined) {
      changes.push(step.toChange());
    } else {
      const { start, end } = run;
      const key = `${start} ${end}`;
      const shared = runs.get(key) ?? {
        start: BigInt(start),
        count: BigInt(end - start),
        subscriptionIds: [],
      };

      shared.subscriptionIds.push(step.subscriptionId);
      runs.set(key, shared);
    }
  }

  return { changes, runs: [...runs.values()] };
}
