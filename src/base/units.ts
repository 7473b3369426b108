// Sizes and durations: their constants, and their spelling for people.

import { ParseError } from './parse-error.js';

export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

/** A size or a duration without bound, on the wire. */
export const NO_LIMIT = -1n;

/** The furthest from 1970 that a `Date` can be. */
export const MAX_TIMESTAMP_MS = 8.64e15;

type Units = Readonly<Record<string, number>>;

// Largest first, which is the order in which a spelling is looked for.
const DURATION_UNITS: Units = { d: DAY_MS, h: HOUR_MS, m: MINUTE_MS, s: SECOND_MS, ms: 1 };
const SIZE_UNITS: Units = {
  TiB: 1024 * GIB,
  TB: 1e12,
  GiB: GIB,
  GB: 1e9,
  MiB: MIB,
  MB: 1e6,
  KiB: KIB,
  KB: 1e3,
  B: 1,
};

function parseQuantity(text: string, units: Units, bareUnit?: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?)\s*([a-z]*)$/i.exec(text.trim());
  const unit = (match?.[2] || bareUnit)?.toLowerCase();
  const factor = Object.entries(units).find(([name]) => name.toLowerCase() === unit)?.[1];
  const quantity = Math.round(Number(match?.[1]) * (factor ?? NaN));

  return Number.isSafeInteger(quantity) ? quantity : undefined;
}

/** Exact: uses the largest unit that divides the quantity. */
function formatQuantity(quantity: number, units: Units, smallestUnit: string): string {
  const [name, factor] = Object.entries(units).find(
    ([, size]) => quantity >= size && quantity % size === 0,
  ) ?? [smallestUnit, 1];

  return `${quantity / factor}${name}`;
}

/** Reads `500ms`, `90s`, `72h` or `7d` as milliseconds. */
export function parseDuration(text: string): number {
  // A capital M is as likely to mean months as minutes.
  const milliseconds = text.trim().endsWith('M') ? undefined : parseQuantity(text, DURATION_UNITS);

  if (milliseconds === undefined) {
    throw new ParseError(
      text,
      'a duration',
      'Write a number and a unit, such as 500ms, 90s, 15m, 72h or 7d.',
    );
  }

  return milliseconds;
}

/** Reads `1024`, `64KiB` or `10GB` as bytes. */
export function parseSize(text: string): number {
  const bytes = parseQuantity(text, SIZE_UNITS, 'B');

  if (bytes === undefined) {
    throw new ParseError(text, 'a size', 'Write bytes or a number and a unit, such as 1024, 64KiB or 10GB.');
  }

  return bytes;
}

export function formatDuration(milliseconds: number): string {
  return formatQuantity(milliseconds, DURATION_UNITS, 'ms');
}

export function formatSize(bytes: number): string {
  return formatQuantity(bytes, SIZE_UNITS, 'B');
}
