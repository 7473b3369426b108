// Writes the progress of all a partition's subscriptions to its log, for one term of its leader. Whatever has gathered
// in a turn, during the last write or in a pacing interval shares an entry.

import { Deferred } from '../base/deferred.js';
import { FeatureLevel } from '../base/feature-level.js';
import { retry } from '../base/retry.js';
import { MIB } from '../base/units.js';
import { sharedAbortController } from '../base/wait.js';
import type { Clock, Timer } from '../env/clock.js';
import type { Group } from '../replication/group.js';
import type { Draft } from '../storage/entry.js';
import { batchOf, type ProgressStep } from './progress-step.js';
import { commandEntry, type PartitionState } from './state.js';

/** Steps that are not urgent are written at most this often. A failover repeats the work of about this long. */
const PACE_MS = 100;

/** An entry takes no further step once it is about this large. */
const FULL_ENTRY_BYTES = MIB;

/** A write is tried for as long as its term lasts. */
const NEVER = sharedAbortController().signal;

export class ProgressWriter {
  /** At most one for each subscription. */
  private readonly unwritten = new Set<ProgressStep>();
  private lastWriteMs = -Infinity;
  private paceTimer: Timer | undefined;
  private isDue = false;
  private isWriting = false;

  constructor(
    private readonly clock: Clock,
    private readonly group: Group,
    private readonly state: PartitionState,
    private readonly featureLevel: () => number,
    private readonly term: number,
  ) {}

  get isCurrent(): boolean {
    return this.group.decidingTerm === this.term;
  }

  /** Whether the step is still to be proposed, so that it can take more changes. */
  has(step: ProgressStep): boolean {
    return this.unwritten.has(step);
  }

  /** The step goes with the next write, whoever asks for that. */
  add(step: ProgressStep): void {
    this.unwritten.add(step);
  }

  remove(step: ProgressStep): void {
    this.unwritten.delete(step);

    if (this.unwritten.size === 0) {
      this.cancelPacing();
    }
  }

  /** Writes at the end of this turn, or once the write that is under way is committed. */
  writeNow(): void {
    this.isDue = true;

    if (!this.isWriting) {
      void this.work();
    }
  }

  /** Under load this lets steps gather, since each entry costs every replica an fsync. */
  writeInTime(): void {
    const waitMs = Math.ceil(this.lastWriteMs + PACE_MS - this.clock.monotonicMs());

    if (waitMs <= 0) {
      this.writeNow();
    } else {
      this.paceTimer ??= this.clock.after(waitMs, () => this.writeNow());
    }
  }

  private async work(): Promise<void> {
    this.isWriting = true;

    while (this.isDue) {
      const turn = new Deferred();

      this.clock.defer(turn.resolve);
      await turn.promise;
      await this.write();
    }

    this.isWriting = false;
  }

  private async write(): Promise<void> {
    const { clock, group } = this;
    const proposed: ProgressStep[] = [];

    try {
      const lastIndex = await retry(
        clock,
        NEVER,
        async () => this.proposeAll(proposed),
        () => this.isCurrent,
      );

      await group.until(() => !this.isCurrent || group.appliedIndex >= lastIndex);

      if (!this.isCurrent) {
        throw group.notLeading().withOutcome('unknown');
      }

      proposed.forEach(({ committed }) => committed.resolve());
    } catch (error) {
      // The ledgers are ahead of the log for good, so the term must not go on.
      if (this.isCurrent) {
        group.fail(error);
      }

      [...proposed, ...this.unwritten].forEach(({ committed }) => committed.reject(error));
      this.unwritten.clear();
      this.cancelPacing();
      this.isDue = false;
    }
  }

  /** Adds each step to `proposed` as it goes, since a refusal may come between two entries. Returns the log's last index. */
  private proposeAll(proposed: ProgressStep[]): number {
    const { group, unwritten } = this;

    if (!this.isCurrent) {
      throw group.notLeading().withOutcome('unknown');
    }

    while (unwritten.size > 0) {
      const steps = this.nextSteps();

      group.propose(this.entryOf(steps));
      steps.forEach((step) => unwritten.delete(step));
      proposed.push(...steps);
      this.lastWriteMs = this.clock.monotonicMs();
    }

    this.cancelPacing();
    this.isDue = false;

    return group.end.lastIndex;
  }

  /** Below feature level 2, some replica may know only the command for one step. */
  private nextSteps(): ProgressStep[] {
    const steps: ProgressStep[] = [];
    let bytes = 0;

    for (const step of this.unwritten) {
      steps.push(step);
      bytes += step.maxBytes;

      if (bytes >= FULL_ENTRY_BYTES || this.featureLevel() < FeatureLevel.two) {
        break;
      }
    }

    return steps;
  }

  private entryOf(steps: readonly ProgressStep[]): Draft {
    const only = steps.length === 1 ? steps[0] : undefined;
    const flush = this.state.settings?.syncFlush !== false || steps.some((step) => step.needsFlush);

    return commandEntry(
      only ? { case: 'progress', value: only.toChange() } : { case: 'progressBatch', value: batchOf(steps) },
      flush,
    );
  }

  private cancelPacing(): void {
    this.paceTimer?.cancel();
    this.paceTimer = undefined;
  }
}
