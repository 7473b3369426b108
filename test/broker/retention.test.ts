// Aging and size limits, as readers and disks see them.

import { test } from 'tap';
import { leaderOf, numbers, SimCluster } from '../sim/sim-cluster.js';

function isOnDisk(cluster, id, text) {
  return cluster.segmentsOn(id).some((path) => cluster.machine(id).disk.bytesOf(path).includes(text));
}

async function offsetsOf(client) {
  const [{ startOffset, endOffset }] = (await client.admin.describeTopic('orders')).partitions;

  return [startOffset, endOffset];
}

test('an idle topic expires on time through a restart, and leaves every disk within 10 s', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', retentionMs: 60_000 });
    await client.producer().send('orders', { value: 'paid-17', timestamp: Date.UTC(2100, 0) });

    const dueMs = cluster.clock.monotonicMs() + 60_000;

    await cluster.sleep(40_000);
    cluster.ids.forEach((id) => cluster.kill(id));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await cluster.sleep(dueMs - 100 - cluster.clock.monotonicMs());
    t.same(await cluster.valuesOn(1, 'orders'), ['paid-17']);

    await cluster.sleep(100);
    t.same(await cluster.valuesOn(2, 'orders'), [], "hidden at once, whatever the producer's timestamp says");
    t.same(await offsetsOf(client), [1, 1]);
    await t.resolves(
      cluster.until(() => cluster.ids.every((id) => !isOnDisk(cluster, id, 'paid-17')), 10_000),
    );
    t.equal(
      (await client.producer().send('orders', { value: 'next' })).offset,
      1,
      'offsets are never renumbered',
    );
  }));

test('replicas that rest before their segment is closed still remove it within 10 s, whatever their turn', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders', partitions: 4, retentionMs: 5000 });
    await Promise.all(
      [0, 1, 2, 3].map((partition) => producer.send('orders', { value: 'paid-17' }, { partition })),
    );
    await cluster.sleep(5000);
    await t.resolves(
      cluster.until(() => cluster.ids.every((id) => !isOnDisk(cluster, id, 'paid-17')), 10_000),
    );
  }));

test('expired records are hidden inside a segment that is still there', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders', retentionMs: 10_000 });
    await producer.send('orders', { value: 'older' });
    await cluster.sleep(3000);
    await producer.send('orders', { value: 'newer' });
    await cluster.sleep(8000);

    t.ok(isOnDisk(cluster, 1, 'older'));
    t.same(await cluster.valuesOn(1, 'orders'), ['newer']);
    t.same(await cluster.valuesOn(1, 'orders', { from: new Date(0) }), ['newer']);
    t.same(await cluster.valuesOn(1, 'orders', { from: (await offsetsOf(client))[0] }), ['newer']);
    await t.rejects(cluster.valuesOn(1, 'orders', { from: 0 }), {
      reason: 'OFFSET_OUT_OF_RANGE',
      validRange: { startOffset: 1, endOffset: 2 },
    });
  }));

test('a reader that retention overtakes gets an error with the valid range', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders', retentionMs: 5000 });
    await producer.sendBatch('orders', Array(10).fill({ value: Buffer.alloc(400_000) }));

    async function readSlowly() {
      for await (const _ of client.read('orders').batches()) {
        await cluster.sleep(4000);
      }
    }

    await t.rejects(readSlowly(), {
      reason: 'OFFSET_OUT_OF_RANGE',
      validRange: { startOffset: 10, endOffset: 10 },
    });
  }));

test('a size limit keeps at least that much and not much more, on every replica', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders', retentionBytes: 20_000, retentionMs: null });

    for (const value of numbers(200)) {
      await producer.send('orders', { value, key: Buffer.alloc(400) });
    }

    await cluster.sleep(2000);

    for (const id of cluster.ids) {
      const bytes = cluster
        .segmentsOn(id)
        .reduce((sum, path) => sum + cluster.machine(id).disk.bytesOf(path).length, 0);
      const values = await cluster.valuesOn(id, 'orders');

      t.ok(bytes >= 20_000 && bytes <= 25_000, `${bytes} bytes`);
      t.same(values, numbers(values.length, 200 - values.length));
    }
  }));

test('a follower behind the start of the log gets the checkpoint, and with it the producers', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders', retentionMs: 8000 });

    const leader = await leaderOf(client, 'orders');
    const [away, other] = cluster.others(leader);

    cluster.kill(away);
    await producer.send('orders', { value: 'gone' });
    await cluster.sleep(12_000);
    await cluster.start(away);
    await cluster.whenHealthy();
    t.ok(cluster.machine(away).logger.messagesAt('info').includes("Installing the leader's snapshot"));

    cluster.kill(other);
    t.equal((await producer.send('orders', { value: 'kept' })).offset, 1);
    cluster.kill(away);
    await cluster.start(away);
    t.same(await cluster.valuesOn(away, 'orders'), ['kept']);
  }));

test('a node that was away while retention was lengthened removes nothing on its old setting', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', retentionMs: 10_000 });
    await client.producer().send('orders', { value: 'paid' });
    await cluster.sleep(1000);
    cluster.kill(3);
    await client.admin.alterTopic({ name: 'orders', retentionMs: null });
    await cluster.sleep(20_000);
    cluster.isolate(3);
    await cluster.start(3);
    await cluster.sleep(10_000);
    cluster.network.heal();
    await cluster.whenHealthy();
    t.same(await cluster.valuesOn(3, 'orders'), ['paid']);
  }));

test('append times do not go back with a jump of the wall clock, and a read can start at a time', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();
    const times = [];

    await client.admin.createTopic({ name: 'orders' });

    const leader = await leaderOf(client, 'orders');

    for (const jumpMs of [0, -3_600_000, 7_200_000]) {
      cluster.clock.jumpWall(jumpMs);
      await cluster.sleep(1000);
      await producer.send('orders', { value: String(jumpMs) });
    }

    for await (const { appendTime } of client.read('orders', { stopAtEnd: true })) {
      times.push(appendTime.getTime());
    }

    t.ok(times[0] < times[1] && times[1] < times[2]);
    t.same(await cluster.valuesOn(2, 'orders', { from: new Date(times[1] + 1) }), ['7200000']);
    t.equal(await leaderOf(client, 'orders'), leader);
  }));

test('a reader that waits on a follower through a slow snapshot install is told what it missed', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', retentionMs: 2000 });
    await cluster.whenHealthy();

    const leader = await leaderOf(client, 'orders');
    const [follower] = cluster.others(leader);
    const reader = (await cluster.connect([follower])).read('orders', { from: 0, local: true });
    const ended = t.rejects(reader.batches().next(), { reason: 'OFFSET_OUT_OF_RANGE' });

    await cluster.sleep(100);
    cluster.isolate(follower);
    await (await cluster.connect([leader])).producer().send('orders', { value: 'gone' });
    await cluster.sleep(8000);

    // The install would otherwise wait for the journal, and not begin.
    await cluster.until(
      () =>
        !cluster
          .machine(follower)
          .disk.paths()
          .some((path) => path.startsWith('journal/')),
    );
    cluster.machine(follower).disk.holdSyncs((path) => path.startsWith('partitions'));
    cluster.network.heal();
    await ended;
  }));
