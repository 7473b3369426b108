// Nodes that join, take another's place, and leave.

import { test } from 'tap';
import { SimCluster } from '../sim/sim-cluster.js';
import { fill, grow, problemKinds, replicasOf, VALUES } from './stories.js';

async function votersOf(client) {
  return (await client.admin.describeCluster()).nodes
    .filter(({ metadataVoter }) => metadataVoter)
    .map(({ id }) => id);
}

function refusalsOn(cluster, id) {
  return cluster
    .machine(id)
    .logger.lines.flatMap(({ level, fields }) => (level === 'error' && fields.reason) || []);
}

test('the metadata has three voters among up to four nodes, and five among more', (t) =>
  SimCluster.run({ nodes: 1, spares: 6 }, async (cluster, client) => {
    const counts = [];

    for (const id of [2, 3, 4, 5, 6, 7]) {
      await grow(cluster, id);
      counts.push(cluster.machine(id).process.node.foundations.metadata.group.membership.voters.length);
    }

    t.same(counts, [2, 3, 3, 5, 5, 5]);

    await client.admin.drainNode(1);
    await cluster.whenHealthy();
    t.same(await votersOf(client), [2, 3, 4, 5, 6], 'a learner takes the place of a voter that drains');
  }));

test('a dead node is replaced by a new one, which waits for no dead one', (t) =>
  SimCluster.run({ spares: 1 }, async (cluster, client) => {
    const producer = await fill(cluster, client);

    cluster.switchOff(3);
    await t.rejects(client.admin.removeNode(3), { reason: 'NOT_ENOUGH_NODES', message: /Add a node first/ });
    await cluster.join(4);
    await cluster.machine(4).process.node.joined;
    t.match(await client.admin.removeNode(3), [{ topic: 'orders', partition: 0 }]);
    await cluster.whenHealthy();
    t.same([await votersOf(client), await cluster.valuesOn(4, 'orders')], [[1, 2, 4], VALUES]);

    cluster.kill(1);
    t.equal((await producer.send('orders', { value: 'more' })).offset, VALUES.length);
  }));

test('a removed node that comes back is told so, and its id is free for an empty one', (t) =>
  SimCluster.run({ nodes: 3, spares: 1 }, async (cluster, client) => {
    await fill(cluster, client);
    await grow(cluster, 4);
    cluster.kill(3);
    await client.admin.removeNode(3);
    await cluster.whenHealthy();

    await cluster.start(3);
    await cluster.until(() => cluster.machine(3).process === undefined);
    t.same(cluster.ids, [1, 2, 4]);

    await grow(cluster, 3);
    await client.admin.drainNode(1);
    await cluster.whenHealthy();
    t.same(await cluster.valuesOn(3, 'orders'), VALUES);
  }));

test('a cluster shrinks to one node, and a client that knew only the first follows', (t) =>
  SimCluster.run({ nodes: 1, spares: 1 }, async (cluster, client) => {
    await fill(cluster, client);
    await grow(cluster, 2);
    await cluster.sleep(6000);
    await client.admin.removeNode(1);
    await cluster.until(() => cluster.machine(1).process === undefined);
    t.same([await replicasOf(client), await cluster.valuesOn(2, 'orders')], [[2], VALUES]);
    await t.rejects(client.admin.removeNode(2), { reason: 'NOT_ENOUGH_NODES', message: /only active node/ });
  }));

test('the id of a running node is refused', (t) =>
  SimCluster.run({ spares: 1 }, async (cluster) => {
    cluster.enlist(4);

    for (const through of [1, 2]) {
      await t.rejects(cluster.start(4, { nodeId: 2, join: cluster.machine(through).peerAddress }), {
        reason: 'CANNOT_START',
        message: /another node 2 is running/,
      });
    }
  }));

test('with access control on, a node joins only by the cluster secret', (t) =>
  SimCluster.run({ nodes: 1, spares: 1, adminPassword: 'correct horse' }, async (cluster, client) => {
    cluster.enlist(2);
    await t.rejects(cluster.start(2), { message: /only by the cluster secret/ });
    await cluster.stop(1);
    await cluster.start(1, { clusterSecret: 'right' });
    await t.rejects(cluster.start(2, { clusterSecret: 'wrong' }), { message: /secrets differ/ });
    t.same(await votersOf(client), [1]);

    await cluster.start(2, { clusterSecret: 'right' });
    await cluster.machine(2).process.node.joined;
    t.same(await votersOf(client), [1, 2]);
  }));

test('a wiped founder that is started alone again does not mix with its old cluster, and can join it', (t) =>
  SimCluster.run({ nodes: 1, spares: 2 }, async (cluster, client) => {
    await grow(cluster, 2, 3);
    await fill(cluster, client, { replicas: 3 });
    cluster.wipe(1);
    await cluster.start(1, { join: undefined });
    await cluster.sleep(3000);
    t.match(refusalsOn(cluster, 2).at(-1), /belongs to cluster|--join/);
    t.same(await problemKinds(client), ['NODE_DOWN']);

    await grow(cluster, 1);
    t.same(await cluster.valuesOn(1, 'orders'), VALUES);
  }));

test('a node that missed every change of the members is found by the new ones', (t) =>
  SimCluster.run({ nodes: 3, spares: 4 }, async (cluster, client) => {
    await fill(cluster, client);
    await grow(cluster, 4);
    cluster.kill(4);

    for (const id of [5, 6, 7]) {
      await cluster.join(id);
      await cluster.machine(id).process.node.joined;
    }

    for (const id of [1, 2, 3]) {
      await client.admin.removeNode(id);
      await cluster.until(() => cluster.machine(id).process === undefined);
    }

    await cluster.start(4);
    await cluster.whenHealthy();
    t.same(
      [await votersOf(await cluster.connect()), await cluster.valuesOn(4, 'orders')],
      [[5, 6, 7], VALUES],
    );
  }));

test('a node with the lowest id is found again at a new address', (t) =>
  SimCluster.run({ nodes: 1, spares: 2 }, async (cluster, client) => {
    await grow(cluster, 2, 3);
    await cluster.stop(1);
    cluster.machine(1).peerAddress = 'elsewhere:7402';
    await cluster.start(1, { founders: undefined });
    await cluster.machine(1).process.node.joined;
    t.equal((await client.admin.describeCluster()).nodes[0].peerAddress, 'elsewhere:7402');
  }));
