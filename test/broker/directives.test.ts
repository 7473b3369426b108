// Idempotency keys and scheduled messages, through failovers, restarts, retention and refills.

import { test } from 'tap';
import { leaderOf, numbers, SimCluster } from '../sim/sim-cluster.js';

const read = async (cluster, id = 1) => (await cluster.valuesOn(id, 'orders')).sort();

async function restartAll(cluster) {
  cluster.ids.forEach((id) => cluster.powerLoss(id));
  await Promise.all(cluster.ids.map((id) => cluster.start(id)));
  await cluster.whenHealthy();
}

/** Leaves each node with only what it got from another, after the entries of the table have expired. */
async function wipeEach(cluster) {
  for (const id of cluster.ids) {
    cluster.wipe(id);
    await cluster.start(id);
    await cluster.whenHealthy();
  }
}

test('of many messages with one key, sent at once to every partition, one is written and all get its result', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', partitions: 3 });

    const producers = await Promise.all(
      cluster.ids.map(async (id) => (await cluster.connect([id], { onlyThese: true })).producer()),
    );
    const sendAll = (value) =>
      Promise.all(
        producers.map((producer, partition) =>
          producer.send('orders', { value, idempotencyKey: value }, { partition }),
        ),
      );

    for (const results of await Promise.all(numbers(10).map(sendAll))) {
      t.same(
        [new Set(results.map(({ id }) => id)).size, results.filter(({ duplicate }) => !duplicate).length],
        [1, 1],
      );
    }

    t.same(await read(cluster), numbers(10));
  }));

test('a key is remembered for its whole window, although its message has expired and every disk was replaced', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const send = (partition) =>
      client.producer().send('orders', { value: 'paid', idempotencyKey: 'row-17' }, { partition });

    await client.admin.createTopic({
      name: 'orders',
      partitions: 2,
      retentionMs: 2000,
      dedupeWindowMs: 120_000,
      syncFlush: true,
    });

    const startMs = cluster.clock.monotonicMs();
    const first = await send(1);

    await cluster.sleep(15_000);
    await restartAll(cluster);
    await wipeEach(cluster);
    await cluster.sleep(startMs + 119_000 - cluster.clock.monotonicMs());

    for (const partition of [0, 1]) {
      t.match(await send(partition), { duplicate: true, id: first.id, partition: 1, offset: 0 });
    }

    await cluster.sleep(5000);
    t.match(await send(0), { duplicate: false, partition: 0 });
  }));

test('scheduled messages enter once, in the order of their times, and a cancelled one never', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', syncFlush: true });

    const startMs = cluster.clock.wallMs();
    const send = (value, seconds) =>
      client.producer().send('orders', { value, deliverAt: startMs + seconds * 1000 });
    const [, cancelled, early] = await Promise.all([
      send('late', 30),
      send('cancelled', 20),
      send('early', 10),
    ]);

    await client.admin.cancelScheduled('orders', cancelled.id);
    await cluster.sleep(startMs + 9900 - cluster.clock.wallMs());
    t.same(await read(cluster), []);

    await cluster.sleep(200);
    t.same(await read(cluster), ['early']);
    await t.rejects(client.admin.cancelScheduled('orders', early.id), { reason: 'MESSAGE_NOT_SCHEDULED' });

    const leader = await leaderOf(client, 'orders');

    await cluster.sleep(startMs + 30_000 - cluster.clock.wallMs());
    cluster.kill(leader);
    await cluster.start(leader);
    await restartAll(cluster);
    t.same(await cluster.valuesOn(1, 'orders'), ['early', 'late']);
  }));

test('a scheduled message outlasts retention and the loss of every disk, and is masked when it is sent', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', retentionMs: 5000, sensitiveFields: ['card'] });

    const deliverAt = cluster.clock.wallMs() + 100_000;

    await client.producer().send('orders', { value: '{"card":"4111111111111111"}', deliverAt });
    await cluster.whenDrained();
    t.notOk(
      cluster
        .segmentsOn(1)
        .some((path) => cluster.machine(1).disk.bytesOf(path).includes('4111111111111111')),
    );

    await cluster.sleep(20_000);
    t.ok(
      cluster.segmentsOn(1).some((path) => path.includes('/table-')),
      'the table has been saved',
    );
    await wipeEach(cluster);
    await cluster.sleep(deliverAt + 1000 - cluster.clock.wallMs());
    t.match(await read(cluster), { length: 1, 0: /^{"card":"\*+\d*"}$/ });
  }));

