// Moves a replica's start: by retention, by compaction, and with its table saved first where that is needed. One such job
// runs at a time, and one that fails leaves the log as it was.

import { InvariantError } from '../base/assert.js';
import { messageOf, TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import { isCompacted } from '../base/retention.js';
import { Limiter } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import { sharedAbortController, sleep } from '../base/wait.js';
import type { NodeEnv } from '../env/env.js';
import type { Group } from '../replication/group.js';
import type { Attachments } from '../storage/attachment.js';
import type { SegmentView } from '../storage/log.js';
import { clean } from './compaction/cleaner.js';
import { Compactor } from './compaction/compactor.js';
import type { PartitionReader } from './reader.js';
import { isDueToRoll, newFirstSegment } from './retention.js';
import type { PartitionState } from './state.js';
import type { Table } from './table/table.js';
import type { TopicView } from './topic-view.js';
import type { Unpacker } from './unpacker.js';

const RETRY_MS = 10 * SECOND_MS;
const POLL_MS = 10;

type Job = () => Promise<void>;

/** What the compactions of all a node's replicas share. */
export interface Cleanings {
  /** Runs the job in its turn. One that is not asked for by name may be dropped. */
  run(isAsked: boolean, job: (pause: () => Promise<void>) => Promise<void>): Promise<void>;
}

export interface UpkeepHooks {
  readonly topic: () => TopicView;
  readonly unpacker: Unpacker;
  readonly cleanings: Cleanings;

  /** Whether the disk can take more of a compaction or of a saved table. */
  readonly hasRoom: () => boolean;

  /** Resolves with how far that node's replica has compacted. It is one attempt, which ends by itself. */
  readonly compactedOn: (node: NodeId) => Promise<number>;
}

export class Upkeep {
  private readonly compactor: Compactor;
  private readonly jobs = new Limiter(1);
  private jobCount = 0;
  private restUntilMs = -Infinity;
  private isMarking = false;
  private isQueued = false;

  constructor(
    private readonly env: Pick<NodeEnv, 'clock' | 'disk' | 'random' | 'logger'>,
    private readonly group: Group,
    private readonly state: PartitionState,
    private readonly parts: { readonly reader: PartitionReader; readonly table: Table },
    private readonly hooks: UpkeepHooks,
  ) {
    this.compactor = new Compactor(env.clock, group, state, parts.reader, hooks.topic);
  }

  /** Whether `run` would remove or rewrite anything now. */
  get isDue(): boolean {
    return this.mayRun && this.nextJob() !== undefined;
  }

  /** Does what needs no current settings, since it removes nothing. */
  sweep(): void {
    const { group, state, env } = this;
    const open = group.log.segments.at(-1) as SegmentView;

    if (
      !group.stopped &&
      isDueToRoll(open, this.hooks.topic(), env.clock.earliestMs(), state.deletedBefore)
    ) {
      group.roll();
    }

    if (!this.isMarking && this.compactor.wantsMark(this.parts.reader.archive.summary)) {
      this.isMarking = true;

      // A member that is away is asked again by the next sweep.
      void this.mark()
        .catch(() => {})
        .finally(() => (this.isMarking = false));
    }
  }

  /** The topic's settings must have been found current. */
  run(): void {
    const job = this.mayRun ? this.nextJob() : undefined;

    job?.().catch((error: unknown) => {
      if (!this.group.stopped) {
        this.env.logger.warn({ cause: messageOf(error) }, 'The old segments stay for now');
        this.restUntilMs = this.env.clock.monotonicMs() + RETRY_MS;
      }
    });
  }

  /** Compacts all that is committed. The signal ends only the wait for it to be ready. */
  async compactNow(signal: AbortSignal): Promise<void> {
    const { group, compactor } = this;
    const { reader } = this.parts;

    if ((await reader.seek({ at: 'end' }, signal)).isStale) {
      throw group.notLeading();
    }

    const { appliedIndex, endOffset } = group;
    const isReady = (): boolean =>
      group.heldByLive >= appliedIndex &&
      group.log.segments.some(({ baseOffset, hasCheckpoint }) => hasCheckpoint && baseOffset >= endOffset);

    if (!group.log.segments.some(({ baseOffset }) => baseOffset >= endOffset)) {
      group.roll();
    }

    while (!isReady()) {
      await group.until(() => true);
      await sleep(this.env.clock, POLL_MS, signal);
    }

    await this.hooks.cleanings.run(true, (pause) =>
      this.inTurn(async () => {
        const start = compactor.lastStart(0);

        if (start.baseOffset > group.log.startOffset || compactor.hasWaste(await reader.archive.load())) {
          await this.clean(start, pause);
        }
      }),
    );
  }

  /** On the leader, after every replica has compacted: lets the tombstones' time begin. */
  async markNow(): Promise<void> {
    if (this.compactor.wantsMark(await this.parts.reader.archive.load())) {
      await this.mark();
    }
  }

  private get mayRun(): boolean {
    return !this.group.stopped && this.jobCount === 0 && this.env.clock.monotonicMs() >= this.restUntilMs;
  }

  private nextJob(): Job | undefined {
    return this.retentionJob() ?? this.saveJob() ?? this.cleaningJob();
  }

  private retentionJob(): Job | undefined {
    const { segments, attachments } = this.group.log;
    const views = attachments.archive === undefined ? segments : [attachments.archive.segment, ...segments];
    const first = newFirstSegment(
      views,
      this.hooks.topic().settings,
      this.env.clock,
      this.state.deletedBefore,
    );

    return first && (() => this.inTurn(() => this.moveStart(first.baseIndex, { archive: undefined })));
  }

  private saveJob(): Job | undefined {
    const { table } = this.parts;
    const { firstIndex } = this.group.log;

    return table.isDueToSave && this.group.heldByLive >= firstIndex - 1
      ? () => this.inTurn(() => table.saveAt(firstIndex, {}, this.checkHasRoom))
      : undefined;
  }

  private cleaningJob(): Job | undefined {
    if (!isCompacted(this.hooks.topic().settings) || this.isQueued) {
      return undefined;
    }

    const { summary } = this.parts.reader.archive;
    const isLoading = this.group.log.attachments.archive !== undefined && summary === undefined;
    const start = (): SegmentView => this.compactor.lastStart(this.hooks.topic().settings.minCompactionLagMs);

    // The turn among the node's cleanings comes first, so that retention goes on during the wait for it.
    return !isLoading && this.compactor.isDue(start(), summary)
      ? () => this.queue((pause) => this.inTurn(() => this.clean(start(), pause)))
      : undefined;
  }

  private readonly checkHasRoom = (): void => {
    if (!this.hooks.hasRoom()) {
      throw new TowpathError(
        'DISK_FULL',
        `${this.group.name} has no room on its disk to rewrite what it keeps. Free some space.`,
      );
    }
  };

  private async queue(job: (pause: () => Promise<void>) => Promise<void>): Promise<void> {
    this.isQueued = true;
    await this.hooks.cleanings.run(false, job).finally(() => (this.isQueued = false));
  }

  private inTurn(job: Job): Promise<void> {
    const { group } = this;
    const done = this.jobs.run(async () => {
      await group.until(() => true);
      await job().catch((error: unknown) => this.explain(error));
    });

    this.jobCount += 1;
    group.track(done);

    return done.finally(() => (this.jobCount -= 1));
  }

  /** A disk that fails a copy has left the log as it was, so only a broken invariant stops the replica. */
  private explain(error: unknown): never {
    if (error instanceof InvariantError) {
      this.group.fail(error);
    }

    throw error instanceof TowpathError
      ? error
      : new TowpathError(
          'UNAVAILABLE',
          `${this.group.name} could not rewrite what it keeps: ${messageOf(error)}`,
          { cause: error },
        );
  }

  private async clean(start: SegmentView, rest: () => Promise<void>): Promise<void> {
    const { env, group, hooks } = this;
    const { signal } = sharedAbortController();
    const pause = async (): Promise<void> => {
      await rest();
      await group.until(() => true);
      this.checkHasRoom();

      if (!group.log.segments.includes(start) || !isCompacted(hooks.topic().settings)) {
        throw new TowpathError('BUSY', `${group.name} has changed while it was being compacted. Try again.`);
      }
    };
    const parts = { env, group, reader: this.parts.reader, unpacker: hooks.unpacker, pause, signal };

    await pause();

    const archive = await clean(parts, await this.compactor.plan(start));

    // It rejects only before the log has been given the archive.
    await this.moveStart(start.baseIndex, { archive }).catch(async (error: unknown) => {
      await archive.remove();
      throw error;
    });
  }

  private async moveStart(baseIndex: number, changes: Attachments): Promise<void> {
    const { group, state } = this;
    const { table, reader } = this.parts;

    await (table.isSavedThrough(baseIndex - 1)
      ? group.moveStart(baseIndex, changes)
      : table.saveAt(baseIndex, changes, this.checkHasRoom));

    state.nonces.forgetBefore(reader.leastOffset);
    state.transactions.forgetBefore(group.log.startOffset);
  }

  private async mark(): Promise<void> {
    const offsets = await Promise.all(
      this.group.membership.members.map((node) => this.hooks.compactedOn(node)),
    );

    await this.compactor.mark(Math.min(...offsets));
  }
}
