// Which of a replica's segments to close and to remove. Each replica decides for itself, by the cluster's time.

import { isCompacted, retentionOf } from '../base/retention.js';
import { DAY_MS, KIB } from '../base/units.js';
import type { ClusterTime } from '../env/clock.js';
import type { SegmentView } from '../storage/log.js';
import { holdsRecordsSince } from '../storage/segment-age.js';
import { SEGMENT_HEADER_BYTES } from '../storage/segment-index.js';
import type { TopicView } from './topic-view.js';

type Settings = TopicView['settings'];

/** Only whole segments are removed, so a size limit needs segments that are well below it. */
export function segmentBytesFor(settings: Settings): number {
  const { retentionBytes } = retentionOf(settings);

  return Math.min(settings.segmentBytes, Math.max(Math.floor(retentionBytes / 4), KIB));
}

export function oldestLiveTimeMs(retentionMs: number, nowMs: number): number {
  return Math.max(nowMs - retentionMs + 1, 0);
}

/**
 * The open segment is closed well before its first record expires, or once that is deleted or due to be compacted, so that
 * it is ready to go with its last. An import's records are old when they come, so there the time is that of the latest,
 * until it too is due.
 */
export function isDueToRoll(
  open: SegmentView,
  { settings, importingSinceMs }: Pick<TopicView, 'settings' | 'importingSinceMs'>,
  nowMs: number,
  deletedBefore = 0,
): boolean {
  const { firstAppendTimeMs, lastAppendTimeMs } = open.summary;
  const { retentionMs } = retentionOf(settings);
  const lagMs = isCompacted(settings) ? settings.maxCompactionLagMs : Infinity;
  const isHistory = importingSinceMs !== undefined && nowMs - lastAppendTimeMs < Math.min(retentionMs, lagMs);
  const ageMs = (isHistory ? lastAppendTimeMs : nowMs) - firstAppendTimeMs;
  const isOld = ageMs >= Math.min(retentionMs / 2, lagMs, DAY_MS);

  return firstAppendTimeMs > 0 && (isOld || open.baseOffset < deletedBefore);
}

function entryBytesOf({ size }: SegmentView['summary']): number {
  return size - SEGMENT_HEADER_BYTES;
}

/** The segment at which the log should now start, if that is not the first. */
export function newFirstSegment(
  segments: readonly SegmentView[],
  settings: Settings,
  clock: ClusterTime,
  deletedBefore = 0,
): SegmentView | undefined {
  const { retentionMs, retentionBytes } = retentionOf(settings);
  const isLive = holdsRecordsSince(
    segments,
    oldestLiveTimeMs(retentionMs, clock.earliestMs()),
    clock.latestMs(),
  );
  let bytesAfter =
    retentionBytes === Infinity
      ? 0
      : segments.reduce((total, { summary }) => total + entryBytesOf(summary), 0);
  let first: SegmentView | undefined;

  for (const [position, { baseOffset, summary }] of segments.entries()) {
    const next = segments[position + 1];

    // One with only scheduled messages has no record to delete, and to remove it would cost a copy of the whole table.
    const isDeleted = baseOffset < deletedBefore && summary.endOffset <= deletedBefore;

    bytesAfter -= entryBytesOf(summary);

    if (next === undefined || (isLive(position) && bytesAfter < retentionBytes && !isDeleted)) {
      break;
    }

    // A checkpoint also shows that all before it is committed and applied.
    first = next.hasCheckpoint ? next : first;
  }

  return first;
}
