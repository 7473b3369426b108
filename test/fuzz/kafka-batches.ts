// Kafka's batches. Whatever the scan lets in must be readable by a Kafka consumer, and the same in its plain form.

import { deepStrictEqual, equal, ok } from 'node:assert/strict';
import { isUtf8 } from 'node:buffer';
import { TowpathError } from '../../src/base/error.js';
import { COMPRESSIONS } from '../../src/record/compression.js';
import { Encoding } from '../../src/record/encoding.js';
import { kafkaFromPlain } from '../../src/record/kafka/convert.js';
import { At, TAG_HEADER } from '../../src/record/kafka/format.js';
import { checkKafkaHeader, isIntact } from '../../src/record/kafka/scan.js';
import { scanBatch } from '../../src/record/scan.js';
import { compressionOfBatch, scanEncoded, unpack } from '../../src/record/unpack.js';
import { batchOf, recordsIn, sealed } from '../kafka/batches.js';
import { decodeWithLibrary } from '../record/wire-samples.js';
import { CODECS } from './inflating.js';
import { mutate, some, unlessRefused } from './mutate.js';

export function sampleRecords(random) {
  const data = () => (random.oneIn(4) ? null : random.bytes(random.pick([0, 3, 20, 130])));
  const header = () =>
    random.pick([
      ['écluse', data()],
      [TAG_HEADER, '船'],
      [TAG_HEADER, data()],
    ]);

  return some(random, 4, () => ({
    key: data(),
    value: data(),
    headers: random.oneIn(2) ? some(random, 3, header) : [],
    timestamp: random.pick([-1, 0, 1_750_000_000_000]),
  }));
}

/** Most have their length and checksum repaired, and some are spoiled beneath their compression. */
export function spoiledKafkaBatch(random, options = {}) {
  const records = sampleRecords(random);
  const compression = random.oneIn(2) ? 'none' : random.pick(COMPRESSIONS);

  if (random.oneIn(2)) {
    const content = CODECS[compression].compress(mutate(random, batchOf(records).subarray(At.records)));

    return batchOf(records, { ...options, compression, content });
  }

  const bytes = mutate(random, batchOf(records, { ...options, compression }));

  return bytes.length < At.records || random.oneIn(4) ? bytes : sealed(bytes);
}

/** By the tests' own reader. Tags come back after the other headers, and offsets count from 0. */
function meaningOf(batch) {
  const isTag = ([name, value]) => name === TAG_HEADER && value !== null && isUtf8(Buffer.from(value, 'hex'));
  const placed = Buffer.from(batch).fill(0, At.baseOffset, At.length);

  return recordsIn(placed, 'hex').map(({ headers, ...record }) => ({
    ...record,
    headers: [...headers.filter((header) => !isTag(header)), ...headers.filter(isTag)],
  }));
}

export function fuzzKafkaBatch(random, note) {
  const bytes = spoiledKafkaBatch(random);
  const batch = { bytes, encoding: Encoding.kafka };
  const codec = () => CODECS[compressionOfBatch(batch)];

  if (!isIntact(bytes)) {
    return void note('corrupt');
  }

  const scanned = unlessRefused(TowpathError, () => {
    checkKafkaHeader(bytes);

    return scanEncoded(batch, codec());
  });

  note(scanned ? 'accepted' : 'refused');

  if (scanned) {
    const records = meaningOf(bytes);
    const plain = unpack(batch, codec());

    equal(records.length, scanned.recordCount);
    equal(
      Number(bytes.readBigInt64BE(At.maxTimestamp)),
      Math.max(...records.map(({ timestamp }) => timestamp)),
    );
    equal(decodeWithLibrary(plain).length, scanned.recordCount);
    ok(
      scanBatch(plain).largestRecordBytes <= scanned.largestRecordBytes,
      'no record grows in its plain form',
    );
    deepStrictEqual(meaningOf(kafkaFromPlain(plain, -1)), records);
  }
}
