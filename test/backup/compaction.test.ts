// Compacted topics, through a backup and a restore, and compaction while a backup is being taken.

import { test } from 'tap';
import { readManifest, summaryOf } from '../../src/cli/backup/manifest.js';
import { before, inCluster, inSource, isCall, isLaterPage, MemoryFolder } from './rig.js';

const COMPACTED = { nodes: 1, topic: { cleanup: 'compact' } };
const OVERTAKEN = {
  reason: 'CONFLICT',
  retryable: false,
  message: /"orders" has been compacted during the backup/,
};

/** Each is "key=value", or a key alone for its tombstone. */
function put(s, ...texts: string[]) {
  return s.send(texts.map((text) => ({ key: text.split('=')[0], value: text.split('=')[1] ?? null })));
}

async function recordsIn(s) {
  const lines = [];

  for await (const { offset, key, value } of s.client.read('orders', { stopAtEnd: true })) {
    lines.push(`${offset} ${key}${value ? `=${String(value).slice(0, 3)}` : ''}`);
  }

  return lines;
}

function compactedOffset(s) {
  return s.cluster.machine(1).process.node.parts.replicas.all()[0].reader.archive.endOffset;
}

test('a compacted topic keeps its offsets, its tombstones and its cursors, and is compacted again', async (t) => {
  const saved = await inSource(COMPACTED, async (s) => {
    await s.subscribe();
    await put(s, 'a=1', 'b=1', 'c=1');
    await put(s, 'a=2', 'd=1', 'a=3');
    await put(s, 'b', 'd=2');
    await s.admin.compactTopic('orders');

    const { mark } = await s.calls()('exportBounds', { topicId: 1 });
    const { batches } = await s.calls()('exportRecords', { topicId: 1, mark });

    t.strictSame(
      batches.map(({ baseOffset, recordCount, batch }) => [
        Number(baseOffset),
        recordCount,
        batch.length > 0,
      ]),
      [
        [0, 2, false],
        [2, 1, true],
        [3, 2, false],
        [5, 1, true],
        [6, 2, true],
      ],
    );

    await put(s, 'c=2');

    return { folder: await s.backUp(), records: await recordsIn(s) };
  });

  t.strictSame(saved.records, ['2 c=1', '5 a=3', '6 b', '7 d=2', '8 c=2']);
  t.match(summaryOf(await readManifest(saved.folder)), { messageCount: 5 });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(saved.folder);
    s.cluster.powerLoss(1);
    await s.cluster.start(1);
    await s.cluster.whenHealthy();
    t.strictSame(await recordsIn(s), saved.records);

    const member = await s.member();

    await s.whenCaughtUp();
    t.strictSame(new Set(member.seen.map(({ message }) => message.offset)), new Set([2, 5, 6, 7, 8]));

    await put(s, 'a=4');
    await s.admin.compactTopic('orders');
    t.strictSame(await recordsIn(s), ['6 b', '7 d=2', '8 c=2', '9 a=4']);
  });
});

test('compaction rests while a backup is taken, and goes on afterwards', async (t) => {
  const folder = await inSource(
    { nodes: 1, topic: { cleanup: 'compact', segmentBytes: 4096 } },
    async (s) => {
      await put(s, 'a=1');

      const overwrite = before(isCall('exportRecords'), async () => {
        for (let count = 0; count < 4; count += 1) {
          await put(s, `a=${'2'.repeat(4000)}`);
        }

        await s.cluster.sleep(20_000);
        t.equal(compactedOffset(s), 0);
      });
      const taken = await s.backUp(overwrite);

      await s.cluster.until(() => compactedOffset(s) > 1, 90_000, 1000);

      return taken;
    },
  );

  await inCluster({ nodes: 1, laterMs: 200_000 }, async (s) => {
    await s.restore(folder);
    t.strictSame(await recordsIn(s), ['0 a=1']);
  });
});

test("a backup fails if a key's value is dropped for one that lies past its end", async (t) => {
  await inSource(COMPACTED, async (s) => {
    const folder = new MemoryFolder();
    const overwrite = before(isCall('exportRecords'), async () => {
      await put(s, 'a=2');
      await s.admin.compactTopic('orders');
    });

    await put(s, 'a=1');
    await t.rejects(s.backUp(overwrite, folder), OVERTAKEN);
    t.notOk(folder.files.has('manifest'));
    await t.resolves(
      s.backUp(before(isCall('exportRecords'), () => s.admin.compactTopic('orders'))),
      'up to its end does no harm',
    );
  });
});

test('a backup fails if a transaction that it leaves out is compacted', async (t) => {
  await inSource(COMPACTED, async (s) => {
    const { admin } = s;

    await put(s, 'a=1');

    const { mark } = await s.client.producer().transaction(async (tx) => {
      await tx.send('orders', { key: 'a', value: '2' });

      return s.calls()('exportBounds', { topicId: 1 });
    });

    await admin.compactTopic('orders');

    // The commit's marker is past the mark too. Here only the transaction's record is.
    const longer = { ...mark, endOffset: 3n, lastTerm: 0n };

    await t.rejects(s.calls()('exportRecords', { topicId: 1, mark: longer }), OVERTAKEN);
  });
});

test('a backup that has copied a value fails rather than miss its tombstone', async (t) => {
  await inSource({ nodes: 1, topic: { cleanup: 'compact', tombstoneRetentionMs: 1000 } }, async (s) => {
    const purge = before(isLaterPage, async () => {
      await s.admin.compactTopic('orders');
      await s.cluster.sleep(5000);
      await s.admin.compactTopic('orders');
      t.notMatch((await recordsIn(s)).join(), /doomed/);
    });

    await put(s, 'doomed=1');

    for (let number = 0; number < 6; number += 1) {
      await put(s, `${number}=${'.'.repeat(500_000)}`);
    }

    await put(s, 'doomed');
    await t.rejects(s.backUp(purge), OVERTAKEN);
    t.match(summaryOf(await readManifest(await s.backUp())), { messageCount: 6 }, 'the next one has neither');
  });
});
