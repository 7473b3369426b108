// The error of a failed delivery is masked as its message is, wherever it is kept.

import { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { guardedCluster } from './guarded.js';

async function listOf(items) {
  const list = [];

  for await (const item of items) {
    list.push(item);
  }

  return list;
}

function failWith(client, topic, reasonOf) {
  const subscriber = client.subscribe(topic, 'billing', { create: false });

  void subscriber.run({ eachMessage: (message) => Promise.reject(new Error(reasonOf(message))) });

  return subscriber;
}

test("a handler's error is on no disk, and in no trace, log topic, dead letter or log", async (t) => {
  const { cluster, findAnywhere } = await guardedCluster(t, { nodes: 1 });
  const client = await cluster.connect();
  const { admin } = client;
  const letters = () => listOf(admin.listDeadLetters('pay', 'billing'));
  const errors = {
    plain: 'Declined: card=S3CRET',
    json: JSON.stringify({ code: 7, card: 'S3CRET', padding: 'x'.repeat(600) }),
    cut: JSON.stringify({ card: 'S3CRET', padding: 'x'.repeat(6000) }),
  };

  await admin.createTopic({ name: 'events' });
  await admin.createTopic({ name: 'pay', sensitiveFields: ['card'] });
  await admin.createTopic({ name: 'pay.eu', logTopic: 'events' });
  await admin.createSubscription({ topic: 'pay', name: 'billing', scope: 'tree', retry: [10] });
  await client.producer().sendBatch(
    'pay.eu',
    Object.keys(errors).map((value) => ({ value })),
  );

  const subscriber = failWith(client, 'pay', ({ value }) => errors[value]);

  await eventually(async () => (await letters()).length === 3);
  await subscriber.close();

  const [plain, json] = await letters();
  const { attempts } = await admin.listAttempts('pay', 'billing');
  const events = await listOf(client.read('events', { stopAtEnd: true }));

  t.equal(plain.lastError, 'Declined: card=***');
  t.match(json.lastError, /^{"code":7,"card":"\*\*\*","padding":"x{400}/, 'a long one keeps its start');
  t.match(JSON.stringify(attempts), 'card=***');
  t.notMatch(JSON.stringify(attempts) + events.map(({ value }) => value).join(), 'S3CRET');
  t.strictSame(findAnywhere(['S3CRET', 'Declined']), ['Declined']);
});

test("a redriven letter's error is masked by the topic that it came from", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const { admin } = client;
    const errors = async () =>
      (await listOf(admin.listDeadLetters('shop', 'billing')))
        .map(({ lastError }) => String(lastError))
        .sort();
    let round = 1;

    await admin.createTopic({ name: 'shop' });
    await admin.createTopic({ name: 'shop.pay', sensitiveFields: ['card'] });
    await admin.createSubscription({ topic: 'shop', name: 'billing', scope: 'tree', retry: [] });
    await client.producer().send('shop', { value: 'a' });
    await client.producer().send('shop.pay', { value: 'b' });
    failWith(client, 'shop', ({ value }) => `${round} ${value} card=4111`);
    await cluster.until(async () => (await errors()).length === 2);

    round = 2;
    await admin.redriveDeadLetters('shop', 'billing');
    await cluster.until(async () => (await errors()).length === 2);
    t.strictSame(await errors(), ['2 a card=4111', '2 b card=***']);
  }));

test("a receiver's answer is masked too", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const { admin } = client;
    const url = 'https://partner.test/';
    const stuck = async () => (await admin.describeSubscription('pay', 'hook')).partitions[0].stuck;

    cluster.outbound.receivers.set(url, () => ({ error: 'Refused: card=4111' }));
    await admin.createTopic({ name: 'pay', sensitiveFields: ['card'] });
    await admin.createSubscription({ topic: 'pay', name: 'hook', url });
    await client.producer().send('pay', { value: 'a' });
    await cluster.until(async () => (await stuck()).length === 1);
    t.match(await stuck(), [{ lastError: 'Refused: card=***' }]);
  }));
