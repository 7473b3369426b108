// Replicas and voters are kept apart, through every change of the nodes, and readers stay near.

import { test } from 'tap';
import { Kafka } from '../kafka/stories.js';
import { leaderOf, numbers, SimCluster } from '../sim/sim-cluster.js';
import { grow } from './stories.js';

function zonesOf(cluster, nodes) {
  return nodes
    .map((node) => cluster.machine(node).site.zone)
    .sort()
    .join('');
}

/** The distinct ways in which the topic's partitions lie over the zones. */
async function layoutsOf(cluster, client, topic = 'orders') {
  await cluster.whenHealthy();

  const { partitions } = await client.admin.describeTopic(topic);

  return [...new Set<string>(partitions.map(({ replicas }) => zonesOf(cluster, replicas)))].sort();
}

async function votersOf(client) {
  return (await client.admin.describeCluster()).nodes
    .filter((node) => node.metadataVoter)
    .map(({ id }) => id);
}

async function warningsOf(client) {
  return (await client.admin.describeCluster()).warnings;
}

function sentBy(cluster) {
  return cluster.ids.filter((id) => cluster.machine(id).process.node.core.meters.node.messagesOut > 0);
}

test('six nodes in three zones lose each zone in turn, and every partition goes on with nothing lost', (t) =>
  SimCluster.run({ nodes: 6, zones: 'aabbcc' }, async (cluster, client) => {
    const producer = client.producer();
    const sent: string[] = [];
    const sendToAll = () =>
      Promise.all(
        numbers(12).map((_, partition) =>
          producer.send('orders', { value: String(sent.push(String(sent.length)) - 1) }, { partition }),
        ),
      );

    await client.admin.createTopic({ name: 'orders', partitions: 12 });
    t.same(await layoutsOf(cluster, client), ['abc']);
    t.match(zonesOf(cluster, await votersOf(client)), /^(abbcc|aabcc|aabbc)$/);
    t.same(await warningsOf(client), []);

    for (const zone of [1, 3, 5].map((node) => cluster.zoneOf(node))) {
      const underWay = sendToAll();

      await cluster.sleep(1);
      zone.forEach((node) => cluster.pullPlug(node, cluster.random));
      await underWay;
      await sendToAll();
      await client.admin.createTopic({ name: `made-without-${zone[0]}`, partitions: 4 });
      await Promise.all(zone.map((node) => cluster.start(node)));
      t.same(await layoutsOf(cluster, client, `made-without-${zone[0]}`), ['abc']);
    }

    t.same((await cluster.valuesOn(1, 'orders')).sort(), sent.sort());
  }));

test('a drain, a removal, a dead node and a rebalance keep a partition in three zones', (t) =>
  SimCluster.run({ nodes: 6, spares: 2, zones: 'aabbccaa' }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', partitions: 12 });
    await client.admin.drainNode(1);
    t.same(await layoutsOf(cluster, client), ['abc']);

    await grow(cluster, 7, 8);
    await client.admin.rebalanceCluster();
    t.same(await layoutsOf(cluster, client), ['abc']);
    t.same(
      (await client.admin.describeCluster()).nodes.map(({ replicaCount }) => replicaCount),
      [0, 4, 6, 6, 6, 6, 4, 4],
    );

    await client.admin.removeNode(3);
    await cluster.whenHealthy();
    cluster.switchOff(5);
    await cluster.sleep(5000);
    await client.admin.removeNode(5, { dead: true });
    t.same(await layoutsOf(cluster, client), ['abc']);

    await client.admin.alterTopic({ name: 'orders', replicas: 2 });
    t.notOk((await layoutsOf(cluster, client)).includes('aa'));
  }));

test('health warns of replicas that share a zone, and says whether a rebalance would part them', (t) =>
  SimCluster.run({ nodes: 3, spares: 1, zones: 'aabc' }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await cluster.whenHealthy();
    t.match(await warningsOf(client), [
      {
        kind: 'SHARED_ZONE',
        topic: null,
        message: /quorum has nodes 1 and 2 in zone "a". Add a node in another zone/,
      },
      { kind: 'SHARED_ZONE', topic: 'orders', partition: 0, message: /Add a node in another zone/ },
    ]);

    await grow(cluster, 4);
    t.equal(zonesOf(cluster, await votersOf(client)), 'abc', 'the voters part by themselves');
    t.match(await warningsOf(client), { length: 1, 0: { topic: 'orders', message: /cluster rebalance/ } });

    await client.admin.rebalanceCluster();
    t.same(await layoutsOf(cluster, client), ['abc']);
    t.same(await warningsOf(client), []);
  }));

