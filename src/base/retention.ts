// The limits that delete a topic's messages, and what a change of them would delete.

import { formatDuration, formatSize } from './units.js';

/** Infinite for no limit. */
export interface Retention {
  readonly retentionMs: number;
  readonly retentionBytes: number;
}

/** Null is no limit. In a change, undefined leaves a setting as it is. */
export interface RetentionSettings {
  readonly retentionMs?: number | null | undefined;
  readonly retentionBytes?: number | null | undefined;
  readonly cleanup?: string | undefined;
  readonly tombstoneRetentionMs?: number | undefined;
  readonly minCompactionLagMs?: number | undefined;
}

/** The limits that apply. A topic that is only compacted has none. */
export function retentionOf({ retentionMs, retentionBytes, cleanup }: RetentionSettings): Retention {
  return cleanup === 'compact'
    ? { retentionMs: Infinity, retentionBytes: Infinity }
    : { retentionMs: retentionMs ?? Infinity, retentionBytes: retentionBytes ?? Infinity };
}

export function isCompacted({ cleanup = 'delete' }: Pick<RetentionSettings, 'cleanup'>): boolean {
  return cleanup !== 'delete';
}

/** A phrase such as "messages older than 1h", or undefined if the change deletes nothing. */
export function lossesOf(current: RetentionSettings, change: RetentionSettings): string | undefined {
  const given = Object.entries(change).filter(([, value]) => value !== undefined);
  const changed: RetentionSettings = { ...current, ...Object.fromEntries(given) };
  const [before, after] = [retentionOf(current), retentionOf(changed)];
  const lowered = (name: keyof Retention): number | undefined =>
    after[name] < before[name] ? after[name] : undefined;
  const hastened = (name: 'tombstoneRetentionMs' | 'minCompactionLagMs'): string | false =>
    isCompacted(current) &&
    isCompacted(changed) &&
    (changed[name] ?? 0) < (current[name] ?? 0) &&
    formatDuration(changed[name] ?? 0);

  const [ms, bytes] = [lowered('retentionMs'), lowered('retentionBytes')];
  const [tombstoneAge, lag] = [hastened('tombstoneRetentionMs'), hastened('minCompactionLagMs')];
  const beginsCompaction = !isCompacted(current) && isCompacted(change);
  const losses = [
    beginsCompaction && 'each message whose key has a later one',
    ms !== undefined && `messages older than ${formatDuration(ms)}`,
    bytes !== undefined && `the messages beyond the newest ${formatSize(bytes)} of each partition`,
    tombstoneAge && `tombstones older than ${tombstoneAge}`,
    lag && `replaced messages older than ${lag}`,
  ];

  return losses.filter(Boolean).join(' and ') || undefined;
}
