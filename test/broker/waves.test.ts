// How small writes share their turns.

import { test } from 'tap';
import { leaderOf, numbers, SimCluster } from '../sim/sim-cluster.js';

test('a steady stream of single writes from many clients takes few flushes', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await cluster.whenHealthy();

    const producers = numbers(20).map(() => client.producer());
    const follower = cluster.machine(cluster.others(await leaderOf(client, 'orders'))[0]);
    let flushes = 0;

    cluster.machines.forEach(({ disk }) => (disk.latencyMs = () => 0.01));
    follower.disk.onOperation = ({ kind, path }) =>
      (flushes += Number(kind === 'sync' && path.startsWith('journal/')));

    await Promise.all(
      producers.map(async (producer) => {
        for (const value of numbers(20)) {
          await cluster.sleep(cluster.random.below(100) / 100);
          await producer.send('orders', { value });
        }
      }),
    );
    t.ok(flushes < 100, `${flushes} flushes for 400 writes`);
  }));

test("a partition that is stuck delays another's writes by a few milliseconds at most", (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders' });
    await client.admin.createTopic({ name: 'stuck', syncFlush: false });
    await Promise.all(['orders', 'stuck'].map((topic) => producer.send(topic, { value: 'first' })));
    cluster.machine(1).disk.latencyMs = ({ path }) => (path.startsWith('partitions/2-') ? 3000 : 0.1);

    for (const value of numbers(5)) {
      const stuck = producer.send('stuck', { value });

      stuck.catch(() => {});
      await cluster.sleep(1);

      const startMs = cluster.clock.monotonicMs();

      await producer.send('orders', { value });
      t.ok(cluster.clock.monotonicMs() - startMs < 15);
    }
  }));
