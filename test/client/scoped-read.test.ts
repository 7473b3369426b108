// Reads over the topic tree and with tags, and how they go on from another node.

import { test } from 'tap';
import { KIB } from '../../src/base/units.js';
import { ReadProgress } from '../../src/client/reader/read-progress.js';
import { methods } from '../../src/protocol/methods.js';
import { checkRequestBounds } from '../../src/protocol/request-bounds.js';
import { numbers } from '../sim/sim-cluster.js';
import { requestsTo, storiesOn } from './stories.js';

const story = storiesOn(1);
const clusterStory = storiesOn(3);

/** Collects values in the background, and the reason if the read fails. Resolves once the read has opened. */
function follow(client, topic, options): Promise<string[]> {
  const values = [];

  return new Promise((resolve) => {
    async function collect() {
      for await (const { value } of client.read(topic, { ...options, onOpen: () => resolve(values) })) {
        values.push(String(value));
      }
    }

    collect()
      .catch(({ reason }) => values.push(reason))
      .finally(() => resolve(values));
  });
}

async function stored(client, topic, options): Promise<string[]> {
  const values = [];

  for await (const { value } of client.read(topic, { stopAtEnd: true, ...options })) {
    values.push(String(value));
  }

  return values.sort();
}

async function createWith(client, name, value, settings = {}) {
  await client.admin.createTopic({ name, ...settings });
  await client.producer().send(name, { value });
}

/** Breaks the reader's connections, and keeps it away until the work is done. */
async function whileAway(cluster, work) {
  const apis = cluster.ids.map((id) => cluster.machine(id).process.node.api);
  const reads = apis.map((api) => api.read.bind(api));
  const done = Promise.resolve().then(work);

  apis.forEach((api, place) => (api.read = (...args) => done.then(() => reads[place](...args))));
  cluster.channels.forEach((channel) => channel.sever());
  await done;
  await cluster.sleep(2000);
}

story('a scope is the topic, its children or its tree, whose root need be no topic', async (t, _, client) => {
  for (const name of ['a', 'a.b', 'a.b.c', 'a.d.e', 'ab']) {
    await createWith(client, name, name);
  }

  t.same(await stored(client, 'a', {}), ['a']);
  t.same(await stored(client, 'a', { scope: 'children' }), ['a.b']);
  t.same(await stored(client, 'a', { scope: 'tree' }), ['a', 'a.b', 'a.b.c', 'a.d.e']);
  t.same(await stored(client, 'a/d', { scope: 'tree' }), ['a.d.e']);
  t.same(await stored(client, 'ab', { scope: 'children' }), []);
  await t.rejects(stored(client, 'a.d', {}), { reason: 'TOPIC_NOT_FOUND' });
  await t.rejects(stored(client, 'b', { scope: 'tree' }), { reason: 'TOPIC_NOT_FOUND' });
  await t.rejects(stored(client, 'a', { scope: 'all' }), { reason: 'INVALID_ARGUMENT' });
  await t.rejects(stored(client, 'a', { tags: 'red' }), { reason: 'INVALID_ARGUMENT' });
});

story('a partition is read in each topic that has it, or gets it later', async (t, cluster, client) => {
  await client.admin.createTopic({ name: 'orders.wide', partitions: 2 });

  const values = await follow(client, 'orders', { scope: 'tree', partition: 1 });

  await client.producer().send('orders.wide', { value: 'other' }, { partition: 0 });
  await client.producer().send('orders.wide', { value: 'wide' }, { partition: 1 });
  await client.admin.alterTopic({ name: 'orders', partitions: 2 });
  await client.producer().send('orders', { value: 'grown' }, { partition: 1 });
  await cluster.sleep(1000);

  t.same(values, ['wide', 'grown']);
});

clusterStory('subtopics come and go under a read', async (t, cluster, client) => {
  await createWith(client, 'orders.eu', 'old', { replicas: 1 });

  const values = await follow(client, 'orders', { scope: 'tree', from: 'end' });
  const reads = requestsTo(cluster, 'read');

  for (const value of numbers(3)) {
    await client.admin.deleteTopic('orders.eu');
    await createWith(client, 'orders.eu', value, { replicas: 1 });
    await cluster.sleep(1000);
  }

  t.same([values, reads], [numbers(3), []]);

  await whileAway(cluster, () => client.producer().send('orders.eu', { value: 'last' }));
  t.same(values, [...numbers(3), 'last']);
  t.equal(reads[0].request.cursors.length, 2, 'the cursors of deleted topics are forgotten');
});

clusterStory('a read from the end that has had no message misses none', async (t, cluster, client) => {
  await createWith(client, 'shop.a', 'old');
  await createWith(client, 'shop.b', 'old');

  const reads = requestsTo(cluster, 'read');
  const values = await follow(await cluster.connect(), 'shop', { scope: 'children', from: 'end' });

  await whileAway(cluster, async () => {
    cluster.kill(reads[0].node);
    await client.producer().send('shop.a', { value: 'a' });
    await client.producer().send('shop.b', { value: 'b' });
    await createWith(client, 'shop.c', 'c');
  });

  t.same(values.sort(), ['a', 'b', 'c']);
});