test('the voters stay three while five would give one zone a majority', (t) =>
  SimCluster.run({ nodes: 4, spares: 2, zones: 'aabcab' }, async (cluster, client) => {
    await grow(cluster, 5);
    t.equal(zonesOf(cluster, await votersOf(client)), 'abc');

    await grow(cluster, 6);
    t.equal(zonesOf(cluster, await votersOf(client)), 'aabbc');
  }));

test('a topic that needs every replica is placed on the nodes that are up', (t) =>
  SimCluster.run({ nodes: 5, zones: 'aabbc' }, async (cluster, client) => {
    cluster.kill(5);
    await cluster.sleep(5000);
    await client.admin.createTopic({ name: 'orders', syncReplication: true });
    await t.resolves(client.producer().send('orders', { value: 'first' }));
  }));

test('nodes that share machines keep a partition on different ones', (t) =>
  SimCluster.run({ nodes: 6 }, async (cluster, client) => {
    for (const id of cluster.ids) {
      cluster.machine(id).site = { zone: '', machine: `host-${Math.ceil(id / 2)}` };
      await cluster.install(id);
      await cluster.whenHealthy();
      t.notMatch(JSON.stringify(await warningsOf(client)), 'no named');
    }

    await client.admin.createTopic({ name: 'orders', partitions: 12 });

    for (const { replicas } of (await client.admin.describeTopic('orders')).partitions) {
      t.equal(new Set(replicas.map((id) => Math.ceil(id / 2))).size, 3);
    }

    t.match((await client.admin.describeCluster()).nodes[3], { zone: null, machine: 'host-2' });
    t.same(await warningsOf(client), []);
  }));

test("the SDK's readers and members are served in their zone, and elsewhere once that is down", (t) =>
  SimCluster.run({ nodes: 6, zones: 'aabbcc' }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await client.producer().send('orders', { value: 'first' });
    await cluster.whenHealthy();

    const [{ leader, replicas }] = (await client.admin.describeTopic('orders')).partitions;
    const follower = replicas.find((node) => node !== leader);
    const near = await cluster.connect([leader], { zone: cluster.machine(follower).site.zone });
    const read = near.read('orders')[Symbol.asyncIterator]();
    const member = near.subscribe('orders', 'billing')[Symbol.asyncIterator]();
    const next = async () =>
      (await Promise.all([read.next(), member.next()])).map(({ value }) => String(value.value));

    t.same(await next(), ['first', 'first']);
    t.same(sentBy(cluster), [follower]);

    const waiting = next();

    await cluster.sleep(500);
    cluster.zoneOf(follower).forEach((node) => cluster.kill(node));
    await client.producer().send('orders', { value: 'second' });
    t.same(await waiting, ['second', 'second']);
    await Promise.all([read.return(), member.return()]);
  }));

test("Kafka's consumer with a rack is sent to the follower there, and back if that loses touch", (t) =>
  SimCluster.run({ zones: 'abc' }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await client.producer().send('orders', { value: 'first' });
    await cluster.whenHealthy();

    const leader = await leaderOf(client, 'orders');
    const [follower] = cluster.others(leader);
    const [atLeader, atFollower] = [leader, follower].map((node) => new Kafka(cluster, node));
    const rack = { rackId: cluster.machine(follower).site.zone, maxWaitMs: 60_000 };
    const served = { error: 'NONE', preferredReadReplica: -1, values: ['first'] };

    t.same(
      (await atLeader.call('Metadata', { topics: [] })).brokers.map((broker) => broker.rack),
      ['a', 'b', 'c'],
    );
    t.match(await atLeader.fetch(0, { rackId: cluster.machine(leader).site.zone }), served);
    t.match(await atLeader.fetch(0, { rackId: 'elsewhere' }), served);
    t.match(await atLeader.fetch(0, rack), { preferredReadReplica: follower, values: { length: 0 } });
    t.match(await atLeader.fetch(0, rack), served, 'one that comes back with nothing is served');
    t.match(await atFollower.fetch(0, rack), served);
    t.equal((await atFollower.fetch(0)).error, 'NOT_LEADER_OR_FOLLOWER');

    const waiting = atFollower.fetch(1, rack);

    await client.producer().send('orders', { value: 'second' });
    t.same((await waiting).values, ['second']);

    const cutOff = atFollower.fetch(2, rack);

    cluster.isolate(follower);
    t.equal((await cutOff).error, 'NOT_LEADER_OR_FOLLOWER');

    const sentOn = await atFollower.fetch(2, rack);

    t.ok(sentOn.error === 'NONE' && cluster.others(follower).includes(sentOn.preferredReadReplica));
    t.equal((await atFollower.fetch(2, rack)).error, 'NOT_LEADER_OR_FOLLOWER', 'but only once');
    t.match(await atLeader.fetch(2, { ...rack, maxWaitMs: 0 }), { error: 'NONE', preferredReadReplica: -1 });
  }));
