// Writes and reads through changes of leader, lost replies and lost nodes.

import { create, toBinary } from '@bufbuild/protobuf';
import { test } from 'tap';
import { RawPublishRequestSchema } from '../../src/gen/towpath/internal/v1/raw_pb.js';
import { RecordSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { leaderOf, numbers, SimCluster, watch } from '../sim/sim-cluster.js';

function publish(cluster, id, topic, value) {
  const record = toBinary(RecordSchema, create(RecordSchema, { value: Buffer.from(value) }));

  return cluster.call(id, 'publish', create(RawPublishRequestSchema, { topic, records: [record] }));
}

test('a leader that dies after replicating and before replying leaves one copy, at the first offset', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await cluster.whenHealthy();

    const leader = await leaderOf(client, 'orders');

    cluster.machine(leader).disk.holdSyncs();

    const sent = watch(client.producer().send('orders', { value: 'paid' }));

    await cluster.sleep(50);
    t.notOk(sent.isSettled);
    cluster.kill(leader);
    t.equal((await sent.promise).offset, 0);
    t.same(await cluster.valuesOn(cluster.others(leader)[0], 'orders'), ['paid']);
  }));

test('writes resume within half a second of a killed leader, whichever way the election goes', async (t) => {
  const waits = [];

  for (let seed = 1; seed <= 10; seed += 1) {
    await SimCluster.run({ seed }, async (cluster, client) => {
      const producer = client.producer();

      await client.admin.createTopic({ name: 'orders' });
      await producer.send('orders', { value: 'before' });
      cluster.network.latencyMs = () => cluster.random.below(30) / 10;
      await cluster.sleep(200 + cluster.random.below(100));
      cluster.kill(await leaderOf(client, 'orders'));
      waits.push(await cluster.until(() => producer.send('orders', { value: 'after' })));
    });
  }

  t.ok(Math.max(...waits) < 500, `fake milliseconds: ${waits.join()}`);
});

test('a cut-off leader is replaced, and what it took at acks=1 meanwhile is dropped everywhere', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });

    const leader = await leaderOf(client, 'orders');
    const hasty = (await cluster.connect([leader])).producer({ acks: 1 });

    await hasty.send('orders', { value: 'before' });
    await cluster.whenHealthy();
    cluster.isolate(leader);
    await hasty.send('orders', { value: 'lost' });
    await client.producer().send('orders', { value: 'after' });
    cluster.network.heal();
    await cluster.whenHealthy();
    await hasty.send('orders', { value: 'the producer goes on past its gap' });
    await cluster.sleep(10);

    for (const id of cluster.ids) {
      t.same(await cluster.valuesOn(id, 'orders'), ['before', 'after', 'the producer goes on past its gap']);
    }
  }));

test('a client that reaches only one node writes and reads every partition through it', (t) =>
  SimCluster.run({}, async (cluster) => {
    const client = await cluster.connect([3], { onlyThese: true });

    await client.admin.createTopic({ name: 'orders', partitions: 6, replicas: 1 });
    await client.producer().sendBatch(
      'orders',
      numbers(100).map((value) => ({ key: value, value })),
    );
    t.same((await cluster.valuesOn(3, 'orders')).sort(), numbers(100).sort());
  }));

test('thin clients ride out a failover in order, through a node that holds no replica', (t) =>
  SimCluster.run({ nodes: 5 }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', replicas: 3 });

    const { leader, replicas } = (await client.admin.describeTopic('orders')).partitions[0];
    const outsider = cluster.ids.find((id) => !replicas.includes(id));
    const published = [];

    for (const value of numbers(100)) {
      published.push(publish(cluster, outsider, 'orders', value));
      await cluster.sleep(1);

      if (value === '50') {
        cluster.kill(leader);
      }
    }

    const offsets = (await Promise.all(published)).map(({ results }) =>
      String(results[0].result.value.offset),
    );

    t.same(offsets, numbers(100));
    t.same(await cluster.valuesOn(outsider, 'orders'), numbers(100));
  }));

test('a producer and a reader go on through resets of their connections, with nothing missed or repeated', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });

    const producer = client.producer();
    const read = [];
    const reading = (async () => {
      for await (const message of client.read('orders')) {
        read.push(String(message.value));
      }
    })();
    const sends = [];

    for (const value of numbers(400)) {
      sends.push(producer.send('orders', { value }));
      await cluster.sleep(0.7);

      if (cluster.random.below(20) === 0) {
        cluster.channels.forEach((channel) => channel.sever());
      }
    }

    await Promise.all(sends);
    await cluster.until(() => read.length >= 400);
    await client.close();
    await reading;
    t.same(read, numbers(400));
  }));

test('a reader from the end that loses its node before the first record misses nothing', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders' });
    await producer.send('orders', { value: 'old' });

    const messages = (await cluster.connect()).read('orders', { from: 'end' })[Symbol.asyncIterator]();
    const first = messages.next();

    await cluster.sleep(100);
    cluster.kill(await leaderOf(client, 'orders'));
    await producer.send('orders', { value: 'new' });
    t.equal(String((await first).value.value), 'new');
  }));