test('a partition that has only scheduled messages does not copy its table for each segment', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders', segmentBytes: 1024 });

    for (const value of numbers(10)) {
      await producer.send('orders', {
        value: value.repeat(1024),
        deliverAt: cluster.clock.wallMs() + 100_000,
      });
      await cluster.sleep(2000);
    }

    t.ok(cluster.segmentsOn(1).length >= 10);
    t.notOk(cluster.segmentsOn(1).some((path) => path.includes('/table-')));
  }));

test('a listing goes through all partitions in the order of the times, page by page', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();
    const startMs = cluster.clock.wallMs() + 60_000;
    const values = [];

    await client.admin.createTopic({ name: 'orders', partitions: 3 });
    await Promise.all(
      numbers(20).map((value, place) =>
        producer.send(
          'orders',
          { value, deliverAt: startMs + place },
          { partition: place < 9 ? 2 : place % 2 },
        ),
      ),
    );

    let pageToken = '';

    do {
      const page = await cluster.call(2, 'listScheduled', { topic: 'orders', pageSize: 4, pageToken });

      values.push(...page.messages.map(({ record }) => Buffer.from(record.value).toString()));
      pageToken = page.nextPageToken;
      t.equal(page.total, 20n);
    } while (pageToken !== '');

    t.same(values, numbers(20));
  }));

test('a deleted topic takes its keys and its scheduled messages with it', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const send = () =>
      client.producer().send('orders', {
        value: 'soon',
        idempotencyKey: 'row-17',
        deliverAt: cluster.clock.wallMs() + 5000,
      });

    await client.admin.createTopic({ name: 'orders' });
    await send();
    await client.admin.deleteTopic('orders');
    await client.admin.createTopic({ name: 'orders' });
    t.match(await send(), { duplicate: false });
    await cluster.sleep(6000);
    t.same(await read(cluster), ['soon']);
  }));

test('a key keeps its window after the window is shortened and the key is repeated', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const send = (partition) =>
      client.producer().send('orders', { value: 'paid', idempotencyKey: 'row-17' }, { partition });

    await client.admin.createTopic({ name: 'orders', partitions: 3, dedupeWindowMs: 3_600_000 });
    await send(1);
    await client.admin.alterTopic({ name: 'orders', dedupeWindowMs: 1000 });
    t.match(await send(1), { duplicate: true });
    await cluster.sleep(70_000);
    t.match(await send(2), { duplicate: true });
    t.same(await cluster.valuesOn(1, 'orders'), ['paid']);
  }));

/** Cuts the power just after the table has been saved and the start has moved. */
async function cutAfterSave(cluster) {
  const first = () => cluster.segmentsOn(1).filter((path) => /partitions\/[^/]+\/\d+\.log/.test(path))[0];
  const isSaved = () => cluster.segmentsOn(1).some((path) => path.includes('/table-'));
  const before = first();

  await cluster.until(() => isSaved() && first() !== before, 60_000, 1);
  await cluster.sleep(5);
  cluster.powerLoss(1);
}

test('a scheduled message that was flushed long ago outlasts a power cut just after its table was saved', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', syncFlush: false, retentionMs: 30_000 });

    await client.producer().send('orders', { value: 'plain' });

    const startMs = cluster.clock.wallMs() + 28_000;

    await client.producer().sendBatch(
      'orders',
      numbers(1500).map((value, place) => ({ value, deliverAt: startMs + place * 10 })),
    );
    await cutAfterSave(cluster);
    await cluster.start(1);
    await cluster.sleep(startMs + 16_000 - cluster.clock.wallMs());

    const values = await cluster.valuesOn(1, 'orders');

    t.same(
      numbers(1500).filter((value) => !values.includes(value)),
      [],
    );
    t.equal((await client.admin.describeTopic('orders')).partitions[0].scheduledCount, 0);
  }));

test('a repeat of a message that a power cut took is written, just after the table was saved too', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', syncFlush: false, retentionMs: 10_000 });

    const producer = client.producer();
    const acknowledged = [];
    const send = (value) => producer.send('orders', { value, idempotencyKey: value });
    let isCut = false;
    const cut = cutAfterSave(cluster).then(() => (isCut = true));

    for (let count = 0; !isCut; count += 1) {
      send(String(count)).then(
        () => acknowledged.push(String(count)),
        () => {},
      );
      await cluster.sleep(20);
    }

    await cut;

    const last = acknowledged.slice(-20);

    await cluster.start(1);
    await cluster.sleep(1000);
    await Promise.all(
      last.map((value) => client.producer().send('orders', { value, idempotencyKey: value })),
    );

    const values = await cluster.valuesOn(1, 'orders');

    t.same(
      last.filter((value) => !values.includes(value)),
      [],
    );
  }));
