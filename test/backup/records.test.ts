// Records through a backup and a restore, while nodes fail and retention runs.

import { test } from 'tap';
import { leaderOf } from '../sim/sim-cluster.js';
import { numbers } from '../subscription/stories.js';
import { before, inCluster, inSource, isLaterImport, isLaterPage, MemoryFolder, sendBulk } from './rig.js';

const HOUR_MS = 3_600_000;

test('three nodes go into one, with ids, offsets, times and settings, through the loss of a leader', async (t) => {
  const topic = { partitions: 2, description: 'Orders', maxMessageBytes: 600_000 };
  const saved = await inSource({ nodes: 3, topic }, async (s) => {
    await s.admin.createTopic({ name: 'gone' });
    await s.admin.createTopic({ name: 'bulk' });
    await s.admin.deleteTopic('gone');
    await s.send(numbers(50).map((value) => ({ key: value, value: value.padEnd(2000), tags: ['eu'] })));
    await sendBulk(s, 'bulk');

    // What is stored stays, whatever the topic would take today.
    await s.admin.alterTopic({ name: 'orders', maxMessageBytes: 1024 });

    const contents = [await s.contents(), await s.contents('bulk')];
    const leader = await leaderOf(s.client, 'bulk');
    const folder = await s.backUp(
      before(isLaterPage, async () => {
        await s.send(['too late'], 'bulk');
        s.cluster.kill(leader);
      }),
    );

    t.notOk(s.cluster.machine(leader).process);

    return { folder, contents };
  });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(saved.folder);
    t.match(s.warnings, [/shrank to fit the cluster: "orders" from 3 to 1, "bulk" from 3 to 1\./]);
    t.strictSame([await s.contents(), await s.contents('bulk')], saved.contents);
    t.match(await s.admin.describeTopic('orders'), {
      description: 'Orders',
      replicas: 1,
      maxMessageBytes: 1024,
    });
    t.match(await s.client.producer().send('bulk', { value: 'next' }), { id: /_3-0-12$/ });

    await s.admin.createTopic({ name: 'new' });
    t.match(await s.client.producer().send('new', { value: 'first' }), { id: /_4-0-0$/ });
    await t.rejects(s.restore(saved.folder), {
      reason: 'CLUSTER_NOT_EMPTY',
      message: /already been restored/,
    });
  });
});

test('a restore rides out the loss of a leader, and every replica gets each record once', async (t) => {
  const saved = await inSource({ nodes: 3 }, async (s) => {
    await sendBulk(s);

    return { folder: await s.backUp(), contents: await s.contents() };
  });

  await inCluster({ nodes: 3 }, async (s) => {
    const { cluster } = s;
    let leader;

    // The leader goes with entries of the import in flight.
    await s.restore(saved.folder, {
      meddle: before(isLaterImport, async () => {
        leader = await leaderOf(s.client, 'orders');
        cluster.machine(leader).disk.onOperation = ({ kind, path }) => {
          if (kind.startsWith('sync') && path.startsWith('partitions/')) {
            cluster.machine(leader).disk.onOperation = () => {};
            cluster.clock.after(0, () => cluster.powerLoss(leader));
          }
        };
      }),
    });
    t.equal(cluster.machine(leader).boots, 1);
    await cluster.start(leader);
    await cluster.whenHealthy();
    t.strictSame(await s.contents(), saved.contents);

    for (const id of cluster.ids) {
      t.equal((await cluster.valuesOn(id, 'orders')).length, 12);
    }
  });
});

