// The SDK's reader: its iterators, its ends, and its way from node to node.

import { leaderOf, numbers } from '../sim/sim-cluster.js';
import { recordsOf, requestsTo, storiesOn } from './stories.js';

const story = storiesOn(1);
const clusterStory = storiesOn(3);

/** Collects values in the background, until the client closes. */
function follow(client, options = {}) {
  const values = [];

  void (async () => {
    for await (const { value } of client.read('orders', options)) {
      values.push(String(value));
    }
  })();

  return values;
}

story('overlapping calls of next get every message, in call order', async (t, _, client) => {
  const records = numbers(30).map((key) => ({ key, value: Buffer.alloc(100_000) }));

  await client.producer().sendBatch('orders', records);

  const messages = client.read('orders', { stopAtEnd: true })[Symbol.asyncIterator]();
  const results = await Promise.all(numbers(32).map(() => messages.next()));

  t.same(
    results.map(({ done, value }) => (done ? 'done' : String(value.key))),
    [...numbers(30), 'done', 'done'],
  );
});

story('return ends a pending next, of messages or of batches', async (t, cluster, client) => {
  const reader = client.read('orders');

  for (const iterator of [reader[Symbol.asyncIterator](), reader.batches()]) {
    const pending = iterator.next();

    await cluster.sleep(100);
    t.match(await Promise.all([iterator.return(), pending]), [{ done: true }, { done: true }]);
  }
});

story('no message in hand comes after an abort, a return or a close', async (t, _, client) => {
  const controller = new AbortController();

  async function begin(options) {
    const messages = client.read('orders', options)[Symbol.asyncIterator]();

    await messages.next();

    return messages;
  }

  await client.producer().sendBatch('orders', recordsOf(numbers(10)));

  const aborted = await begin({ stopAtEnd: true, signal: controller.signal });
  const returned = await begin({});
  const following = await begin({});
  const bounded = await begin({ stopAtEnd: true });

  controller.abort();
  await t.rejects(aborted.next(), { reason: 'CANCELLED' });
  await returned.return();
  t.match(await returned.next(), { done: true });
  await client.close();
  t.match(await following.next(), { done: true });
  await t.rejects(bounded.next(), { reason: 'CLOSED' });
});

story(
  'a read from the end gets what is sent from onOpen, which is called once',
  async (t, cluster, client) => {
    const producer = client.producer();
    const sends = [];

    await producer.send('orders', { value: 'old' });

    const values = follow(client, {
      from: 'end',
      onOpen: () => sends.push(producer.send('orders', { value: 'new' })),
    });

    await cluster.until(() => values.length === 1);
    cluster.channels.forEach((channel) => channel.sever());
    await producer.send('orders', { value: 'newer' });
    await cluster.until(() => values.length >= 2);
    t.same([values, sends.length], [['new', 'newer'], 1]);
  },
);

story('a message has its fields as its own, and its id in JSON', async (t, _, client) => {
  const [{ id }] = await client.producer().sendBatch('orders', [{ key: 'k', tags: ['a'], timestamp: 5 }, {}]);
  const [full, bare] = (await client.read('orders').batches().next()).value.messages;

  t.same(
    Object.keys(full),
    'id topic partition offset appendTime key value headers tags timestamp'.split(' '),
  );
  t.hasStrict(JSON.parse(JSON.stringify(full)), { id, offset: 0, timestamp: '1970-01-01T00:00:00.005Z' });
  t.strictSame([bare.key, bare.tags, bare.timestamp], [undefined, [], undefined]);
});

story(
  'a read that resumes names the term of the last batch that it delivered',
  async (t, cluster, client) => {
    const producer = client.producer();

    await producer.send('orders', { value: 'a' });
    cluster.kill(1);
    await cluster.start(1);
    await producer.send('orders', { value: 'b' });

    const { batches } = await cluster.call(1, 'fetch', {
      topic: 'orders',
      partition: 0,
      maxWaitMs: 0,
      tags: [],
    });
    const reads = requestsTo(cluster, 'read');
    const values = follow(client);

    await cluster.until(() => values.length === 2);
    cluster.channels.forEach((channel) => channel.sever());
    await cluster.until(() => reads.length === 2);

    t.ok(batches[1].term > batches[0].term);
    t.hasStrict(reads[1].request.cursors[0].from, { at: { value: 2n }, previousTerm: batches[1].term });
  },
);

clusterStory(
  'a following read leaves a node that is cut off, unless it is local',
  async (t, cluster, client) => {
    const leader = await leaderOf(client, 'orders');
    const free = follow(await cluster.connect([leader]));
    const local = follow(await cluster.connect([leader]), { local: true });
    const producer = client.producer();

    await producer.send('orders', { value: 'before' });
    await cluster.sleep(100);
    cluster.isolate(leader);
    await producer.send('orders', { value: 'after' });
    await cluster.sleep(10_000);

    t.same({ free, local }, { free: ['before', 'after'], local: ['before'] });
  },
);

clusterStory(
  'while every node is stale, a read keeps its stream and asks seldom',
  async (t, cluster, client) => {
    const reads = requestsTo(cluster, 'read');
    const questions = requestsTo(cluster, 'getTopic');
    let warnings = 0;
    const values = follow(client, { timeoutMs: 3000, onStale: () => (warnings += 1) });

    await cluster.sleep(100);
    cluster.ids.forEach((id) => cluster.isolate(id));
    await cluster.sleep(30_000);
    t.same({ reads: reads.length, warnings }, { reads: 1, warnings: 1 });
    t.ok(questions.length > 0 && questions.length <= 3 * 30, `${questions.length} questions`);

    cluster.network.heal();
    await client.producer().send('orders', { value: 'healed' });
    await t.resolves(cluster.until(() => values.length === 1));
  },
);
