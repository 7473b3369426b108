// Transactions through failures of their producer, their coordinator and their partitions.

import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { leaderOf, numbers, SimCluster } from '../sim/sim-cluster.js';

const read = async (cluster, id = 1) => (await cluster.valuesOn(id, 'orders')).sort();

const sendToBoth = (transaction, value) =>
  Promise.all(
    [0, 1].map((partition) => transaction.send('orders', { value: `${value}${partition}` }, { partition })),
  );

/** Resolves once both partitions hold its records. It commits when it is told to. */
async function openTransaction(producer, value) {
  const [written, mayEnd] = [new Deferred(), new Deferred()];
  const ended = producer.transaction(async (transaction) => {
    await sendToBoth(transaction, value);
    written.resolve();
    await mayEnd.promise;
  });

  await written.promise;

  return () => (mayEnd.resolve(), ended);
}

function coordinatorNode(cluster, id) {
  return cluster.ids.find((node) => {
    const { groups, replicas } = cluster.machine(node).process.node.core;

    return replicas.get(groups.targetOf(id).group).group.leader === node;
  });
}

test('readers wait at an open transaction, which is named, until it commits through a restart of every node', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', partitions: 2, segmentBytes: 1024, syncFlush: false });

    const commit = await openTransaction(client.producer({ transactionalId: 'job' }), 'a');

    await client.producer().send('orders', { value: 'later'.padEnd(2000) }, { partition: 0 });
    t.same(await read(cluster), []);
    t.match((await client.admin.describeTopic('orders')).partitions[0].openTransaction, {
      transactionalId: 'job',
      firstOffset: 0,
    });

    await cluster.sleep(1000);
    cluster.ids.forEach((id) => cluster.powerLoss(id));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await commit();
    t.same(await read(cluster), ['a0', 'a1', 'later'.padEnd(2000)]);
  }));

test('a power cut just before the commit takes no part of a transaction, even without synchronous flush', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', partitions: 2, syncFlush: false });

    const commit = await openTransaction(client.producer(), 'a');

    cluster.ids.forEach((id) => cluster.powerLoss(id));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await commit();
    t.same(await read(cluster), ['a0', 'a1']);
  }));

test('a transaction whose producer has gone is aborted at its timeout, by a new coordinator too', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', partitions: 2 });

    const producer = client.producer({ transactionalId: 'job', transactionTimeoutMs: 10_000 });
    const commit = await openTransaction(producer, 'a');
    const lost = coordinatorNode(cluster, 'job');
    const [survivor] = cluster.others(lost);

    await client.producer().send('orders', { value: 'plain' }, { partition: 0 });
    cluster.kill(lost);
    await cluster.sleep(11_000);
    t.same(await read(cluster, survivor), ['plain']);

    await t.rejects(commit(), { reason: 'TRANSACTION_ABORTED' });
    await cluster.start(lost);
    await producer.transaction((transaction) => sendToBoth(transaction, 'b'));
    t.same(await read(cluster, lost), ['b0', 'b1', 'plain']);
  }));

test('a commit reaches a partition that was down when it was decided, whoever coordinates by then', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', partitions: 3, replicas: 1, syncFlush: true });

    const producer = client.producer({ transactionalId: 'job' });

    await producer.transaction((transaction) => sendToBoth(transaction, 'a'));

    const commit = await openTransaction(producer, 'b');
    const coordinator = coordinatorNode(cluster, 'job');
    const down = [await leaderOf(client, 'orders', 0), await leaderOf(client, 'orders', 1)].find(
      (id) => id !== coordinator,
    );

    cluster.kill(down);
    await commit();
    cluster.kill(coordinator);
    await cluster.start(down);
    await cluster.start(coordinator);
    await cluster.whenHealthy();
    await cluster.sleep(2000);
    t.same(await read(cluster), ['a0', 'a1', 'b0', 'b1']);
  }));

test('a transaction ends although one of its topics has been deleted', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders', partitions: 2 });
    await client.admin.createTopic({ name: 'doomed' });

    await producer.transaction(async (transaction) => {
      await sendToBoth(transaction, 'a');
      await transaction.send('doomed', { value: 'gone' });
      await client.admin.deleteTopic('doomed');
    });
    await producer.transaction((transaction) => sendToBoth(transaction, 'b'));
    t.same(await read(cluster), ['a0', 'a1', 'b0', 'b1']);
  }));

test('a transactional id belongs to the application that first used it', (t) =>
  SimCluster.run({ adminPassword: 'correct horse' }, async (cluster, client) => {
    const begin = async (name) => {
      const { key, secret } = await client.access.createApplication({ name });

      await client.access.setGrant({ topic: 'orders', application: name, publish: true });

      return cluster.call(
        1,
        'initTransactions',
        { transactionalId: 'job', producerId: 7n, timeoutMs: 0 },
        undefined,
        `${key}:${secret}`,
      );
    };

    await client.admin.createTopic({ name: 'orders' });
    t.match(await begin('billing'), { epoch: 0 });
    await t.rejects(begin('shipping'), { reason: 'PERMISSION_DENIED', message: /is another's/ });
  }));

test("a transaction that waits for another topic's partition does not slow a healthy partition's plain writes", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'lonely', partitions: 3, replicas: 1 });
    await client.admin.createTopic({ name: 'orders' });

    const producers = numbers(5).map((id) => client.producer({ transactionalId: `job${id}` }));
    const [down] = cluster.others(await leaderOf(client, 'orders'));
    const leaders = await Promise.all([0, 1, 2].map((partition) => leaderOf(client, 'lonely', partition)));
    const plain = client.producer();
    const timed = async () => {
      const startMs = cluster.clock.monotonicMs();

      await plain.send('orders', { value: 'plain' });

      return Math.round(cluster.clock.monotonicMs() - startMs);
    };
    let written = 0;
    const ended = producers.map((producer) =>
      producer.transaction(async (transaction) => {
        await transaction.send('lonely', { value: 'a' }, { partition: leaders.indexOf(down) });
        written += 1;
        await cluster.until(() => cluster.machine(down).process === undefined);
      }),
    );

    await cluster.until(() => written === producers.length);
    cluster.kill(down);
    await Promise.all(ended);
    await cluster.sleep(3000);
    await timed();

    const beforeMs = await timed();

    producers.forEach((producer) =>
      producer.transaction((transaction) => transaction.send('orders', { value: 'b' })).catch(() => {}),
    );
    await cluster.sleep(100);

    const duringMs = [await timed(), await timed(), await timed()];

    t.ok(Math.max(...duringMs) < 500, `${beforeMs} ms before, and then ${duringMs.join()}`);
    await cluster.start(down);
    await cluster.sleep(5000);
  }));
