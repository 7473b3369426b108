// Times as people write and read them: ISO 8601, or relative to now.

import { readIsoTime } from '../../base/instant.js';
import { ParseError } from '../../base/parse-error.js';
import { DAY_MS, HOUR_MS, MINUTE_MS, parseDuration, SECOND_MS } from '../../base/units.js';

function readRelativeTime(text: string, nowMs: number): Date | undefined {
  const distanceMs = parseDuration(text.slice(1));
  const time = new Date(text.startsWith('-') ? nowMs - distanceMs : nowMs + distanceMs);

  return Number.isNaN(time.getTime()) ? undefined : time;
}

export function parseTime(text: string, nowMs: number): Date {
  const time = readIsoTime(text) ?? (/^[+-]/.test(text) ? readRelativeTime(text, nowMs) : undefined);

  if (time === undefined) {
    throw new ParseError(
      text,
      'a time',
      'Write ISO 8601, such as 2025-06-30T12:00:00Z, or a distance from now, such as -15m or +2h.',
    );
  }

  return time;
}

/** Rounded down to its two largest units, as in `45s`, `3m20s` and `2d23h`. */
export function formatSpan(seconds: number): string {
  const spanMs = seconds * SECOND_MS;
  const count = (unitMs: number, withinMs = Infinity): number => Math.floor((spanMs % withinMs) / unitMs);

  if (spanMs >= DAY_MS) {
    return `${count(DAY_MS)}d${count(HOUR_MS, DAY_MS)}h`;
  }

  if (spanMs >= HOUR_MS) {
    return `${count(HOUR_MS)}h${count(MINUTE_MS, HOUR_MS)}m`;
  }

  return spanMs >= MINUTE_MS ? `${count(MINUTE_MS)}m${count(SECOND_MS, MINUTE_MS)}s` : `${count(SECOND_MS)}s`;
}
