// What can go wrong under a backup or a restore, and must never pass unnoticed.

import { test } from 'tap';
import { readManifest, summaryOf } from '../../src/cli/backup/manifest.js';
import { decodeCursors, encodeCursors, pageOfProgress } from '../../src/partition/cursor-page.js';
import { Progress } from '../../src/partition/progress.js';
import { leaderOf } from '../sim/sim-cluster.js';
import { numbers } from '../subscription/stories.js';
import { before, inCluster, inSource, isCall, isLaterImport, MemoryFolder, sendBulk } from './rig.js';

const HOUR_MS = 3_600_000;

const bulk = await inSource({ nodes: 1, topic: { retentionMs: HOUR_MS } }, async (s) => {
  await s.subscribe();
  await sendBulk(s);

  return { folder: await s.backUp(), contents: await s.contents() };
});

for (const [call, refill] of [
  ['exportBounds', 5],
  ['exportBounds', 0],
  ['exportRecords', 8],
] as const) {
  test(`a backup fails if a log loses its tail before ${call}, and gets ${refill} other records`, async (t) => {
    await inSource({ nodes: 1, topic: { syncFlush: false } }, async (s) => {
      const { cluster } = s;
      const folder = new MemoryFolder();

      await s.subscribe();

      const member = await s.member();

      await cluster.sleep(3000);
      await s.send(numbers(5));
      await s.whenCaughtUp();

      const cutPower = before(isCall(call), async () => {
        cluster.powerLoss(1);
        await member.client.close({ timeoutMs: 100 }).catch(() => {});
        await cluster.start(1);
        await cluster.whenHealthy();
        t.strictSame(await s.contents(), [], 'the tail is lost');
        await s.send(numbers(refill, 100));
      });

      await t.rejects(s.backUp(cutPower, folder), { reason: 'OFFSET_REUSED', message: /below offset 5/ });
      t.notOk(folder.files.has('manifest'));
    });
  });
}

test('what retention takes before the first page is counted, and warned of', async (t) => {
  await inSource({ nodes: 1, topic: { retentionBytes: 4096 } }, async (s) => {
    async function fill() {
      for (const value of numbers(40)) {
        await s.send([value.padEnd(300)]);
      }

      await s.cluster.sleep(3000);
    }

    await fill();

    const { length } = await s.contents();

    t.match(summaryOf(await readManifest(await s.backUp())), {
      messageCount: length,
      lostToRetentionCount: 0,
    });
    t.strictSame(s.warnings, [], 'what was gone before the backup is no loss');

    const folder = await s.backUp(before(isCall('exportRecords'), fill));

    t.match(summaryOf(await readManifest(folder)), { messageCount: 0, lostToRetentionCount: length });
    t.match(s.warnings, [/Retention overtook the backup in "orders"/]);
  });
});

test('records that expire during a restore keep it from finishing, until they are kept or given up', async (t) => {
  for (const [options, contents] of [
    [{ minRetentionMs: 2 * HOUR_MS }, bulk.contents],
    [{ allowExpired: true }, []],
  ]) {
    await inCluster({ nodes: 1, laterMs: HOUR_MS - 30_000 }, async (s) => {
      const meddle = before(isCall('finishRestore'), () => s.cluster.sleep(60_000));

      await t.rejects(s.restore(bulk.folder, { meddle }), { reason: 'RECORDS_EXPIRED' });
      t.ok(s.cluster.states[0].isRestoring);
      await s.restore(bulk.folder, options);
      t.strictSame(await s.contents(), contents);
    });
  }
});

test('a restore cannot be finished without its cursors', async (t) => {
  await inCluster({ nodes: 1 }, async (s) => {
    const { backupId } = await readManifest(bulk.folder);
    const meddle = before(isCall('importCursors'), () => Promise.reject(new Error('Interrupted')));

    await t.rejects(s.restore(bulk.folder, { meddle }), /Interrupted/);
    await s.cluster.sleep(5000);
    await s.describe();
    await t.rejects(s.calls()('finishRestore', { backupId }), {
      reason: 'RESTORE_UNFINISHED',
      message: /has 0 of its 1 cursors/,
    });
    await t.resolves(s.restore(bulk.folder));
  });
});

test('no page of cursors is exported that an import would refuse', async (t) => {
  function progressOf(bytes) {
    const progress = new Progress();
    const error = 'x'.repeat(bytes);

    progress.retries.set(0, { attempts: 1, dueTimeMs: 1, delayMs: 1, error, isExclusive: false });

    return progress;
  }

  const all = new Map([1_000_000, 4_190_000, 4_200_000].map((bytes, at) => [at + 1, progressOf(bytes)]));

  for (const afterId of [0, 1]) {
    t.equal(
      decodeCursors(encodeCursors({ ...pageOfProgress(all, afterId), consumerGroups: [], rows: [] }))
        .subscriptions.length,
      1,
    );
  }

  t.throws(() => pageOfProgress(all, 2), { reason: 'LIMIT_REACHED' });
});

test('a restore goes on while the node that it fills is drained', async (t) => {
  await inCluster({ nodes: 3 }, async (s) => {
    const { cluster } = s;
    const meddle = before(isLaterImport, async () => {
      const id = await leaderOf(s.client, 'orders');

      await cluster.call(1, 'drainNode', { id });
      await cluster.until(() => !cluster.states[0].topicsById.get(1).placements[0].replicas.includes(id));
      t.pass('the replica has moved');
    });

    await s.restore(bulk.folder, { meddle });
    t.strictSame(await s.contents(), bulk.contents);
  });
});

test('after a wipe during a restore, accepting the loss and running it again bring everything back', async (t) => {
  await inCluster({ nodes: 3 }, async (s) => {
    const { cluster } = s;
    const meddle = before(isLaterImport, async () => {
      const id = await leaderOf(s.client, 'orders');

      cluster.kill(id);
      cluster.wipe(id);
      await cluster.start(id);
    });

    await t.rejects(s.restore(bulk.folder, { meddle }));
    await cluster.call(1, 'acceptLoss', { topic: 'orders', partition: 0 });
    await s.restore(bulk.folder);
    t.strictSame(await s.contents(), bulk.contents);
  });
});
