// The hand-written batch codec, held against the protobuf library in both directions.

import { deepStrictEqual, equal, ok } from 'node:assert/strict';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import * as fc from 'fast-check';
import { test } from 'tap';
import { RecordBatchSchema, RecordSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { BatchWriter, MeasuredRecord } from '../../src/record/encode.js';
import { WIRE_DELIVERY_TYPES } from '../../src/record/delivery-type.js';
import { MAX_TIMESTAMP_MS } from '../../src/base/units.js';
import { joinRecords, keyOf, scanBatch, sliceBatch } from '../../src/record/scan.js';
import {
  decodeWithLibrary,
  decodeWithOurs,
  encodeWithOurs,
  foreignBatch,
  foreignRecord,
  holds,
  plain,
  recordInputs,
} from './wire-samples.js';

function encodeWithLibrary(inputs) {
  const toBytes = (data) => (data === undefined ? undefined : Buffer.from(data));
  const records = inputs.map(({ key, value, headers = [], tags, timestamp, onlyFor }) => ({
    key: toBytes(key),
    value: toBytes(value),
    headers: headers.map(([name, content]) => ({ name, value: toBytes(content) })),
    tags,
    onlyFor: WIRE_DELIVERY_TYPES[onlyFor],
    timestampMs: timestamp === undefined ? undefined : BigInt(timestamp),
  }));

  return toBinary(RecordBatchSchema, create(RecordBatchSchema, { records }));
}

function sizeOf({ key = '', value = '', headers = [], tags = [] }) {
  return [key, value, ...headers.flat(), ...tags].reduce((total, data) => total + Buffer.byteLength(data), 0);
}

test('what we encode, the library and our decoder read back', async (t) => {
  holds(t, [recordInputs, fc.nat(200)], (inputs, expectedBytes) => {
    const batch = encodeWithOurs(inputs, expectedBytes);

    deepStrictEqual(decodeWithLibrary(batch), inputs.map(plain));
    deepStrictEqual(decodeWithOurs(batch), inputs.map(plain));
  });
});

test('what the library encodes, we read back', async (t) => {
  holds(t, [recordInputs], (inputs) => {
    deepStrictEqual(decodeWithOurs(encodeWithLibrary(inputs)), inputs.map(plain));
  });
});

test('the writer and the scanner both count records and size them without framing', async (t) => {
  holds(t, [recordInputs], (inputs) => {
    const records = inputs.map((input) => new MeasuredRecord(input));
    const writer = new BatchWriter(0);

    records.forEach((record) => writer.add(record));
    equal(writer.recordCount, inputs.length);
    deepStrictEqual(
      records.map((record) => record.size),
      inputs.map(sizeOf),
    );

    for (const batch of [writer.finish(), encodeWithLibrary(inputs)]) {
      const { recordCount, largestRecordBytes } = scanBatch(batch);

      deepStrictEqual([recordCount, largestRecordBytes], [inputs.length, Math.max(...inputs.map(sizeOf))]);
    }
  });
});

test('fields in any order, repeated or unknown, are read as the library reads them', async (t) => {
  holds(t, [foreignBatch], (batch) => {
    const expected = decodeWithLibrary(batch);

    deepStrictEqual(decodeWithOurs(batch), expected);
    equal(scanBatch(batch).recordCount, expected.length);
  });
});

test("a record's key is the one that the library finds", async (t) => {
  holds(t, [foreignRecord], (record) => {
    deepStrictEqual(plain({ key: keyOf(record) }), plain({ key: fromBinary(RecordSchema, record).key }));
  });
});

test('joined records are a batch of those records, unknown fields and all', async (t) => {
  holds(t, [fc.array(foreignRecord, { maxLength: 5 })], (records) => {
    deepStrictEqual(
      fromBinary(RecordBatchSchema, joinRecords(records)).records,
      records.map((record) => fromBinary(RecordSchema, record)),
    );
  });
});

test('a slice is the longest run within its limits, and at least one record', async (t) => {
  const limits = fc.record({
    skip: fc.nat(4),
    maxRecords: fc.integer({ min: 1, max: 6 }),
    maxBytes: fc.nat(300),
  });

  holds(t, [foreignBatch, limits], (batch, { skip, maxRecords, maxBytes }) => {
    const wanted = decodeWithLibrary(batch).slice(skip, skip + maxRecords);
    const { bytes, recordCount } = sliceBatch(batch, { skip, maxRecords, maxBytes });
    const longer = sliceBatch(batch, { skip, maxRecords: recordCount + 1, maxBytes: Infinity });

    deepStrictEqual(decodeWithLibrary(bytes), wanted.slice(0, recordCount));
    equal(recordCount === 0, wanted.length === 0);
    ok(recordCount <= 1 || bytes.length <= maxBytes);
    ok(recordCount === wanted.length || longer.bytes.length > maxBytes);
    equal(bytes.buffer, batch.buffer);
  });
});

test('absent, null and empty are kept apart', async (t) => {
  const inputs = [{}, { key: null, value: null, timestamp: null }, { key: '', value: '', timestamp: 0 }];

  t.strictSame(decodeWithLibrary(encodeWithOurs(inputs)), [plain({}), plain({}), plain(inputs[2])]);
});

test('headers may be an object, and a timestamp a date', async (t) => {
  t.strictSame(
    encodeWithOurs([{ headers: { name: 'text' }, timestamp: new Date(-5) }]),
    encodeWithOurs([{ headers: [['name', 'text']], timestamp: -5 }]),
  );
});

test('tags and headers that change after a record is measured are written as they were', async (t) => {
  const inputs = [
    { tags: ['a'], headers: [['h', '1']] },
    { tags: [], headers: [] },
  ];
  const expected = inputs.map((input) => plain(structuredClone(input)));
  const records = inputs.map((input) => new MeasuredRecord(input));
  const writer = new BatchWriter(0);

  inputs[0].headers[0][1] = 'longer';

  for (const { tags, headers } of inputs) {
    tags.push('more');
    headers.push(['more', 'more']);
  }

  records.forEach((record) => writer.add(record));
  t.strictSame(decodeWithLibrary(writer.finish()), expected);
});

test('text with a lone surrogate still makes a valid batch', async (t) => {
  const batch = encodeWithOurs([{ tags: ['a\ud800'], headers: [['\udc00', '\ud800']] }]);

  t.strictSame(decodeWithLibrary(scanBatch(batch).bytes), [
    plain({ tags: ['a\ufffd'], headers: [['\ufffd', '\ufffd']] }),
  ]);
});

test('a record of the wrong shape is refused, with the part that is wrong', async (t) => {
  const cases = [
    ['text', /must be an object/],
    [null, /must be an object/],
    [Buffer.from('bytes'), /must be an object/],
    [[{ value: 'x' }], /must be an object/],
    [new ArrayBuffer(8), /must be an object/],
    [new Map([['value', 'x']]), /must be an object/],
    [{ orderId: 17 }, /"orderId" is not a field/],
    [{ value: undefined, tags: ['a'], vaule: 'x' }, /"vaule" is not a field/],
    [{ key: 7 }, /the key/],
    [{ value: { some: 'object' } }, /the value.*JSON\.stringify/],
    [{ headers: new Map() }, /headers must/],
    [{ headers: ['name', 'value'] }, /headers must/],
    [{ headers: [[1, 'value']] }, /header's name/],
    [{ headers: { name: undefined } }, /header's value/],
    [{ tags: 'one' }, /tags must/],
    [{ tags: [Buffer.from('one')] }, /a tag/],
    [{ timestamp: 1.5 }, /timestamp/],
    [{ timestamp: 5n }, /timestamp/],
    [{ timestamp: new Date(NaN) }, /timestamp/],
    [{ timestamp: MAX_TIMESTAMP_MS + 1 }, /timestamp/],
  ];

  for (const [input, message] of cases) {
    t.throws(() => new MeasuredRecord(input), { reason: 'INVALID_ARGUMENT', message });
  }
});
