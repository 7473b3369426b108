// What the stores in the history's database share.

export const AS_BYTES = { valueEncoding: 'view' } as const;

/** Sorts after every digit and letter. */
export const LAST = '~';

/** Of fixed width, so that keys sort as their numbers do. */
export function hex(value: number): string {
  return value.toString(16).padStart(12, '0');
}
