// Replicas that move between nodes, and what may happen on the way.

import { hash } from 'node:crypto';
import { test } from 'tap';
import { KIB } from '../../src/base/units.js';
import { leaderOf, numbers, SimCluster, watch } from '../sim/sim-cluster.js';
import { fill, groupOn, grow, problemKinds, replicasOf, VALUES } from './stories.js';

/** Restarts the nodes with a rate at which a move of the filled topic takes several seconds. */
async function slowDown(cluster) {
  cluster.moveBytesPerSecond = KIB;

  for (const id of cluster.ids) {
    await cluster.stop(id);
    await cluster.start(id);
  }

  await cluster.whenHealthy();
}

/** Counts what is still only in the journal too. */
function bytesOn(cluster, id) {
  const replicas = cluster.machine(id).process.node.parts.replicas.all();

  return replicas.reduce((total, { logBytes }) => total + logBytes, 0);
}

/** The node stays up, and its replica stays closed until its disk stops failing. */
async function closeReplica(cluster, id) {
  await cluster.machine(id).process.node.foundations.host.stop(65_536);
  cluster.machine(id).disk.failWhen(({ path }) => path.startsWith('partitions'));
}

test('a new replica is filled at the bounded rate, and votes only when it has caught up', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client, { replicas: 1, syncFlush: false });
    const [first] = await replicasOf(client);

    await slowDown(cluster);
    await client.admin.alterTopic({ name: 'orders', replicas: 2 });

    const { movingTo } = (await client.admin.describeTopic('orders')).partitions[0];

    await cluster.sleep(2500);
    t.same(groupOn(cluster, first).membership.voters, [first]);
    t.ok(bytesOn(cluster, movingTo[1]) < 3 * KIB && bytesOn(cluster, first) > 4 * KIB);
    t.match(await client.admin.describeCluster(), { moveCount: 1, problems: [{ kind: 'REPLICA_MOVING' }] });
    t.ok((await client.admin.describeCluster()).moveBytes > 2 * KIB);
    t.same(await cluster.valuesOn(movingTo[1], 'orders'), VALUES, 'its node reads from another meanwhile');

    cluster.machine(first).disk.holdSyncs((path) => /^(partitions|journal)\//.test(path));

    const sending = watch(producer.send('orders', { value: 'during' }));

    await cluster.sleep(300);
    t.notOk(sending.isSettled, 'a write waits for its fsync during a move');
    cluster.machine(first).disk.releaseSyncs();
    await cluster.whenHealthy();
    t.same(await replicasOf(client), movingTo);
  }));

test('a partition that is written faster than the move rate arrives all the same', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client, { replicas: 1 });

    await slowDown(cluster);
    await client.admin.alterTopic({ name: 'orders', replicas: 3 });

    const arrival = cluster.until(async () => {
      await producer.send('orders', { value: Buffer.alloc(KIB) });

      return (await replicasOf(client)).length === 3;
    });

    await t.resolves(arrival);
  }));

test('a move goes on from where it was after every node has lost power', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client, { replicas: 1 });
    await slowDown(cluster);

    const [{ from, to }] = await client.admin.drainNode((await replicasOf(client))[0]);

    await cluster.until(() => bytesOn(cluster, to[0]) > KIB);
    cluster.ids.forEach((id) => cluster.powerLoss(id));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    t.ok(groupOn(cluster, to[0]).end.lastIndex > 10);
    await cluster.whenHealthy();
    await cluster.until(() => cluster.segmentsOn(from[0]).length === 0);
    t.same([await replicasOf(client), await cluster.valuesOn(to[0], 'orders')], [to, VALUES]);
  }));

test('a move to a node that dies gets a new target when that node is removed', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client, { replicas: 1 });
    await slowDown(cluster);

    const [{ from, to }] = await client.admin.drainNode((await replicasOf(client))[0]);

    await cluster.until(() => bytesOn(cluster, to[0]) > KIB);
    cluster.switchOff(to[0]);
    await client.admin.removeNode(to[0]);
    await cluster.whenHealthy();
    t.same(await replicasOf(client), cluster.others(from[0]));
  }));

