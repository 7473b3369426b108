// A moment, as a header or a query writes it.

import { MAX_TIMESTAMP_MS } from './units.js';

const ISO_8601 = /^(\d{4}-\d\d-\d\d)T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/i;

/** Takes milliseconds since the Unix epoch, or ISO 8601 with its zone. Nothing for any other text. */
export function parseInstant(text: string): number | undefined {
  const [, day] = ISO_8601.exec(text) ?? [];

  // `Date.parse` would take February 30 for a day in March.
  const isRealDay = day !== undefined && new Date(day).getUTCDate() === Number(day.slice(-2));
  const timeMs = /^\d+$/.test(text) ? Number(text) : isRealDay ? Date.parse(text) : NaN;

  return timeMs <= MAX_TIMESTAMP_MS ? timeMs : undefined;
}
