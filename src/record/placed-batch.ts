// A batch that states the count of partitions by which its own was chosen, and the refusal when that count is out of date.

import { quote, TowpathError } from '../base/error.js';
import type { ScannedBatch } from './scan.js';

export interface PlacedBatch extends ScannedBatch {
  /** 0 or absent if the batch is to be written whatever the count. */
  readonly partitionCount?: number;
}

/** It is final: no attempt at the batch was written, and none will be. */
export function partitionCountChanged(topic: string, stated: number, actual: number): TowpathError {
  return new TowpathError(
    'PARTITION_COUNT_CHANGED',
    `The count of partitions of topic ${quote(topic)} is now ${actual}, not ${stated}. Place the records again.`,
  );
}

export function isCountChange(outcome: unknown): boolean {
  return outcome instanceof TowpathError && outcome.reason === 'PARTITION_COUNT_CHANGED';
}