test('nothing is copied to a node that is low on disk', (t) =>
  SimCluster.run({ nodes: 1, spares: 1 }, async (cluster, client) => {
    const producer = await fill(cluster, client);
    const { disk } = cluster.machine(2);
    const { freeBytes } = disk;

    await grow(cluster, 2);
    disk.freeBytes = KIB;
    await cluster.until(async () => (await problemKinds(client)).includes('DISK_FULL'));
    await client.admin.alterTopic({ name: 'orders', replicas: 2 });
    await cluster.sleep(5000);
    await producer.send('orders', { value: 'more' });
    t.equal(groupOn(cluster, 2).end.lastIndex, 0);

    disk.freeBytes = freeBytes;
    await cluster.whenHealthy();
    t.same(await replicasOf(client), [1, 2]);
  }));

test('a voter that missed a change does not win by the old rules with a wiped peer', (t) =>
  SimCluster.run({ nodes: 5 }, async (cluster, client) => {
    const producer = await fill(cluster, client, { replicas: 2 });
    const [a, b] = await replicasOf(client);

    await slowDown(cluster);
    await cluster.until(async () => (await leaderOf(client, 'orders')) === a);
    await client.admin.alterTopic({ name: 'orders', replicas: 3 });

    const c = (await client.admin.describeTopic('orders')).partitions[0].movingTo[2];

    await cluster.until(() => bytesOn(cluster, c) > bytesOn(cluster, a) - KIB);
    cluster.network.cut(cluster.machine(a).peerAddress, cluster.machine(b).peerAddress);
    await cluster.until(() => groupOn(cluster, a).membership.voters.includes(c));
    await producer.send('orders', { value: 'paid' });

    cluster.kill(b);
    cluster.wipe(a);
    cluster.network.heal();
    cluster.network.cut(cluster.machine(b).peerAddress, cluster.machine(c).peerAddress);
    await Promise.all([cluster.start(a), cluster.start(b)]);
    await cluster.sleep(10_000);
    t.not(groupOn(cluster, b).leader, b);

    cluster.network.heal();
    await cluster.whenHealthy();
    t.same(await cluster.valuesOn(b, 'orders'), [...VALUES, 'paid']);
  }));

test('a replica that was removed and made again backs no voter that missed it all', (t) =>
  SimCluster.run({ nodes: 5 }, async (cluster, client) => {
    const producer = await fill(cluster, client);
    const [a, b, c] = await replicasOf(client);
    const [d, e] = cluster.ids.filter((id) => ![a, b, c].includes(id));

    cluster.kill(b);

    const [{ to }] = await client.admin.drainNode(c);

    await cluster.until(() => cluster.segmentsOn(c).length === 0);
    await producer.send('orders', { value: 'paid' });

    // The metadata goes on, while the partition's two sound replicas are frozen.
    const holders = to.filter((id) => id !== b);
    const stopped = holders.map((id) => cluster.machine(id).process.node.foundations.host.stop(65_536));

    await Promise.all(stopped);
    await client.admin.drainNode(c, { cancel: true });
    await client.admin.alterTopic({ name: 'orders', replicas: 5 }, { timeoutMs: 300 }).catch(() => {});
    await cluster.until(() => groupOn(cluster, c));
    t.equal(groupOn(cluster, c).standing, 'incomplete');

    await cluster.start(b);
    await cluster.whenHealthy();

    for (const id of [a, b, c, d, e]) {
      t.same(await cluster.valuesOn(id, 'orders'), [...VALUES, 'paid']);
    }
  }));

test('a founder that was given its partition again does not begin it anew when it loses its votes', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client, { replicas: 1 });

    const [{ from, to }] = await client.admin.drainNode((await replicasOf(client))[0]);

    await cluster.until(() => cluster.segmentsOn(from[0]).length === 0);
    await client.admin.drainNode(from[0], { cancel: true });
    await closeReplica(cluster, to[0]);
    await client.admin.alterTopic({ name: 'orders', replicas: 3 }, { timeoutMs: 300 }).catch(() => {});
    await cluster.until(() => groupOn(cluster, from[0]));

    await cluster.stop(from[0]);
    ['votes.a', 'votes.b'].forEach((path) => cluster.machine(from[0]).disk.rot(path, 40, 1));
    await cluster.start(from[0]);
    await cluster.sleep(10_000);
    t.equal(groupOn(cluster, from[0]).standing, 'incomplete');

    cluster.machine(to[0]).disk.stopFailing();
    await cluster.whenHealthy();
    t.same(await cluster.valuesOn(from[0], 'orders'), VALUES);
  }));

