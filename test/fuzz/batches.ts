// The batch codec. Whatever the scan lets in must survive all that the broker and a consumer later do with it.

import { deepStrictEqual, equal } from 'node:assert/strict';
import { TowpathError } from '../../src/base/error.js';
import { mapBatch } from '../../src/record/decode.js';
import { NULL_HEADER_VALUE } from '../../src/record/format.js';
import { kafkaFromPlain } from '../../src/record/kafka/convert.js';
import { keyOf, scanBatch, sliceBatch } from '../../src/record/scan.js';
import { recordsIn } from '../kafka/batches.js';
import { decodeWithLibrary, decodeWithOurs, encodeWithOurs, field } from '../record/wire-samples.js';
import { mutate, some, unlessRefused } from './mutate.js';

export function sampleBatch(random) {
  const data = () => (random.oneIn(4) ? undefined : random.bytes(random.pick([0, 3, 20, 130])));

  return encodeWithOurs(
    some(random, 4, () => ({
      key: data(),
      value: data(),
      headers: random.oneIn(2) ? [['écluse', random.pick([null, '', random.bytes(2)])]] : [],
      tags: random.oneIn(2) ? ['urgent', '船'] : [],
      timestamp: random.pick([undefined, -1, 1_750_000_000_000]),
    })),
  );
}

/** A record's length does for it what a checksum would, so it is repaired around a spoiled record. */
function spoiledBatch(random) {
  const batch = sampleBatch(random);

  if (random.oneIn(2)) {
    return mutate(random, batch);
  }

  const record = encodeWithOurs([
    { key: 'k', headers: { name: 'é', none: null }, tags: ['é'], timestamp: 5 },
  ]).subarray(2);

  return Buffer.concat([batch, field(1, mutate(random, record))]);
}

/** What a Kafka consumer is to get of each record's key, value and headers. */
function contentsOf(batch) {
  const hex = (data) =>
    data === undefined || data === NULL_HEADER_VALUE ? null : Buffer.from(data).toString('hex');

  return mapBatch(batch, ({ key, value, headers, tags }) => [
    hex(key),
    hex(value),
    [...headers, ...tags.map((tag) => ['towpath-tag', tag])].map(([name, data]) => [name, hex(data)]),
  ]);
}

export function fuzzBatch(random, note) {
  const bytes = spoiledBatch(random);
  const scanned = unlessRefused(TowpathError, () => scanBatch(bytes));
  const decoded = unlessRefused(TowpathError, () => decodeWithOurs(bytes));

  unlessRefused(TowpathError, () => keyOf(bytes));
  note(scanned ? 'accepted' : 'refused');

  if (scanned) {
    const skip = random.below(scanned.recordCount);
    const limits = { skip, maxRecords: 1 + random.below(4), maxBytes: random.below(300) };
    const slice = sliceBatch(bytes, limits);

    equal(decoded.length, scanned.recordCount);
    equal(decodeWithLibrary(bytes).length, scanned.recordCount);
    equal(scanBatch(slice.bytes).recordCount, slice.recordCount);
    deepStrictEqual(decodeWithOurs(slice.bytes), decoded.slice(skip, skip + slice.recordCount));
    deepStrictEqual(
      recordsIn(kafkaFromPlain(bytes, 0), 'hex').map(({ key, value, headers }) => [key, value, headers]),
      contentsOf(bytes),
    );
  }
}
