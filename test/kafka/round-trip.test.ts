// What the SDK writes is the same after it has been a Kafka batch, as it is when a Kafka program copies it.

import { deepStrictEqual } from 'node:assert/strict';
import * as fc from 'fast-check';
import { test } from 'tap';
import { COMPRESSIONS, loadCodec } from '../../src/record/compression.js';
import { mapBatch } from '../../src/record/decode.js';
import { Encoding, encodingOf } from '../../src/record/encoding.js';
import { NULL_HEADER_VALUE } from '../../src/record/format.js';
import { kafkaFromPlain } from '../../src/record/kafka/convert.js';
import { At } from '../../src/record/kafka/format.js';
import { checkKafkaHeader } from '../../src/record/kafka/scan.js';
import { scanEncoded, unpack } from '../../src/record/unpack.js';
import { encodeWithOurs, holds } from '../record/wire-samples.js';
import { recordsIn, sealed } from './batches.js';

const APPEND_TIME_MS = 1_750_000_000_000;

/** Kafka's timestamp for "none". */
const NO_TIME = -1;

const text = fc.string({ unit: 'binary', maxLength: 6 });

/** The sizes are those at which a length takes one more byte, in either encoding. */
const data = fc.oneof(
  fc.constantFrom(null, Buffer.alloc(0)),
  fc.uint8Array({ maxLength: 12 }),
  fc.constantFrom(63, 64, 127, 128, 8191, 8192).map((size) => Buffer.alloc(size, 10)),
);

const records = fc.array(
  fc.record({
    key: data,
    value: data,
    headers: fc.array(fc.tuple(fc.oneof(text, fc.constantFrom('', 'twice')), data), { maxLength: 3 }),
    tags: fc.array(text, { maxLength: 3 }),
    timestamp: fc.oneof(
      fc.constantFrom(undefined, 0, NO_TIME, APPEND_TIME_MS),
      fc.integer({ min: -(2 ** 50), max: 2 ** 50 }),
    ),
  }),
  { minLength: 1, maxLength: 6 },
);

function hex(content) {
  return content === undefined || content === null || content === NULL_HEADER_VALUE
    ? null
    : Buffer.from(content).toString('hex');
}

function contentOf({ key, value, headers }) {
  return { key: hex(key), value: hex(value), headers: headers.map(([name, each]) => [name, hex(each)]) };
}

for (const [code, compression] of COMPRESSIONS.entries()) {
  test(`records survive the way from plain to Kafka and back, with compression ${compression}`, async (t) => {
    const codec = await loadCodec(compression);

    function check(given) {
      const sent = {
        bytes: codec.compress(Buffer.from(encodeWithOurs(given))),
        encoding: encodingOf(compression),
      };
      const fetched = kafkaFromPlain(unpack(sent, codec), APPEND_TIME_MS);
      const bytes = Buffer.concat([
        fetched.subarray(0, At.records),
        codec.compress(fetched.subarray(At.records)),
      ]);

      bytes.writeInt16BE(code, At.attributes);
      checkKafkaHeader(sealed(bytes));

      const stored = scanEncoded({ bytes, encoding: Encoding.kafka }, codec);

      deepStrictEqual(
        recordsIn(fetched, 'hex'),
        given.map(({ headers, tags, timestamp = APPEND_TIME_MS, ...record }, offset) => ({
          ...contentOf({ ...record, headers: [...headers, ...tags.map((tag) => ['towpath-tag', tag])] }),
          offset,
          timestamp,
        })),
      );
      deepStrictEqual(
        mapBatch(unpack(stored, codec), (record) => [contentOf(record), record.tags, record.timestampMs]),
        given.map(({ tags, timestamp = APPEND_TIME_MS, ...record }) => [
          contentOf(record),
          tags,
          timestamp === NO_TIME ? undefined : timestamp,
        ]),
      );
    }

    holds(t, [records], check, 60);
  });
}