test('a newcomer that is to be the only replica does not call its partition lost', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client, { replicas: 1 });

    const [first] = await client.admin.drainNode((await replicasOf(client))[0]);

    await cluster.whenHealthy();
    await closeReplica(cluster, first.to[0]);

    const [{ to }] = await client.admin.drainNode(first.to[0]);

    await cluster.until(() => groupOn(cluster, to[0]));
    t.match(groupOn(cluster, to[0]), { standing: 'incomplete' });
    t.equal(groupOn(cluster, to[0]).notLeading().reason, 'NO_LEADER');
  }));

test('a wiped node that may have been the only voter keeps its partition offline', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client, { replicas: 1 });
    await slowDown(cluster);

    const [{ from, to }] = await client.admin.drainNode((await replicasOf(client))[0]);

    // The move ends a few milliseconds after the hand-over, which a slower poll may miss.
    await cluster.until(() => groupOn(cluster, to[0])?.leader === to[0], 60_000, 1);
    cluster.wipe(to[0]);
    await cluster.start(to[0]);
    await cluster.sleep(10_000);
    t.ok((await problemKinds(client)).includes('NO_LEADER'));
    t.equal(groupOn(cluster, from[0]).leader, undefined);

    t.same(await client.admin.acceptLoss('orders', 0), { startOffset: 0, endOffset: VALUES.length });
    await cluster.whenHealthy();
    t.same([await replicasOf(client), await cluster.valuesOn(to[0], 'orders')], [to, VALUES]);
  }));

test('an only voter that is damaged goes on from its learner once the loss is accepted', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client, { replicas: 1, segmentBytes: 64 * KIB });
    await slowDown(cluster);

    const [{ from, to }] = await client.admin.drainNode((await replicasOf(client))[0]);
    const { disk } = cluster.machine(from[0]);

    await cluster.until(() => bytesOn(cluster, to[0]) > 2 * KIB);
    cluster.kill(from[0]);
    disk.rot(cluster.segmentsOn(from[0])[0], 100, 1);
    await cluster.start(from[0]);
    await cluster.sleep(10_000);
    t.ok((await problemKinds(client)).includes('NO_LEADER'));

    const { endOffset } = await client.admin.acceptLoss('orders', 0);

    await cluster.whenHealthy();
    t.ok(endOffset > VALUES.length / 4, 'the damaged voter has only its first few');
    t.same(await cluster.valuesOn(to[0], 'orders'), VALUES.slice(0, endOffset));
  }));

for (const [replicas, endOffset] of [
  [1, 0],
  [2, VALUES.length],
]) {
  test(`a dead node with one of ${replicas} replicas leaves once the loss is accepted, and cannot return`, (t) =>
    SimCluster.run({}, async (cluster, client) => {
      const producer = await fill(cluster, client, { replicas });
      const [dead] = await replicasOf(client);

      cluster.kill(dead);
      await client.admin.removeNode(dead);
      await t.rejects(client.admin.acceptLoss('orders', 0, { timeoutMs: 5000 }), {
        message: /remove \d --dead/,
      });
      await client.admin.removeNode(dead, { dead: true });
      t.same(await problemKinds(client), ['NODE_DOWN', 'NO_LEADER', 'REPLICA_MOVING']);

      t.same(await client.admin.acceptLoss('orders', 0), { startOffset: 0, endOffset });
      await cluster.whenHealthy();
      t.equal((await replicasOf(client)).length, replicas);
      await producer.close();
      t.equal((await client.producer().send('orders', { value: 'next' })).offset, endOffset);

      await cluster.start(dead);
      await cluster.until(() => cluster.machine(dead).process === undefined);
    }));
}

test('dead letters get their copies as the cluster grows', (t) =>
  SimCluster.run({ nodes: 1, spares: 2 }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await client.admin.createSubscription({ topic: 'orders', name: 'billing', from: 'start', retry: [] });
    await client.producer().send('orders', { value: 'poison' });
    await client
      .subscribe('orders', 'billing')
      .run({ stopAtEnd: true, eachMessage: () => Promise.reject(new Error('no')) });
    await grow(cluster, 2, 3);
    t.same(
      cluster.states[0].topicsByName.get('__dlq.1').placements.map(({ replicas }) => replicas.length),
      [3, 3],
    );
  }));

