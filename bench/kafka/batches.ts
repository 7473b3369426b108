// Takes apart the records of a Fetch response: uncompressed batches, whose records have no headers.

import { assert } from '../../src/base/assert.js';
import { At, readInt64 } from '../../src/record/kafka/format.js';
import { KafkaRecordReader } from '../../src/record/kafka/record-reader.js';
import { isIntact } from '../../src/record/kafka/scan.js';

/** Kafka may cut the last one short, and that one is left out. */
export function* batchesIn(records: Buffer): Iterable<{ baseOffset: number; batch: Buffer }> {
  let start = 0;

  while (start + At.leaderEpoch <= records.length) {
    const end = start + At.leaderEpoch + records.readInt32BE(start + At.length);

    if (end > records.length) {
      return;
    }

    const batch = records.subarray(start, end);

    assert(isIntact(batch), 'a batch matches its CRC');
    yield { baseOffset: readInt64(batch, At.baseOffset), batch };
    start = end;
  }
}

/** Views of the batch. */
export function valuesOf(batch: Buffer): (Buffer | undefined)[] {
  const reader = new KafkaRecordReader(batch, batch.subarray(At.records));
  const values = [];

  while (reader.next()) {
    reader.field();
    values.push(reader.content() ?? undefined);
    reader.headerCount();
  }

  return values;
}
