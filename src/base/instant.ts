// A moment, as ISO 8601, a header or a query writes it.

import { MAX_TIMESTAMP_MS } from './units.js';

/** In 1973, as milliseconds. Any time in seconds is less, and so is any delay that a message can have. */
const LEAST_DELIVERY_MS = 1e11;

const ISO_8601 =
  /^((?:\d{4}|[+-]\d{6})-\d\d-(\d\d))(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:?\d\d)?)?$/i;

/** A time without a zone is local, as ISO 8601 has it. `Date` alone would also guess at `01/02/2024`. */
export function readIsoTime(text: string, { needsZone = false } = {}): Date | undefined {
  const [, date, day, clock = '00:00', zone = ''] = ISO_8601.exec(text) ?? [];
  const time = new Date(`${date}T${clock}${zone.toUpperCase()}`);

  // `Date` takes the 30th of February for a day in March.
  const dayExists = new Date(`${date}T00:00Z`).getUTCDate() === Number(day);

  return dayExists && !Number.isNaN(time.getTime()) && (zone !== '' || !needsZone) ? time : undefined;
}

/** Takes milliseconds since the Unix epoch, or ISO 8601 with its zone, since a node's own means nothing to a client. */
export function parseInstant(text: string): number | undefined {
  const timeMs = /^\d+$/.test(text) ? Number(text) : readIsoTime(text, { needsZone: true })?.getTime();

  return timeMs !== undefined && timeMs <= MAX_TIMESTAMP_MS ? timeMs : undefined;
}

/**
 * Taken for milliseconds since 1970, seconds or a duration would be a time long past, and the message would go out at once.
 * The answer is a clause that follows the field's name.
 */
export function whyNotDeliveryTime(timeMs: number): string | undefined {
  return timeMs < LEAST_DELIVERY_MS
    ? `is ${timeMs}, which looks like seconds or a duration. Give the time in milliseconds since 1970`
    : undefined;
}