test('one node goes into three, and a log that starts above 0 outlasts new replicas and restarts', async (t) => {
  const saved = await inSource({ nodes: 1, topic: { retentionBytes: 4096 } }, async (s) => {
    await s.admin.createTopic({ name: 'drained', retentionMs: 1000 });
    await s.send(numbers(7), 'drained');

    for (const value of numbers(40)) {
      await s.send([value.padEnd(300)]);
    }

    await s.cluster.sleep(3000);
    await s.admin.alterTopic({ name: 'orders', retentionBytes: null });

    const [{ startOffset }] = (await s.admin.describeTopic('orders')).partitions;

    return { folder: await s.backUp(), contents: await s.contents(), startOffset };
  });

  t.ok(saved.startOffset > 0);

  await inCluster({ nodes: 3 }, async (s) => {
    const { cluster } = s;

    await s.restore(saved.folder);
    t.match((await s.admin.describeTopic('orders')).partitions, [
      { startOffset: saved.startOffset, endOffset: 40, replicas: { length: 1 } },
    ]);
    t.match(await s.client.producer().send('drained', { value: 'next' }), { offset: 7 });

    await s.admin.alterTopic({ name: 'orders', replicas: 3 });
    await cluster.whenHealthy();
    cluster.ids.forEach((id) => cluster.powerLoss(id));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await cluster.whenHealthy();
    t.strictSame(await s.contents(), saved.contents);

    for (const id of cluster.ids) {
      t.equal((await cluster.valuesOn(id, 'orders')).length, 40 - saved.startOffset);
    }
  });
});

test('a backup goes on past a deleted topic, and past what retention takes from under it', async (t) => {
  const saved = await inSource({ nodes: 1, topic: { segmentBytes: 600_000 } }, async (s) => {
    await s.admin.createTopic({ name: 'doomed' });
    await s.subscribe({ topic: 'doomed' });
    await sendBulk(s);
    await sendBulk(s, 'doomed', 6);

    const folder = await s.backUp(
      before(isLaterPage, async () => {
        await s.admin.deleteTopic('doomed', { force: true });
        await s.admin.alterTopic({ name: 'orders', retentionBytes: 1_200_000 });
        await s.cluster.sleep(3000);
      }),
    );

    t.match(s.warnings, [/Retention overtook the backup in "orders"/]);
    t.strictSame([...folder.files.keys()].sort(), ['1-0.records', 'catalog', 'manifest']);

    return { folder, contents: await s.contents() };
  });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(saved.folder);
    t.strictSame(await s.contents(), saved.contents);
    t.match(await s.admin.listTopics(), { length: 1 });
    t.strictSame(await s.admin.listSubscriptions(), []);
  });
});

test('a backup fails rather than copy what may be stale, and leaves no manifest', async (t) => {
  await inSource({ nodes: 3, topic: { replicas: 2 } }, async (s) => {
    const folder = new MemoryFolder();

    await s.send(['a']);
    s.cluster.kill(await leaderOf(s.client, 'orders'));
    await s.cluster.sleep(5000);
    t.match(await s.contents(), { length: 1 }, 'an ordinary read is served');
    await t.rejects(s.backUp(undefined, folder), { message: /has no leader/ });
    await t.rejects(s.calls()('exportBounds', { topicId: 1 }), { message: /could be stale/ });
    t.notOk(folder.files.has('manifest'));
  });
});

test('records that would expire on arrival are refused, unless they are kept or given up', async (t) => {
  const folder = await inSource({ nodes: 1, topic: { retentionMs: HOUR_MS } }, async (s) => {
    await s.admin.createTopic({ name: 'lasting' });
    await s.send(['a']);
    await s.send(['b'], 'lasting');

    return s.backUp();
  });
  const later = { nodes: 1, laterMs: 2.5 * HOUR_MS };
  const refusal = { reason: 'RECORDS_EXPIRED', message: /^Records of "orders" are past.* above 3h/ };

  await inCluster(later, async (s) => {
    await t.rejects(s.restore(folder), refusal);
    await t.rejects(s.restore(folder, { minRetentionMs: 2 * HOUR_MS }), refusal);
    t.strictSame(await s.admin.listTopics(), []);

    await s.restore(folder, { minRetentionMs: 5 * HOUR_MS });
    t.match(await s.contents(), { length: 1 });
    t.match(await s.admin.listTopics(), [{ retentionMs: 72 * HOUR_MS }, { retentionMs: 5 * HOUR_MS }]);
  });

  await inCluster(later, async (s) => {
    await s.restore(folder, { allowExpired: true });
    t.match([await s.contents(), await s.contents('lasting')], [{ length: 0 }, { length: 1 }]);
  });
});
