// What Kafka's transactional producers are told, and what its consumers then read.

import { test } from 'tap';
import { SimCluster, watch } from '../sim/sim-cluster.js';
import { batchesIn, batchOf } from './batches.js';
import { encodeRequest, nameOfCode } from './connection.js';
import { atCoordinator, atLeader, Consumer, Kafka, partitionOf, withOrders } from './stories.js';
import { NEW, OLD, Transactor } from './transactor.js';

const COMMITTED = { isolationLevel: 1 };
const LATEST = -1;
const ALONE = { nodes: 1 };

async function stableOffsetOf(
  { kafka, claim }: Consumer,
  topics = [{ name: 'orders', partitionIndexes: [0] }],
) {
  const { groups } = await kafka.call('OffsetFetch', { groups: [{ ...claim, topics }], requireStable: true });
  const { error, offset } = partitionOf(groups[0]);

  return error === 'NONE' ? offset : error;
}

/** Tries ids until one has its coordinator where it is wanted. */
async function startWhere(cluster, client, versions, isWanted: (mover: Transactor) => boolean) {
  for (let number = 0; ; number += 1) {
    const mover = await Transactor.start(cluster, client, versions, { id: `mover-${number}` });

    if (isWanted(mover)) {
      return mover;
    }
  }
}

for (const [age, versions] of Object.entries({ 'before KIP-890': OLD, 'of KIP-890': NEW })) {
  test(`a client ${age} commits and aborts, and each isolation level reads its own`, (t) =>
    SimCluster.run({}, async (cluster, client) => {
      const kafka = await withOrders(cluster, client);
      const mover = await Transactor.start(cluster, client, versions);

      await kafka.produce(['before']);
      t.equal(await mover.send(['a', 'b']), 'NONE');
      await kafka.produce(['amid']);
      t.match(await kafka.fetch(0, COMMITTED), { highWatermark: 4, lastStableOffset: 1 });
      t.same((await kafka.fetch(0, COMMITTED)).values, ['before']);
      t.same((await kafka.fetch(0)).values, ['before', 'a', 'b', 'amid']);
      t.equal((await kafka.ask('ListOffsets', { timestamp: LATEST }, COMMITTED)).offset, 1);
      t.equal((await kafka.offsetAt(LATEST)).offset, 4);

      t.same(
        [await mover.end(true), await mover.send(['c']), await mover.end(false)],
        ['NONE', 'NONE', 'NONE'],
      );

      const read = await kafka.fetch(0, COMMITTED);
      const markers = batchesIn(read.records, 'hex').filter(({ isControl }) => isControl);

      t.has(read, { highWatermark: 7, lastStableOffset: 7 });
      t.same([read.values, read.abortedTransactions], [['before', 'a', 'b', 'amid'], []]);
      t.same(
        markers.map(({ records }) => [records[0].offset, records[0].key]),
        [
          [4, '00000001'],
          [6, '00000000'],
        ],
      );
      t.same((await kafka.fetch(5)).values, ['c']);
      t.equal(mover.producerEpoch, versions === NEW ? 2 : 0);
    }));

  test(`a group's offsets from a client ${age} are unstable until they count, or are dropped`, (t) =>
    SimCluster.run({}, async (cluster, client) => {
      await withOrders(cluster, client);

      const mover = await Transactor.start(cluster, client, versions);
      const consumer = new Consumer(await atCoordinator(cluster));

      await consumer.settle();
      t.equal(await mover.sendOffset(consumer, 5), 'NONE');
      t.equal(await stableOffsetOf(consumer), 'UNSTABLE_OFFSET_COMMIT');
      t.equal(await stableOffsetOf(consumer, null), 'UNSTABLE_OFFSET_COMMIT', 'also when all are asked for');
      t.equal((await consumer.committed()).offset, -1);
      await mover.end(true);
      t.equal(await stableOffsetOf(consumer), 5);

      await mover.sendOffset(consumer, 9);
      cluster.kill(consumer.kafka.nodeId);
      consumer.kafka = await atCoordinator(cluster);
      await mover.reconnect();
      t.equal(await stableOffsetOf(consumer), 'UNSTABLE_OFFSET_COMMIT', 'also for the next coordinator');
      await cluster.until(async () => (await mover.end(false)) === 'NONE');
      await cluster.until(async () => (await stableOffsetOf(consumer)) !== 'UNSTABLE_OFFSET_COMMIT');
      t.equal(await stableOffsetOf(consumer), 5);
    }));
}

