// Nodes that come back with less than they had.

import { test } from 'tap';
import { leaderOf, numbers, SimCluster, watch } from '../sim/sim-cluster.js';
import { fill, problemKinds, VALUES } from './stories.js';

function filesOn(cluster, id, pattern) {
  return cluster
    .machine(id)
    .disk.paths()
    .filter((path) => pattern.test(path));
}

async function expectWholeEverywhere(t, cluster, values = VALUES) {
  await cluster.whenHealthy();

  for (const id of cluster.ids) {
    t.same(await cluster.valuesOn(id, 'orders'), values, `node ${id}`);
  }
}

function wipe(cluster, id) {
  cluster.kill(id);
  cluster.machine(id).disk = new (cluster.machine(id).disk.constructor)(cluster.clock);
}

test('one node loses power while another is cut off, and no acknowledged record is lost', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', syncFlush: false });
    await cluster.whenHealthy();

    const holder = await leaderOf(client, 'orders');
    const [forgetful, absent] = cluster.others(holder);

    cluster.kill(absent);
    await client.producer().send('orders', { value: 'paid' });
    cluster.powerLoss(forgetful);
    cluster.kill(holder);
    await Promise.all([cluster.start(forgetful), cluster.start(absent)]);
    await cluster.sleep(10_000);
    t.equal(await leaderOf(client, 'orders'), null, 'the two that lack it elect no one');

    await cluster.start(holder);
    await expectWholeEverywhere(t, cluster, ['paid']);
  }));

for (const [how, stop] of [
  ['killed', (cluster, id) => cluster.kill(id)],
  ['shut down before their power goes', (cluster, id) => cluster.stop(id).then(() => cluster.powerLoss(id))],
] as const) {
  test(`nodes that were ${how} are no suspects, so two of three go on`, (t) =>
    SimCluster.run({}, async (cluster, client) => {
      const producer = await fill(cluster, client, { syncFlush: false });

      await Promise.all(cluster.ids.map(async (id) => stop(cluster, id)));
      await Promise.all([cluster.start(1), cluster.start(2)]);
      t.equal((await producer.send('orders', { value: 'more' })).offset, VALUES.length);
    }));
}

test('after all lose power the cluster returns by itself, and a reader is told of a reused offset', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client, { syncFlush: false, segmentBytes: 1_000_000 });
    const messages = client.read('orders', { from: VALUES.length })[Symbol.asyncIterator]();

    await producer.send('orders', { value: 'flushed nowhere' });
    await messages.next();
    cluster.ids.forEach((id) => cluster.powerLoss(id));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await (await cluster.connect()).producer().send('orders', { value: 'in its place' });
    await expectWholeEverywhere(t, cluster, [...VALUES, 'in its place']);
    await t.rejects(messages.next(), { reason: 'OFFSET_REUSED' });
  }));

test('a wiped node is refilled, and its vote decides nothing until then', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client);
    const holder = await leaderOf(client, 'orders');
    const [wiped, absent] = cluster.others(holder);

    cluster.kill(absent);
    await producer.send('orders', { value: 'last' });
    wipe(cluster, wiped);
    cluster.kill(holder);
    await Promise.all([cluster.start(wiped), cluster.start(absent)]);
    await cluster.sleep(10_000);
    t.equal((await (await cluster.connect([absent])).admin.describeCluster()).metadataLeader, null);

    await cluster.start(holder);
    await expectWholeEverywhere(t, cluster, [...VALUES, 'last']);
  }));

test('the first start waits for every founder, and says so', async (t) => {
  const cluster = new SimCluster();

  async function story() {
    await Promise.all([cluster.start(1), cluster.start(2)]);
    await cluster.sleep(5000);
    t.match(await (await cluster.connect([1])).admin.describeCluster(), {
      clusterId: null,
      nodes: [{}, {}, { up: false }],
    });
    await cluster.start(3);
    await t.resolves(cluster.whenHealthy());
  }

  await cluster.clock.run(story());
});