test('a problem with dead letters says whose they are', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await client.admin.createSubscription({ topic: 'orders', name: 'billing', from: 'start', retry: [] });
    await client.producer().send('orders', { value: 'poison' });
    await client
      .subscribe('orders', 'billing')
      .run({ stopAtEnd: true, eachMessage: () => Promise.reject(new Error('no')) });
    cluster.kill(2);
    cluster.kill(3);
    await cluster.sleep(5000);

    const { problems } = await client.admin.describeCluster();

    t.match(
      problems.find(({ topic }) => topic === '__dlq.1'),
      {
        kind: 'NO_LEADER',
        message:
          /^Partition 0 of topic "__dlq.1" \(the dead letters of "billing" on "orders"\) has no leader/,
      },
    );
  }));

test('a write that waits for an accepted loss gets the latest settings, not those that the log has gone back to', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const producer = await fill(cluster, client);
    const { disk } = cluster.machine(1);

    await client.admin.alterTopic({ name: 'orders', sensitiveFields: ['card'] });
    await cluster.stop(1);
    disk.rot(cluster.segmentsOn(1).at(-2), 200, 1);
    await cluster.start(1);
    await cluster.until(() => groupOn(cluster, 1)?.standing === 'incomplete');
    disk.latencyMs = () => 50;

    const accepting = client.admin.acceptLoss('orders', 0);

    await cluster.until(() => groupOn(cluster, 1).decidingTerm);
    await producer.close();
    await Promise.all([accepting, client.producer().send('orders', { value: 'card=4111' })]);
    t.equal((await cluster.valuesOn(1, 'orders')).at(-1), 'card=***');
  }));

test('a drain that is called off keeps the replicas that have not left', (t) =>
  SimCluster.run({ nodes: 4 }, async (cluster, client) => {
    await fill(cluster, client);

    const before = await replicasOf(client);

    cluster.kill(cluster.ids.find((id) => !before.includes(id)));
    t.equal((await client.admin.drainNode(before[0])).length, 1);
    await client.admin.drainNode(before[0], { cancel: true });
    await cluster.until(async () => (await client.admin.describeCluster()).moveCount === 0);
    t.same(await replicasOf(client), before);
  }));

test('a wiped node removes the floor that it marked for a partition that then moves away', (t) =>
  SimCluster.run({ nodes: 4 }, async (cluster, client) => {
    const marks = (id) =>
      cluster
        .machine(id)
        .disk.paths()
        .filter((path) => path.includes('floor-'));

    await fill(cluster, client, { replicas: 3 });

    const [first] = await replicasOf(client);
    const [{ to }] = await client.admin.drainNode(first);

    await cluster.whenHealthy();
    await client.admin.drainNode(first, { cancel: true });
    cluster.wipe(to[0]);

    // It is cut off once it has marked the floor, and before it may open the replica.
    cluster.machine(to[0]).disk.failWhen(({ path }) => {
      if (path.includes('floor-')) {
        cluster.isolate(to[0]);
      }

      return false;
    });
    await cluster.start(to[0]);
    await cluster.until(() => marks(to[0]).length > 0);
    cluster.machine(to[0]).disk.stopFailing();
    await client.admin.drainNode(to[0]);
    await cluster.sleep(20_000);
    t.notOk((await replicasOf(client)).includes(to[0]));

    cluster.network.heal();
    await cluster.whenHealthy();
    await cluster.sleep(5_000);
    t.same(marks(to[0]), []);
  }));

test('an archive moves however long the move rate holds each of its parts back', (t) =>
  SimCluster.run({ nodes: 1, spares: 1 }, async (cluster, client) => {
    const value = numbers(500)
      .map((seed) => hash('sha256', seed))
      .join('');

    await client.admin.createTopic({ name: 'orders', cleanup: 'compact' });
    await client.producer().send('orders', { key: 'tea', value });
    await client.admin.compactTopic('orders');
    await slowDown(cluster);
    await grow(cluster, 2);
    await client.admin.alterTopic({ name: 'orders', replicas: 2 });
    await cluster.whenHealthy();
    t.same(await cluster.valuesOn(2, 'orders'), [value]);
  }));
