// Consumer groups: their rebalances, their offsets, and what an operator sees of them.

import { test } from 'tap';
import { DAY_MS, MIB } from '../../src/base/units.js';
import { partitionForKey } from '../../src/record/partitioner.js';
import { grow } from '../broker/stories.js';
import { SimCluster, watch } from '../sim/sim-cluster.js';
import { nameOfCode } from './connection.js';
import { atCoordinator, Consumer, Kafka, withOrders } from './stories.js';

async function consumer(cluster, settings = {}) {
  return new Consumer(await atCoordinator(cluster), settings);
}

async function stablePair(cluster, settings = [{}, {}]) {
  const pair = [await consumer(cluster, settings[0]), await consumer(cluster, settings[1])];

  await Promise.all(pair.map((member) => member.settle()));

  return pair;
}

test("a second member's join keeps the first, and their bytes are passed on unread", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await withOrders(cluster, client);

    const [first, second] = [await consumer(cluster), await consumer(cluster)];

    t.equal(await first.settle(), first.memberId);

    const joining = second.settle();

    await cluster.sleep(1000);
    t.equal(await first.heartbeat(), 'REBALANCE_IN_PROGRESS');
    t.equal(await first.commit(5), 'NONE', 'it may still commit what it has done');

    const { members, generation, leaderId } = await first.join();

    t.same([generation, leaderId], [2, first.memberId]);
    t.same(
      members.map(({ metadata }) => metadata.toString('hex')),
      ['fffe', 'fffe'],
    );
    t.equal(await first.commit(6), 'REBALANCE_IN_PROGRESS');
    t.same([await first.sync(members), await joining], [first.memberId, second.memberId]);
    t.same([await first.heartbeat(), await second.heartbeat()], ['NONE', 'NONE']);

    first.generation = 1;
    t.equal(await first.commit(7), 'ILLEGAL_GENERATION');
    t.equal((await second.committed()).offset, 5);
  }));

test('members that start together need one rebalance, and vote for a protocol that all know', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster) => {
    const join = async (...names) =>
      (await consumer(cluster)).join({ protocols: names.map((name) => ({ name })) });
    const joined = await Promise.all([
      join('range', 'sticky'),
      join('odd', 'sticky', 'range'),
      join('sticky', 'range'),
    ]);

    t.same(
      joined.map(({ generation, protocol }) => [generation, protocol]),
      Array(3).fill([1, 'sticky']),
    );
    t.equal((await join('odd')).error, 'INCONSISTENT_GROUP_PROTOCOL');
    t.equal(
      (await (await consumer(cluster)).join({ protocolType: 'connect' })).error,
      'INCONSISTENT_GROUP_PROTOCOL',
    );
    t.equal(
      (await (await consumer(cluster)).join({ sessionTimeoutMs: 10 })).error,
      'INVALID_SESSION_TIMEOUT',
    );
  }));

test('a member that falls silent, leaves or does not join again is dropped', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster) => {
    const [first, silent] = await stablePair(cluster);

    t.ok((await cluster.until(async () => (await first.heartbeat()) !== 'NONE', 20_000, 500)) > 9000);
    t.equal((await first.join()).members.length, 1);
    await first.sync();
    t.equal(await silent.heartbeat(), 'UNKNOWN_MEMBER_ID');

    const newcomer = await consumer(cluster);
    const joining = watch(newcomer.settle());

    t.ok(
      (await cluster.until(async () => (await first.heartbeat()) && joining.isSettled, 40_000, 500)) > 29_000,
    );
    t.equal(await first.heartbeat(), 'UNKNOWN_MEMBER_ID');

    await newcomer.kafka.call('LeaveGroup', newcomer.claim, { version: 2 });
    t.match(await first.kafka.call('ListGroups'), { groups: [{ groupId: 'billing', state: 'Empty' }] });
  }));

test('a leader that never assigns is dropped, though it sends heartbeats', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster) => {
    const both = [await consumer(cluster), await consumer(cluster)];
    const [{ leaderId }] = await Promise.all(both.map((member) => member.join()));
    const [leader, other] = both[0].memberId === leaderId ? both : both.toReversed();
    const syncing = other.sync();

    await cluster.until(async () => (await leader.heartbeat()) === 'UNKNOWN_MEMBER_ID', 40_000, 1000);
    t.equal(await syncing, 'REBALANCE_IN_PROGRESS');
    t.equal(await other.settle(), other.memberId);
  }));