for (const [what, pattern, pick] of [
  ['the oldest segment', /^partitions.*\.log$/, 0],
  ['the open segment', /^partitions.*\.log$/, -1],
  ['an index', /^partitions.*\.index$/, 1],
  ['the oldest checkpoint', /^partitions.*\.checkpoint$/, 0],
  ['the newest checkpoint', /^partitions.*\.checkpoint$/, -1],
  ['the metadata log', /^metadata.*\.log$/, 0],
  ['the identity', /^identity$/, 0],
] as const) {
  test(`a flipped bit in ${what} is mended with no operator, and reaches no reader`, (t) =>
    SimCluster.run({}, async (cluster, client) => {
      await fill(cluster, client);

      const id = await leaderOf(client, 'orders');

      cluster.kill(id);
      cluster.machine(id).disk.flipBit(filesOn(cluster, id, pattern).at(pick), -3);
      await cluster.start(id);
      t.same(await cluster.valuesOn(id, 'orders'), VALUES);

      await cluster.sleep(25_000);
      await cluster.whenHealthy();
      t.same(filesOn(cluster, id, /damaged/), [], 'what was set aside has gone');

      cluster.others(id).forEach((other) => cluster.kill(other));
      t.same(await cluster.valuesOn(id, 'orders'), VALUES, 'its own copy is whole');
    }));
}

test('the loss of both vote copies is mended too', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client);
    cluster.kill(2);
    filesOn(cluster, 2, /^votes/).forEach((path) => cluster.machine(2).disk.flipBit(path, 20));
    await cluster.start(2);
    await expectWholeEverywhere(t, cluster);
  }));

test('the scrub finds rot that no one reads', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client);

    const { disk } = cluster.machine(2);
    const path = cluster.segmentsOn(2)[1];
    const sound = disk.bytesOf(path);

    disk.flipBit(path, 200);
    await t.resolves(cluster.until(() => disk.bytesOf(path)?.equals(sound), 30_000));
    await expectWholeEverywhere(t, cluster);
  }));

test('with a replica damaged and the leader down, a partition waits, and then returns by itself', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client, { segmentBytes: 1_000_000 });
    const leader = await leaderOf(client, 'orders');
    const [damaged] = cluster.others(leader);

    [leader, damaged].forEach((id) => cluster.kill(id));
    cluster.machine(damaged).disk.flipBit(cluster.segmentsOn(damaged)[0], 200);
    await cluster.start(damaged);
    await cluster.sleep(20_000);
    t.same(await problemKinds(client), ['NODE_DOWN', 'NO_LEADER', 'REPLICA_SUSPECT']);

    await cluster.start(leader);
    await producer.send('orders', { value: 'last' });
    await expectWholeEverywhere(t, cluster, [...VALUES, 'last']);
  }));

test('with every copy damaged a partition goes offline, alone, until its loss is accepted', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client, { segmentBytes: 1_000_000 });

    await client.admin.createTopic({ name: 'other' });
    await t.rejects(client.admin.acceptLoss('orders', 0), { reason: 'NOTHING_LOST' });

    // Each entry here takes 78 bytes, so node 3 loses the last one and node 1 the last three.
    for (const id of cluster.ids) {
      cluster.kill(id);
      cluster.machine(id).disk.flipBit(cluster.segmentsOn(id)[0], -1 - 78 * (3 - id));
    }

    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await cluster.sleep(20_000);
    t.same(await problemKinds(client), ['NO_LEADER', 'REPLICA_SUSPECT']);
    t.equal((await producer.send('other', { value: 'x' })).offset, 0);
    await t.rejects(client.producer({ timeoutMs: 2000 }).send('orders', {}), { message: /accept-loss/ });

    t.same(await client.admin.acceptLoss('orders', 0), { startOffset: 0, endOffset: VALUES.length - 1 });
    await expectWholeEverywhere(t, cluster, VALUES.slice(0, -1));
    await cluster.sleep(2000);
    t.same(
      cluster.ids.map((id) => filesOn(cluster, id, /damaged.*accepted$/).length),
      [1, 1, 1],
      'the files are kept',
    );
  }));

test('an only replica that was wiped does not start again from nothing unasked', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client, { replicas: 1 });
    const id = await leaderOf(client, 'orders');

    wipe(cluster, id);
    await cluster.start(id);
    await t.rejects(producer.send('orders', {}), { reason: 'DATA_DAMAGED', message: /offline/ });
    t.same(await client.admin.acceptLoss('orders', 0), { startOffset: 0, endOffset: 0 });
    t.equal((await producer.send('orders', {})).offset, 0);
  }));

