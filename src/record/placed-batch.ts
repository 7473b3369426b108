// A batch that states the count of partitions by which its own was chosen, and the refusal when that count is out of date.

import { assert } from '../base/assert.js';
import { quote, TowpathError } from '../base/error.js';
import { scanBatch, type ScannedBatch } from './scan.js';

export interface PlacedBatch extends ScannedBatch {
  /** 0 or absent if the batch is to be written whatever the count. */
  readonly partitionCount?: number;
}

export function scanPlaced(bytes: Uint8Array, partitionCount: number): PlacedBatch {
  const { recordCount, largestRecordBytes, hasRestrictions, hasKeyless, hasDirectives } = scanBatch(bytes);

  return {
    bytes,
    recordCount,
    largestRecordBytes,
    hasRestrictions,
    hasKeyless,
    hasDirectives,
    partitionCount,
  };
}

/** One batch with the records of all, in order. It is refused for its count if any of them would be. */
export function concatBatches(batches: readonly PlacedBatch[]): PlacedBatch {
  if (batches.length === 1) {
    return batches[0] as PlacedBatch;
  }

  assert(!batches.some(({ encoding }) => encoding), 'only plain batches are joined');

  const counts = batches.flatMap(({ partitionCount }) => partitionCount || []);

  return {
    bytes: Buffer.concat(batches.map(({ bytes }) => bytes)),
    recordCount: batches.reduce((total, { recordCount }) => total + recordCount, 0),
    largestRecordBytes: Math.max(...batches.map(({ largestRecordBytes }) => largestRecordBytes)),
    hasRestrictions: batches.some(({ hasRestrictions }) => hasRestrictions),
    hasKeyless: batches.some(({ hasKeyless }) => hasKeyless),
    hasDirectives: batches.some(({ hasDirectives }) => hasDirectives),
    partitionCount: counts.length === 0 ? 0 : Math.min(...counts),
  };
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
