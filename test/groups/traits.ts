// What a record's value says about it, so that writers, members and the checker agree without a table.

import { crc32 } from 'node:zlib';

export const FILTER_TAG = 'paid';

/** The most that the key and the tag add to a stored record. */
export const TRAIT_BYTES = 12;

export function traitsOf(value: string) {
  const draw = (what: string, choices: number): number => Math.floor(crc32(value + what) / 7) % choices;
  const key = draw('key', 6);

  return {
    key: key === 0 ? undefined : `k${key}`,
    tags: draw('tag', 3) === 0 ? [] : [FILTER_TAG],

    /** How many of its first attempts fail. */
    failures: [Infinity, 1, 1, 2][draw('failures', 80)] ?? 0,
  };
}

export function recordFor(value: string) {
  const { key, tags } = traitsOf(value);

  return { key, tags, value };
}