test('a partition whose replicas were all wiped at once does not start again from nothing unasked', (t) =>
  SimCluster.run({ nodes: 5 }, async (cluster, client) => {
    const producer = await fill(cluster, client, { replicas: 2 });
    const holders = cluster.ids.filter((id) => filesOn(cluster, id, /^partitions\/.*log$/).length > 0);

    holders.forEach((id) => wipe(cluster, id));
    await Promise.all(holders.map((id) => cluster.start(id)));
    await t.rejects(producer.send('orders', {}), { message: /waits for a whole copy/ });
    t.same(await client.admin.acceptLoss('orders', 0), { startOffset: 0, endOffset: 0 });
  }));

for (const restarts of [false, true]) {
  test(`a topic made while a wiped node ${restarts ? 'restarts' : 'rejoins'} is not taken for lost`, (t) =>
    SimCluster.run({}, async (cluster) => {
      wipe(cluster, 3);

      const { disk } = cluster.machine(3);
      const { latencyMs } = disk;

      // The slow disk holds the node between learning the terms and registering its directory.
      await cluster.start(3);
      disk.latencyMs = () => 1000;
      await cluster.until(() => cluster.machine(3).process?.node?.foundations.host.votes.isComplete);

      const client = await cluster.connect([1, 2]);
      const created = client.admin.createTopic({ name: 'orders', partitions: 3, replicas: 2 });

      const { state } = cluster.machine(1).process.node.foundations.metadata;
      const { directoryId } = state.nodes.get(3);

      await cluster.sleep(4500);
      t.ok(state.topicsByName.get('orders').placements.some(({ replicas }) => replicas.includes(3)));
      t.equal(state.nodes.get(3).directoryId, directoryId, 'the node has not registered yet');
      disk.latencyMs = latencyMs;

      if (restarts) {
        cluster.kill(3);
        await cluster.start(3);
      }

      await t.resolves(created);
      await cluster.whenHealthy();
      t.equal(filesOn(cluster, 3, /^partitions\/.*log$/).length, 2);
    }));
}

test('damage just after a write, before any hint of its commit is stored, is not taken for a torn tail', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await client.producer().send('orders', { value: 'paid' });
    cluster.kill(1);
    cluster.machine(1).disk.flipBit(cluster.segmentsOn(1)[0], -1);
    await cluster.start(1);
    await t.rejects(cluster.valuesOn(1, 'orders'), { reason: 'DATA_DAMAGED' });
  }));

test('damage to a metadata entry that never took effect does not stop the cluster', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client);

    const leader = (await client.admin.describeCluster()).metadataLeader as number;
    const [torn] = cluster.others(leader);
    const [segment] = filesOn(cluster, leader, /^metadata.*log$/);
    const alone = await cluster.connect([leader]);
    const sizeBefore = cluster.machine(leader).disk.bytesOf(segment).length;

    // The followers' disks hang, so that only the leader writes the entry.
    const disks = cluster.others(leader).map((id) => cluster.machine(id).disk);
    const usual = disks.map(({ latencyMs }) => latencyMs);

    disks.forEach((disk) => (disk.latencyMs = () => 5000));
    await t.rejects(alone.admin.createTopic({ name: 'never' }, { timeoutMs: 500 }));
    t.ok(cluster.machine(leader).disk.bytesOf(segment).length > sizeBefore);
    cluster.ids.forEach((id) => cluster.powerLoss(id));
    disks.forEach((disk, position) => (disk.latencyMs = usual[position]));
    await cluster.start(leader);
    await cluster.stop(leader);
    cluster.machine(leader).disk.flipBit(segment, -1);

    // Without its votes it is a suspect too, so every node has to agree on a leader.
    filesOn(cluster, torn, /^votes/).forEach((path) => cluster.machine(torn).disk.flipBit(path, -1));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await expectWholeEverywhere(t, cluster);
    await t.rejects((await cluster.connect()).admin.describeTopic('never'), { reason: 'TOPIC_NOT_FOUND' });
  }));

test('damage to a metadata entry just after it took effect is not passed over', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await client.admin.deleteTopic('orders');
    cluster.powerLoss(1);
    cluster.machine(1).disk.flipBit(filesOn(cluster, 1, /^metadata.*log$/)[0], -1);
    await cluster.start(1);
    await cluster.sleep(5000);
    await t.rejects((await cluster.connect()).admin.createTopic({ name: 'other' }), {
      reason: 'DATA_DAMAGED',
    });
  }));

