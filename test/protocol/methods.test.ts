// The raw twins and the hand-joined envelopes must be the public messages on the wire.

import { deepStrictEqual, ok } from 'node:assert/strict';
import { create, equals, fromBinary, ScalarType, toBinary, toJson } from '@bufbuild/protobuf';
import * as fc from 'fast-check';
import { test } from 'tap';
import * as raw from '../../src/gen/towpath/internal/v1/raw_pb.js';
import * as broker from '../../src/gen/towpath/v1/broker_pb.js';
import { RecordBatchSchema, RecordSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { file_towpath_v1_subscription } from '../../src/gen/towpath/v1/subscription_pb.js';
import { methods, SERVICES } from '../../src/protocol/methods.js';
import { encodeWithOurs, foreignRecord, holds, recordInputs } from '../record/wire-samples.js';

const twins = raw.file_towpath_internal_v1_raw.messages;
const publicSchemaOf = (name) =>
  [broker.file_towpath_v1_broker, file_towpath_v1_subscription]
    .flatMap(({ messages }) => messages)
    .find((schema) => schema.name === name);

const PASSED_THROUGH = [RecordSchema, RecordBatchSchema];

/** A message that is passed through counts as bytes, and a twin as its public message. */
function shapeOf(field) {
  const isPassedThrough = PASSED_THROUGH.includes(field.message);

  return {
    number: field.number,
    name: field.name,
    isList: field.fieldKind === 'list',
    isPacked: field.packed ?? false,
    isOptional: field.proto.proto3Optional,
    oneof: field.oneof?.name,
    type: isPassedThrough
      ? ScalarType.BYTES
      : (field.message?.name.replace(/^Raw/, '') ?? field.enum?.typeName ?? field.scalar),
  };
}

test('every raw twin matches its public message field for field', async (t) => {
  t.ok(twins.length > 0);

  for (const twin of twins) {
    const schema = publicSchemaOf(twin.name.replace(/^Raw/, ''));

    t.strictSame(twin.fields.map(shapeOf), schema.fields.map(shapeOf), twin.name);
  }
});

test('every public call has a method with its path and kind', async (t) => {
  const calls = SERVICES.flatMap((service) => service.methods);

  t.strictSame(
    Object.fromEntries(Object.entries(methods).map(([name, { path, kind }]) => [name, [path, kind]])),
    Object.fromEntries(
      calls.map((call) => [call.localName, [`/${call.parent.typeName}/${call.name}`, call.methodKind]]),
    ),
  );
});

const uint32 = fc.oneof(fc.constant(0), fc.nat(2 ** 31 - 1));
const uint64 = fc.oneof(fc.constant(0n), fc.bigInt(0n, 2n ** 64n - 1n));
const acks = fc.constantFrom(undefined, -1, 0, 1);
const batch = recordInputs.map((inputs) => encodeWithOurs(inputs));
const few = (item) => fc.array(item, { maxLength: 3 });

const produceBatch = fc.record({
  topic: fc.string(),
  partition: uint32,
  batch,
  sequence: fc.option(fc.record({ producerId: uint64, epoch: uint32, firstSequence: uint64 }), {
    nil: undefined,
  }),
});

const deliveredBatch = fc.record({
  topic: fc.string(),
  partition: uint32,
  baseOffset: uint64,
  appendTimeMs: fc.bigInt(0n, 2n ** 50n),
  batch,
  offsets: few(uint64),
  idPrefix: fc.string(),
});

const ENVELOPES = [
  {
    name: 'ProduceRequest',
    codec: methods.produce.request,
    fields: { requestId: uint64, acks, batches: few(produceBatch) },
  },
  {
    name: 'ReadResponse',
    codec: methods.read.response,
    fields: {
      batches: few(deliveredBatch),
      opened: few(
        fc.record({
          topic: fc.string(),
          topicId: uint32,
          partition: uint32,
          startOffset: uint64,
          endOffset: uint64,
        }),
      ),
      stale: fc.boolean(),
      passed: few(
        fc.record({ topicId: uint32, partition: uint32, nextOffset: uint64, previousTerm: uint64 }),
      ),
      deletedTopicIds: few(uint32),
      deletionCount: uint32,
    },
  },
  {
    name: 'FetchResponse',
    codec: methods.fetch.response,
    fields: {
      batches: few(deliveredBatch),
      nextOffset: uint64,
      endOffset: uint64,
      stale: fc.boolean(),
      previousTerm: uint64,
    },
  },
];

for (const { name, codec, fields } of ENVELOPES) {
  test(`a ${name} passes between our codec and the public schema, both ways`, async (t) => {
    const schema = publicSchemaOf(name);
    const rawSchema = twins.find((twin) => twin.name === `Raw${name}`);
    const typed = (item) => ({ ...item, batch: fromBinary(RecordBatchSchema, item.batch) });

    function check(init) {
      const rawMessage = create(rawSchema, init);
      const expected = create(schema, { ...init, batches: init.batches.map(typed) });
      const decoded = codec.decode(toBinary(schema, expected));

      deepStrictEqual(toJson(schema, fromBinary(schema, codec.encode(rawMessage))), toJson(schema, expected));
      ok(equals(rawSchema, codec.decode(codec.encode(rawMessage)), rawMessage));
      ok(equals(schema, fromBinary(schema, codec.encode(decoded)), expected));
    }

    holds(t, [fc.record(fields)], check, 60);
  });
}

test('a PublishRequest passes between our codec and the public schema, both ways', async (t) => {
  const schema = broker.PublishRequestSchema;
  const codec = methods.publish.request;
  const fields = { topic: fc.string(), records: few(foreignRecord), acks, partition: uint32 };

  function check(init) {
    const records = init.records.map((record) => fromBinary(RecordSchema, record));
    const expected = create(schema, { ...init, records });
    const decoded = codec.decode(toBinary(schema, expected));

    ok(equals(schema, fromBinary(schema, codec.encode(create(raw.RawPublishRequestSchema, init))), expected));
    ok(equals(schema, fromBinary(schema, codec.encode(decoded)), expected));
  }

  holds(t, [fc.record(fields)], check, 60);
});
