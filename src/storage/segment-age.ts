// Which segments hold records from a given time on. Append times go back only after a clock was wrong, and a new
// segment begins there, so each segment is in order by itself.

import type { Summary } from './segment-index.js';

/**
 * Returns a test for the segment at each position. One whose times lie in the future was stamped by a clock that was
 * ahead, and is at least as old as the records that follow it.
 */
export function holdsRecordsSince(
  segments: readonly { readonly summary: Readonly<Summary> }[],
  timeMs: number,
  nowMs: number,
): (position: number) => boolean {
  // An append time of 0 stands for no record.
  const fromMs = Math.max(timeMs, 1);
  const precedesOlder = (position: number): boolean =>
    segments.some(
      ({ summary: { firstAppendTimeMs } }, other) =>
        other > position && firstAppendTimeMs > 0 && firstAppendTimeMs < fromMs,
    );

  return (position) => {
    const lastMs = segments[position]?.summary.lastAppendTimeMs ?? 0;

    return lastMs >= fromMs && !(lastMs > nowMs && precedesOlder(position));
  };
}
