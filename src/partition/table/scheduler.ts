// Lets a partition's scheduled messages enter it when they are due. One entry holds the records and deletes their rows, so
// each enters once, whatever becomes of the leader.

import { KIB, SECOND_MS } from '../../base/units.js';
import { Condition, sleep, withTimeout } from '../../base/wait.js';
import type { ClusterTime } from '../../env/clock.js';
import { joinRecords, scanBatch } from '../../record/scan.js';
import type { Group } from '../../replication/group.js';
import type { Basis, Proposer } from '../proposer.js';
import type { PartitionState } from '../state.js';
import type { WriteLine } from '../write-line.js';
import { dueMsOf, SCHEDULE_ROWS, scheduleBoundAt } from './rows.js';
import type { Table } from './table.js';

const BATCH = { maxRows: 2048, maxBytes: 256 * KIB };

/** Messages that fall due within this time share an entry. */
const MIN_WAIT_MS = 10;

/** Timers go by the monotonic clock, and the time may jump. */
const MAX_WAIT_MS = SECOND_MS;
const RETRY_MS = 100;

/** The messages that are due: those from `fromMs` up to the row `before`, in the table as of `lastIndex`. */
interface Release {
  readonly basis: Basis;
  readonly lastIndex: number;
  readonly fromMs: number;
  readonly before: Uint8Array;
}

export class Scheduler {
  private isRunning = false;
  private isReleasing = false;
  private readonly woken = new Condition();

  constructor(
    private readonly clock: ClusterTime,
    private readonly group: Group,
    private readonly state: PartitionState,
    private readonly parts: { readonly table: Table; readonly line: WriteLine; readonly proposer: Proposer },
  ) {}

  /** On a leader, no message is due before this, and 0 while some are entering. */
  get nextDueMs(): number {
    const rows = this.isRunning ? this.parts.proposer.project()?.rows : undefined;

    return this.isReleasing ? 0 : (rows?.earliestDueMs ?? Infinity);
  }

  /** Call when the table or the time has changed. */
  wake(): void {
    this.woken.notify();

    if (!this.isRunning && this.state.table.scheduledCount > 0) {
      this.isRunning = true;
      this.run().catch(() => (this.isRunning = false));
    }
  }

  /** Resolves, once that is committed, with whether the message was still waiting. */
  async cancel(key: Uint8Array): Promise<boolean> {
    const { line, proposer } = this.parts;

    const { wasScheduled, basis } = await line.run(async () => {
      const earlier = proposer.prepare();
      const [row] = await earlier.projection.rows.get([key]);

      if (row !== undefined) {
        proposer.checkCanWrite(earlier.everyone);
        proposer.propose(proposer.prepareAgain(earlier), { rows: [{ key }], flush: true });
      }

      return { wasScheduled: row !== undefined, basis: earlier };
    });

    await (wasScheduled
      ? this.group.whenHeld(basis.projection.lastIndex, basis.everyone)
      : proposer.confirm(basis));

    return wasScheduled;
  }

  /** It rejects only when the replica stops. */
  private async run(): Promise<void> {
    const { clock, group, state } = this;
    const waitMs = (): number => this.nextDueMs - clock.presumedMs();

    while (state.table.scheduledCount > 0) {
      await group.until(() => group.decidingTerm !== undefined || state.table.scheduledCount === 0);

      const plannedMs = this.nextDueMs;

      if (waitMs() > 0) {
        await withTimeout(clock, Math.min(Math.max(waitMs(), MIN_WAIT_MS), MAX_WAIT_MS), [], (signal) =>
          this.woken.until(() => this.nextDueMs < plannedMs || waitMs() <= 0, signal),
        ).catch(() => {});
      } else {
        await this.releaseDue().then(
          () => sleep(clock, MIN_WAIT_MS),
          () => sleep(clock, RETRY_MS),
        );
      }
    }

    this.isRunning = false;
  }

  /** In the line, so whatever is scheduled later is due after this time, and messages enter in the table's order. */
  private async beginRelease(): Promise<Release> {
    const basis = this.parts.proposer.prepare();
    const { rows } = basis.projection;
    const { lastIndex, earliestDueMs: fromMs } = rows;

    this.isReleasing = true;
    rows.earliestDueMs = Infinity;

    return { basis, lastIndex, fromMs, before: scheduleBoundAt(this.clock.presumedMs() + 1) };
  }

  private async releaseDue(): Promise<void> {
    const { table, line } = this.parts;
    const { basis, lastIndex, fromMs, before } = await line.run(() => this.beginRelease());
    const { rows } = basis.projection;
    let nextMs = fromMs;

    try {
      await table.reach(lastIndex);

      for (let after: Uint8Array | undefined = scheduleBoundAt(fromMs); after !== undefined;) {
        const range: Record<'after' | 'before', Uint8Array> = { after, before };

        after = await line.run(() => this.releaseSome(basis, range, lastIndex));
        await this.group.whenHeld(basis.projection.lastIndex, 'majority');
      }

      const [next] = await table.range(
        { ...SCHEDULE_ROWS, after: before, maxRows: 1, maxBytes: 0 },
        lastIndex,
      );

      nextMs = next === undefined ? Infinity : dueMsOf(next.key);
    } finally {
      this.isReleasing = false;
      rows.earliestDueMs = Math.min(rows.earliestDueMs, nextMs);
    }
  }

  /** Resolves with the last row that it has looked at, if there was any. */
  private async releaseSome(
    earlier: Basis,
    range: Record<'after' | 'before', Uint8Array>,
    lastIndex: number,
  ): Promise<Uint8Array | undefined> {
    const { table, proposer } = this.parts;
    const { rows } = earlier.projection;
    const found = await table.range({ ...range, ...BATCH }, Math.max(lastIndex, rows.leastIndex));
    const due = found.filter(({ key }) => !rows.isDeleted(key));
    const lastReleased = due.at(-1)?.key;

    if (lastReleased !== undefined) {
      proposer.checkCanWrite('majority');
      proposer.propose(proposer.prepareAgain(earlier), {
        batch: scanBatch(joinRecords(due.map(({ value }) => value))),
        rows: due.map(({ key }) => ({ key })),
        annex: { lastReleased },
      });
    }

    return found.at(-1)?.key;
  }
}
