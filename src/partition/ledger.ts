// A leader's copy of one subscription's progress. Changes take effect here at once, and reach the log in steps, through
// the partition's one writer of progress. A ledger ends with the term.

import { assert } from '../base/assert.js';
import type { RangeSet } from '../base/range-set.js';
import type { Group } from '../replication/group.js';
import { type Marks, Progress, type Retry } from './progress.js';
import { ProgressStep } from './progress-step.js';
import type { ProgressWriter } from './progress-writer.js';
import type { PartitionState } from './state.js';

export class Ledger {
  /** As it will be once all is committed. Change it only through this class. */
  readonly progress: Progress;

  /** Steps are committed in order, so the wait for this one covers all. */
  private latest: ProgressStep | undefined;
  private closedBecause: Error | undefined;

  /** There must be one ledger for a subscription in a term, so that the applied state is all that the log holds. */
  constructor(
    private readonly group: Group,
    private readonly state: PartitionState,
    private readonly writer: ProgressWriter,
    private readonly subscriptionId: number,
  ) {
    this.progress = this.committed.copy();
  }

  get isCurrent(): boolean {
    return this.writer.isCurrent;
  }

  get committed(): Progress {
    return this.state.subscriptions.get(this.subscriptionId) ?? new Progress();
  }

  settle(offsets: RangeSet): void {
    for (const { start, end } of offsets.ranges()) {
      this.progress.settle(start, end);
      this.openStep().gained.settle(start, end);
    }
  }

  putRetry(offset: number, next: Retry): void {
    assert(!this.progress.settled.has(offset), 'a settled record is never retried');
    this.progress.retries.set(offset, next);
    this.openStep().gained.retries.set(offset, next);
  }

  mark(marks: Partial<Marks>): void {
    const { epoch, seekNumber } = this.progress.marks;
    const step = this.openStep();

    assert((marks.epoch ?? epoch) >= epoch, "a window's epoch never goes back");
    assert((marks.seekNumber ?? Infinity) > seekNumber, 'seeks are carried out in order, and once');

    this.progress.marks = { ...this.progress.marks, ...marks };
    step.changesMarks = true;

    // A position or an owner's epoch must outlast a power cut, even where records need not.
    step.needsFlush ||= marks.seekNumber !== undefined || marks.epoch !== undefined;
  }

  reset(): void {
    const step = this.openStep();

    this.progress.reset();
    step.gained.reset();
    step.resets = true;
  }

  /** Resolves once every change so far is committed. It fails only when the term has ended or the ledger is closed. */
  commit(): Promise<void> {
    if (this.hasUnwritten) {
      this.writer.writeNow();
    }

    return this.whenCommitted();
  }

  /** As `commit`, but under load it lets changes gather first. */
  commitInTime(): Promise<void> {
    if (this.hasUnwritten) {
      this.writer.writeInTime();
    }

    return this.whenCommitted();
  }

  /** For changes that nobody waits for. If they are lost, the next leader makes them again. */
  commitSoon(): void {
    this.commitInTime().catch(() => {});
  }

  /** What has not been proposed by now never is. */
  close(reason: Error): void {
    this.closedBecause = reason;

    if (this.latest !== undefined) {
      this.writer.remove(this.latest);
      this.latest.committed.reject(reason);
    }
  }

  private get hasUnwritten(): boolean {
    return this.latest !== undefined && this.writer.has(this.latest);
  }

  private openStep(): ProgressStep {
    if (this.latest === undefined || !this.hasUnwritten) {
      this.latest = new ProgressStep(this.subscriptionId, this.progress);

      if (this.closedBecause === undefined) {
        this.writer.add(this.latest);
      }
    }

    return this.latest;
  }

  private whenCommitted(): Promise<void> {
    if (this.closedBecause !== undefined || !this.isCurrent) {
      return Promise.reject(this.closedBecause ?? this.group.notLeading());
    }

    return this.latest?.committed.promise ?? Promise.resolve();
  }
}
