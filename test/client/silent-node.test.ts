// A node that stops answering and closes nothing. No ping ends a simulated connection, so the SDK is on its own.

import { test } from 'tap';
import { leaderOf, numbers, SimCluster, watch } from '../sim/sim-cluster.js';
import { freeze, storiesOn } from './stories.js';

const story = storiesOn(3);

test('writes resume within 3 s of a frozen leader, in order and once each', async (t) => {
  const waits = [];
  const stored = [];

  for (let seed = 1; seed <= 9; seed += 1) {
    await SimCluster.run({ seed }, async (cluster, { admin }) => {
      await admin.createTopic({ name: 'orders', partitions: 3 });
      await cluster.whenHealthy();

      // Each node has its turn, and so has the metadata's leader.
      const partition = seed % 3;
      const leader = await leaderOf({ admin }, 'orders', partition);
      const producer = (await cluster.connect([leader])).producer();
      const send = (value) => producer.send('orders', { value }, { partition });
      const sends = [];

      await send('0');
      freeze(cluster, leader);

      const frozenMs = cluster.clock.monotonicMs();

      for (const value of numbers(9, 1)) {
        sends.push(send(value));
        await cluster.sleep(150);
      }

      await Promise.all(sends);
      waits.push(Math.round(cluster.clock.monotonicMs() - frozenMs));
      stored.push((await cluster.valuesOn(cluster.others(leader)[0], 'orders', { partition })).join());
    });
  }

  t.ok(Math.max(...waits) < 3000, `fake milliseconds: ${waits.join()}`);
  t.same([...new Set(stored)], [numbers(10).join()]);
});

story('a leader that is only slow is waited for, and sent the batch once', async (t, cluster, client) => {
  const producer = client.producer();

  await producer.send('orders', { value: 'first' });

  const { writes } = cluster.machine(await leaderOf(client, 'orders')).process.node.parts;
  const append = writes.appendSequenced.bind(writes);
  let attempts = 0;

  writes.appendSequenced = (...batch) => {
    attempts += 1;
    cluster.clock.after(5000, () => append(...batch));
  };

  t.equal((await producer.send('orders', { value: 'slow' })).offset, 1);
  t.equal(attempts, 1);
});

story('after a call times out, the next goes to another node', async (t, cluster) => {
  const client = await cluster.connect([1]);

  freeze(cluster, 1);
  await t.rejects(client.admin.listTopics({ timeoutMs: 500 }), { reason: 'TIMED_OUT' });
  t.match(await client.admin.listTopics(), [{ name: 'orders' }]);
});

story('a read that gets no first response times out, or goes to another node', async (t, cluster, client) => {
  const leader = await leaderOf(client, 'orders');
  const local = await cluster.connect([leader]);

  await client.producer().send('orders', { value: 'paid' });

  // Only the first read is swallowed.
  const { api } = cluster.machine(leader).process.node;
  const serve = api.read.bind(api);

  api.read = () => {
    api.read = serve;

    return new Promise(() => {});
  };
  t.equal(String((await client.read('orders').batches().next()).value.messages[0].value), 'paid');

  freeze(cluster, leader);

  const read = watch(local.read('orders', { local: true, timeoutMs: 3000 }).batches().next());

  await cluster.sleep(3001);
  t.ok(read.isSettled);
  await t.rejects(read.promise, { reason: 'TIMED_OUT' });
});

story('a connect that times out names the address', async (t, cluster) => {
  freeze(cluster, 2);
  await t.rejects(cluster.connect([2], { timeoutMs: 500 }), { reason: 'TIMED_OUT', message: /node2:7400/ });
  await t.resolves(cluster.connect([2, 3], { timeoutMs: 100 }));
});