clusterStory('a topic made again while the reader is away is a new topic', async (t, cluster, client) => {
  await createWith(client, 'shop.a', 'first');

  const tree = await follow(client, 'shop', { scope: 'tree' });
  const single = await follow(client, 'shop.a', {});

  await cluster.until(() => tree.length + single.length === 2);
  await whileAway(cluster, async () => {
    await client.admin.deleteTopic('shop.a');
    await createWith(client, 'shop.a', 'second');
  });

  t.same({ tree, single }, { tree: ['first', 'second'], single: ['first', 'TOPIC_NOT_FOUND'] });

  await whileAway(cluster, () => client.admin.deleteTopic('shop.a'));
  await createWith(client, 'shop.b', 'third');
  await cluster.sleep(1000);
  t.same(tree, ['first', 'second', 'third'], 'a read outlives all its topics');
});

clusterStory(
  'a node that has missed a deletion does not serve that topic again',
  async (t, cluster, client) => {
    await createWith(client, 'orders.eu', 'once');
    await cluster.sleep(1000);
    cluster.isolate(3);

    const reads = requestsTo(cluster, 'read');
    const values = await follow(await cluster.connect([1]), 'orders', { scope: 'tree' });

    await cluster.until(() => values.length === 1);
    await (await cluster.connect([1])).admin.deleteTopic('orders.eu');
    await cluster.sleep(3000);
    cluster.kill(1);
    cluster.kill(2);
    await cluster.until(() => reads.some(({ node }) => node === 3));
    await cluster.sleep(5000);

    t.same(values, ['once']);
  },
);

clusterStory('a resumed read stops at the ends that it began with', async (t, cluster, client) => {
  const large = numbers(20).map((key) => ({ key, value: Buffer.alloc(200 * KIB) }));
  const seen = [];

  for (const name of ['shop.a', 'shop.b']) {
    await client.admin.createTopic({ name });
    await client.producer().sendBatch(name, large);
  }

  const reads = requestsTo(cluster, 'read');

  for await (const { topic, key } of client.read('shop', { scope: 'tree', stopAtEnd: true })) {
    if (seen.push(`${topic} ${key}`) === 1) {
      await whileAway(cluster, async () => {
        await client.producer().send('shop.a', { key: 'late' });
        await client.admin.alterTopic({ name: 'shop.b', partitions: 2 });
        await client.producer().send('shop.b', { key: 'late' }, { partition: 1 });
        await createWith(client, 'shop.c', 'late');
      });
    }
  }

  t.equal(reads.length, 2);
  t.same(
    seen.toSorted((left, right) => left.slice(0, 6).localeCompare(right.slice(0, 6))),
    ['shop.a', 'shop.b'].flatMap((name) => numbers(20).map((key) => `${name} ${key}`)),
  );
});

for (const scope of ['tree', 'children']) {
  clusterStory(`a read of a topic's ${scope} leaves a node that is cut off`, async (t, cluster) => {
    const values = await follow(await cluster.connect([1]), 'orders', { scope });

    cluster.isolate(1);
    await createWith(await cluster.connect([2]), 'orders.eu', 'after');
    await cluster.sleep(10_000);

    t.same(values, ['after']);
  });
}

story('tags let through the messages that have any of them, at their own offsets', async (t, _, client) => {
  const tagged = [['red'], [], ['blue', 'red'], ['reddish'], ['green'], ['blue']];
  const offsets = [];

  await client.producer().sendBatch(
    'orders',
    tagged.map((tags) => ({ tags })),
  );

  for await (const { offset } of client.read('orders', { tags: ['red', 'green'], stopAtEnd: true })) {
    offsets.push(offset);
  }

  t.same(offsets, [0, 2, 4]);
  t.same(await stored(client, 'orders', { tags: ['none'] }), []);
  t.equal((await stored(client, 'orders', { tags: [] })).length, tagged.length);
});

story('a filtered read resumes past what it left out, after retention too', async (t, cluster, client) => {
  const producer = client.producer();

  await client.admin.alterTopic({ name: 'orders', retentionMs: 10_000 });
  await producer.send('orders', { value: 'a', tags: ['red'] });

  const values = await follow(client, 'orders', { tags: ['red'] });

  // The records that are left out have a later term than the one that was delivered.
  await cluster.until(() => values.length === 1);
  cluster.kill(1);
  await cluster.start(1);
  await producer.sendBatch('orders', [{}, {}]);
  await cluster.sleep(1000);

  const { batches } = await cluster.call(1, 'fetch', {
    topic: 'orders',
    partition: 0,
    maxWaitMs: 0,
    tags: [],
  });
  const reads = requestsTo(cluster, 'read');

  await whileAway(cluster, async () => {});
  t.ok(batches[1].term > batches[0].term);
  t.hasStrict(reads[0].request.cursors[0].from, { at: { value: 3n }, previousTerm: batches[1].term });

  await cluster.sleep(20_000);
  await whileAway(cluster, () => producer.send('orders', { value: 'b', tags: ['red'] }));
  t.same(values, ['a', 'b']);
});

test('the cursors of 10,000 partitions, with the most tags, fit in a request', async (t) => {
  const tags = numbers(32).map((tag) => tag.padEnd(255));
  const progress = new ReadProgress({ topic: 'a', scope: 'tree', tags, from: 'start', stopAtEnd: true });
  const opened = numbers(10_000).map((number) => ({
    topic: `a.${number}`,
    topicId: 1_000_000 + Number(number),
    partition: 0,
    startOffset: 0n,
    endOffset: 2n ** 35n - 1n,
  }));

  progress.noteResponse({ opened, deletedTopicIds: [], deletionCount: 0 });
  opened.forEach(({ topic }) => progress.noteDelivery(topic, 0, 2 ** 34, 10_000n));

  t.doesNotThrow(() => checkRequestBounds(methods.read, methods.read.request.encode(progress.nextRequest())));
});
