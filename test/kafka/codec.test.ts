// The codecs of batches, on many inputs.

import { deepStrictEqual } from 'node:assert';
import fc from 'fast-check';
import { compressSync } from 'snappy';
import { test } from 'tap';
import { KIB, MIB } from '../../src/base/units.js';
import { COMPRESSIONS, inflateWith, loadCodec } from '../../src/record/compression.js';
import { kafkaFromPlain } from '../../src/record/kafka/convert.js';
import { scanBatch } from '../../src/record/scan.js';
import { scanEncoded, unpack } from '../../src/record/unpack.js';
import { batchOf, recordsIn } from './batches.js';

const content = fc.option(fc.uint8Array({ maxLength: 200 }).map((bytes) => Buffer.from(bytes)));
const record = fc.record({
  key: content,
  value: content,
  headers: fc.array(fc.tuple(fc.string({ unit: 'grapheme' }), content), { maxLength: 3 }),
  timestamp: fc.integer({ min: 0, max: 2 ** 50 }),
});

test('any Kafka batch comes back the same from its plain form', async (t) => {
  const codecs = await Promise.all(COMPRESSIONS.map(loadCodec));

  fc.assert(
    fc.property(fc.array(record, { minLength: 1 }), fc.nat(4), (records, code) => {
      const batch = { bytes: batchOf(records, { compression: COMPRESSIONS[code] }), encoding: 1 };
      const plain = unpack(batch, codecs[code]);
      const sizes = [scanEncoded(batch, codecs[code]), scanBatch(plain)].map(
        ({ recordCount, largestRecordBytes }) => [recordCount, largestRecordBytes],
      );

      deepStrictEqual(recordsIn(kafkaFromPlain(plain, 0), 'hex'), recordsIn(batch.bytes, 'hex'));
      deepStrictEqual(sizes[0], sizes[1]);
    }),
    { seed: 1, numRuns: 200 },
  );
  t.pass();
});

test('a record of many empty headers counts for what it takes in its plain form', async (t) => {
  const batch = { bytes: batchOf([{ headers: Array(100_000).fill(['', null]) }]), encoding: 1 };

  t.ok(scanEncoded(batch).largestRecordBytes >= scanBatch(unpack(batch)).largestRecordBytes);
});

test("Java's framing of snappy is read", async (t) => {
  const blocks = ['first ', 'second'].map((text) => compressSync(text));
  const header = Buffer.from('82534e41505059000000000100000001', 'hex');
  const framed = Buffer.concat([
    header,
    ...blocks.flatMap((block) => [Buffer.from([0, 0, 0, block.length]), block]),
  ]);

  t.equal(String(inflateWith(await loadCodec('snappy'), 'snappy', framed)), 'first second');
});

for (const compression of COMPRESSIONS.slice(1)) {
  test(`${compression} inflates up to its bound, and no further`, async (t) => {
    const codec = await loadCodec(compression);
    const inflate = (bytes) => inflateWith(codec, compression, codec.compress(Buffer.alloc(bytes)));

    t.equal(inflate(16 * MIB).length, 16 * MIB);
    t.throws(() => inflate(16 * MIB + 1), { reason: 'BATCH_TOO_LARGE' });
    t.throws(() => inflate(24 * MIB), { reason: 'BATCH_TOO_LARGE' });
    t.throws(() => inflateWith(codec, compression, codec.compress(Buffer.alloc(KIB, 'ab')).subarray(0, -5)), {
      reason: 'MALFORMED_BATCH',
    });
  });
}
