// Transactions under a backup, which has all of each or none.

import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { readManifest, summaryOf } from '../../src/cli/backup/manifest.js';
import { atCoordinator, Consumer } from '../kafka/stories.js';
import { NEW, Transactor } from '../kafka/transactor.js';
import { before, inCluster, inSource, isCall } from './rig.js';

const TWO_PARTITIONS = { partitions: 2 };

const isSecondBounds = (name, { topicId, partition }) =>
  name === 'exportBounds' && topicId === 1 && partition === 1;

/** Resolves once it has written to both partitions. */
async function begin(s, value: string) {
  const [written, decided] = [new Deferred(), new Deferred()];
  const ended = s.client.producer().transaction(async (tx) => {
    await tx.send('orders', { value }, { partition: 0 });
    await tx.send('orders', { value }, { partition: 1 });
    written.resolve();
    await decided.promise;
  });

  await Promise.race([written.promise, ended]);

  return {
    commit: () => (decided.resolve(), ended),
    abort: () => (decided.reject(new Error('No')), ended.catch(() => {})),
  };
}

function restoredValues(folder) {
  return inCluster({ nodes: 1, laterMs: 200_000 }, async (s) => {
    await s.restore(folder);

    return (await s.values()).sort();
  });
}

test('only what had committed is restored, at its offsets, and nothing holds readers back', async (t) => {
  const saved = await inSource({ nodes: 3, topic: TWO_PARTITIONS }, async (s) => {
    await (await begin(s, 'committed')).commit();
    await (await begin(s, 'aborted')).abort();

    const late = await begin(s, 'late');
    const open = await begin(s, 'open');

    await s.send(['plain'], 'orders', { partition: 0 });

    const folder = await s.backUp(before(isCall('exportRecords'), late.commit));

    await open.abort();

    return { folder, contents: await s.contents() };
  });

  t.match(summaryOf(await readManifest(saved.folder)), { messageCount: 3 });

  await inCluster({ nodes: 1 }, async (s) => {
    const counts = [];

    await s.restore(saved.folder, {
      meddle: (_, { partition, batches = [] }) =>
        partition === 0 && counts.push(...batches.map(({ recordCount }) => recordCount)),
    });
    t.strictSame(counts, [1, 5, 1], 'gaps that touch are one');
    t.strictSame(
      await s.contents(),
      saved.contents.filter((line) => !line.includes('late')),
    );
    t.match((await s.admin.describeTopic('orders')).partitions, [{ endOffset: 7 }, { endOffset: 6 }]);

    await (await begin(s, 'next')).commit();
    t.strictSame((await s.values()).sort(), ['committed', 'committed', 'next', 'next', 'plain']);
  });
});

test("a commit waits while the logs' ends are marked, and the groups' offsets are read meanwhile", async (t) => {
  const folder = await inSource({ nodes: 1, topic: TWO_PARTITIONS }, async (s) => {
    const transaction = await begin(s, 'whole');
    const steps = [];
    let committed: Promise<unknown>;

    const commitBetween = before(isSecondBounds, async () => {
      committed = transaction.commit().then(() => steps.push('committed'));
      await s.cluster.sleep(2000);
    });
    const taken = await s.backUp((name, request) => {
      steps.push(name === 'exportCursors' && request.topicId !== 1 ? 'groups' : name);

      return commitBetween(name, request);
    });

    await committed;
    t.match(
      steps.join(' '),
      /^exportCatalog( exportCursors)+ pauseCommits exportCatalog( groups)+( exportBounds)+ pauseCommits .*committed/,
    );

    return taken;
  });

  t.strictSame(await restoredValues(folder), []);
});

test('if a transaction commits between two marks all the same, they are taken again', async (t) => {
  for (const isFirstEver of [false, true]) {
    const folder = await inSource({ nodes: 1, topic: TWO_PARTITIONS }, async (s) => {
      const earlier = isFirstEver ? undefined : await begin(s, 'whole');

      // Another backup ends the pause. The first transaction of all has a coordinator that nobody has paused.
      return s.backUp(
        before(isSecondBounds, async () => {
          await s.cluster.sleep(500);
          await s.calls()('pauseCommits', { ends: true });
          await (earlier ?? (await begin(s, 'whole'))).commit();
        }),
      );
    });

    t.strictSame(await restoredValues(folder), ['whole', 'whole']);
  }
});

test("a group's offset and the records of its transaction are restored together, or not at all", async (t) => {
  for (const [endsPause, offset, values] of [
    [false, 1, ['A']],
    [true, 2, ['A', 'B']],
  ]) {
    const folder = await inSource({ nodes: 1 }, async (s) => {
      await s.admin.createTopic({ name: 'results' });
      await s.send(['a', 'b']);

      const mover = await Transactor.start(s.cluster, s.client, NEW);
      const consumer = new Consumer(await atCoordinator(s.cluster));
      const move = async (value, next) => [
        await mover.send([value], 'results'),
        await mover.sendOffset(consumer, next),
      ];
      let ended: Promise<string>;

      await move('A', 1);
      await mover.end(true);
      t.strictSame(await move('B', 2), ['NONE', 'NONE']);

      // The groups' offsets have been read by now, and the records' ends have not.
      const taken = await s.backUp(
        before(isCall('exportBounds'), async () => {
          await s.calls()('pauseCommits', { ends: endsPause });
          ended = mover.end(true);
          await s.cluster.sleep(500);
        }),
      );

      t.equal(await ended, 'NONE');

      return taken;
    });

    await inCluster({ nodes: 1 }, async (s) => {
      await s.restore(folder);
      t.match((await s.admin.describeGroup('billing')).partitions, [{ committedOffset: offset }]);
      t.strictSame(await s.values('results'), values);
    });
  }
});

test('a backup that fails lets commits go on, and one that never finds them still gives up', async (t) => {
  await inSource({ nodes: 1, topic: TWO_PARTITIONS }, async (s) => {
    const { clock } = s.cluster;
    const transaction = await begin(s, 'first');

    await t.rejects(
      s.backUp(before(isSecondBounds, () => Promise.reject(new Error('Interrupted')))),
      /Interrupted/,
    );

    const startMs = clock.monotonicMs();

    await transaction.commit();
    t.ok(clock.monotonicMs() - startMs < 1000);

    async function commitAnyway(name, request) {
      if (isSecondBounds(name, request)) {
        await s.calls()('pauseCommits', { ends: true });
        await (await begin(s, 'again')).commit();
      }
    }

    await t.rejects(s.backUp(commitAnyway), { reason: 'CONFLICT', message: /Transactions keep committing/ });
  });
});

test('a topic that is newer than the marks is empty, so it has no half of a later transaction', async (t) => {
  const folder = await inSource({ nodes: 1 }, async (s) => {
    await s.admin.createTopic({ name: 'doomed' });
    await s.send(['a']);
    await s.send(['a'], 'doomed');

    return s.backUp(
      before(isCall('exportRecords'), async () => {
        await s.admin.deleteTopic('doomed');
        await s.admin.createTopic({ name: 'newer' });
        await s.client.producer().transaction(async (tx) => {
          await tx.send('orders', { value: 'half' });
          await tx.send('newer', { value: 'half' });
        });
      }),
    );
  });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(folder);
    t.strictSame([await s.values(), await s.values('newer')], [['a'], []]);
  });
});