test('a static member restarts without a rebalance, and its former self is fenced', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster) => {
    const [former, other] = await stablePair(cluster, [{ groupInstanceId: 'a' }, { groupInstanceId: 'b' }]);
    const restarted = await consumer(cluster, { groupInstanceId: 'a' });

    t.match(await restarted.join({}, 5), {
      generation: 1,
      leaderId: former.memberId,
      members: { length: 0 },
    });
    t.equal(await restarted.sync(), former.memberId, 'it has the assignment that it had');
    t.same([await former.heartbeat(), await other.heartbeat()], ['FENCED_INSTANCE_ID', 'NONE']);
    t.match(await (await consumer(cluster, { groupInstanceId: 'a' })).join(), {
      generation: 1,
      skipAssignment: true,
    });

    await other.kafka.call('LeaveGroup', { groupId: 'billing', members: [{ groupInstanceId: 'a' }] });
    t.equal(await other.heartbeat(), 'REBALANCE_IN_PROGRESS');
  }));

test('the next coordinator goes on with the generation and the offsets, also after a power cut on all', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await withOrders(cluster, client);

    const [first, second] = await stablePair(cluster);

    await first.commit(5, { metadata: 'état', leaderEpoch: 3 });
    cluster.kill(first.kafka.nodeId);
    first.kafka = second.kafka = await atCoordinator(cluster);
    t.same([await first.heartbeat(), await second.sync()], ['NONE', second.memberId]);
    t.match(await second.committed(), { offset: 5, metadata: 'état', leaderEpoch: 3 });

    await first.commit(6);
    cluster.ids.forEach((id) => cluster.powerLoss(id));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    first.kafka = await atCoordinator(cluster);
    t.equal((await first.committed()).offset, 6);
  }));

test('a coordinator that is cut off acknowledges no commit, and tells no old offset', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await withOrders(cluster, client);

    const [writer, reader] = [await consumer(cluster), await consumer(cluster)];

    await writer.commit(5);
    cluster.isolate(writer.kafka.nodeId);
    t.same(await Promise.all([writer.commit(6), reader.committed()]), ['NOT_COORDINATOR', 'NOT_COORDINATOR']);
  }));

test('offsets outlast the segments that brought them, and reach the nodes that join later', (t) =>
  SimCluster.run({ nodes: 1, spares: 2 }, async (cluster, client) => {
    await withOrders(cluster, client, { partitions: 200 });

    const [early, busy] = [await consumer(cluster), await consumer(cluster)];
    const partitions = Array.from({ length: 199 }, (_, place) => ({
      index: place + 1,
      offset: 1,
      metadata: 'x'.repeat(4096),
    }));
    const bytesOn = (id) =>
      cluster
        .machine(id)
        .process.node.parts.replicas.all()
        .reduce((total, { logBytes }) => total + logBytes, 0);

    await early.commit(5);

    for (let round = 0; round < 6; round += 1) {
      await busy.kafka.call('OffsetCommit', { ...busy.claim, topics: [{ name: 'orders', partitions }] });
    }

    await cluster.until(() => bytesOn(1) < 2 * MIB);
    await grow(cluster, 2, 3);
    cluster.kill(1);
    early.kafka = await atCoordinator(cluster);
    t.equal((await early.committed()).offset, 5);
  }));

test('offsets do not expire, go with their topic, and are bounded', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await withOrders(cluster, client);

    const member = await consumer(cluster);

    await member.commit(5);
    await cluster.skipTime(30 * DAY_MS);
    t.equal((await member.committed()).offset, 5);
    t.equal(await member.commit(5, { metadata: 'x'.repeat(4097) }), 'OFFSET_METADATA_TOO_LARGE');
    t.equal(await member.commit(5, { index: 1 }), 'UNKNOWN_TOPIC_OR_PARTITION');

    await client.admin.deleteTopic('orders');
    await client.admin.createTopic({ name: 'orders', partitions: 350 });
    t.equal((await member.committed()).offset, -1);

    const partitions = Array.from({ length: 350 }, (_, index) => ({
      index,
      offset: 1,
      metadata: 'ん'.repeat(4096),
    }));
    const { topics } = await member.kafka.call('OffsetCommit', {
      ...member.claim,
      topics: [{ name: 'orders', partitions }],
    });

    t.equal(nameOfCode(topics[0].partitions[0].errorCode), 'INVALID_COMMIT_OFFSET_SIZE');
  }));

