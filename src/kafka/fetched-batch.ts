// What a Kafka consumer is sent for a partition's entries.
//
// Offsets without a record for it are spanned by a batch that lacks them. Some clients go only by the records that they
// see: given none, kafkajs asks for the same offset for ever, and librdkafka takes its limit to be too low. So an answer
// with no record gets a marker at its last offset, which every client passes and none hands on.

import { present } from '../base/assert.js';
import { asBuffer } from '../base/bytes.js';
import { kafkaMarker } from '../record/kafka/convert.js';
import { At, NO_TIMESTAMP } from '../record/kafka/format.js';
import { KafkaRecordReader } from '../record/kafka/record-reader.js';
import type { Entry } from '../storage/entry.js';
import { epochOf } from './leader-epoch.js';

const STAND_IN = kafkaMarker({ producerId: -1n, producerEpoch: -1, appendTimeMs: NO_TIMESTAMP }, false);

export interface FetchedBatch {
  readonly bytes: Uint8Array;
  readonly baseOffset: number;
  readonly leaderEpoch: number;
}

/** Nothing unless the entry ends a transaction. */
export function markerOf({ records }: Entry): Uint8Array | undefined {
  return records?.transaction === 'commit' || records?.transaction === 'abort'
    ? kafkaMarker(records, records.transaction === 'commit')
    : undefined;
}

export function placed(bytes: Uint8Array, { records, term }: Entry): FetchedBatch {
  const { baseOffset } = present(records, 'only entries that take offsets are fetched');

  return { bytes, baseOffset, leaderEpoch: epochOf(term) };
}

/** How many of the batch's records are at this offset or a later one. A batch that lacks some is never compressed. */
export function countFrom({ bytes, baseOffset }: FetchedBatch, offset: number): number {
  const batch = asBuffer(bytes);
  const skipped = Math.max(offset - baseOffset, 0);
  let count = batch.readInt32BE(At.recordCount);

  if (skipped === 0 || count === batch.readInt32BE(At.lastOffsetDelta) + 1) {
    return count - skipped;
  }

  for (
    const reader = new KafkaRecordReader(batch, batch.subarray(At.records));
    reader.next();
    reader.skip()
  ) {
    count -= Number(reader.offsetDelta < skipped);
  }

  return count;
}

/** For batches that span the offsets from `fetchOffset` up to `nextOffset`. */
export function passable(
  batches: readonly FetchedBatch[],
  { fetchOffset, nextOffset }: Readonly<Record<'fetchOffset' | 'nextOffset', number>>,
): readonly FetchedBatch[] {
  const last = batches.at(-1);

  return last === undefined || batches.some((batch) => countFrom(batch, fetchOffset) > 0)
    ? batches
    : [{ bytes: STAND_IN, baseOffset: nextOffset - 1, leaderEpoch: last.leaderEpoch }];
}
