// The settings in the snippets for Kafka's clients. `snippets.test.ts` runs them.

import { create } from '@bufbuild/protobuf';
import { test } from 'tap';
import { kafkaSnippetsOf } from '../../src/console/topics/kafka-snippets.js';
import { EndpointSchema } from '../../src/gen/towpath/v1/admin_pb.js';

test('each of TLS and access control picks its part of the protocol', async (t) => {
  for (const [tls, needsToken, protocol] of [
    [true, false, 'SSL'],
    [false, true, 'SASL_PLAINTEXT'],
    [true, true, 'SASL_SSL'],
  ] as const) {
    const endpoints = [create(EndpointSchema, { address: 'broker.example.com:7400', tls })];
    const all = kafkaSnippetsOf({ topic: 'orders', endpoints, needsToken });

    for (const text of [all.get('kcat').Read, all.get('Java')['Save as client.properties']]) {
      t.match(text, new RegExp(`security.protocol=${protocol}\\b`));
      t.strictSame([text.includes('ca.pem'), text.includes('APP_SECRET')], [tls, needsToken]);
    }
  }
});
