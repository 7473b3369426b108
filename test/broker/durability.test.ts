// What an acknowledgement waits for, seen by holding the fake disks' fsyncs.

import { test } from 'tap';
import { leaderOf, SimCluster, watch } from '../sim/sim-cluster.js';

const holdsRecords = (path) => /^(partitions\/.*\.log|journal\/\w+)$/.test(path);

function holdSyncs(cluster, ids) {
  ids.forEach((id) => cluster.machine(id).disk.holdSyncs(holdsRecords));
}

function durableCopies(cluster, text) {
  return cluster.ids.filter((id) =>
    [...cluster.segmentsOn(id), ...cluster.journalsOn(id)].some((path) =>
      cluster.machine(id).disk.durableBytesOf(path)?.includes(text),
    ),
  ).length;
}

for (const [nodes, acks] of [
  [1, 1],
  [1, -1],
  [3, 1],
  [3, -1],
]) {
  test(`no reply precedes its fsync, with ${nodes} replicas at acks=${acks}`, (t) =>
    SimCluster.run({ nodes }, async (cluster, client) => {
      await client.admin.createTopic({ name: 'orders' });
      await cluster.whenHealthy();
      holdSyncs(cluster, cluster.ids);

      const sent = watch(client.producer({ acks }).send('orders', { value: 'paid-17' }));

      await cluster.sleep(2000);
      t.notOk(sent.isSettled);
      t.equal(
        cluster.machine(await leaderOf(client, 'orders')).disk.heldSyncCount,
        1,
        'it waits on an fsync',
      );

      cluster.ids.forEach((id) => cluster.machine(id).disk.releaseSyncs());
      t.ok((await sent.promise).durability.flushed);
    }));
}

for (const [level, settings, acks, copies] of [
  ['leader', {}, 1, 1],
  ['majority', {}, -1, 2],
  ['all', { syncReplication: true }, -1, 3],
] as const) {
  test(`a reply at the level "${level}" comes with fsync number ${copies}, and no sooner`, (t) =>
    SimCluster.run({}, async (cluster, client) => {
      await client.admin.createTopic({ name: 'orders', ...settings });
      await cluster.whenHealthy();

      const leader = await leaderOf(client, 'orders');

      holdSyncs(cluster, cluster.ids);

      const sent = watch(client.producer({ acks }).send('orders', { value: 'paid-17' }));

      for (const [released, id] of [leader, ...cluster.others(leader)].entries()) {
        cluster.machine(id).disk.releaseSyncs();
        await cluster.sleep(300);
        t.equal(sent.isSettled, released + 1 >= copies);
      }

      t.same((await sent.promise).durability, { holders: level, flushed: true });
    }));
}

test('under load on uneven disks, each reply finds its record durable on a majority', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();
    const early = [];

    await client.admin.createTopic({ name: 'orders', segmentBytes: 4096 });
    cluster.machines.forEach(({ disk }) => (disk.latencyMs = () => cluster.random.below(80) / 10));

    await Promise.all(
      Array.from({ length: 300 }, async (_, number) => {
        await cluster.sleep(number * 2);
        await producer.send('orders', { value: `<${number}>` });

        if (durableCopies(cluster, `<${number}>`) < 2) {
          early.push(number);
        }
      }),
    );
    t.same(early, []);
  }));

test('what was acknowledged with fsync survives a power cut on every node', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await client.producer().send('orders', { value: 'paid' });
    cluster.ids.forEach((id) => cluster.powerLoss(id));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));

    for (const id of cluster.ids) {
      t.same(await cluster.valuesOn(id, 'orders'), ['paid']);
    }
  }));

test('without synchronous flush the reply waits for no fsync, and one follows in the background', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders', syncFlush: false });
    await cluster.whenHealthy();
    t.same((await producer.send('orders', { value: 'paid-17' })).durability, {
      holders: 'majority',
      flushed: false,
    });
    t.equal(durableCopies(cluster, 'paid-17'), 0);

    await cluster.sleep(120);
    t.equal(durableCopies(cluster, 'paid-17'), 3);

    await client.admin.alterTopic({ name: 'orders', syncFlush: true });
    t.ok(
      (await producer.send('orders', { value: 'paid-18' })).durability.flushed,
      'an alter takes effect at once',
    );
    t.ok(durableCopies(cluster, 'paid-18') >= 2);
  }));

test('a consumer never sees a record that is not committed', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await cluster.whenHealthy();

    const leader = await leaderOf(client, 'orders');

    holdSyncs(cluster, cluster.others(leader));
    await client.producer({ acks: 1 }).send('orders', { value: 'paid' });
    t.same(await cluster.valuesOn(leader, 'orders'), []);

    cluster.ids.forEach((id) => cluster.machine(id).disk.releaseSyncs());
    await cluster.sleep(10);
    t.same(await cluster.valuesOn(leader, 'orders'), ['paid']);
  }));

test('a write to all replicas whose replica dies meanwhile fails as unknown, and names it', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', syncReplication: true });
    await cluster.whenHealthy();

    const [slow] = cluster.others(await leaderOf(client, 'orders'));

    holdSyncs(cluster, [slow]);

    const sent = watch(client.producer().send('orders', { value: 'paid' }));

    await cluster.sleep(100);
    cluster.kill(slow);
    await t.rejects(sent.promise, {
      reason: 'REPLICA_DOWN',
      outcome: 'unknown',
      message: RegExp(`node ${slow}`),
    });
  }));

test('a replica that is cut off is known to be down within 3 s', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', syncReplication: true });

    const leader = await leaderOf(client, 'orders');

    cluster.isolate(cluster.others(leader)[0]);
    await cluster.sleep(3000);
    await t.rejects((await cluster.connect([leader])).producer().send('orders', { value: 'x' }), {
      reason: 'REPLICA_DOWN',
      outcome: 'not-written',
    });
  }));
