// Functions that have only `fetch` work off a subscription on real nodes, while a leader is killed.

import { test } from 'tap';
import { leaderOf, numbers } from '../sim/sim-cluster.js';
import { eventually, ProcessCluster } from './process-cluster.js';

const COUNT = 600;

test('every message is handled through a failover, and the poison one ends as a dead letter', async (t) => {
  const cluster = await ProcessCluster.start(t, { nodes: 3 });
  const client = await cluster.connect();
  const { admin } = client;
  const handled = new Set();
  let calls = 0;
  let isDone = false;

  /** As a load balancer would, it sends each call to the next node. */
  async function post(action, body) {
    const address = cluster.httpAddress(cluster.ids[calls++ % 3]);
    const response = await fetch(`http://${address}/v1/topics/orders/subscriptions/billing/${action}`, {
      method: 'POST',
      body: JSON.stringify(body),
    }).catch(() => {});

    return response?.ok || response?.status === 409 ? response.json() : isDone ? {} : post(action, body);
  }

  async function invoke() {
    const { messages = [] } = await post('pull', { max: 5, waitMs: 500 });

    for (const { receipt, value } of messages) {
      if (value === 'poison') {
        await post('nack', { receipts: [receipt], error: 'It cannot be parsed.' });
      } else {
        handled.add(value);
        await post('ack', { receipts: [receipt] });
      }
    }
  }

  await admin.createTopic({ name: 'orders', partitions: 3 });
  await admin.createSubscription({
    topic: 'orders',
    name: 'billing',
    order: 'key',
    retry: [50, 50],
    ackDeadlineMs: 2000,
  });
  await client.producer().sendBatch(
    'orders',
    numbers(COUNT)
      .toSpliced(COUNT / 3, 0, 'poison')
      .map((value, place) => ({ key: String(place % 40), value })),
  );

  const leader = await leaderOf(client, 'orders');
  const functions = Array.from({ length: 8 }, async () => {
    for (; !isDone;) {
      await invoke();
    }
  });

  await eventually(() => handled.size > 20);
  await cluster.stop(leader);
  t.ok(handled.size < COUNT, 'the leader died while there was work');
  await eventually(async () => (await admin.describeSubscription('orders', 'billing')).lag === 0).finally(
    () => (isDone = true),
  );
  await Promise.all(functions);

  const letters = [];

  for await (const { value, attempts, lastError } of admin.listDeadLetters('orders', 'billing')) {
    letters.push(`${String(value)} ${attempts} ${lastError}`);
  }

  t.equal(handled.size, COUNT);
  t.strictSame([...new Set(letters)], ['poison 3 It cannot be parsed.']);
});
