// Sends at acks=0, which wait for nothing.

import { leaderOf, numbers } from '../sim/sim-cluster.js';
import { freeze, storiesOn } from './stories.js';

const story = storiesOn(1);

story('a send does not wait for the broker, and close does', async (t, cluster, client) => {
  const producer = client.producer({ acks: 0 });
  const { disk } = cluster.machine(1);

  disk.holdSyncs();

  for (const value of numbers(10)) {
    t.match(await producer.send('orders', { value }), { offset: -1, id: '' });
  }

  cluster.clock.after(500, () => disk.releaseSyncs());
  await producer.close();
  t.same(await cluster.valuesOn(1, 'orders'), numbers(10));
});

storiesOn(3)('sends stay in order when the node that has some of them stalls', async (t, cluster, client) => {
  const producer = client.producer({ acks: 0 });
  const leader = await leaderOf(client, 'orders');

  await producer.send('orders', { value: '0' });
  await cluster.sleep(100);
  cluster.machine(leader).process.clock.pause();

  for (const value of numbers(80, 1)) {
    await producer.send('orders', { value });
    await cluster.sleep(100);
  }

  cluster.machine(leader).process.clock.resume();
  await producer.close();
  await cluster.whenHealthy();
  t.same(await cluster.valuesOn(leader, 'orders'), numbers(81));
});

story('a busy producer learns of added partitions and of a deleted topic', async (t, cluster, client) => {
  const producer = client.producer({ acks: 0 });
  const send = () => producer.send('orders', { value: 'x' });

  await send();
  await client.admin.alterTopic({ name: 'orders', partitions: 4 });
  await t.resolves(cluster.until(async () => (await send()).partition === 3, 4000));
  await client.admin.deleteTopic('orders');
  await t.rejects(
    cluster.until(async () => !(await send()), 4000),
    { reason: 'TOPIC_NOT_FOUND' },
  );
});

story('close does not wait for ever on a frozen node', async (t, cluster, client) => {
  const producer = client.producer({ acks: 0 });

  await producer.send('orders', { value: 'first' });
  freeze(cluster, 1);

  await producer.send('orders', { value: 'x' });
  t.ok((await cluster.until(() => producer.close({ timeoutMs: 100 }).then(() => true))) <= 100);
});
