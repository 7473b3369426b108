// What Kafka's consumers read, and where they begin.

import { test } from 'tap';
import { KIB } from '../../src/base/units.js';
import { epochOf } from '../../src/kafka/leader-epoch.js';
import { groupOn } from '../broker/stories.js';
import { SimCluster, watch } from '../sim/sim-cluster.js';
import { batchesIn } from './batches.js';
import { atLeader, Kafka, withOrders } from './stories.js';

test('a fetch returns its first batch whatever the limit, and is bounded in all', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client, { partitions: 3 });
    const producer = client.producer();
    const counts = async (maxBytes, partitionBytes) => {
      const partitions = [0, 1, 2].map((index) => ({ index, fetchOffset: 0, maxBytes: partitionBytes }));
      const { topics } = await kafka.call(
        'Fetch',
        { maxBytes, minBytes: 1, topics: [{ name: 'orders', partitions }] },
        { version: 12 },
      );

      return topics[0].partitions.map(({ records }) => batchesIn(records).length);
    };

    for (const partition of [1, 2, 1, 2, 1, 2]) {
      await producer.send('orders', { value: Buffer.alloc(10 * KIB) }, { partition });
    }

    t.same(await counts(1, 1), [0, 1, 0]);
    t.same(await counts(100 * KIB, 25 * KIB), [0, 2, 2]);
    t.same(await counts(45 * KIB, 100 * KIB), [0, 3, 1]);
  }));

test('a fetch at the end has empty records, and one past it is out of range', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);

    await kafka.produce(['a', 'b']);

    for (const version of [4, 12]) {
      t.match(await kafka.fetch(2, { version }), {
        error: 'NONE',
        records: Buffer.alloc(0),
        highWatermark: 2,
        lastStableOffset: 2,
      });
    }

    t.equal((await kafka.fetch(3)).error, 'OFFSET_OUT_OF_RANGE');
    t.equal((await kafka.fetch(-1)).error, 'OFFSET_OUT_OF_RANGE');
    t.equal(
      (await new Kafka(cluster, cluster.others(kafka.nodeId)[0]).fetch()).error,
      'NOT_LEADER_OR_FOLLOWER',
    );
  }));

test('a long poll waits for as many bytes as it asks for, or for its time', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const producer = client.producer();
    const fetching = kafka.fetch(0, { minBytes: KIB, maxWaitMs: 10_000 });
    const answer = watch(fetching);

    await producer.send('orders', { value: 'small' });
    await cluster.sleep(2000);
    t.notOk(answer.isSettled);
    await producer.send('orders', { value: 'x'.repeat(KIB) });
    t.ok((await cluster.until(() => answer.isSettled)) <= 50);
    t.equal((await fetching).values.length, 2);

    const startMs = cluster.clock.monotonicMs();

    t.same((await kafka.fetch(2, { maxWaitMs: 700 })).values, []);
    t.equal(Math.floor((cluster.clock.monotonicMs() - startMs) / 100), 7);
    t.ok(cluster.machine(kafka.nodeId).process.node.core.readBudget.isIdle);
  }));

test('a seek by time goes by the timestamps inside batches, and trusts no batch about its greatest', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client, { segmentBytes: KIB });
    const at = (...times) => times.map((timestamp) => ({ value: Buffer.alloc(400 * KIB), timestamp }));
    const found = async (time) => {
      const { offset, timestamp } = await kafka.offsetAt(time);

      return [offset, timestamp];
    };

    await kafka.produce(at(100, 300, 200), { compression: 'zstd', maxTimestamp: 100 });
    await kafka.produce(at(150, 250), { maxTimestamp: 9000 });
    await client.producer().sendBatch('orders', at(50, 500, 400));
    t.same(await Promise.all([0, 101, 300, 301, 501].map(found)), [
      [0, 100],
      [1, 300],
      [1, 300],
      [6, 500],
      [-1, -1],
    ]);
    t.same(await Promise.all([-1, -2, -3].map(found)), [
      [8, -1],
      [0, -1],
      [6, 500],
    ]);

    await kafka.produce(at(450, 600));
    await kafka.ask('DeleteRecords', { offset: 7 });
    t.same(await Promise.all([0, 401, 501, -3].map(found)), [
      [7, 400],
      [8, 450],
      [9, 600],
      [9, 600],
    ]);
  }));

