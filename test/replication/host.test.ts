// What many groups on one node share.

import { test } from 'tap';
import { Group } from '../../src/replication/group.js';
import { SimCluster } from '../sim/sim-cluster.js';

test('a resting partition whose leader falls silent has another within 3 s', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', partitions: 1 });
    await cluster.whenHealthy();

    const { leader } = (await client.admin.describeTopic('orders')).partitions[0];
    const others = cluster.ids.filter((id) => id !== leader);
    const groupOn = (id) => cluster.machine(id).process.node.parts.replicas.all()[0].group;

    await cluster.sleep(5000);
    t.ok(cluster.ids.every((id) => groupOn(id).isResting));
    cluster.isolate(leader);
    await cluster.sleep(3000);
    t.ok(others.every((id) => others.includes(groupOn(id).leader)));
  }));

test('a leader whose ticks fall behind keeps its resting partition', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', partitions: 1 });
    await cluster.whenHealthy();
    await cluster.sleep(6000);

    const { group } = cluster.machine(1).process.node.parts.replicas.all()[0];
    const { term, leader } = group;
    const { host } = cluster.machine(leader).process.node.foundations;
    const tick = host.tick.bind(host);
    let calls = 0;

    host.tick = () => ++calls % 3 === 0 && tick();
    await cluster.sleep(25_000);
    t.same([group.term, group.leader], [term, leader]);
  }));

test('writes to many partitions share their flushes, and cause no heartbeats', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();
    const sendToAll = () =>
      Promise.all(
        Array.from({ length: 100 }, (_, partition) =>
          producer.send('orders', { value: 'paid' }, { partition }),
        ),
      );

    await client.admin.createTopic({ name: 'orders', partitions: 100 });
    await cluster.whenHealthy();
    await cluster.sleep(6000);
    await sendToAll();

    const { counts } = cluster.machine(1).disk;
    const syncsBefore = counts.fileSyncs;
    const ticks = t.capture(Group.prototype, 'tick', Reflect.get(Group.prototype, 'tick'));

    for (let round = 0; round < 5; round += 1) {
      await sendToAll();
      await cluster.sleep(200);
    }

    t.ok(counts.fileSyncs - syncsBefore < 50, `${counts.fileSyncs - syncsBefore} fsyncs for 500 writes`);
    t.ok(ticks.calls.length < 300, `${ticks.calls.length} ticks of 300 replicas in a second`);
  }));

test('a leader whose writes queue for a slow disk is not taken for one whose disk hangs', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();
    const elections = () =>
      cluster.ids.map((id) => cluster.machine(id).process.node.foundations.host.electionsWon);

    await client.admin.createTopic({ name: 'orders', partitions: 120 });
    await cluster.whenHealthy();
    await cluster.sleep(6000);

    const before = elections();

    cluster.machine(1).disk.latencyMs = ({ kind, path }) =>
      kind === 'sync' && path.startsWith('partitions/') ? 400 : 0.1;
    await Promise.all(
      Array.from({ length: 120 }, (_, partition) =>
        producer.send('orders', { value: Buffer.alloc(70_000) }, { partition }),
      ),
    );
    t.same(elections(), before);
  }));

test('followers learn of a commit without waiting for a heartbeat', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();
    const endOffsets = () =>
      cluster.ids.map((id) => cluster.machine(id).process.node.parts.replicas.all()[0].group.endOffset);

    await client.admin.createTopic({ name: 'orders', partitions: 1 });

    for (let sent = 1; sent <= 20; sent += 1) {
      await producer.send('orders', { value: 'paid' });
      await cluster.sleep(20);
      t.same(endOffsets(), [sent, sent, sent]);
    }
  }));

test('the votes of many groups share fsyncs', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    let voteSyncs = 0;

    await client.admin.createTopic({ name: 'orders', partitions: 90 });
    await cluster.whenHealthy();
    await cluster.sleep(1000);
    cluster.machine(2).disk.onOperation = ({ kind, path }) =>
      (voteSyncs += Number(kind === 'sync' && path === 'votes.a'));
    cluster.kill(1);
    await cluster.until(async () => (await client.admin.describeCluster()).problems.length === 1);
    t.ok(voteSyncs > 0 && voteSyncs < 10, `${voteSyncs} fsyncs for 30 elections`);
  }));

test('a replica whose fsync fails stops and is reported, and its partition and its neighbours go on', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders', partitions: 3 });
    await cluster.whenHealthy();

    const { leader } = (await client.admin.describeTopic('orders')).partitions[0];

    cluster
      .machine(leader)
      .disk.failWhen(({ kind, path }) => kind === 'sync' && path.startsWith('partitions/1-0/'));

    for (const partition of [0, 1, 2]) {
      t.equal((await producer.send('orders', { value: 'paid' }, { partition })).offset, 0);
    }

    // The segment is fsynced when the journal is drained.
    await cluster.until(async () => !(await client.admin.describeCluster()).healthy);
    t.match((await client.admin.describeCluster()).problems, [
      { kind: 'REPLICA_FAILED', node: leader, topic: 'orders', partition: 0, message: /EIO/ },
    ]);

    cluster.machine(leader).disk.stopFailing();
    await cluster.whenHealthy();
    t.same(await cluster.valuesOn(leader, 'orders'), ['paid', 'paid', 'paid'], 'and it is repaired unaided');
  }));
