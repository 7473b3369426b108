// What a change of retention would delete, in words for those who ask first.

import { formatDuration, formatSize } from './units.js';

/** Null is no limit. In a change, undefined leaves a limit as it is. */
export interface RetentionLimits {
  readonly retentionMs?: number | null | undefined;
  readonly retentionBytes?: number | null | undefined;
}

/** A phrase such as "messages older than 1h", or undefined if the change deletes nothing. */
export function lossesOf(current: RetentionLimits, change: RetentionLimits): string | undefined {
  const lowered = (name: keyof RetentionLimits): number | undefined => {
    const limit = change[name] ?? Infinity;

    return limit < (current[name] ?? Infinity) ? limit : undefined;
  };

  const [ms, bytes] = [lowered('retentionMs'), lowered('retentionBytes')];
  const losses = [
    ms !== undefined && `messages older than ${formatDuration(ms)}`,
    bytes !== undefined && `the messages beyond the newest ${formatSize(bytes)} of each partition`,
  ];

  return losses.filter(Boolean).join(' and ') || undefined;
}
