// The life of topics in a cluster.

import { test } from 'tap';
import { numbers, SimCluster } from '../sim/sim-cluster.js';

async function restartAll(cluster) {
  cluster.ids.forEach((id) => cluster.kill(id));
  await Promise.all(cluster.ids.map((id) => cluster.start(id)));
  await cluster.whenHealthy();
}

test('a new topic has the defaults, and takes a write at once on any node', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    t.match(await client.admin.createTopic({ name: 'shop/orders' }), {
      name: 'shop.orders',
      application: 'default',
      partitionCount: 1,
      replicas: 3,
      retentionMs: 72 * 3_600_000,
      retentionBytes: null,
      maxMessageBytes: 1024 * 1024,
      syncReplication: false,
      syncFlush: true,
    });

    for (const id of cluster.ids) {
      const producer = (await cluster.connect([id], { onlyThese: true })).producer();

      t.equal((await producer.send('shop/orders', { value: 'x' })).offset, id - 1);
    }
  }));

test('bad settings are refused with their cause, and store nothing', (t) =>
  SimCluster.run({}, async (_, { admin }) => {
    for (const [settings, reason, message] of [
      [{ name: 'a b' }, 'INVALID_NAME', /contains " "/],
      [{ replicas: 4 }, 'NOT_ENOUGH_NODES', /has 3 nodes/],
      [{ partitions: 0 }, 'INVALID_SETTING', /from 1 to 1024/],
      [{ partitions: 1.5 }, 'INVALID_SETTING', /whole number/],
      [{ retentionMs: 999 }, 'INVALID_SETTING', /at least 1s/],
      [{ maxMessageBytes: 1023 }, 'INVALID_SETTING', /from 1KiB to 8MiB/],
      [{ maxMessageBytes: 8 * 1024 * 1024 + 1 }, 'INVALID_SETTING', /from 1KiB to 8MiB/],
      [{ description: 'é'.repeat(513) }, 'INVALID_SETTING', /1024 bytes/],
      [{ retention: 5000 }, 'INVALID_SETTING', /retentionMs/],
    ] as const) {
      await t.rejects(admin.createTopic({ name: 'orders', ...settings }), {
        reason,
        message,
        outcome: 'not-written',
      });
    }

    t.same(await admin.listTopics(), []);
    await admin.createTopic({ name: 'orders', partitions: 2 });
    await t.rejects(admin.createTopic({ name: 'orders' }), { reason: 'TOPIC_EXISTS' });
    await t.rejects(admin.alterTopic({ name: 'orders', partitions: 1 }), { message: /can only get more/ });
    t.match(await admin.createTopic({ name: 'orders', ifNotExists: true }), {
      created: false,
      partitionCount: 2,
    });
  }));

test('producers and readers that are running pick up added partitions', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();
    const seen = new Set();

    await client.admin.createTopic({ name: 'orders' });
    await producer.send('orders', { value: 'first' });

    const reading = (async () => {
      for await (const { partition } of client.read('orders')) {
        seen.add(partition);
      }
    })();

    await client.admin.alterTopic({ name: 'orders', partitions: 4 });

    for (const key of numbers(40)) {
      await producer.send('orders', { key });
    }

    await cluster.until(() => seen.size === 4);
    await Promise.all([
      t.rejects(reading, { reason: 'TOPIC_NOT_FOUND' }),
      client.admin.deleteTopic('orders'),
    ]);
  }));

test('the message size limit holds to the byte, and follows an alter either way', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();
    const send = (bytes) =>
      producer.send('orders', { key: 'k', value: Buffer.alloc(bytes - 4), headers: { h: 'v' }, tags: ['t'] });

    await client.admin.createTopic({ name: 'orders', maxMessageBytes: 1024 });
    await send(1024);
    await t.rejects(send(1025), { reason: 'RECORD_TOO_LARGE', outcome: 'not-written' });
    await client.admin.alterTopic({ name: 'orders', maxMessageBytes: 8 * 1024 * 1024 });
    await send(8 * 1024 * 1024);
    await client.admin.alterTopic({ name: 'orders', maxMessageBytes: 2048 });
    await t.rejects(send(2049), { reason: 'RECORD_TOO_LARGE', outcome: 'not-written' });
    t.equal((await send(10)).offset, 2);
    t.same(
      (await cluster.valuesOn(2, 'orders')).map((value) => value.length + 4),
      [1024, 8 * 1024 * 1024, 10],
    );
  }));

