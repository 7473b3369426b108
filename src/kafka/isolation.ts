// A consumer's isolation level: whether it reads only what transactions have committed, or all that they have written.

import type { PartitionReader } from '../partition/reader.js';

const READ_COMMITTED = 1;

export function readsCommitted({ isolationLevel }: { readonly isolationLevel: number }): boolean {
  return isolationLevel === READ_COMMITTED;
}

/** Where a consumer waits: at the last stable offset, or at the high watermark. */
export function endFor(reader: PartitionReader, isCommittedOnly: boolean): number {
  return isCommittedOnly ? reader.endOffset : reader.highWatermark;
}
