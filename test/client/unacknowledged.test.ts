// Sends at acks=0, where no reply ever tells the producer anything.

import { numbers } from '../sim/sim-cluster.js';
import { freeze, requestsTo, storiesOn } from './stories.js';

const story = storiesOn(1);

story(
  'a batch that the stream took is of unknown fate, and one that expired is not sent',
  async (t, cluster, client) => {
    const producer = client.producer({ acks: 0, timeoutMs: 700 });
    const { api } = cluster.machine(1).process.node;
    const produce = api.produce.bind(api);

    // The node leaves the stream unread until the sends have timed out.
    api.produce = (...call) => cluster.sleep(1000).then(() => produce(...call));

    const results = await Promise.allSettled(
      numbers(4).map((value) => producer.send('orders', { key: Buffer.alloc(300_000), value })),
    );

    await producer.close();

    // The last batch stays open until the others have settled, and its time begins only then.
    t.same(
      results.map(({ reason }) => (reason === undefined ? 'sent' : `${reason.reason} ${reason.outcome}`)),
      ['TIMED_OUT unknown', 'TIMED_OUT not-written', 'TIMED_OUT not-written', 'sent'],
    );
    t.same(await cluster.valuesOn(1, 'orders'), ['0', '3']);
  },
);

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

story('an idle producer stops asking, and looks again before its next send', async (t, cluster, client) => {
  const producer = client.producer({ acks: 0 });

  await producer.send('orders', { value: 'x' });
  await cluster.sleep(7000);

  const lookups = requestsTo(cluster, 'locate');

  await client.admin.deleteTopic('orders');
  await cluster.sleep(10_000);
  t.equal(lookups.length, 0);
  await t.rejects(producer.send('orders', { value: 'x' }), { reason: 'TOPIC_NOT_FOUND' });
});

story('close does not wait for ever on a frozen node', async (t, cluster, client) => {
  const producer = client.producer({ acks: 0 });

  await producer.send('orders', { value: 'first' });
  freeze(cluster, 1);

  await Promise.all([
    t.rejects(producer.send('orders', { value: 'x' }), { reason: 'CLOSED', outcome: 'unknown' }),
    producer.close({ timeoutMs: 100 }),
  ]);
});