test("a transaction's offset does not undo a later commit of the same partition", (t) =>
  SimCluster.run(ALONE, async (cluster, client) => {
    const consumer = new Consumer(await withOrders(cluster, client));
    const mover = await Transactor.start(cluster, client, NEW);
    const offsetAfter = async (laterCommit) => {
      await mover.sendOffset(consumer, 5);
      await laterCommit();
      await mover.end(true);
      await cluster.sleep(1000);

      return stableOffsetOf(consumer);
    };

    t.equal(await offsetAfter(() => consumer.commit(2)), 2);
    t.equal(
      await offsetAfter(() => new Consumer(consumer.kafka, { groupId: 'shipping' }).commit(3)),
      5,
      "another group's",
    );
  }));

test('of two transactions that commit an offset, the one that sent it later counts, whichever ends first', (t) =>
  SimCluster.run(ALONE, async (cluster, client) => {
    const consumer = new Consumer(await withOrders(cluster, client));
    const one = await Transactor.start(cluster, client, NEW);
    const other = await Transactor.start(cluster, client, NEW, { id: 'other' });
    const offsetAfter = async (offset, ends) => {
      await one.sendOffset(consumer, offset);
      await other.sendOffset(consumer, offset + 1);

      for (const [transactor, commits] of ends) {
        await transactor.end(commits);
      }

      return stableOffsetOf(consumer);
    };

    t.equal(
      await offsetAfter(10, [
        [one, true],
        [other, true],
      ]),
      11,
    );
    t.equal(
      await offsetAfter(20, [
        [other, true],
        [one, true],
      ]),
      21,
    );
    t.equal(
      await offsetAfter(30, [
        [other, false],
        [one, true],
      ]),
      30,
    );
  }));

test('a consumer within an open transaction waits for its end, unless it reads what is not committed', (t) =>
  SimCluster.run(ALONE, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const mover = await Transactor.start(cluster, client, NEW);
    const eager = new Kafka(cluster, 1).fetch(0, { maxWaitMs: 30_000 });

    await cluster.sleep(100);
    await mover.send(['a']);
    await mover.send(['b']);
    t.equal((await eager).values[0], 'a');

    const fetching = kafka.fetch(1, { ...COMMITTED, maxWaitMs: 30_000 });
    const answer = watch(fetching);

    await cluster.sleep(2000);
    t.notOk(answer.isSettled);
    await mover.decide(true);
    t.ok((await cluster.until(() => answer.isSettled)) <= 50);
    t.same((await fetching).values, ['b']);
  }));

test('an answer with only aborted records has a marker in their place', (t) =>
  SimCluster.run(ALONE, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const first = await Transactor.start(cluster, client, NEW);
    const second = await Transactor.start(cluster, client, NEW, { id: 'other' });

    await first.send(['a', 'b']);
    await second.send(['open']);
    await first.end(false);

    const batches = batchesIn((await kafka.fetch(0, COMMITTED)).records);

    t.same(
      batches.map(({ isControl, records, nextOffset }) => [isControl, records[0].offset, nextOffset]),
      [[true, 1, 2]],
    );
  }));

test('a commit is answered before its markers, and the next step waits for them', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const { nodeId: leader } = await withOrders(cluster, client, { replicas: 1 });
    const mover = await startWhere(cluster, client, NEW, ({ coordinator }) => coordinator.nodeId !== leader);

    await mover.send(['a']);
    cluster.kill(leader);

    const startMs = cluster.clock.monotonicMs();

    t.equal(await mover.decide(true), 'NONE');
    t.ok(cluster.clock.monotonicMs() - startMs < 100);
    t.equal(await mover.decide(false), 'CONCURRENT_TRANSACTIONS');
    await cluster.start(leader);
    await cluster.until(async () => (await mover.decide(false)) === 'NONE');
    t.same((await new Kafka(cluster, leader).fetch(0, COMMITTED)).values, ['a']);
  }));

