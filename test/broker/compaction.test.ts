// Compaction, as readers and disks see it, with replicas that are away, wiped or stopped halfway.

import { test } from 'tap';
import { leaderOf, numbers, SimCluster } from '../sim/sim-cluster.js';

const TOPIC = { name: 'prices', cleanup: 'compact', segmentBytes: 1024 };
const KEYS = ['a', 'b', 'c'];

/** As `offset:key=value`. */
async function recordsOn(cluster, id) {
  const client = await cluster.connect([id]);
  const records = [];

  for await (const { offset, key, value } of client.read('prices', { local: true, stopAtEnd: true })) {
    records.push(`${offset}:${key}=${value ?? 'deleted'}`);
  }

  await client.close();

  return records;
}

/** Each key's last value is 9. */
async function fill(producer) {
  for (const value of numbers(10)) {
    await Promise.all(KEYS.map((key) => producer.send('prices', { key, value })));
  }
}

const LATEST = ['27:a=9', '28:b=9', '29:c=9'];
const archivesOn = (cluster, id) => cluster.segmentsOn(id).filter((path) => path.includes('/archive-'));

for (const compression of ['none', 'zstd']) {
  test(`every replica keeps each key's latest value at its offset, with compression ${compression}`, (t) =>
    SimCluster.run({}, async (cluster, client) => {
      const producer = client.producer({ compression });

      await client.admin.createTopic(TOPIC);
      await fill(producer);
      await client.admin.compactTopic('prices');

      for (const id of cluster.ids) {
        t.same(await recordsOn(cluster, id), LATEST);
        t.equal(archivesOn(cluster, id).length, 1);
      }

      t.equal((await producer.send('prices', { key: 'a', value: 'next' })).offset, 30);
      await t.rejects(producer.send('prices', { value: 'keyless' }), { reason: 'KEY_REQUIRED' });
    }));
}

test('it runs by itself, and a wiped node gets the archive from its leader', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ ...TOPIC, maxCompactionLagMs: 5000 });
    await fill(client.producer());
    await cluster.sleep(20_000);

    const [follower] = cluster.others(await leaderOf(client, 'prices'));

    t.same(await recordsOn(cluster, follower), LATEST);
    cluster.wipe(follower);
    await cluster.start(follower);
    await cluster.whenHealthy();
    t.same(await recordsOn(cluster, follower), LATEST);
    t.equal(archivesOn(cluster, follower).length, 1);
  }));

test('a tombstone outlasts its retention for as long as a replica that has the old value is away', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ ...TOPIC, maxCompactionLagMs: 1000, tombstoneRetentionMs: 5000 });
    await fill(producer);

    const leader = await leaderOf(client, 'prices');
    const [away] = cluster.others(leader);

    await cluster.stop(away);
    await producer.send('prices', { key: 'b', value: null });
    await cluster.sleep(30_000);
    t.same(await recordsOn(cluster, leader), ['27:a=9', '29:c=9', '30:b=deleted']);

    await cluster.start(away);
    await cluster.sleep(30_000);

    for (const id of cluster.ids) {
      t.same(await recordsOn(cluster, id), ['27:a=9', '29:c=9']);
    }
  }));

test('an aborted value supersedes nothing, and an open transaction holds compaction back', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic(TOPIC);
    await fill(producer);

    const aborted = producer.transaction(async (transaction) => {
      await transaction.send('prices', { key: 'a', value: 'aborted' });
      await client.admin.compactTopic('prices');
      throw new Error('No.');
    });

    await t.rejects(aborted, /No/);
    await producer.transaction((transaction) => transaction.send('prices', { key: 'b', value: 'committed' }));
    await client.admin.compactTopic('prices');
    t.same(await recordsOn(cluster, 2), ['27:a=9', '29:c=9', '32:b=committed']);
  }));

test('a compacted topic ages out only if it also says delete', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await client.admin.createTopic({ ...TOPIC, retentionMs: 10_000 });
    await fill(client.producer());
    await client.admin.compactTopic('prices');
    await cluster.sleep(30_000);
    t.same(await recordsOn(cluster, 1), LATEST);

    await client.admin.alterTopic({ name: 'prices', cleanup: 'compact,delete' });
    await cluster.sleep(10_000);
    t.same(await recordsOn(cluster, 1), []);
    t.same(archivesOn(cluster, 1), []);
  }));

test('a power loss at any disk operation of a compaction loses no latest value, and leaves no file behind', async (t) => {
  let isFinished = false;

  for (let nth = 1; !isFinished; nth += 1) {
    await SimCluster.run({ nodes: 1, seed: nth }, async (cluster, client) => {
      const producer = client.producer();

      await client.admin.createTopic({ name: 'prices', cleanup: 'compact', syncFlush: true });
      await producer.sendBatch(
        'prices',
        KEYS.map((key) => ({ key, value: 'old' })),
      );
      await client.admin.compactTopic('prices');
      await producer.sendBatch('prices', [
        { key: 'a', value: 'new' },
        { key: 'b', value: null },
      ]);
      await cluster.whenDrained();

      cluster.machine(1).disk.stopAt(nth);
      isFinished = await client.admin.compactTopic('prices', { timeoutMs: 500 }).then(
        () => true,
        () => false,
      );
      cluster.pullPlug(1, cluster.random);
      await cluster.start(1);

      const records = await recordsOn(cluster, 1);

      t.same(
        [records.slice(-3), archivesOn(cluster, 1).length],
        [['2:c=old', '3:a=new', '4:b=deleted'], 1],
        `at ${nth}`,
      );
    });
  }
});

test('tombstones go although the topic is often compacted on request', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'prices', cleanup: 'compact', tombstoneRetentionMs: 40_000 });

    for (const key of numbers(120)) {
      await producer.send('prices', { key, value: null });
      await client.admin.compactTopic('prices');
      await cluster.sleep(1000);
    }

    const left = (await cluster.valuesOn(1, 'prices')).length;

    t.ok(left < 60, `${left} of 120 tombstones are left`);
  }));

test('a compaction leaves the last of a disk alone, and goes on when there is room', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const { disk } = cluster.machine(1);

    await client.admin.createTopic({ name: 'prices', cleanup: 'compact', maxCompactionLagMs: 5000 });
    await client.producer().sendBatch(
      'prices',
      numbers(3).map((value) => ({ key: 'tea', value })),
    );
    disk.freeBytes = 2 ** 20;
    await cluster.sleep(20_000);
    await t.rejects(client.admin.compactTopic('prices'), { reason: 'DISK_FULL' });
    t.same(await cluster.valuesOn(1, 'prices'), numbers(3));

    // Writes are still refused here.
    disk.freeBytes = 200 * 2 ** 20;
    await cluster.sleep(20_000);
    t.same(await cluster.valuesOn(1, 'prices'), ['2']);
  }));

test("the scrub finds rot in an archive's header, which no reader looks at", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const { disk } = cluster.machine(2);

    await client.admin.createTopic(TOPIC);
    await fill(client.producer());
    await client.admin.compactTopic('prices');

    const [path] = archivesOn(cluster, 2);

    disk.flipBit(path, 5);
    await cluster.until(() => disk.bytesOf(path) === undefined, 60_000);
    await cluster.whenHealthy();
    t.same(await recordsOn(cluster, 2), LATEST);
  }));
