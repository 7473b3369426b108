// The test broker's clock, and subscriptions over real gRPC.

import { test } from 'tap';
import { brokerWith } from '../cli/broker.js';

test('decay makes 176 retries in exactly 86,015 s, and one call passes them all', async (t) => {
  const { broker, client } = await brokerWith(t, { name: 'orders' });
  const times = [];

  await client.producer().send('orders', { value: 'bad' });

  void client.subscribe('orders', 'billing', { create: { retry: 'decay' } }).run({
    eachMessage: () => {
      times.push(broker.clock.now().getTime());
      throw new Error('No');
    },
  });
  await broker.clock.advance('24h');

  t.strictSame(
    times.slice(1).map((time, position) => (time - times[position]) / 1000),
    [1, 2, 4, 8, 16, 32, 64, 128, 256, ...Array(167).fill(512)],
  );
  t.equal(times.at(-1) - times[0], 86_015_000);
  t.match((await client.admin.listDeadLetters('orders', 'billing').next()).value, { attempts: 177 });
});

test('the clock stops where it is told, and moves expiry and retention with it', async (t) => {
  const { broker, client } = await brokerWith(t, { name: 'orders' });
  const expireTime = new Date(Date.now() + 3_600_000);
  let attempts = 0;

  await client.producer().send('orders', { value: 'bad' });
  void client.subscribe('orders', 'billing', { create: { retry: [60_000, 60_000], expireTime } }).run({
    eachMessage: (message) => message.nack(`Attempt ${++attempts}`),
  });
  await broker.clock.advance(90_000);
  t.equal(attempts, 2);

  await broker.clock.advance('4d');
  t.equal(attempts, 3);
  t.match(await client.admin.describeSubscription('orders', 'billing'), { state: 'expired' });
  t.match((await client.admin.describeTopic('orders')).partitions, [{ startOffset: 1 }]);
  await t.rejects(broker.clock.advance('soon'), { message: /not a duration/ });
  await t.rejects(broker.clock.advance(-1), { reason: 'INVALID_ARGUMENT' });
});

test('the clock stops at each scheduled message and each delayed nack', async (t) => {
  const { broker, client } = await brokerWith(t, { name: 'orders' }, { name: 'unread' });
  const dueMs = Date.now() + 3_600_000;
  const producer = client.producer();
  const calls = [];

  await producer.send('orders', { value: 'second', deliverAt: new Date(dueMs + 600_000) });
  await producer.send('orders', { value: 'first', deliverAt: new Date(dueMs) });
  await producer.send('unread', { value: 'alone', deliverAt: new Date(dueMs + 7_200_000) });
  void client.subscribe('orders', 'billing', { create: { order: 'none' } }).run({
    eachMessage: (message) => {
      calls.push(`${String(message.value)} ${(broker.clock.now().getTime() - dueMs) / 60_000}`);

      if (message.attempt === 1) {
        message.nack('Not yet.', { delayMs: 1_800_000 });
      }
    },
  });

  await broker.clock.advance('59m');
  t.strictSame(calls, []);

  await broker.clock.advance('1h');
  t.strictSame(calls, ['first 0', 'second 10', 'first 30', 'second 40']);
  t.match((await client.admin.describeTopic('unread')).partitions, [{ endOffset: 0 }]);

  await broker.clock.advance('2h');
  t.match((await client.admin.describeTopic('unread')).partitions, [{ endOffset: 1 }]);
});
