// Bytes that no encoder should have made. Nothing that would break a consumer may pass the scan.

import { deepStrictEqual, equal, ok } from 'node:assert/strict';
import * as fc from 'fast-check';
import { test } from 'tap';
import { TowpathError } from '../../src/base/error.js';
import { MAX_TIMESTAMP_MS } from '../../src/base/units.js';
import { takeDirectives } from '../../src/record/directives.js';
import { MAX_BATCH_BYTES } from '../../src/record/format.js';
import { joinRecords, keyOf, scanBatch } from '../../src/record/scan.js';
import { splitBatch } from '../../src/record/select.js';
import {
  decodeWithLibrary,
  decodeWithOurs,
  encodeWithOurs,
  field,
  foreignBatch,
  holds,
  varintField,
} from './wire-samples.js';

/** Mostly tags and small lengths, so that the bytes get past the first checks. */
const likelyByte = fc.oneof(
  { weight: 4, arbitrary: fc.constantFrom(0, 1, 2, 3, 0x0a, 0x12, 0x1a, 0x22, 0x28, 0x30, 0x33, 0x80, 0xff) },
  { weight: 1, arbitrary: fc.nat(255) },
);

const noise = fc.array(likelyByte, { maxLength: 14 }).map((bytes) => Buffer.from(bytes));

const mutatedBatch = fc.tuple(foreignBatch, fc.nat(), likelyByte).map(([batch, position, byte]) => {
  const mutated = Buffer.from(batch);

  mutated[position % batch.length] = byte;

  return mutated;
});

const SOURCES = {
  'random bytes': [
    fc.oneof(
      noise,
      fc.uint8Array(),
      noise.map((record) => field(1, record)),
    ),
    5000,
  ],
  'a batch with one byte changed': [mutatedBatch, 600],
};

/** Nothing if the call is refused in our own words. */
function unlessRefused(call) {
  try {
    return call();
  } catch (error) {
    ok(error instanceof TowpathError, error);

    return undefined;
  }
}

/** A leader takes the directives out, so readers never meet them. */
function asStored(bytes) {
  const scanned = scanBatch(bytes);

  return scanned.hasDirectives
    ? { ...scanned, bytes: joinRecords(splitBatch(bytes).map((record) => takeDirectives(record).record)) }
    : scanned;
}

for (const [name, [source, runs]] of Object.entries(SOURCES)) {
  test(`${name}: either refused with our own error, or read as the library reads it`, async (t) => {
    const counts = { accepted: 0, refused: 0 };

    function check(bytes) {
      const scanned = unlessRefused(() => asStored(bytes));
      const decoded = unlessRefused(() => decodeWithOurs(bytes));

      unlessRefused(() => keyOf(bytes));
      counts[scanned ? 'accepted' : 'refused'] += 1;

      if (scanned) {
        deepStrictEqual(decoded, decodeWithLibrary(scanned.bytes));
        equal(scanned.recordCount, decoded.length);
      }
    }

    holds(t, [source], check, runs);
    t.ok(counts.accepted > 50 && counts.refused > 50, JSON.stringify(counts));
  });
}

test('a batch that is cut anywhere inside a record is refused', async (t) => {
  const batch = encodeWithOurs([{ key: 'k', value: 'v'.repeat(200), headers: { a: 'b' }, timestamp: -1 }]);
  const lengths = Array.from({ length: batch.length + 1 }, (_, length) => length);

  t.strictSame(
    lengths.filter((length) => unlessRefused(() => scanBatch(batch.subarray(0, length)))),
    [batch.length],
  );
});

const BAD_RECORDS = {
  'a tag that is not UTF-8': [field(4, [0x61, 0xc3]), /a tag is not UTF-8/],
  'a header name that encodes a surrogate': [
    field(3, field(1, [0xed, 0xa0, 0x80])),
    /header name is not UTF-8/,
  ],
  'a known field of the wrong type': [varintField(2, 1), /field 2 .* wire type 0/],
  'a field numbered 0': [[0x02, 0x00], /field 0/],
  'a group': [[0x33, 0x34], /wire type 3/],
  'a header that runs on into its record': [[0x1a, 0x02, 0x12, 0x02, 0x12, 0x00], /runs past the end/],
  'a length of more than 32 bits': [[0x12, 0x80, 0x80, 0x80, 0x80, 0x10], /too long/],
  'a number of more than 64 bits': [[0x30, ...Array(9).fill(0xff), 0x02], /more than 64 bits/],
  'a number of eleven bytes': [[0x30, ...Array(10).fill(0x80), 0x00], /too long/],
  'a timestamp that no date can hold': [varintField(5, -MAX_TIMESTAMP_MS - 1), /timestamp/],
};

test('each kind of malformed record is refused with its cause', async (t) => {
  for (const [name, [record, message]] of Object.entries(BAD_RECORDS)) {
    t.throws(() => scanBatch(field(1, record)), { reason: 'MALFORMED_BATCH', message }, name);
  }
});

test('a batch needs a record, and may be as large as the limit but no larger', async (t) => {
  const ofSize = (bytes) => encodeWithOurs([{ value: Buffer.alloc(bytes - 10) }]);

  t.throws(() => scanBatch(Buffer.alloc(0)), { reason: 'INVALID_ARGUMENT' });
  t.throws(() => scanBatch(varintField(2, 1)), { reason: 'INVALID_ARGUMENT' });
  t.equal(scanBatch(ofSize(MAX_BATCH_BYTES)).bytes.length, MAX_BATCH_BYTES);
  t.throws(() => scanBatch(ofSize(MAX_BATCH_BYTES + 1)), { reason: 'BATCH_TOO_LARGE' });
});
