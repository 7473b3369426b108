// A subscription in plain JSON: the shapes of pull, ack and nack, and their refusals.

import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import { eventually } from '../e2e/process-cluster.js';
import { httpBroker } from './http-client.js';

async function brokerWithSubscription(t, settings = {}, options = {}) {
  const rig = await httpBroker(t, options);
  const post = (action, body, { name = 'billing', headers = {} } = {}) =>
    rig.send(`/v1/topics/orders/subscriptions/${name}/${action}`, {
      headers,
      body: typeof body === 'object' ? JSON.stringify(body) : body,
    });

  await rig.client.admin.createSubscription({ topic: 'orders', name: 'billing', ...settings });

  return { ...rig, post, admin: rig.client.admin, producer: rig.client.producer() };
}

test('a message has the shape of "consume --json", and its failure is masked, traced and kept', async (t) => {
  const { post, admin, producer } = await brokerWithSubscription(t, { retry: [] });

  await admin.alterTopic({ name: 'orders', sensitiveFields: ['pan'], logging: true });
  t.strictSame((await post('pull')).body, { messages: [] });

  const { id, partition } = await producer.send('orders', { key: 'é"', value: '\n', headers: { a: 'b' } });
  const { status, body } = await post('pull', '\ufeff{ "max": 10,\r\n "waitMs": 5000 }\r\n');
  const [{ receipt, appendTime, ...message }] = body.messages;

  t.equal(status, 200);
  t.match(appendTime, /^\d{4}-.*Z$/);
  t.strictSame(message, {
    ...{ attempt: 1, id, topic: 'orders', partition, offset: 0, timestamp: null },
    ...{ key: 'é"', value: '\n', headers: [['a', 'b']], tags: [] },
  });
  t.match(await post('nack', { receipts: [receipt], error: 'Bad pan=4111' }), { status: 200, body: {} });
  t.match(await post('nack', { receipts: [receipt] }), {
    status: 409,
    body: { reason: 'DELIVERY_RECALLED', refusedRecords: [0] },
  });

  const letter = await eventually(
    async () => (await admin.listDeadLetters('orders', 'billing').next()).value,
  );

  t.match(letter, { id, lastError: 'Bad pan=***' });
  t.match(
    await eventually(async () =>
      JSON.stringify(await admin.traceMessage('orders', { id })).match(/failed.*Bad pan=\*{3}/),
    ),
    [/./],
  );
});

test('a message that is larger than an answer may be comes alone', async (t) => {
  const { post, admin, producer } = await brokerWithSubscription(t);

  await admin.alterTopic({ name: 'orders', maxMessageBytes: 8 * MIB });
  await producer.send('orders', { key: 'k', value: 'x'.repeat(7 * MIB) });
  await producer.send('orders', { key: 'k', value: 'y' });

  const { messages } = (await post('pull', { max: 10 })).body;

  t.strictSame(
    messages.map(({ value }) => value.length),
    [7 * MIB],
  );
});

test('a mistake is named, and settles nothing', async (t) => {
  const { post, admin, producer } = await brokerWithSubscription(t);

  await admin.createSubscription({ topic: 'orders', name: 'other' });
  await admin.createSubscription({ topic: 'orders', name: 'brief', durable: false });
  await admin.createSubscription({
    topic: 'orders',
    name: 'hook',
    url: 'https://example.invalid/',
    paused: true,
  });
  await producer.send('orders', { value: 'a' });

  const [{ receipt }] = (await post('pull')).body.messages;

  for (const [action, body, name, status, message] of [
    ['pull', { max: 0 }, 'billing', 400, /max from 1 to 1000/],
    ['pull', { max: 1001 }, 'billing', 400, /max from 1 to 1000/],
    ['pull', { waitMs: 60_001 }, 'billing', 400, /at most 60000/],
    ['pull', { wait: 5 }, 'billing', 400, /"wait" is unknown/],
    ['pull', '{', 'billing', 400, /not valid JSON/],
    ['pull', {}, 'nope', 404, /"nope"/],
    ['pull', {}, 'brief', 400, /durable/],
    ['pull', {}, 'hook', 400, /pushed by the broker/],
    ['ack', { receipts: [receipt, 'x'] }, 'billing', 400, /"x" is not a receipt/],
    ['ack', { receipts: [receipt] }, 'other', 400, /not a receipt of subscription "other"/],
    ['ack', { receipts: Array(1001).fill(receipt) }, 'billing', 400, /at most 1000 receipts/],
    ['nack', { receipts: [receipt], delayMs: 8 * 86_400_000 }, 'billing', 400, /at most 7d/],
  ]) {
    t.match(await post(action, body, { name }), { status, body: { message } });
  }

  t.match(await admin.describeSubscription('orders', 'billing'), { lag: 1 });
  t.equal((await post('ack', { receipts: [receipt] })).status, 200);
});

test('a caller needs the grants that a member does, also while it waits', async (t) => {
  const { post, client, producer } = await brokerWithSubscription(t, {}, { adminPassword: 'correct horse' });
  const { token } = await client.access.createApplication({ name: 'worker' });
  const as = { headers: { authorization: `Bearer ${token}` } };
  const grant = (rights) => client.access.setGrant({ topic: 'orders', application: 'worker', ...rights });

  await producer.send('orders', { value: 'a', tags: ['us'] });
  await grant({ subscribe: true, subscribeTags: ['eu'] });
  t.equal((await post('pull', {}, as)).status, 403, 'the subscription delivers more than its tags');
  await grant({ subscribe: true });

  const { messages } = (await post('pull', {}, as)).body;
  const waiting = post('pull', { waitMs: 60_000 }, as);

  t.equal(messages.length, 1);
  await grant({ publish: true });
  t.equal((await waiting).status, 403);
  t.equal((await post('ack', { receipts: [messages[0].receipt] }, as)).status, 403);
});