test('what a failed fsync dropped is written again before anything is built on it', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders' });
    cluster.machine(1).disk.failAt(1, ({ kind, path }) => kind === 'sync' && path.endsWith('.log'));
    await producer.send('orders', { value: 'first' });
    await producer.send('orders', { value: 'second' });
    cluster.powerLoss(1);
    await cluster.start(1);
    await expectWholeEverywhere(t, cluster, ['first', 'second']);
  }));

test('a leader whose disk hangs while its network works steps down', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client);
    const hung = await leaderOf(client, 'orders');

    cluster.machine(hung).disk.holdSyncs();

    const sent = watch(producer.send('orders', { value: 'last' }));

    await cluster.sleep(6000);
    t.ok(sent.isSettled);
    t.equal((await sent.promise).offset, VALUES.length);

    cluster.machine(hung).disk.releaseSyncs();
    await expectWholeEverywhere(t, cluster, [...VALUES, 'last']);
  }));

test('a metadata leader whose disk hangs between a commit and its hint steps down', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await cluster.sleep(1000);

    const leader = (await client.admin.describeCluster()).metadataLeader as number;
    const others = await cluster.connect(cluster.others(leader));

    cluster.machine(leader).disk.latencyMs = ({ path }) => (path.startsWith('votes') ? 120_000 : 0);
    await t.resolves(others.admin.createTopic({ name: 'orders' }));
    await t.resolves(others.admin.createTopic({ name: 'refunds' }));
    t.not((await others.admin.describeCluster()).metadataLeader, leader);
  }));

test('a node that has lost only its identity does not wait for one that is down', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client);

    cluster.kill(3);
    await cluster.stop(2);
    cluster.machine(2).disk.flipBit('identity', -1);
    await cluster.start(2);
    t.equal((await producer.send('orders', { value: 'more' })).offset, VALUES.length);
  }));

test('on a nearly full disk, writes are refused while reads, elections and deletes go on', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client);

    await client.admin.createTopic({ name: 'other' });
    cluster.machine(3).disk.freeBytes = 1000;
    await cluster.sleep(200);
    await t.rejects(producer.send('orders', {}), {
      reason: 'DISK_FULL',
      retryable: true,
      outcome: 'not-written',
      message: /node 3/,
    });
    t.same(await problemKinds(client), ['DISK_FULL']);

    cluster.kill(1);
    await client.admin.deleteTopic('other');
    t.same(await cluster.valuesOn(3, 'orders'), VALUES);

    cluster.machine(3).disk.freeBytes = 2 ** 40;
    await cluster.sleep(200);
    t.equal((await producer.send('orders', {})).offset, VALUES.length);
  }));

/** Has the leader and one follower acknowledge `paid` while the third is down, and kills both at once. */
/** Too large for the journal, so it lies in the segments alone. */
const PAID = 'paid'.repeat(20_000);

async function acknowledgeOnTwo(cluster, client) {
  const producer = await fill(cluster, client, { segmentBytes: 1_000_000 });
  const holder = await leaderOf(client, 'orders');
  const [second, absent] = cluster.others(holder);

  cluster.kill(absent);
  await producer.send('orders', { value: PAID });
  [holder, second].forEach((id) => cluster.kill(id));

  return { holder, second, absent };
}

test('a file that is cut short, past its commit hint, makes a suspect', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const { holder, second, absent } = await acknowledgeOnTwo(cluster, client);

    cluster.machine(second).disk.damage(cluster.segmentsOn(second)[0], (bytes) => bytes.subarray(0, -1));
    await Promise.all([cluster.start(second), cluster.start(absent)]);
    await cluster.sleep(5000);
    await cluster.start(holder);
    await expectWholeEverywhere(t, cluster, [...VALUES, PAID]);
  }));

test('a floor counts the entries beyond the damage, so a shorter whole log is not elected', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const { holder, second } = await acknowledgeOnTwo(cluster, client);

    [holder, second].forEach((id) => cluster.machine(id).disk.flipBit(cluster.segmentsOn(id)[0], 500));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await cluster.sleep(10_000);
    t.equal(await leaderOf(client, 'orders'), null);
  }));