test("a coordinator without a quorum lets a write in only where the transaction's end would be known", async (t) => {
  const cases = [
    { isSecond: false, hasEnded: false, isLetIn: false },
    { isSecond: true, hasEnded: false, isLetIn: true },
    { isSecond: true, hasEnded: true, isLetIn: false },
  ];

  for (const { isSecond, hasEnded, isLetIn } of cases) {
    await SimCluster.run({ nodes: 5 }, async (cluster, client) => {
      const { nodeId: leader } = await withOrders(cluster, client, { replicas: 1 });
      const coreOf = (id) => cluster.machine(id).process.node.core;
      const mover = await startWhere(cluster, client, OLD, ({ transactionalId, coordinator }) => {
        const { group } = coreOf(coordinator.nodeId).groups.targetOf(transactionalId);

        return coreOf(leader).replicas.get(group) === undefined;
      });
      const { nodeId: stale } = mover.coordinator;

      if (isSecond) {
        await mover.send(['first']);
        await mover.end(true);
      }

      await mover.add();

      const { producer, serial, partitions } = await coreOf(stale)
        .transactions.coordinatorOf(mover.transactionalId)
        .describe({ isAdmin: true }, mover.transactionalId);

      for (const other of cluster.others(stale).filter((id) => id !== leader)) {
        cluster.network.cut(cluster.machine(stale).peerAddress, cluster.machine(other).peerAddress);
      }

      if (hasEnded) {
        // As the next coordinator would.
        await coreOf(leader)
          .replicas.get(Number(partitions[0]))
          .participant.writeMarker(producer.id, serial, false);
      }

      t.equal((await mover.produce(['late'])) === 'NONE', isLetIn, JSON.stringify({ isSecond, hasEnded }));
    });
  }
});

test('a late EndTxn does not end the next transaction', (t) =>
  SimCluster.run(ALONE, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);

    for (const [versions, refusal] of [
      [OLD, 'INVALID_TXN_STATE'],
      [NEW, 'TRANSACTION_ABORTABLE'],
    ]) {
      const start = (await kafka.offsetAt(LATEST)).offset;
      const mover = await Transactor.start(cluster, client, versions);
      const { coordinator: abandoned, claim } = mover;
      const repeat = async (on) =>
        nameOfCode(
          (await on.call('EndTxn', { ...claim, commits: true }, { version: versions.EndTxn })).errorCode,
        );

      await mover.send(['first']);
      await mover.reconnect();
      await mover.end(true);
      t.equal(await repeat(mover.coordinator), 'NONE', 'a repeat is answered as the first was');
      await mover.send(['half of the second']);
      t.equal(await repeat(abandoned), refusal);
      t.equal(await mover.end(false), 'NONE');
      t.same((await kafka.fetch(start, COMMITTED)).values, ['first']);
    }
  }));

test('a new producer aborts and fences the one before it, which is told so in the words of its version', (t) =>
  SimCluster.run(ALONE, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const zombie = await Transactor.start(cluster, client, OLD);

    await zombie.send(['lost']);

    const heir = await Transactor.start(cluster, client, OLD);

    t.equal(await zombie.produce(['late']), 'INVALID_PRODUCER_EPOCH');
    t.same(
      [await zombie.add(['orders'], 1), await zombie.add()],
      ['INVALID_PRODUCER_EPOCH', 'PRODUCER_FENCED'],
    );
    t.same(
      [await zombie.end(true, 1), await zombie.end(true)],
      ['INVALID_PRODUCER_EPOCH', 'PRODUCER_FENCED'],
    );
    t.equal(await zombie.sendOffset(new Consumer(kafka), 1), 'PRODUCER_FENCED');
    t.equal(await zombie.init(), 'PRODUCER_FENCED');

    await heir.send(['given up']);
    t.equal(await heir.init(), 'NONE');
    t.equal(heir.producerEpoch, 1, 'one that resumes gets its next epoch');
    await heir.send(['kept']);
    await heir.end(true);
    t.same((await kafka.fetch(0, COMMITTED)).values, ['kept']);
  }));

