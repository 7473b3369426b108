// Decides when a replica of a compacted topic is cleaned, and how far. Each replica decides for itself, but a tombstone goes
// only by a mark in the log, which says when every replica had dropped the records that it deletes:
//
//   1. A reader gets a key's value from replica A, which has not yet been compacted.
//   2. A fails, and the reader goes on at B. Had B dropped the tombstone by its own time, the key would never be deleted.

import { retentionOf } from '../../base/retention.js';
import { DAY_MS } from '../../base/units.js';
import type { ClusterTime } from '../../env/clock.js';
import type { Group } from '../../replication/group.js';
import type { SegmentView } from '../../storage/log.js';
import type { PartitionReader } from '../reader.js';
import { commandEntry, MAX_COMPACTION_MARKS, type PartitionState } from '../state.js';
import type { TopicView } from '../topic-view.js';
import type { ArchiveSummary } from './archive.js';
import type { CleaningPlan } from './cleaner.js';

/** A cleaning rewrites the whole archive, so it waits until the closed segments are this share of that. */
const DIRTY_SHARE = 0.5;

export class Compactor {
  constructor(
    private readonly clock: ClusterTime,
    private readonly group: Group,
    private readonly state: PartitionState,
    private readonly reader: PartitionReader,
    private readonly topic: () => TopicView,
  ) {}

  /** The last segment that the log could start at. A leader keeps what a follower is fetching, or that would begin again. */
  lastStart(minLagMs: number): SegmentView {
    const { segments } = this.group.log;
    const { heldByLive } = this.group;
    const untilMs = this.clock.earliestMs() - minLagMs;
    const isBeyond = ({ baseIndex, baseOffset }: SegmentView, position: number): boolean =>
      position > 0 &&
      (baseOffset > this.reader.endOffset ||
        baseIndex - 1 > heldByLive ||
        (minLagMs > 0 && (segments[position - 1]?.summary.lastAppendTimeMs ?? 0) > untilMs));
    const count = segments.findIndex(isBeyond);

    return (
      segments.slice(0, count === -1 ? undefined : count).findLast(({ hasCheckpoint }) => hasCheckpoint) ??
      (segments[0] as SegmentView)
    );
  }

  /** Whether a cleaning up to this segment is worth its work. */
  isDue(start: SegmentView, summary: ArchiveSummary | undefined): boolean {
    const { log, heldByLive } = this.group;
    const dirty = log.segments
      .filter(({ baseIndex }) => baseIndex < start.baseIndex)
      .map((segment) => segment.summary);
    const dirtyBytes = dirty.reduce((total, { size }) => total + size, 0);
    const oldestMs =
      dirty.find(({ firstAppendTimeMs }) => firstAppendTimeMs > 0)?.firstAppendTimeMs ?? Infinity;
    const isOverdue = this.clock.earliestMs() - oldestMs >= this.topic().settings.maxCompactionLagMs;

    return (
      heldByLive >= log.firstIndex - 1 &&
      (isOverdue || dirtyBytes > DIRTY_SHARE * (summary?.recordBytes ?? 0) || this.hasWaste(summary))
    );
  }

  /** Whether the archive holds tombstones that have had their time, or records that retention or a deletion has passed. */
  hasWaste(summary: ArchiveSummary | undefined): boolean {
    const archive = this.group.log.attachments.archive?.segment;
    const { retentionMs } = retentionOf(this.topic().settings);

    if (archive === undefined || summary === undefined) {
      return false;
    }

    return (
      summary.firstTombstoneOffset < Math.min(summary.tombstoneEndOffset, this.purgedOffset) ||
      summary.firstOffset < Math.min(this.state.deletedBefore, archive.summary.endOffset) ||
      (summary.recordCount > 0 &&
        this.clock.earliestMs() - archive.summary.firstAppendTimeMs >
          retentionMs + Math.min(retentionMs / 2, DAY_MS))
    );
  }

  async plan({ baseOffset: endOffset }: SegmentView): Promise<CleaningPlan> {
    const archive = this.group.log.attachments.archive?.segment;
    const excessBytes = (archive?.summary.size ?? 0) - retentionOf(this.topic().settings).retentionBytes;
    const sizedOffset = excessBytes > 0 ? await archive?.offsetAtPosition(excessBytes) : 0;
    const startOffset = Math.min(Math.max(await this.reader.startOffset(), sizedOffset ?? 0), endOffset);

    return { startOffset, endOffset, purgedOffset: this.purgedOffset };
  }

  /** Whether this replica leads, and has tombstones that no mark has passed. Marks are spaced, so that the oldest come of age. */
  wantsMark(summary: ArchiveSummary | undefined): boolean {
    const last = this.state.compactionMarks.at(-1);
    const intervalMs = (2 * this.topic().settings.tombstoneRetentionMs) / MAX_COMPACTION_MARKS;

    return (
      this.group.takesProposals &&
      (summary?.tombstoneEndOffset ?? 0) > (last?.offset ?? 0) &&
      this.clock.latestMs() - Number(last?.timeMs ?? -Infinity) >= intervalMs
    );
  }

  /** For an offset that every member has just said that it has compacted up to. */
  async mark(offset: number): Promise<void> {
    if (offset > (this.state.compactionMarks.at(-1)?.offset ?? 0)) {
      const value = { offset: BigInt(offset), timeMs: BigInt(this.clock.latestMs()) };

      await this.group.whenHeld(this.group.propose(commandEntry({ case: 'compacted', value })), 'majority');
    }
  }

  private get purgedOffset(): number {
    const untilMs = this.clock.earliestMs() - this.topic().settings.tombstoneRetentionMs;

    return Number(this.state.compactionMarks.findLast(({ timeMs }) => timeMs <= untilMs)?.offset ?? 0);
  }
}