test("epochs rise with each leader, and Raft's own entries move no epoch's end", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const first = await withOrders(cluster, client);

    await first.produce(['a', 'b']);
    cluster.kill(first.nodeId);

    const kafka = await atLeader(cluster, client);
    const endOf = (leaderEpoch) => kafka.ask('OffsetForLeaderEpoch', { leaderEpoch });
    const [{ leaderEpoch: old }] = batchesIn((await kafka.fetch()).records);
    const { topics } = await kafka.call('Metadata', { topics: [{ name: 'orders' }] });
    const { leaderEpoch: now, leaderId, isrNodes, offlineReplicas } = topics[0].partitions[0];

    t.ok(now > old);
    t.same([leaderId, isrNodes.length, offlineReplicas], [kafka.nodeId, 2, [first.nodeId]]);
    t.match(await endOf(old), { leaderEpoch: old, endOffset: 2 });
    await kafka.produce(['c']);
    t.match(
      [await endOf(old), await endOf(now), await endOf(now + 1)],
      [{ endOffset: 2 }, { endOffset: 3 }, { endOffset: -1 }],
    );
    t.same(
      batchesIn((await kafka.fetch()).records).map(({ leaderEpoch }) => leaderEpoch),
      [old, now],
    );
    t.equal((await kafka.fetch(0, { partition: { currentLeaderEpoch: old } })).error, 'FENCED_LEADER_EPOCH');
    t.equal(
      (await kafka.fetch(0, { partition: { currentLeaderEpoch: now + 1 } })).error,
      'UNKNOWN_LEADER_EPOCH',
    );
  }));

test('after an accepted loss the epoch still fits, and a consumer learns where its records were cut', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const first = await withOrders(cluster, client, { replicas: 1 });

    await first.produce(['a', 'b']);

    const [{ leaderEpoch }] = batchesIn((await first.fetch()).records);

    cluster.wipe(first.nodeId);
    await cluster.start(first.nodeId);
    await cluster.until(() => groupOn(cluster, first.nodeId)?.standing === 'incomplete');
    await client.admin.acceptLoss('orders', 0);

    const kafka = await atLeader(cluster, client);

    await kafka.produce(['c', 'd', 'e']);
    t.ok(batchesIn((await kafka.fetch()).records)[0].leaderEpoch > leaderEpoch);
    t.equal((await kafka.ask('OffsetForLeaderEpoch', { leaderEpoch })).endOffset, 0);
    t.equal(epochOf(Number.MAX_SAFE_INTEGER), 2 ** 31 - 1);
  }));

test('a node names the leaders of partitions that it has no replica of', (t) =>
  SimCluster.run({ nodes: 5 }, async (cluster, client) => {
    const first = await withOrders(cluster, client);
    const { replicas } = (await client.admin.describeTopic('orders')).partitions[0];

    cluster.kill(first.nodeId);

    const { nodeId } = await atLeader(cluster, client);
    const stranger = new Kafka(
      cluster,
      cluster.ids.find((id) => !replicas.includes(id)),
    );
    const { brokers, topics } = await stranger.call('Metadata', { topics: null });

    t.equal(topics[0].partitions[0].leaderId, nodeId);
    t.same(
      brokers.map((broker) => broker.nodeId),
      cluster.others(first.nodeId),
    );
  }));

test('deleted records are gone for every reader, through restarts, and then from the disks', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const first = await withOrders(cluster, client);

    await first.produce(['gone-a', 'gone-b']);
    await first.produce(['c', 'd']);
    t.equal((await first.ask('DeleteRecords', { offset: 5 })).error, 'OFFSET_OUT_OF_RANGE');
    t.match(await first.ask('DeleteRecords', { offset: 3 }), { error: 'NONE', lowWatermark: 3 });
    await cluster.sleep(6000);
    cluster.ids.forEach((id) => cluster.powerLoss(id));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await cluster.whenHealthy();

    const kafka = await atLeader(cluster, client);

    t.same(await cluster.valuesOn(cluster.others(kafka.nodeId)[0], 'orders'), ['d']);
    t.match(
      [await kafka.fetch(2), await kafka.offsetAt(-2)],
      [{ error: 'OFFSET_OUT_OF_RANGE' }, { offset: 3 }],
    );

    await kafka.ask('DeleteRecords', { offset: -1 });
    await cluster.sleep(10_000);
    t.same(
      cluster.ids
        .map((id) => cluster.machine(id).disk)
        .flatMap((disk) => disk.paths().filter((path) => disk.bytesOf(path).includes('gone-a'))),
      [],
    );
    t.match(await kafka.produce(['e']), { baseOffset: 4, logStartOffset: 4 });
  }));

test('expired records are out of range', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client, { retentionMs: 2000 });

    await kafka.produce(['old']);
    await cluster.sleep(2100);
    await kafka.produce(['new']);
    t.match(
      [await kafka.fetch(0), await kafka.offsetAt(-2)],
      [{ error: 'OFFSET_OUT_OF_RANGE' }, { offset: 1 }],
    );
  }));

test('a fetch by id does not reach a later topic of the same name', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const idOf = async () =>
      (await kafka.call('Metadata', { topics: [{ name: 'orders' }] })).topics[0].topicId;
    const former = await idOf();

    await client.admin.deleteTopic('orders');
    await withOrders(cluster, client);
    await kafka.produce(['new']);

    const ids = [former, await idOf()];
    const { topics } = await kafka.call('Fetch', {
      topics: ids.map((topicId) => ({ topicId, partitions: [{}] })),
    });

    t.same(
      topics.map(({ topicId, partitions: [{ errorCode, highWatermark }] }) => [
        topicId,
        errorCode,
        highWatermark,
      ]),
      [
        [ids[0], 100, -1],
        [ids[1], 0, 1],
      ],
    );
  }));