test('a transaction that times out fences an older client, and lets a newer one abort and go on', (t) =>
  SimCluster.run(ALONE, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const older = await Transactor.start(cluster, client, OLD, { id: 'older', timeoutMs: 1000 });
    const newer = await Transactor.start(cluster, client, NEW, { id: 'newer', timeoutMs: 1000 });

    await older.send(['slow']);
    await newer.send(['slow']);
    await cluster.sleep(2000);
    t.same(
      [await older.produce(['more']), await older.end(true)],
      ['INVALID_PRODUCER_EPOCH', 'PRODUCER_FENCED'],
    );
    t.same(
      [await newer.produce(['more']), await newer.end(true)],
      ['TRANSACTION_ABORTABLE', 'TRANSACTION_ABORTABLE'],
    );
    t.same(
      [await newer.end(false), await newer.send(['quick']), await newer.end(true)],
      ['NONE', 'NONE', 'NONE'],
    );
    t.same((await kafka.fetch(0, COMMITTED)).values, ['quick']);
  }));

test('a step out of order, or one that cannot be a part of a transaction, is refused', (t) =>
  SimCluster.run(ALONE, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const mover = await Transactor.start(cluster, client, OLD);
    const find = async (keyType, key) =>
      nameOfCode((await kafka.call('FindCoordinator', { keyType, key }, { version: 3 })).errorCode);

    t.same(
      [await find(1, 'mover'), await find(1, ''), await find(2, 'share')],
      ['NONE', 'INVALID_REQUEST', 'INVALID_REQUEST'],
    );
    t.equal(await mover.init(16 * 60_000), 'INVALID_TRANSACTION_TIMEOUT');
    t.equal(await mover.end(true), 'INVALID_TXN_STATE');
    t.equal(await mover.add(['orders', 'missing']), 'OPERATION_NOT_ATTEMPTED,UNKNOWN_TOPIC_OR_PARTITION');
    t.equal(await mover.produce(['not added']), 'INVALID_TXN_STATE');

    await mover.add();
    t.equal(await mover.produce(['a'], { acks: 1 }), 'INVALID_REQUIRED_ACKS');
    t.equal(await mover.produce(['a'], { transactionalId: null }), 'INVALID_RECORD');
    t.equal(await mover.produce([{ headers: [['towpath-idempotency-key', 'k']] }]), 'INVALID_RECORD');
    t.equal(await mover.sendOffset(new Consumer(kafka, { groupId: '' }), 1), 'INVALID_GROUP_ID');
    t.match(
      await kafka.ask(
        'Produce',
        { records: batchOf(['a'], { attributes: 16 }) },
        { ...mover.claim, acks: -1 },
      ),
      {
        error: 'INVALID_RECORD',
        errorMessage: /producer id/,
      },
    );
    t.same([await mover.end(true), await mover.end(false)], ['NONE', 'INVALID_TXN_STATE']);
    t.equal((await kafka.offsetAt(LATEST)).offset, 0);
    t.equal(
      await Object.assign(mover, { transactionalId: 'forgotten' }).add(),
      'INVALID_PRODUCER_ID_MAPPING',
    );
  }));

test('a client is sent to the coordinator, and waits while its last transaction has a partition without a marker', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const { nodeId: leader } = await withOrders(cluster, client, { replicas: 1 });
    let mover: Transactor;

    for (let number = 0; (mover?.coordinator.nodeId ?? leader) === leader; number += 1) {
      mover = await Transactor.start(cluster, client, OLD, { id: `mover-${number}` });
    }

    t.match(
      await new Kafka(cluster, leader).call('EndTxn', mover.claim),
      { errorCode: 16 },
      'NOT_COORDINATOR',
    );
    await mover.send(['a']);
    cluster.kill(leader);
    t.same([await mover.end(true), await mover.add()], ['NONE', 'CONCURRENT_TRANSACTIONS']);
    await cluster.start(leader);
    await cluster.until(async () => (await mover.reconnect(), await mover.add()) === 'NONE');
    t.same((await (await atLeader(cluster, client)).fetch(0, COMMITTED)).values, ['a']);
  }));

