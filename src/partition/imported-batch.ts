// A batch from another cluster: its checks, and the runs of consecutive offsets that it is stored as.

import { asBuffer } from '../base/bytes.js';
import { TowpathError } from '../base/error.js';
import type { ImportBatchesRequest, ImportedBatch } from '../gen/towpath/v1/import_pb.js';
import { mapBatch } from '../record/decode.js';
import { takeDirectives } from '../record/directives.js';
import { At, Attribute, checksumOf, malformed, NO_TIMESTAMP, readInt64 } from '../record/kafka/format.js';
import { checkKafkaHeader, isIntact } from '../record/kafka/scan.js';
import { joinRecords, scanBatch, type ScannedBatch } from '../record/scan.js';
import { splitBatch } from '../record/select.js';

/** A gap takes an entry for each 2^30 offsets. */
const MAX_RANGE_OFFSETS = 2 ** 44;
const MAX_OFFSET = 2 ** 52;

export interface SourceBatch {
  readonly bytes: Buffer;
  readonly baseOffset: number;

  /** After its last record. */
  readonly endOffset: number;

  /** Empty if its records follow one another. */
  readonly offsetDeltas: readonly number[];
  readonly leaderEpoch: number;
}

/** What becomes one entry. */
export interface ImportedRun {
  readonly baseOffset: number;
  readonly batch: ScannedBatch;

  /** The greatest of its records'. */
  readonly timestampMs: number;
}

function misfit(fault: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', `The import's offsets do not fit: ${fault}.`);
}

/** It changes the batches' headers in place. */
export function sourceBatchesOf(range: ImportBatchesRequest): SourceBatch[] {
  const { fromOffset, startOffset, endOffset } = range;
  const batches = range.batches.map(sourceBatchOf);

  if (fromOffset > endOffset || startOffset > endOffset) {
    throw misfit("the range ends before it begins, or before the source's start");
  }

  if (endOffset > MAX_OFFSET || endOffset - fromOffset > MAX_RANGE_OFFSETS) {
    throw misfit('a range spans at most 2^44 of them, and ends by 2^52');
  }

  if (
    batches.some(
      (batch, place) =>
        batch.baseOffset < (batches[place - 1]?.endOffset ?? 0) || batch.endOffset > endOffset,
    )
  ) {
    throw misfit("the batches are out of order, or go past the range's end");
  }

  return batches;
}

function sourceBatchOf({ batch, offsetDeltas }: ImportedBatch): SourceBatch {
  const bytes = asBuffer(batch);

  if (!isIntact(bytes)) {
    throw malformed('its length or its CRC is not as it says');
  }

  disown(bytes);
  checkKafkaHeader(bytes);

  const baseOffset = readInt64(bytes, At.baseOffset);
  const count = bytes.readInt32BE(At.recordCount);

  if (
    offsetDeltas.length > 0 &&
    (offsetDeltas.length !== count ||
      offsetDeltas.some((delta, place) => delta <= (offsetDeltas[place - 1] ?? -1)))
  ) {
    throw misfit('a batch needs one offset delta for each record, in rising order');
  }

  const endOffset = baseOffset + (offsetDeltas.at(-1) ?? count - 1) + 1;

  return { bytes, baseOffset, endOffset, offsetDeltas, leaderEpoch: bytes.readInt32BE(At.leaderEpoch) };
}

/** Its transaction has no marker here, and its producer's id may be another's. The records stay as they are. */
function disown(batch: Buffer): void {
  const attributes = batch.readInt16BE(At.attributes);

  batch.writeInt16BE(attributes & ~(Attribute.transactional | Attribute.deleteHorizon), At.attributes);
  batch.fill(0xff, At.producerId, At.recordCount);
  batch.writeUInt32BE(checksumOf(batch), At.checksum);
}

/**
 * The records from an offset on, out of the batch's plain form. They have their places already, so their directives are
 * dropped.
 */
export function runsOf(
  { baseOffset, offsetDeltas }: SourceBatch,
  plain: Uint8Array,
  fromOffset: number,
): ImportedRun[] {
  const timestamps = mapBatch(plain, ({ timestampMs }) => timestampMs ?? NO_TIMESTAMP);
  const runs: { baseOffset: number; records: Uint8Array[]; timestampMs: number }[] = [];

  for (const [place, whole] of splitBatch(plain).entries()) {
    const offset = baseOffset + (offsetDeltas[place] ?? place);
    const { record } = takeDirectives(whole);
    const timestampMs = timestamps[place] as number;
    const last = runs.at(-1);

    if (last !== undefined && last.baseOffset + last.records.length === offset) {
      last.records.push(record);
      last.timestampMs = Math.max(last.timestampMs, timestampMs);
    } else if (offset >= fromOffset) {
      runs.push({ baseOffset: offset, records: [record], timestampMs });
    }
  }

  return runs.map(({ records, ...run }) => ({ ...run, batch: scanBatch(joinRecords(records)) }));
}
