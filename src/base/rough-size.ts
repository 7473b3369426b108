// A size, rounded for reading. `units.ts` spells settings exactly.

import { KIB } from './units.js';

const UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];

/** `1.5 MiB` */
export function formatBytes(bytes: number | bigint): string {
  const power = Math.max(
    UNITS.findLastIndex((_, index) => bytes >= KIB ** index),
    0,
  );

  return `${Number((Number(bytes) / KIB ** power).toPrecision(3))} ${UNITS[power]}`;
}