test('only a member of the present generation commits, or a producer that names none', (t) =>
  SimCluster.run(ALONE, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const mover = await Transactor.start(cluster, client, NEW);
    const consumer = new Consumer(kafka);

    await consumer.join();
    t.equal(await mover.sendOffset(consumer, 1), 'NONE', 'even before it has its partitions');
    t.equal(
      await mover.sendOffset(consumer, 2, { generation: consumer.generation - 1 }),
      'ILLEGAL_GENERATION',
    );
    t.equal(await mover.sendOffset(consumer, 3, { memberId: 'gone' }), 'UNKNOWN_MEMBER_ID');
    t.equal(await mover.sendOffset(consumer, 4, { memberId: '', generation: -1 }), 'NONE');

    await kafka.call('LeaveGroup', { groupId: 'billing', members: [consumer.claim] });
    await t.rejects(client.admin.deleteGroup('billing'), { reason: 'GROUP_IN_USE' });
    await mover.end(true);
    t.equal(await stableOffsetOf(consumer), 4);
  }));

test("offsets are unstable from their member's check on, while their transaction's coordinator is slow", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await withOrders(cluster, client);

    const consumer = new Consumer(await atCoordinator(cluster));
    const next = new Consumer(await atCoordinator(cluster));
    const mover = await startWhere(
      cluster,
      client,
      NEW,
      ({ coordinator }) => coordinator.nodeId !== next.kafka.nodeId,
    );

    cluster.isolate(mover.coordinator.nodeId);

    const sending = watch(mover.sendOffset(consumer, 5));

    await cluster.sleep(20);
    t.equal(await stableOffsetOf(next), 'UNSTABLE_OFFSET_COMMIT');
    t.notOk(sending.isSettled);
    await sending.promise;
  }));

test('the offsets that wait for transactions are bounded', (t) =>
  SimCluster.run(ALONE, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const mover = await Transactor.start(cluster, client, NEW);
    const partitions = Array(600).fill({ index: 0, offset: 1, metadata: 'x'.repeat(4096) });
    const request = { groupId: 'billing', topics: [{ name: 'orders', partitions }] };
    const stage = async () =>
      partitionOf(await kafka.call('TxnOffsetCommit', { ...request, ...mover.claim })).error;

    t.same([await stage(), await stage()], ['NONE', 'INVALID_COMMIT_OFFSET_SIZE']);
    await mover.end(false);
    t.equal(await stage(), 'NONE');
  }));

test("a transactional id is its first user's, and a transaction takes the grants of its parts", (t) =>
  SimCluster.run({ ...ALONE, adminPassword: 'mind the lock' }, async (cluster, client) => {
    await withOrders(cluster, client);
    await client.admin.createTopic({ name: 'ledger' });

    const enrol = async (name) => {
      const { token } = await client.access.createApplication({ name });

      await client.access.setGrant({ topic: 'orders', application: name, publish: true, subscribe: true });
      await client.access.setGrant({ topic: 'ledger', application: name, subscribe: true });

      return token;
    };
    const [shop, rival] = [await enrol('shop'), await enrol('rival')];
    const mover = await Transactor.start(cluster, client, NEW, { token: shop });
    const thief = await Transactor.start(cluster, client, NEW, { token: rival });
    const theirs = new Consumer(await atCoordinator(cluster, 'billing', rival));
    const denied = 'TRANSACTIONAL_ID_AUTHORIZATION_FAILED';

    t.equal(await mover.add(['orders', 'ledger']), 'OPERATION_NOT_ATTEMPTED,TOPIC_AUTHORIZATION_FAILED');
    t.equal(await mover.send(['a'], 'ledger'), 'TOPIC_AUTHORIZATION_FAILED');
    Object.assign(thief, mover.claim);
    t.same(
      [thief.error, await thief.send(['a']), await thief.sendOffset(theirs, 1), await thief.end(true)],
      [denied, denied, denied, denied],
    );
    t.same((await thief.coordinator.call('ListTransactions')).transactions, []);

    await theirs.commit(1);
    t.equal(await mover.sendOffset(new Consumer(mover.coordinator), 2), 'GROUP_AUTHORIZATION_FAILED');
  }));

