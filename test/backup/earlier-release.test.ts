// Backups beside release 0.1.0: of its clusters, for its command, and by programs that follow its manual.

import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { inCluster, inSource } from './rig.js';

const versionsIn = (folder) =>
  Object.fromEntries([...folder.files].map(([name, bytes]) => [name, bytes.readUInt32LE(4)]));

test('a cluster below feature level 2 is asked nothing new, and its backup is of version 1', async (t) => {
  const folder = await inSource({ nodes: 1, supportedLevel: 1, topic: { partitions: 2 } }, async (s) => {
    const { calls } = s.cluster.machine(1).process.node.parts;
    const call = calls.call.bind(calls);
    const asked = new Set();

    await s.send(['a'], 'orders', { partition: 0 });
    calls.call = (node, name, ...rest) => (asked.add(name), call(node, name, ...rest));

    const taken = await s.backUp((name, { keys }) => asked.add(keys ? 'keys' : name));

    t.ok(asked.has('survey') && asked.has('exportRecords'));
    t.strictSame(
      ['pauseCommits', 'keys', 'holdCompaction'].filter((name) => asked.has(name)),
      [],
    );

    return taken;
  });

  t.strictSame(versionsIn(folder), { '1-0.records': 1, catalog: 1, manifest: 1 });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(folder);
    t.strictSame(await s.values(), ['a']);
    await s.send([{ value: 'b', idempotencyKey: 'b' }]);
    t.match(
      versionsIn(await s.backUp()),
      { manifest: 2 },
      'a release that would pass over the keys refuses it',
    );
  });
});

/** It knows only the fields of that release. */
async function exportInOldOrder(call) {
  const known = ({ endOffset, lastTerm }) => ({ endOffset, lastTerm });
  const first = await call('exportCatalog', {});
  const partitions = first.topics.flatMap(({ id, partitionCount }) =>
    Array.from({ length: partitionCount }, (_, partition) => ({
      place: { topicId: id, partition },
      pages: [],
    })),
  );

  for (const own of partitions) {
    for (let pageToken; pageToken !== '';) {
      const page = await call('exportCursors', { ...own.place, pageToken, earlierMark: own.mark });

      own.pages.push(...(page.cursors.length > 0 ? [page.cursors] : []));
      own.mark = known(page.mark);
      pageToken = page.nextPageToken;
    }
  }

  const { catalog } = await call('exportCatalog', { earlierCatalog: first.catalog });

  for (const own of partitions) {
    own.mark = known((await call('exportBounds', { ...own.place, earlierMark: own.mark })).mark);
  }

  for (const own of partitions) {
    own.batches = (await call('exportRecords', { ...own.place, mark: own.mark })).batches;
  }

  return { catalog, partitions };
}

test('a program in the order of that manual gets no uncommitted record, and may import its cursors first', async (t) => {
  const { catalog, partitions } = await inSource({ nodes: 1 }, async (s) => {
    const written = new Deferred();

    await s.send(['a', { value: 'scheduled', deliverAt: s.cluster.clock.wallMs() + 30_000 }]);
    void s.client.producer().transaction(async (tx) => {
      written.resolve(await tx.send('orders', { value: 'open' }));
      await new Promise(() => {});
    });
    await written.promise;
    await s.send(['b']);

    return exportInOldOrder(s.calls());
  });

  await inCluster({ nodes: 1, laterMs: 4000 }, async (s) => {
    const call = s.calls();
    const backupId = 'own';
    const extents = partitions.map(({ place, mark, batches }) => ({
      ...place,
      endOffset: mark.endOffset,
      firstAppendTimeMs: batches[0]?.appendTimeMs,
    }));

    await call('beginRestore', { backupId, catalog, extents });

    for (const { place, pages, batches } of partitions) {
      for (const cursors of pages) {
        await call('importCursors', { backupId, ...place, cursors });
      }

      await call('importRecords', { backupId, ...place, batches });
    }

    await call('finishRestore', { backupId });
    await s.cluster.sleep(35_000);
    t.strictSame(await s.values(), ['a', 'b', 'scheduled']);
  });
});