test('a missing oldest checkpoint is damage, not retention, and the first needs no other copy', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await fill(cluster, client);
    cluster.kill(1);
    await cluster
      .machine(1)
      .disk.forProcess()
      .remove(filesOn(cluster, 1, /^partitions.*\.checkpoint$/)[0]);
    await cluster.start(1);
    await expectWholeEverywhere(t, cluster);
  }));

test('with both vote copies lost, rot is still not taken for a torn tail', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await fill(cluster, client, { segmentBytes: 1_000_000 });
    await cluster.stop(1);
    filesOn(cluster, 1, /^votes|^partitions.*\.log$/).forEach((path) =>
      cluster.machine(1).disk.flipBit(path, 100),
    );
    await cluster.start(1);
    await t.rejects(cluster.valuesOn(1, 'orders'), { reason: 'DATA_DAMAGED' });
  }));

test('a damaged only replica stays offline when both vote copies are lost afterwards', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await fill(cluster, client, { segmentBytes: 1_000_000 });

    for (const pattern of [/^partitions.*\.log$/, /^votes/]) {
      await cluster.stop(1);
      filesOn(cluster, 1, pattern).forEach((path) => cluster.machine(1).disk.flipBit(path, -1));
      await cluster.start(1);
      await t.rejects(cluster.valuesOn(1, 'orders'), { reason: 'DATA_DAMAGED' });
    }

    t.same(await client.admin.acceptLoss('orders', 0), { startOffset: 0, endOffset: VALUES.length - 1 });
  }));

test('a wiped only replica stays offline when both vote copies are lost afterwards', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client, { replicas: 1 });

    const [holder] = (await client.admin.describeTopic('orders')).partitions[0].replicas;

    await cluster.stop(holder);
    cluster.wipe(holder);
    await cluster.start(holder);
    await cluster.sleep(5000);
    await cluster.stop(holder);
    filesOn(cluster, holder, /^votes/).forEach((path) => cluster.machine(holder).disk.flipBit(path, -1));
    await cluster.start(holder);
    await cluster.sleep(5000);

    await t.rejects(cluster.valuesOn(holder, 'orders'), { reason: 'DATA_DAMAGED' });
    t.same(await client.admin.acceptLoss('orders', 0), { startOffset: 0, endOffset: 0 });
    await cluster.whenHealthy();
  }));

test('a damaged checkpoint found without the votes does not take an only replica offline', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await fill(cluster, client, { segmentBytes: 1_000_000 });
    await cluster.stop(1);
    filesOn(cluster, 1, /^votes|^partitions.*\.checkpoint$/).forEach((path) =>
      cluster.machine(1).disk.flipBit(path, -1),
    );
    await cluster.start(1);
    await expectWholeEverywhere(t, cluster);
  }));

test('a segment that cannot be read is set aside and fetched again', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client);

    const { disk } = cluster.machine(2);
    const bad = cluster.segmentsOn(2)[1];

    disk.failWhen(({ kind, path }) => kind === 'read' && path === bad);
    await t.resolves(
      cluster.until(
        () =>
          filesOn(cluster, 2, /damaged/).length > 0 ||
          cluster.machine(2).logger.messagesAt('info').includes('A damaged replica is whole again'),
      ),
    );
    disk.stopFailing();
    await expectWholeEverywhere(t, cluster);
  }));

test('a reader is told when a wiped only replica has used its offsets again', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client, { replicas: 1, segmentBytes: 1_000_000 });

    const id = await leaderOf(client, 'orders');
    const batches = client.read('orders').batches();

    await batches.next();
    wipe(cluster, id);
    await cluster.start(id);
    await client.admin.acceptLoss('orders', 0);
    await (await cluster.connect()).producer().sendBatch(
      'orders',
      numbers(100).map((value) => ({ value })),
    );
    await t.rejects(batches.next(), { reason: 'OFFSET_REUSED' });
  }));

test('a read error that passes costs nothing while no other replica is known to hold it all', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client, { replicas: 2 });

    const [first, second] = (await client.admin.describeTopic('orders')).partitions[0].replicas;

    [first, second].forEach((id) => cluster.kill(id));
    cluster
      .machine(first)
      .disk.failWhen(({ kind, path }) => kind === 'read' && path.startsWith('partitions/'));
    await cluster.start(first);
    await cluster.sleep(5000);
    t.same(filesOn(cluster, first, /damaged/), []);

    cluster.machine(first).disk.stopFailing();
    await cluster.start(second);
    await expectWholeEverywhere(t, cluster);
  }));
