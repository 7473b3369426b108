// The hand-written codec of the Produce stream, against the library.

import { ok } from 'node:assert/strict';
import { create, equals, fromBinary, toBinary } from '@bufbuild/protobuf';
import * as fc from 'fast-check';
import { test } from 'tap';
import { methods } from '../../src/protocol/methods.js';
import { decodeProduceRequest, decodeProduceResponse } from '../../src/protocol/produce-codec.js';
import { holds } from '../record/wire-samples.js';

const uint32 = fc.oneof(fc.constantFrom(0, 127, 128, 2 ** 32 - 1), fc.nat());
const optional = (value) => fc.option(value, { nil: undefined });
const few = (item) => fc.array(item, { maxLength: 3 });
const upTo = (largest) => fc.oneof(fc.constantFrom(0n, largest), fc.bigInt(0n, largest));

const USUAL = {
  uint64: upTo(2n ** 49n - 1n),
  int64: upTo(2n ** 49n - 1n),
  text: fc.string(),
  failures: [],
  compressed: fc.constant(undefined),
  transaction: fc.constant(undefined),
};
const ANY = {
  transaction: optional(fc.record({ transactionalId: fc.string(), epoch: uint32 })),
  compressed: optional(fc.record({ compression: fc.nat(4), content: fc.uint8Array() })),
  uint64: upTo(2n ** 64n - 1n),
  int64: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  text: fc.string({ unit: 'binary' }).filter((text) => !text.startsWith('\ufeff')),
  failures: [fc.constant({ case: 'error', value: { message: 'No.' } }), fc.constant({ case: undefined })],
};

function requests({ uint64, text, compressed, transaction }) {
  const sequence = fc.record({
    producerId: ANY.uint64,
    epoch: uint32,
    firstSequence: uint64,
    retryAgeMs: optional(uint32),
  });
  const batch = fc.uint8Array({ maxLength: 200, size: 'max' });

  return fc.record({
    requestId: uint64,
    acks: optional(fc.oneof(fc.constantFrom(-1, 0, 1), fc.integer())),
    batches: few(
      fc.record({
        topic: text,
        partition: uint32,
        batch,
        compressed,
        transaction,
        sequence: optional(sequence),
        partitionCount: uint32,
      }),
    ),
  });
}

function responses({ uint64, int64, text, failures }) {
  const diverted = few(
    fc.record({
      place: uint32,
      duplicate: fc.boolean(),
      id: text,
      partition: uint32,
      offset: optional(uint64),
      appendTimeMs: int64,
      deliverAtMs: optional(int64),
    }),
  );
  const durability = optional(fc.record({ holders: fc.nat(4), flushed: fc.boolean() }));
  const value = fc.record({ baseOffset: uint64, appendTimeMs: int64, durability, idPrefix: text, diverted });
  const result = fc.oneof(
    { weight: 8, arbitrary: fc.record({ case: fc.constant('appended'), value }) },
    ...failures,
  );

  return fc.record({
    requestId: uint64,
    results: few(fc.record({ result, leader: optional(uint32), partitionCount: uint32 })),
    throttleMs: uint32,
  });
}

const MESSAGES = [
  ['request', methods.produce.request, decodeProduceRequest, requests],
  ['response', methods.produce.response, decodeProduceResponse, responses],
] as const;

for (const [name, { schema, encode, decode }, decodeByHand, samples] of MESSAGES) {
  const assertSame = (one, other) => ok(equals(schema, one, other));

  test(`any ${name} passes between our codec and the library, both ways`, async (t) => {
    holds(t, [samples(ANY)], (init) => {
      const message = create(schema, init);

      assertSame(fromBinary(schema, encode(message)), message);
      assertSame(decode(toBinary(schema, message)), message);
    });
  });

  test(`a usual ${name} is decoded by hand, whoever encoded it`, async (t) => {
    holds(t, [samples(USUAL)], (init) => {
      const message = create(schema, init);

      assertSame(decodeByHand(encode(message)), message);
      assertSame(decodeByHand(toBinary(schema, message)), message);
    });
  });

  test(`an altered ${name} is left to the library, or decoded as the library would`, async (t) => {
    const outcomes = new Set();

    function check(init, place, removedCount, inserted) {
      const sound = [...encode(create(schema, init))];
      const bytes = Buffer.from(sound.toSpliced(place % sound.length, removedCount, ...inserted));
      const decoded = decodeByHand(bytes);

      outcomes.add(decoded === undefined ? 'left' : 'decoded');

      if (decoded !== undefined) {
        assertSame(decoded, fromBinary(schema, bytes));
      }
    }

    holds(t, [samples(USUAL), fc.nat(), fc.nat(2), fc.uint8Array({ maxLength: 2 })], check, 3000);
    t.equal(outcomes.size, 2);
  });

  // A field that is added to the .proto file must be added to the codec and to the samples above.
  test(`the samples of a ${name} set every field`, async (t) => {
    const unset = new Set();
    const seen = new Set();

    function visit(type, message) {
      for (const field of type.fields) {
        const { oneof, localName } = field;
        const chosen = oneof && message[oneof.localName];
        const value = oneof ? (chosen.case === localName ? chosen.value : undefined) : message[localName];

        (value === undefined ? unset : seen).add(field.toString());

        if (field.message !== undefined && value !== undefined && localName !== 'error') {
          [value].flat().forEach((inner) => visit(field.message, inner));
        }
      }
    }

    fc.sample(samples(ANY), { seed: 1, numRuns: 200 }).forEach((init) => visit(schema, init));
    t.strictSame(
      [...unset].filter((field) => !seen.has(field)),
      [],
    );
  });
}
