// Responses as JSON, against the library's own spelling.

import { create, fromBinary, ScalarType, toBinary, toJson } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { test } from 'tap';
import { jsonPiecesOf } from '../../src/api/http/json-writer.js';
import { KIB } from '../../src/base/units.js';
import { FetchResponseSchema } from '../../src/gen/towpath/v1/broker_pb.js';
import { RecordSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { SERVICES } from '../../src/protocol/methods.js';

const SCALARS = {
  [ScalarType.BOOL]: fc.boolean(),
  [ScalarType.BYTES]: fc.uint8Array({ maxLength: 7 }),
  [ScalarType.DOUBLE]: fc.double().filter((number) => !Object.is(number, -0)),
  [ScalarType.INT32]: fc.integer(),
  [ScalarType.INT64]: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  [ScalarType.STRING]: fc.string({ unit: 'binary' }).map((text) => `"\n${text}`),
  [ScalarType.UINT32]: fc.nat(2 ** 32 - 1),
  [ScalarType.UINT64]: fc.bigInt(0n, 2n ** 64n - 1n),
};

function valuesOf(field) {
  const one = field.message ? messagesOf(field.message) : field.enum ? fc.nat(6) : SCALARS[field.scalar];

  if (field.fieldKind === 'map') {
    return fc.dictionary(fc.nat().map(String), one);
  }

  return field.fieldKind === 'list' ? fc.array(one, { maxLength: 2 }) : one;
}

function messagesOf(schema) {
  const members = schema.members.map((member) => [
    member.localName,
    member.kind === 'oneof'
      ? fc.oneof(
          ...member.fields.map((field) => valuesOf(field).map((value) => ({ case: field.localName, value }))),
        )
      : valuesOf(member),
  ]);

  return fc.record(Object.fromEntries(members), { requiredKeys: [] });
}

function bothSpellings(schema, bytes): [string, string] {
  return [
    JSON.stringify(JSON.parse(String(Buffer.concat([...jsonPiecesOf(schema, bytes)])))),
    JSON.stringify(toJson(schema, fromBinary(schema, bytes), { alwaysEmitImplicit: true })),
  ];
}

test('every response is spelt as the library spells it', async (t) => {
  for (const schema of new Set(SERVICES.flatMap(({ methods }) => methods.map(({ output }) => output)))) {
    const property = fc.property(messagesOf(schema), (fields) => {
      const [own, library] = bothSpellings(schema, toBinary(schema, create(schema, fields)));

      return own === library;
    });

    t.doesNotThrow(() => fc.assert(property, { numRuns: 20 }), schema.name);
  }
});

test("a producer's fields may repeat, come in any order or be unknown", async (t) => {
  const unknown = Buffer.from('f8ffffff0f01', 'hex');
  const property = fc.property(fc.array(messagesOf(RecordSchema)), (parts) => {
    const bytes = parts.flatMap((fields) => [toBinary(RecordSchema, create(RecordSchema, fields)), unknown]);
    const [own, library] = bothSpellings(RecordSchema, Buffer.concat(bytes));

    return own === library;
  });

  t.doesNotThrow(() => fc.assert(property));
});

test('long values and long lists come in short pieces', async (t) => {
  const records = [
    { value: Buffer.alloc(700_001, 'abcde'), tags: ['é€\u0001'.repeat(100_000)] },
    { headers: Array.from({ length: 30_000 }, () => ({})) },
  ];
  const bytes = toBinary(
    FetchResponseSchema,
    create(FetchResponseSchema, { batches: [{ batch: { records } }] }),
  );
  const [own, library] = bothSpellings(FetchResponseSchema, bytes);

  t.ok(own === library);
  t.ok([...jsonPiecesOf(FetchResponseSchema, bytes)].every(({ length }) => length < 512 * KIB));
});
