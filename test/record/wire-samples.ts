// Records for property tests, and batches laid out in the ways that other protobuf encoders may choose.

import { fromBinary } from '@bufbuild/protobuf';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import * as fc from 'fast-check';
import { RecordBatchSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { decodeBatch } from '../../src/record/decode.js';
import { BatchWriter, MeasuredRecord } from '../../src/record/encode.js';
import { MAX_TIMESTAMP_MS } from '../../src/base/units.js';

/** Checks a property with a fixed seed, as one assertion. */
export function holds(t, arbitraries, check, numRuns = 300) {
  t.doesNotThrow(() =>
    fc.assert(fc.property(...arbitraries, check), { seed: 20_250_301, numRuns, includeErrorInReport: true }),
  );
}

// The library drops a byte order mark at the start of a string, so it cannot be compared on one.
const text = fc.string({ unit: 'binary', maxLength: 6 }).filter((value) => !value.startsWith('\ufeff'));

/** Mostly short, and sometimes at a length where the length's own encoding grows. */
const bytes = fc.oneof(
  { weight: 6, arbitrary: fc.uint8Array({ maxLength: 12 }) },
  {
    weight: 1,
    arbitrary: fc.constantFrom(125, 127, 128, 16_383, 16_384).map((size) => Buffer.alloc(size, 10)),
  },
);

const timestamp = fc.oneof(
  fc.constantFrom(0, -1, 127, 128, MAX_TIMESTAMP_MS, -MAX_TIMESTAMP_MS),
  fc.integer({ min: -MAX_TIMESTAMP_MS, max: MAX_TIMESTAMP_MS }),
);

const data = fc.oneof(bytes, text);

export const recordInputs = fc.array(
  fc.record(
    {
      key: data,
      value: data,
      headers: fc.array(fc.tuple(fc.oneof(text, fc.constant('twice')), data), { maxLength: 3 }),
      tags: fc.array(text, { maxLength: 3 }),
      timestamp,
      onlyFor: fc.constantFrom('pull', 'http', 'topic', 'mail'),
    },
    { requiredKeys: [] },
  ),
  { minLength: 1, maxLength: 6 },
);

export function field(number, content) {
  return new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(Buffer.from(content)).finish();
}

export function varintField(number, value) {
  return new BinaryWriter().tag(number, WireType.Varint).int64(BigInt(value)).finish();
}

function unknownField(firstNumber) {
  const number = fc.oneof(fc.constantFrom(firstNumber, 16, 2 ** 29 - 1), fc.integer({ min: 10, max: 5000 }));
  const start = (fieldNumber, wireType) => new BinaryWriter().tag(fieldNumber, wireType);

  return fc.oneof(
    fc.tuple(number, bytes).map((parts) => field(...parts)),
    fc.tuple(number, fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)).map((parts) => varintField(...parts)),
    number.map((chosen) => start(chosen, WireType.Bit32).fixed32(10).finish()),
    number.map((chosen) => start(chosen, WireType.Bit64).fixed64(10n).finish()),
  );
}

/** Any of the fields, in any order, any number of times. */
function message(...fields) {
  return fc.array(fc.oneof(...fields), { maxLength: 7 }).map((chosen) => Buffer.concat(chosen));
}

function fieldOf(number, contents) {
  return contents.map((content) => field(number, content));
}

export const foreignRecord = message(
  fieldOf(1, bytes),
  fieldOf(2, bytes),
  fieldOf(
    3,
    message(
      fieldOf(1, text),
      fieldOf(2, bytes),
      fc.nat(1).map((flag) => varintField(3, flag)),
      unknownField(4),
    ),
  ),
  fieldOf(4, text),
  timestamp.map((value) => varintField(5, value)),
  fc.nat(4).map((value) => varintField(6, value)),
  fieldOf(7, message(fieldOf(1, text), fieldOf(2, text), unknownField(3))),
  fieldOf(8, text),
  timestamp.map((value) => varintField(9, value)),
  unknownField(10),
);

const someFields = message(fieldOf(1, foreignRecord), unknownField(2));

/** Has at least one record. */
export const foreignBatch = fc
  .tuple(someFields, fieldOf(1, foreignRecord), someFields)
  .map((parts) => Buffer.concat(parts));

function hex(value) {
  return value === undefined ? undefined : Buffer.from(value).toString('hex');
}

/** The one form in which records from any source are compared. */
export function plain({ key, value, headers = [], tags = [], timestamp: timestampMs, onlyFor, origin }) {
  return {
    key: hex(key),
    value: hex(value),
    headers: headers.map(([name, content]) => [name, hex(content)]),
    tags,
    timestampMs,
    onlyFor,
    origin: origin && [origin.id, origin.topic],
  };
}

export function encodeWithOurs(inputs, expectedBytes = 0) {
  const writer = new BatchWriter(expectedBytes);

  inputs.forEach((input) => writer.add(new MeasuredRecord(input)));

  return writer.finish();
}

export function decodeWithOurs(batch) {
  return decodeBatch(batch, () => ({})).map((record) =>
    plain({ ...record, ...record.routing, timestamp: record.timestampMs }),
  );
}

export function decodeWithLibrary(batch) {
  return fromBinary(RecordBatchSchema, batch).records.map(
    ({ key, value, headers, tags, timestampMs, onlyFor, origin }) =>
      plain({
        key,
        value,
        headers: headers.map((header) => [header.name, header.value]),
        tags,
        timestamp: timestampMs === undefined ? undefined : Number(timestampMs),
        onlyFor: [undefined, 'pull', 'http', 'topic', 'mail'][onlyFor],
        origin,
      }),
  );
}
