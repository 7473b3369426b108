// Trouble in one place, or for a long time, that must not spread or grow.

import { create, toBinary } from '@bufbuild/protobuf';
import { test } from 'tap';
import { RawPublishRequestSchema } from '../../src/gen/towpath/internal/v1/raw_pb.js';
import { DeleteTopicRequestSchema } from '../../src/gen/towpath/v1/admin_pb.js';
import { RecordSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { MAX_PRODUCERS } from '../../src/partition/producer-table.js';
import { methods } from '../../src/protocol/methods.js';
import { checkRequestBounds } from '../../src/protocol/request-bounds.js';
import { leaderOf, numbers, SimCluster, watch } from '../sim/sim-cluster.js';

const MIB = 1024 * 1024;

function publish(cluster, id, topic, value, { timeoutMs, ...fields } = {}) {
  const record = toBinary(RecordSchema, create(RecordSchema, { value: Buffer.from(value) }));

  return cluster.call(
    id,
    'publish',
    create(RawPublishRequestSchema, { topic, records: [record], ...fields }),
    timeoutMs,
  );
}

test('random nodes are killed again and again, right after a topic is created', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    for (const round of numbers(20)) {
      const victims = cluster.ids.filter(() => cluster.random.below(2) === 0);

      await client.admin.createTopic({ name: `t${round}` });
      await producer.send(`t${round}`, { value: round });
      victims.forEach((id) => cluster.powerLoss(id));
      await Promise.all(victims.map((id) => cluster.start(id)));
    }

    for (const id of cluster.ids) {
      const values = await Promise.all(numbers(20).map((round) => cluster.valuesOn(id, `t${round}`)));

      t.same(values.flat(), numbers(20));
    }
  }));

test('when disks are slow for minutes, producers slow down and all recovers unaided', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer({ bufferBytes: 4096, timeoutMs: 600_000 });
    const setSyncMs = (syncMs) =>
      cluster.machines.forEach(
        ({ disk }) => (disk.latencyMs = ({ kind }) => (kind === 'sync' ? syncMs : 0.1)),
      );

    await client.admin.createTopic({ name: 'orders' });

    const leader = await leaderOf(client, 'orders');

    setSyncMs(4000);

    const sends = numbers(500).map((value) =>
      watch(producer.send('orders', { value, key: Buffer.alloc(1000) })),
    );

    await cluster.sleep(120_000);

    const done = sends.filter(({ isSettled }) => isSettled).length;
    const writtenBytes = cluster.machine(leader).disk.bytesOf(cluster.segmentsOn(leader)[0]).length;

    t.ok(done > 20 && done < 500, `${done} were acknowledged`);
    t.ok(writtenBytes < (done + 10) * 1100, 'the broker holds no more than the buffer beyond that');
    t.equal(await leaderOf(client, 'orders'), leader);

    setSyncMs(1);
    await Promise.all(sends.map(({ promise }) => promise));
    t.same(await cluster.valuesOn(leader, 'orders'), numbers(500));
  }));

test('a producer that was forgotten while it idled carries on, with no duplicate', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders' });
    await producer.send('orders', { value: 'first' });
    await Promise.all(
      Array.from({ length: MAX_PRODUCERS }, () => client.producer().send('orders', { value: '' })),
    );
    await producer.send('orders', { value: 'second' });
    t.same((await cluster.valuesOn(1, 'orders')).filter(Boolean), ['first', 'second']);
  }));

test("what a former leader still holds does not stop the node's other partitions", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'pairs', partitions: 36, replicas: 2, syncFlush: false });
    await client.admin.createTopic({ name: 'orders', partitions: 3 });
    await cluster.whenHealthy();

    const { partitions } = await client.admin.describeTopic('pairs');
    const stranded = partitions.filter(({ replicas }) => replicas.join() === '1,2');
    const value = Buffer.alloc(MIB - 100);

    cluster.isolate(2);

    for (const { id: partition } of stranded) {
      for (let count = 0; count < 130 / stranded.length; count += 1) {
        await publish(cluster, 1, 'pairs', value, { partition, acks: 1, timeoutMs: 20 }).catch(() => {});
      }
    }

    await cluster.sleep(5000);

    for (const partition of [0, 1, 2]) {
      await t.resolves(publish(cluster, 1, 'orders', 'paid', { partition, timeoutMs: 1000 }));
    }
  }));

test("a partition that is down takes only its share of a node's budget, and a call that ends frees that", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'down', replicas: 1 });
    await client.admin.createTopic({ name: 'orders' });

    const down = await leaderOf(client, 'down');
    const [via] = cluster.others(down);
    const failures = [];

    cluster.kill(down);
    await cluster.sleep(1000);

    for (let count = 0; count < 140; count += 1) {
      failures.push(
        publish(cluster, via, 'down', Buffer.alloc(MIB - 100), { timeoutMs: 5000 }).catch((error) => error),
      );
      await cluster.sleep(2);
    }

    await t.resolves(publish(cluster, via, 'orders', 'paid'));
    t.same(
      [...new Set((await Promise.all(failures)).map(({ reason, outcome }) => `${reason} ${outcome}`))],
      ['TIMED_OUT not-written', 'BUSY not-written'],
    );
    await cluster.start(down);
    t.same(await cluster.valuesOn(down, 'down'), []);
  }));

test("one thin client's short deadline does not fail another's write in a failover", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'other' });
    await client.admin.createTopic({ name: 'orders' });
    await cluster.whenHealthy();

    const leader = await leaderOf(client, 'orders');
    const [via] = cluster.others(leader);

    t.not(
      leader,
      (await client.admin.describeCluster()).metadataLeader,
      'both calls get as far as the leader',
    );
    cluster.isolate(leader);
    await Promise.all([
      t.rejects(publish(cluster, via, 'orders', 'hasty', { timeoutMs: 500 }), {
        reason: 'TIMED_OUT',
        outcome: 'unknown',
      }),
      t.resolves(publish(cluster, via, 'orders', 'patient')),
    ]);
  }));

test('a request id that is used again for another topic is no retry', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, { admin }) => {
    for (const name of ['a', 'b']) {
      await admin.createTopic({ name });
      await cluster.call(1, 'deleteTopic', create(DeleteTopicRequestSchema, { name, requestId: 'same' }));
    }

    t.same(await admin.listTopics(), []);
  }));

test('a request of a million empty batches is refused before it is decoded', (t) => {
  t.throws(() => checkRequestBounds(methods.produce, Buffer.alloc(2_000_000, Buffer.from([0x1a, 0]))), {
    reason: 'BATCH_TOO_LARGE',
  });
  t.throws(() => checkRequestBounds(methods.read, Buffer.alloc(300_000)), { reason: 'INVALID_ARGUMENT' });
  t.end();
});
