// Traces of what a stock gRPC client wrote.

import { test } from 'tap';
import { brokerWith, recordsOf } from './stock-client.js';

async function kindsOf(client, id) {
  const { messages } = await client.call('traceMessage', { topic: 'orders', by: { case: 'id', value: id } });

  return messages.flatMap(({ events }) => events.map(({ kind }) => kind.case));
}

test('a batch that was sent twice shows as one publish', async (t) => {
  const { client } = await brokerWith(t, { orders: { logging: true } });
  const producing = client.produce();
  const batches = [
    { topic: 'orders', batch: { records: recordsOf(['a', 'b']) }, sequence: { producerId: 77n } },
  ];

  producing.stream.write({ batches });
  producing.stream.end({ batches });

  const results = (await producing.rest()).map((response) => response.results[0].result.value);

  t.strictSame(
    results.map(({ baseOffset }) => baseOffset),
    [0n, 0n],
  );
  t.strictSame(await kindsOf(client, `${results[0].idPrefix}1`), ['publish']);
});

test('Publish is recorded from when logging is switched on', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const publish = async () => (await client.publish('orders', ['a'])).results[0].result.value.id;
  const before = await publish();

  await client.call('updateTopic', { name: 'orders', settings: { logging: true } });

  t.strictSame(await kindsOf(client, await publish()), ['publish']);
  t.strictSame(await kindsOf(client, before), []);
  t.match(await client.refusal('traceMessage', { topic: 'orders' }), { reason: 'INVALID_ARGUMENT' });
});
