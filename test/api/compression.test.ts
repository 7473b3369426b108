// A stock gRPC client gets plain records, however they were compressed.

import { test } from 'tap';
import { KIB } from '../../src/base/units.js';
import { connect } from '../../src/client/index.js';
import { COMPRESSIONS } from '../../src/record/compression.js';
import { kafkaAt } from '../kafka/socket.js';
import { brokerWith, deliveredBy, valuesOf } from './stock-client.js';

test('what the SDK or a Kafka client has compressed is read whole, or from the middle of a batch', async (t) => {
  const compressions = COMPRESSIONS.slice(1);
  const { client } = await brokerWith(t, Object.fromEntries(compressions.map((name) => [name, {}])));
  const sdk = await connect({ servers: [client.address] });
  const kafka = kafkaAt(t, client.address);
  const values = ['a', 'b', 'c', 'd', 'e', 'f'].map((letter) => letter.repeat(10 * KIB));

  t.teardown(() => sdk.close());

  for (const topic of compressions) {
    const page = async (value) =>
      valuesOf(
        deliveredBy(
          await client.call('fetch', { topic, from: { at: { case: 'offset', value } }, maxRecords: 1 }),
        ),
      );

    await sdk.producer({ compression: topic }).sendBatch(
      topic,
      values.slice(0, 3).map((value) => ({ value })),
    );
    await kafka.produce(values.slice(3), { topic, compression: topic });

    t.strictSame(await client.storedValues(topic), values);
    t.strictSame([await page(1n), await page(4n)], [[values[1]], [values[4]]]);
  }
});
