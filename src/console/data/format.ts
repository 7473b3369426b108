// Figures and times, rounded for reading. `base/units.ts` spells settings exactly.

import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from '../../base/units.js';

type Figure = number | bigint;

const WHOLE = new Intl.NumberFormat('en');
const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const LIST = new Intl.ListFormat('en-GB');
const SPAN_UNITS = [
  ['d', DAY_MS],
  ['h', HOUR_MS],
  ['min', MINUTE_MS],
  ['s', SECOND_MS],
] as const;

/** `12,345` */
export function formatCount(count: Figure): string {
  return WHOLE.format(count);
}

/** `12.3K` */
export function formatCompact(figure: Figure): string {
  return COMPACT.format(Math.round(Number(figure) * 100) / 100);
}

/** `1 topic`, `2 topics` */
export function plural(count: Figure, noun: string, nouns = `${noun}s`): string {
  return `${formatCount(count)} ${Number(count) === 1 ? noun : nouns}`;
}

/** `node 3`, `nodes 2 and 3`. A bare number after a plural would read as a count. */
export function numbered(noun: string, ids: readonly number[]): string {
  return `${noun}${ids.length === 1 ? '' : 's'} ${LIST.format(ids.map(String))}`;
}

/** `250 ms`, `1.5 h` */
export function formatSpan(milliseconds: Figure): string {
  const [unit, size] = SPAN_UNITS.find(([, unitMs]) => milliseconds >= unitMs) ?? ['ms', 1];

  return `${Math.round((Number(milliseconds) / size) * 10) / 10} ${unit}`;
}

/** `2026-03-01 14:05:09`, in the browser's time zone. */
export function formatTime(timeMs: Figure, withMilliseconds = false): string {
  const time = new Date(Number(timeMs));
  const local = new Date(time.getTime() - time.getTimezoneOffset() * MINUTE_MS);

  // A producer's timestamp can be any number.
  if (Number.isNaN(local.getTime())) {
    return String(timeMs);
  }

  return local
    .toISOString()
    .replace('T', ' ')
    .slice(0, withMilliseconds ? -1 : -5);
}

/** `5 min ago`, `in 2 d` */
export function formatRelative(timeMs: Figure): string {
  const aheadMs = Number(timeMs) - Date.now();
  const [unit, size] = SPAN_UNITS.find(([, unitMs]) => Math.abs(aheadMs) >= unitMs) ?? [];

  if (size === undefined) {
    return 'now';
  }

  const span = `${Math.round(Math.abs(aheadMs) / size)} ${unit}`;

  return aheadMs > 0 ? `in ${span}` : `${span} ago`;
}