test("Kafka's admin calls describe and delete a group, and its offsets", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await withOrders(cluster, client);

    const member = await consumer(cluster);
    const { kafka } = member;
    const metadata = Buffer.concat([Buffer.from([0, 0, 0, 0, 0, 1, 0, 6]), Buffer.from('orders')]);
    const remove = async () =>
      nameOfCode((await kafka.call('DeleteGroups', { groups: ['billing'] })).results[0].errorCode);
    const forget = async () => (await kafka.ask('OffsetDelete', {}, { groupId: 'billing' })).error;

    await member.settle({ protocols: [{ name: 'range', metadata }] });
    await member.commit(5);
    t.match((await kafka.call('DescribeGroups', { groups: ['billing'] })).groups, [
      {
        state: 'Stable',
        protocol: 'range',
        members: [{ clientId: 'test', clientHost: '/10.0.0.9', metadata }],
      },
    ]);
    t.same([await remove(), await forget()], ['NON_EMPTY_GROUP', 'GROUP_SUBSCRIBED_TO_TOPIC']);
    t.same((await kafka.call('ListGroups', { statesFilter: ['empty'] })).groups, []);
    t.match(await new Kafka(cluster, cluster.others(kafka.nodeId)[0]).call('Heartbeat', member.claim), {
      errorCode: 16,
    });

    await kafka.call('LeaveGroup', { groupId: 'billing', members: [member.claim] });
    t.same([await forget(), (await member.committed()).offset], ['NONE', -1]);
    t.same([await remove(), await remove()], ['NONE', 'GROUP_ID_NOT_FOUND']);
    t.match((await kafka.call('DescribeGroups', { groups: ['billing'] })).groups, [{ state: 'Dead' }]);
  }));

test('an operator sees a group with its lag, and moves it once it has no members', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const { admin } = client;
    const kafka = await withOrders(cluster, client);

    t.same(await admin.listGroups(), []);
    await t.rejects(admin.describeGroup('billing'), { reason: 'GROUP_NOT_FOUND' });

    const member = await consumer(cluster);

    await kafka.produce(['a', 'b', 'c']);
    await member.settle();
    await member.commit(1);
    await cluster.sleep(2000);
    t.strictSame(await admin.describeGroup('billing'), {
      name: 'billing',
      state: 'Stable',
      owner: null,
      members: [{ id: member.memberId, clientId: 'test', host: '10.0.0.9', instanceId: null }],
      lag: 2,
      partitions: [{ topic: 'orders', partition: 0, committedOffset: 1, endOffset: 3, lag: 2 }],
    });

    const [lag] = (await cluster.machine(member.kafka.nodeId).process.node.takeReadings()).groupLags;

    t.match(lag, { group: 'billing', topic: 'orders', messages: 2 });
    t.ok(lag.ageMs >= 2000 && lag.ageMs + lag.headroomMs === 3 * DAY_MS);
    await t.rejects(admin.seekGroup('billing', { to: 'end' }), { reason: 'GROUP_IN_USE' });
    await t.rejects(admin.deleteGroup('billing'), { reason: 'GROUP_IN_USE' });

    await member.kafka.call('LeaveGroup', { groupId: 'billing', members: [member.claim] });
    t.equal((await admin.seekGroup('billing', { to: 'start' })).lag, 3);
    t.equal((await member.committed()).offset, 0);
    await t.rejects(admin.seekGroup('billing', { to: 9 }), { reason: 'OFFSET_OUT_OF_RANGE' });

    await admin.seekGroup('a/β', { to: 'end', topic: 'orders' });
    t.same(
      (await admin.listGroups()).map(({ name, lag }) => [name, lag]),
      [
        ['a/β', 0],
        ['billing', 3],
      ],
    );
    await admin.deleteGroup('billing');
    t.same((await admin.listGroups()).length, 1);
    t.same((await admin.listTopics()).length, 1, 'the topic that holds them is not shown');
  }));

test("a member cannot grow past its coordinator's room by joining again, or repeat itself into a long answer", (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await withOrders(cluster, client);

    const kafka = await atCoordinator(cluster);
    const names = Array.from({ length: 200 }, (_, number) => `group-${number}`);
    const neighbours = names.filter((name) => partitionForKey(name, 8) === partitionForKey('billing', 8));
    const members = neighbours.slice(0, 10).map((groupId) => new Consumer(kafka, { groupId }));
    const protocols = [{ name: 'range', metadata: Buffer.alloc(4_000_000) }];
    const errors = [];

    for (const member of members) {
      await member.join();
    }

    for (const member of members) {
      errors.push((await member.join({ protocols })).error);
    }

    t.same(errors, [...Array(8).fill('NONE'), ...Array(2).fill('GROUP_MAX_SIZE_REACHED')]);

    const many = Array.from({ length: 33 }, (_, number) => ({ name: `assignor-${number}` }));
    const asked = { name: 'orders', partitionIndexes: [0, 0] };
    const { groups } = await kafka.call('OffsetFetch', {
      groups: [{ groupId: 'billing', topics: [asked, asked] }],
    });

    t.equal((await new Consumer(kafka).join({ protocols: many })).error, 'INCONSISTENT_GROUP_PROTOCOL');
    t.equal(groups[0].topics.flatMap(({ partitions }) => partitions).length, 1);
  }));
