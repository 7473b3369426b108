// What the offline tools can find wrong with a file.

import { messageOf } from '../base/error.js';
import { isDamage } from '../storage/block.js';

/** A node puts a torn tail, an index or a leftover right by itself as it starts, and loses nothing by it. */
export type FindingKind =
  'damage' | 'unreadable' | 'torn-tail' | 'rebuildable-index' | 'leftover' | 'set-aside';

export interface Finding {
  readonly kind: FindingKind;

  /** From the data directory. */
  readonly file: string;

  /** Where the fault begins. 0 for a file with one checksum over all of it, and null for no place in it. */
  readonly byte: number | null;
  readonly message: string;
}

/** Whether the data cannot be called sound. */
export function isSerious({ kind }: Finding): boolean {
  return kind === 'damage' || kind === 'unreadable';
}

export function describeFinding({ kind, file, byte, message }: Finding): string {
  return `${kind}: ${file}${byte === null ? '' : `, byte ${byte}`}: ${message}`;
}

/** For a failure to read a small file, or a segment's header. */
export function findingOf(file: string, error: unknown): Finding {
  if (!isDamage(error)) {
    return { kind: 'unreadable', file, byte: null, message: messageOf(error) };
  }

  const message = error.message.replace(`${file} is damaged: `, '').replace(/\.$/, '');

  return { kind: 'damage', file, byte: 0, message };
}
