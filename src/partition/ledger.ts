// A leader's copy of one subscription's progress. Changes take effect here at once, and go to the log together, one
// entry at a time. It dies with the term.

import { Deferred } from '../base/deferred.js';
import type { RangeSet } from '../base/range-set.js';
import { retry } from '../base/retry.js';
import { Coalescer } from '../base/scheduling.js';
import { sharedAbortController } from '../base/wait.js';
import type { Clock, Timer } from '../env/clock.js';
import type { Group } from '../replication/group.js';
import { type Marks, Progress, type Retry } from './progress.js';
import { commandEntry, type PartitionState } from './state.js';

/** Changes that are not urgent are written at most this often. A failover repeats the work of about this long. */
const PACE_MS = 100;

export class Ledger {
  /** As it will be once all is committed. Change it only through this class. */
  readonly progress: Progress;

  private readonly term: number | undefined;
  private readonly writes = new Coalescer(() => this.write());
  private readonly closed = sharedAbortController();
  private lastWriteMs = -Infinity;
  private paced: { readonly timer: Timer; readonly committed: Deferred } | undefined;
  private unwritten: { step: Progress; resets: boolean; flush: boolean } | undefined;

  /** There must be one ledger for a subscription in a term, so that the applied state is all that the log holds. */
  constructor(
    private readonly clock: Clock,
    private readonly group: Group,
    private readonly state: PartitionState,
    private readonly subscriptionId: number,
  ) {
    this.term = group.decidingTerm;
    this.progress = this.committed.copy();
  }

  get isCurrent(): boolean {
    return this.term !== undefined && this.group.decidingTerm === this.term;
  }

  get committed(): Progress {
    return this.state.subscriptions.get(this.subscriptionId) ?? new Progress();
  }

  settle(offsets: RangeSet): void {
    for (const { start, end } of offsets.ranges()) {
      this.progress.settle(start, end);
      this.pending().step.settle(start, end);
    }
  }

  putRetry(offset: number, next: Retry): void {
    this.progress.retries.set(offset, next);
    this.pending().step.retries.set(offset, next);
  }

  mark(marks: Partial<Marks>): void {
    this.progress.marks = { ...this.progress.marks, ...marks };

    // A position or a claim must outlast a power cut, even where records need not.
    this.pending().flush ||= marks.seekNumber !== undefined || marks.epoch !== undefined;
  }

  reset(): void {
    const pending = this.pending();

    this.progress.reset();
    pending.step.reset();
    pending.resets = true;
  }

  /** Resolves once every change so far is committed. It fails only when the term has ended. */
  commit(): Promise<void> {
    const { paced } = this;
    const committed = this.writes.run();

    if (paced !== undefined) {
      this.paced = undefined;
      paced.timer.cancel();
      committed.then(paced.committed.resolve, paced.committed.reject);
    }

    return committed;
  }

  /** The same, but under load it lets changes gather, since each entry costs every replica an fsync. */
  commitInTime(): Promise<void> {
    const waitMs = Math.ceil(this.lastWriteMs + PACE_MS - this.clock.monotonicMs());

    if (waitMs <= 0 || this.closed.signal.aborted) {
      return this.commit();
    }

    this.paced ??= {
      timer: this.clock.after(waitMs, () => void this.commit().catch(() => {})),
      committed: new Deferred(),
    };

    return this.paced.committed.promise;
  }

  /** For changes that nobody waits for. If they are lost, the next leader makes them again. */
  commitSoon(): void {
    this.commitInTime().catch(() => {});
  }

  close(reason: Error): void {
    this.closed.abort(reason);
    this.paced?.timer.cancel();
    this.paced?.committed.reject(reason);
    this.paced = undefined;
  }

  private pending(): NonNullable<Ledger['unwritten']> {
    return (this.unwritten ??= { step: new Progress(), resets: false, flush: false });
  }

  private async write(): Promise<void> {
    const { clock, group } = this;
    const { signal } = this.closed;
    const index = await retry(
      clock,
      signal,
      async () => this.propose(),
      () => this.isCurrent,
    );

    await group.until(() => !this.isCurrent || group.appliedIndex >= index, signal);

    if (!this.isCurrent) {
      throw group.notLeading().withOutcome('unknown');
    }
  }

  private propose(): number {
    const { group, unwritten } = this;

    if (!this.isCurrent || this.closed.signal.aborted) {
      throw group.notLeading();
    }

    if (unwritten === undefined) {
      return 0;
    }

    unwritten.step.marks = this.progress.marks;

    const value = { ...unwritten.step.toChange(this.subscriptionId), resets: unwritten.resets };
    const flush = unwritten.flush || this.state.settings?.syncFlush !== false;
    const index = group.propose(commandEntry({ case: 'progress', value }, flush));

    this.unwritten = undefined;
    this.lastWriteMs = this.clock.monotonicMs();

    return index;
  }
}
