// Nodes that join, take another's place, and leave.

import { test } from 'tap';
import { FakeDisk } from '../sim/fake-disk.js';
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

    t.same(counts, [1, 3, 3, 5, 5, 5]);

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

test('given the same settings, founders found, and a later node joins through any that is up', (t) =>
  SimCluster.run({ spares: 1 }, async (cluster, client) => {
    const founders = new Map([1, 2, 3].map((id) => [id, cluster.machine(id).peerAddress]));
    const settings = { founders, join: undefined, joinFounders: true };

    for (const id of [1, 2, 3]) {
      cluster.wipe(id);
    }

    await Promise.all([1, 2, 3].map((id) => cluster.start(id, settings)));
    await cluster.whenHealthy();
    client = await cluster.connect();
    cluster.kill(1);
    cluster.enlist(4);
    await cluster.start(4, settings);
    await cluster.machine(4).process.node.joined;
    t.equal((await client.admin.describeCluster()).nodes.length, 4);

    [2, 3, 4].forEach((id) => cluster.kill(id));
    await t.resolves(cluster.start(4, settings), 'once it is a member, it starts without them');
    await Promise.all([1, 2, 3].map((id) => cluster.start(id, settings)));
    await t.resolves(cluster.whenHealthy());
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
    t.equal((await client.admin.describeCluster()).nodes.length, 1);

    await cluster.start(2, { clusterSecret: 'right' });
    await cluster.machine(2).process.node.joined;
    t.equal((await client.admin.describeCluster()).nodes.length, 2);
  }));

test('with access control on, a node joins by a secret that is still optional, and not without it', (t) =>
  SimCluster.run({ nodes: 1, spares: 1, adminPassword: 'correct horse' }, async (cluster, client) => {
    const phasing = { clusterSecret: 'right', phaseIn: { secret: 'optional' } };

    cluster.enlist(2);
    await cluster.stop(1);
    await cluster.start(1, phasing);
    await t.rejects(cluster.start(2), { message: /only by the cluster secret/ });

    await cluster.start(2, phasing);
    await cluster.machine(2).process.node.joined;
    t.equal((await client.admin.describeCluster()).nodes.length, 2);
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
      cluster.enlist(id);
      await cluster.start(id, { join: cluster.machine(1).peerAddress });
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

test('a data directory that its node has replaced cannot come back to vote', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client);
    const machine = cluster.machine(3);
    const old = machine.disk;

    await cluster.stop(3);
    machine.disk = new FakeDisk(cluster.clock);
    await cluster.start(3);
    await cluster.whenHealthy();
    await cluster.stop(2);
    await producer.send('orders', { value: 'paid' });
    cluster.kill(1);
    cluster.kill(3);

    machine.disk = old;
    await Promise.all([cluster.start(2), cluster.start(3)]);
    await cluster.until(() => machine.process === undefined);
    t.match(machine.logger.lines.at(-1).fields.err.message, /has gone on with another data directory/);

    await cluster.start(1);
    t.equal((await cluster.valuesOn(2, 'orders')).at(-1), 'paid');
  }));

test('a data directory of another cluster does not start as if it had joined', (t) =>
  SimCluster.run({ nodes: 1, spares: 1 }, async (cluster) => {
    cluster.enlist(2);
    await cluster.start(2, { join: undefined });
    await cluster.machine(2).process.node.joined;
    await cluster.stop(2);
    await t.rejects(cluster.start(2), {
      reason: 'CANNOT_START',
      message: /belongs to cluster .* check --data-dir/,
    });
  }));

test('a joined node whose identity is damaged gets back in with --join, even after a start without', (t) =>
  SimCluster.run({ spares: 1 }, async (cluster) => {
    await grow(cluster, 4);
    await cluster.stop(4);
    cluster.machine(4).disk.rot('identity', 30, 1);
    await cluster.start(4, { join: undefined });
    await cluster.stop(4);
    await cluster.start(4);
    await t.resolves(cluster.whenHealthy());
  }));

test('a wiped node waits for a dead one only until that is removed as dead', (t) =>
  SimCluster.run({ nodes: 5 }, async (cluster, client) => {
    await fill(cluster, client);

    const holders = await replicasOf(client);
    const [dead] = holders;
    const [wiped, drained] = cluster.ids.filter((id) => !holders.includes(id));

    await t.rejects(client.admin.removeNode(dead, { dead: true }), { message: /is up/ });
    cluster.switchOff(dead);
    cluster.wipe(wiped);
    await cluster.start(wiped);
    await cluster.sleep(3000);
    t.match(
      (await client.admin.describeCluster()).problems.find(({ node }) => node === wiped).message,
      /--dead/,
    );

    await client.admin.removeNode(dead, { dead: true });
    await cluster.whenHealthy();
    await client.admin.drainNode(drained);
    await cluster.whenHealthy();
    t.ok((await replicasOf(client)).includes(wiped));
  }));

test('when five voters become three, those that are up stay', (t) =>
  SimCluster.run({ nodes: 5 }, async (cluster, client) => {
    cluster.kill(1);
    await cluster.sleep(1000);
    await client.admin.drainNode(5);
    t.same(await votersOf(client), [2, 3, 4]);
  }));

test('a late request to join does not bring a removed node back', (t) =>
  SimCluster.run({ spares: 1 }, async (cluster, client) => {
    await grow(cluster, 4);

    const request = { case: 'admit', value: cluster.states[0].nodes.get(4) };

    await client.admin.removeNode(4);
    await cluster.whenHealthy();
    await t.rejects(
      cluster.machine(1).process.node.parts.changes.makeCluster(request, new AbortController().signal),
      {
        reason: 'NODE_NOT_FOUND',
      },
    );
  }));

test('a newcomer without metadata still calls the founder, which has lost its votes and with them its peers', (t) =>
  SimCluster.run({ nodes: 1, spares: 1 }, async (cluster) => {
    const { disk } = cluster.machine(1);

    await cluster.join(2);
    cluster.kill(2);
    await cluster.sleep(1000);
    cluster.kill(1);
    disk.rot('votes.a', 40, 1);
    disk.rot('votes.b', 40, 1);
    await cluster.start(2);
    await cluster.start(1);
    await t.resolves(cluster.machine(2).process.node.joined);
  }));

test('a newcomer that was admitted and never told gets in, though the founder has lost its votes since', (t) =>
  SimCluster.run({ nodes: 1, spares: 1 }, async (cluster, client) => {
    const { disk, process } = cluster.machine(1);

    await client.admin.createTopic({ name: 'orders' });
    cluster.enlist(2);
    cluster.machine(2).disk.failWhen(() => process.node.foundations.metadata.state.nodes.has(2));
    cluster.start(2).catch(() => {});
    await cluster.until(() => process.node.foundations.metadata.group.membership.members.includes(2));
    await cluster.sleep(100);
    cluster.kill(2);
    cluster.kill(1);
    cluster.machine(2).disk.stopFailing();
    disk.rot('votes.a', 40, 1);
    disk.rot('votes.b', 40, 1);

    await cluster.start(1);
    await cluster.start(2);
    await cluster.whenHealthy();
    t.match(await client.admin.listTopics(), [{ name: 'orders' }]);
  }));