test('a read on a slow follower waits for every write acknowledged before it', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });

    const [slow] = cluster.others(await leaderOf(client, 'orders'));

    cluster.machine(slow).disk.latencyMs = () => 200;
    await client.producer().send('orders', { value: 'paid' });
    t.same(await cluster.valuesOn(slow, 'orders'), ['paid']);
  }));

test('a lone survivor restarts and serves what it knew to be committed, marked stale', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    let isStale = false;

    await client.admin.createTopic({ name: 'orders' });
    await client.producer().send('orders', { value: 'paid' });
    await cluster.sleep(500);
    cluster.ids.forEach((id) => cluster.kill(id));
    await cluster.start(2);

    t.same(await cluster.valuesOn(2, 'orders', { onStale: () => (isStale = true) }), ['paid']);
    t.ok(isStale);
    t.match(await client.admin.describeTopic('orders'), {
      stale: true,
      partitions: [{ leader: null, endOffset: 1 }],
    });
    t.same(
      (await client.admin.describeCluster()).problems.map(({ kind }) => kind),
      ['NODE_DOWN', 'NODE_DOWN', 'NO_LEADER', 'NO_LEADER'],
    );
  }));

test('a node that shuts down hands its partitions over first', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', partitions: 6 });
    await cluster.whenHealthy();

    const survivors = [2, 3].map((id) => cluster.machine(id).logger);

    survivors.forEach(({ lines }) => lines.splice(0));
    await cluster.stop(1);
    await cluster.sleep(3000);

    for (const { lines } of survivors) {
      const story = lines.filter(({ level }) => level !== 'debug').map(({ message }) => message);

      t.same([...new Set(story)], ['Leader changed', 'Lost a peer']);
      t.equal(story.at(-1), 'Lost a peer', 'no election was needed after it had gone');
    }
  }));

test('leaders are spread over the nodes, and again after one has been away', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const leaderCounts = async () =>
      (await client.admin.describeCluster()).nodes.map((node) => node.leaderCount).join();

    await client.admin.createTopic({ name: 'orders', partitions: 12 });
    t.equal(await leaderCounts(), '4,4,4');

    cluster.kill(1);
    await cluster.sleep(1000);
    t.equal(await leaderCounts(), '0,6,6');

    await cluster.start(1);
    await cluster.sleep(7000);
    t.equal(await leaderCounts(), '4,4,4');
  }));

test('a follower that was away catches up from disk, past the tail cache, while the load goes on', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders', segmentBytes: 2048 });

    const leader = await leaderOf(client, 'orders');
    const [away, other] = cluster.others(leader);

    cluster.kill(away);

    for (const value of numbers(200)) {
      await producer.send('orders', { value });

      // A restart empties the tail cache.
      if (value === '99') {
        [leader, other].forEach((id) => cluster.kill(id));
        await Promise.all(cluster.ids.map((id) => cluster.start(id)));
      }
    }

    t.same(await cluster.valuesOn(away, 'orders'), numbers(200));
  }));

test('a producer on a node that is cut off is not told that a new partition does not exist', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await cluster.whenHealthy();

    const producer = (await cluster.connect([3])).producer();
    const send = () => producer.send('orders', {}, { partition: 1 });

    cluster.isolate(3);
    await (await cluster.connect([1])).admin.alterTopic({ name: 'orders', partitions: 2 });
    t.match(await send(), { partition: 1, offset: 0 }, 'it asks another node');
  }));

for (const [what, strike] of [
  ['frozen', (cluster, id) => cluster.machine(id).process.clock.pause()],
  ['cut-off', (cluster, id) => cluster.isolate(id)],
] as const) {
  test(`a ${what} leader is replaced, and writes resume, within 3 s`, async (t) => {
    const waits = [];

    for (let seed = 1; seed <= 10; seed += 1) {
      await SimCluster.run({ seed }, async (cluster, client) => {
        const producer = client.producer();

        await client.admin.createTopic({ name: 'orders' });
        await producer.send('orders', { value: 'before' });
        await cluster.sleep(1000 + cluster.random.below(250));
        strike(cluster, await leaderOf(client, 'orders'));
        waits.push(await cluster.until(() => producer.send('orders', { value: 'after' })));
      });
    }

    t.ok(Math.max(...waits) <= 3000, `fake milliseconds: ${waits.join()}`);
  });
}

test('a leader that is frozen for 10 s and thawed deposes no one, and serves nothing stale as current', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await cluster.whenHealthy();

    const frozen = await leaderOf(client, 'orders');
    const direct = await cluster.connect([frozen]);
    const rest = await cluster.connect(cluster.others(frozen));

    cluster.machine(frozen).process.clock.pause();
    await rest.producer().send('orders', { value: 'paid' });
    await cluster.sleep(8000);

    const successor = await leaderOf(rest, 'orders');

    cluster.machine(frozen).process.clock.resume();

    const first = await direct.read('orders', { local: true, stopAtEnd: true }).batches().next();

    t.equal(String(first.value?.messages[0].value), 'paid');
    await cluster.sleep(3000);
    t.equal(await leaderOf(rest, 'orders'), successor);
  }));