test('a client that may publish nowhere gets no transactional id', (t) =>
  SimCluster.run({ ...ALONE, adminPassword: 'mind the lock' }, async (cluster, client) => {
    await withOrders(cluster, client);

    const { token } = await client.access.createApplication({ name: 'shop' });
    const mover = await Transactor.start(cluster, client, NEW, { token });

    t.equal(mover.error, 'TRANSACTIONAL_ID_AUTHORIZATION_FAILED');
    t.same((await mover.coordinator.call('ListTransactions')).transactions, []);

    await client.access.setGrant({ topic: 'orders', application: 'shop', publish: true });
    t.equal(await mover.init(), 'NONE');
  }));

test('an operator finds an open transaction by its id, and by the partition that it holds back', (t) =>
  SimCluster.run(ALONE, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const mover = await Transactor.start(cluster, client, OLD);
    const producerId = BigInt(mover.producerId);
    const topics = [{ name: 'orders', partitionIndexes: [0] }];
    const list = async (filters) =>
      (await kafka.call('ListTransactions', filters)).transactions
        .map((each) => `${each.transactionalId} ${each.state}`)
        .sort();

    await Transactor.start(cluster, client, OLD, { id: 'idle' });
    await kafka.produce(['plain']);
    await mover.send(['a', 'b']);
    await mover.sendOffset(new Consumer(kafka), 1);
    await cluster.sleep(2000);

    t.same(await list({}), ['idle Empty', 'mover Ongoing']);
    t.same(await list({ stateFilters: ['Empty'] }), ['idle Empty']);
    t.same(await list({ producerIdFilters: [producerId] }), ['mover Ongoing']);
    t.same(
      [await list({ durationFilterMs: 1000 }), await list({ durationFilterMs: 9000 })],
      [['mover Ongoing'], []],
    );
    t.same((await kafka.call('ListTransactions', { stateFilters: ['Dead', 'Odd'] })).unknownStateFilters, [
      'Odd',
    ]);

    const [known, unknown] = (
      await kafka.call('DescribeTransactions', { transactionalIds: ['mover', 'none'] })
    ).transactions;

    t.has(known, { state: 'Ongoing', timeoutMs: 60_000, producerId, producerEpoch: 0 });
    t.same(known.topics, topics);
    t.equal(nameOfCode(unknown.errorCode), 'TRANSACTIONAL_ID_NOT_FOUND');
    t.has(partitionOf(await kafka.call('DescribeProducers', { topics })).producers, [
      { producerId, producerEpoch: 0, lastSequence: 1, transactionStartOffset: 1 },
    ]);
  }));

test('ApiVersions tells of KIP-890 in tagged fields, which only its flexible versions have', (t) =>
  SimCluster.run(ALONE, async (cluster) => {
    const kafka = new Kafka(cluster, 1);
    const name = Buffer.from('transaction.version').toString('hex');
    const frame = await kafka.exchange(encodeRequest('ApiVersions', {}, 3));

    t.match(
      frame.toString('hex'),
      new RegExp(`03001a0214${name}000100020001080{15}1021a0214${name}0002000200$`),
    );
    t.same((await kafka.call('ApiVersions')).finalizedFeatures, [
      { name: 'transaction.version', minVersion: 2, maxVersion: 2 },
    ]);
    t.same((await kafka.call('ApiVersions', {}, { version: 2 })).finalizedFeatures, []);
  }));
