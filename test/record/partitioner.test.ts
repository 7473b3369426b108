// Keys must land where Kafka's default partitioner puts them.

import { test } from 'tap';
import { murmur2, partitionForKey } from '../../src/record/partitioner.js';

/** The values that Apache Kafka checks in `UtilsTest.testMurmur2`. */
const KAFKA_HASHES = {
  '21': -973932308,
  abc: 479470107,
  foobar: -790332482,
  'a-little-bit-long-string': -985981536,
  'a-little-bit-longer-string': -1486304829,
  lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8: -58897971,
};

test("murmur2 gives Kafka's published values", async (t) => {
  t.strictSame(
    Object.keys(KAFKA_HASHES).map((key) => murmur2(Buffer.from(key))),
    Object.values(KAFKA_HASHES),
  );
});

test('a negative hash loses its sign bit, and is not negated', async (t) => {
  t.equal(partitionForKey('foobar', 1000), (2 ** 31 + KAFKA_HASHES.foobar) % 1000);
  t.equal(partitionForKey('abc', 1000), 107);
});

test('text and its UTF-8 bytes go to the same partition', async (t) => {
  t.equal(partitionForKey('żółw 🐢', 1000), partitionForKey(new TextEncoder().encode('żółw 🐢'), 1000));
});