test('create, delete, create again and restart keeps the new data only', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders' });
    await producer.send('orders', { value: 'old' });
    await client.admin.deleteTopic('orders');

    const { id } = await client.admin.createTopic({ name: 'orders' });

    t.equal((await producer.send('orders', { value: 'new' })).offset, 0);
    await restartAll(cluster);

    for (const node of cluster.ids) {
      t.same(await cluster.valuesOn(node, 'orders'), ['new']);
      t.same(cluster.segmentsOn(node), [`partitions/${id}-0/0000000000000001.log`]);
    }
  }));

test('when two deletes race a create, the topic is whole or gone', async (t) => {
  const outcomes = new Set<string>();

  for (let seed = 1; seed <= 12; seed += 1) {
    await SimCluster.run({ seed }, async (cluster, client) => {
      const [first, second, third] = await Promise.all(cluster.ids.map((id) => cluster.connect([id])));
      const soon = (action) => cluster.sleep(cluster.random.below(10)).then(action);

      await client.admin.createTopic({ name: 'orders', partitions: 2 });
      await Promise.allSettled([
        soon(() => first.admin.deleteTopic('orders')),
        soon(() => second.admin.deleteTopic('orders')),
        soon(() => third.admin.createTopic({ name: 'orders', partitions: 2 })),
      ]);
      await cluster.whenHealthy();
      await cluster.sleep(100);

      const segments = cluster.ids.map((id) => cluster.segmentsOn(id).length);

      outcomes.add(`${(await client.admin.listTopics()).length} topics, segments ${segments.join()}`);
    });
  }

  t.same([...outcomes].sort(), ['0 topics, segments 0,0,0', '1 topics, segments 2,2,2']);
});

test('a create whose metadata leader dies in the middle succeeds, once', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const { metadataLeader } = await client.admin.describeCluster();

    cluster.machine(metadataLeader).disk.holdSyncs();

    const created = client.admin.createTopic({ name: 'orders' });

    await cluster.sleep(50);
    cluster.kill(metadataLeader);
    t.match(await created, { id: 1, created: true });
  }));

test('a folder that no topic claims is reported and left alone, and a half-made one is removed', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster) => {
    const { disk, logger } = cluster.machine(1);

    await disk.forProcess().makeDirectory('partitions/99-0');
    await disk.forProcess().create('partitions/99-0/notes.txt');
    await disk.forProcess().makeDirectory('partitions/98-0.tmp');
    await disk.forProcess().create('partitions/98-0.tmp/0000000000000001.log');
    await restartAll(cluster);
    await cluster.machine(1).process.node.joined;
    t.match(
      logger.lines.filter(({ level }) => level === 'warn'),
      [{ fields: { path: 'partitions/99-0' } }],
    );
    t.ok(disk.paths().includes('partitions/99-0/notes.txt'));
    t.notOk(disk.paths().some((path) => path.includes('98-0')));
  }));

test('a data directory is refused to another node, or another set of founders', (t) =>
  SimCluster.run({}, async (cluster) => {
    cluster.kill(1);
    await t.rejects(cluster.start(1, { nodeId: 2 }), { message: /belongs to node 1, not node 2/ });
    await t.rejects(cluster.start(1, { founders: new Map([[1, 'node1:7402']]) }), {
      message: /founded by nodes 1, 2, 3/,
    });
  }));

test('a node of another cluster is turned away', async (t) => {
  let foreignIdentity;

  await SimCluster.run({ seed: 7 }, async (cluster) => {
    await cluster.sleep(100);
    foreignIdentity = cluster.machine(3).disk.bytesOf('identity');
  });

  await SimCluster.run({}, async (cluster, client) => {
    await cluster.sleep(100);
    cluster.kill(3);
    cluster.machine(3).disk.damage('identity', () => foreignIdentity);
    await cluster.start(3);
    await cluster.sleep(3000);
    t.match(
      cluster.machine(3).logger.lines.find(({ level }) => level === 'error'),
      { fields: { reason: /belongs to cluster/ } },
    );
    t.match((await client.admin.describeCluster()).problems, [{ kind: 'NODE_DOWN', node: 3 }]);
  });
});

test('a node that is cut off does not deny a partition that was added meanwhile', (t) =>
  SimCluster.run({}, async (cluster) => {
    const { admin } = await cluster.connect([1, 2], { onlyThese: true });

    await admin.createTopic({ name: 'orders' });
    await cluster.whenHealthy();
    cluster.isolate(3);
    await admin.alterTopic({ name: 'orders', partitions: 2 });

    for (const call of ['publish', 'fetch']) {
      await t.rejects(cluster.call(3, call, { topic: 'orders', partition: 1, records: [Buffer.alloc(0)] }), {
        reason: 'NO_LEADER',
        message: /knows no partition 1/,
      });
    }
  }));
