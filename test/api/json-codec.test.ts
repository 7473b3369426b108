// Responses as JSON, against the library's own spelling.

import { create, toBinary, toJsonString } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { test } from 'tap';
import { bytesToJson } from '../../src/api/json-codec.js';
import { FetchResponseSchema } from '../../src/gen/towpath/v1/broker_pb.js';

const bytes = fc.uint8Array({ maxLength: 7 });
const record = fc.record(
  { key: bytes, value: bytes, headers: fc.array(fc.record({ name: fc.string(), value: bytes })) },
  { requiredKeys: [] },
);
const batch = fc.record({ batch: fc.record({ records: fc.array(record) }) }, { requiredKeys: [] });

test('bytes are spelt as the library spells them, also when empty, absent or nested', async (t) => {
  const property = fc.property(fc.array(batch, { maxLength: 3 }), (batches) => {
    const message = create(FetchResponseSchema, { batches });
    const json = bytesToJson(FetchResponseSchema, toBinary(FetchResponseSchema, message));

    return String(json) === toJsonString(FetchResponseSchema, message, { alwaysEmitImplicit: true });
  });

  t.doesNotThrow(() => fc.assert(property));
});
