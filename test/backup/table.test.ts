// Scheduled messages and idempotency keys, through a backup and a restore.

import { create } from '@bufbuild/protobuf';
import { test } from 'tap';
import { readManifest, summaryOf } from '../../src/cli/backup/manifest.js';
import { RowSchema } from '../../src/gen/towpath/internal/v1/table_pb.js';
import { decodeCursors, encodeCursors } from '../../src/partition/cursor-page.js';
import { encodeKeyRow, rowOfKey } from '../../src/partition/table/rows.js';
import { numbers } from '../subscription/stories.js';
import { before, inCluster, inSource, isCall } from './rig.js';

const HOUR_MS = 3_600_000;

const isKeysPage = (name, { keys }) => name === 'exportCursors' && keys;
const interrupt = () => Promise.reject(new Error('Interrupted'));

/** Its value is also its idempotency key. */
function sendOnce(s, value: string, { inMs = undefined as number | undefined, partition = 0 } = {}) {
  const deliverAt = inMs === undefined ? undefined : s.cluster.clock.wallMs() + inMs;

  s.producer ??= s.client.producer();

  return s.producer.send('orders', { value, idempotencyKey: value, deliverAt }, { partition });
}

async function waiting(s) {
  const messages = [];

  for await (const message of s.admin.listScheduled('orders')) {
    messages.push(message);
  }

  return messages;
}

const waitingValues = async (s) => (await waiting(s)).map(({ value }) => String(value));

/** Those of the values whose keys the topic knows. The others are written. */
async function knownOf(s, values: string[]) {
  const results = await Promise.all(values.map((value) => sendOnce(s, value)));

  return values.filter((_, place) => results[place].duplicate);
}

const saved = await inSource({ nodes: 3, topic: { partitions: 3 } }, async (s) => {
  const results = [
    await sendOnce(s, 'written', { partition: 1 }),
    await sendOnce(s, 'overdue', { inMs: 30_000, partition: 1 }),
    await sendOnce(s, 'later', { inMs: HOUR_MS, partition: 2 }),
  ];

  return { results, waiting: await waiting(s), folder: await s.backUp() };
});

test('scheduled messages keep their ids, wait for the end of the restore, and enter once', async (t) => {
  t.match(summaryOf(await readManifest(saved.folder)), { messageCount: 1, scheduledCount: 2 });

  await inCluster({ nodes: 3 }, async (s) => {
    await t.rejects(s.restore(saved.folder, { meddle: before(isCall('finishRestore'), interrupt) }));
    await s.cluster.sleep(5000);
    t.strictSame(await s.values(), ['written']);
    t.strictSame(await waiting(s), saved.waiting);

    await s.restore(saved.folder);
    await s.cluster.sleep(2000);
    t.strictSame(await s.values(), ['written', 'overdue']);
    t.strictSame(await waitingValues(s), ['later']);

    await s.admin.cancelScheduled('orders', saved.results[2].id);
    t.strictSame(await waiting(s), []);
  });
});

test("a repeat gets the first message's result in any partition, also after a backup of the restored cluster", async (t) => {
  const factsOf = ({ id, partition, offset }) => ({ id, partition, offset });
  let { folder } = saved;

  for (const laterMs of [10_000, 20_000]) {
    folder = await inCluster({ nodes: 1, laterMs }, async (s) => {
      await s.restore(folder);

      const again = await s.backUp();
      const repeats = await Promise.all(['written', 'overdue', 'later'].map((value) => sendOnce(s, value)));

      t.ok(repeats.every(({ duplicate }) => duplicate));
      t.strictSame(repeats.map(factsOf), saved.results.map(factsOf));

      return again;
    });
  }
});

test('what is scheduled, released or cancelled during a backup is restored as it was at the mark', async (t) => {
  const folder = await inSource({ nodes: 1 }, async (s) => {
    const cancel = ({ id }) => s.admin.cancelScheduled('orders', id);

    await cancel(await sendOnce(s, 'cancelled before', { inMs: HOUR_MS }));
    await sendOnce(s, 'released early', { inMs: 2000 });
    await sendOnce(s, 'released late', { inMs: 6000 });

    const early = await sendOnce(s, 'cancelled early', { inMs: HOUR_MS });
    const late = await sendOnce(s, 'cancelled late', { inMs: HOUR_MS });

    const beforeMark = before(isCall('exportBounds'), async () => {
      await cancel(early);
      await sendOnce(s, 'came and went', { inMs: 1000 });
      await s.cluster.sleep(3000);
      await sendOnce(s, 'scheduled early', { inMs: 2000 });
    });
    const afterMark = before(isKeysPage, async () => {
      await sendOnce(s, 'scheduled late', { inMs: 1000 });
      await sendOnce(s, 'written late');
      await cancel(late);
      await s.cluster.sleep(5000);
      t.strictSame(await waiting(s), []);
    });

    return s.backUp((name, request) => beforeMark(name, request) ?? afterMark(name, request));
  });

  await inCluster({ nodes: 1 }, async (s) => {
    // The second run adds and removes again what the first has.
    await t.rejects(s.restore(folder, { meddle: before(isCall('finishRestore'), interrupt) }));
    await s.restore(folder);
    await s.cluster.sleep(2000);
    t.strictSame(await s.values(), ['came and went', 'released early', 'scheduled early', 'released late']);
    t.strictSame(await waitingValues(s), ['cancelled late']);
    t.equal((await s.calls()('exportBounds', { topicId: 1 })).mark.scheduledCount, 1n);

    const known = [
      'cancelled before',
      'cancelled early',
      'came and went',
      'scheduled early',
      'released late',
    ];

    t.strictSame(await knownOf(s, [...known, 'scheduled late', 'written late']), known);
  });
});

test('a key counts in every partition although its claim came after the mark of the first', async (t) => {
  const folder = await inSource({ nodes: 1, topic: { partitions: 2 } }, (s) =>
    s.backUp(
      before(
        (name, { partition }) => name === 'exportBounds' && partition === 1,
        () => s.cluster.sleep(500).then(() => sendOnce(s, 'between', { partition: 1 })),
      ),
    ),
  );

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(folder);
    t.match(await sendOnce(s, 'between'), { duplicate: true, partition: 1, offset: 0 });
  });
});

test('many messages come in pages, as does one of the largest size', async (t) => {
  const folder = await inSource({ nodes: 1, topic: { maxMessageBytes: 6e6 } }, async (s) => {
    const deliverAt = s.cluster.clock.wallMs() + HOUR_MS;
    const schedule = (values) => s.send(values.map((value) => ({ value, deliverAt })));

    await schedule(numbers(3).map((value) => value.padEnd(600_000)));

    return s.backUp(
      before(isCall('exportBounds'), () => schedule(['3']).then(() => schedule(['4'.padEnd(5e6)]))),
    );
  });

  await inCluster({ nodes: 1 }, async (s) => {
    const sizes = [];

    await s.restore(folder, {
      meddle: (_, { cursors }) => cursors && sizes.push(decodeCursors(cursors).rows.length),
    });
    t.strictSame(sizes, [2, 1, 1, 1]);
    t.strictSame(
      (await waiting(s)).map(({ valueBytes }) => valueBytes),
      [600_000, 600_000, 600_000, 1, 5e6],
    );
  });
});

test('if retention takes the changes, the backup warns, and still no message enters twice or loses to its key', async (t) => {
  const source = await inSource({ nodes: 1, topic: { retentionBytes: 4096 } }, async (s) => {
    await sendOnce(s, 'released', { inMs: 5000 });
    await sendOnce(s, 'waits', { inMs: HOUR_MS });

    const folder = await s.backUp(
      before(isCall('exportBounds'), async () => {
        await sendOnce(s, 'missed', { inMs: HOUR_MS });

        for (const value of numbers(40)) {
          await s.send([value.padEnd(300)]);
        }

        await s.cluster.sleep(6000);
      }),
    );

    t.match(s.warnings, [/overtook the backup in "orders". It may have missed what was scheduled/]);

    return { folder };
  });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(source.folder);
    await s.cluster.sleep(2000);
    t.strictSame(
      (await s.values()).filter((value) => value === 'released'),
      ['released'],
    );
    t.strictSame(await waitingValues(s), ['waits']);
    t.strictSame(await knownOf(s, ['released', 'waits', 'missed']), ['released', 'waits']);
  });
});

test('a backup fails if the log loses a change that takes no offset', async (t) => {
  await inSource({ nodes: 1, topic: { syncFlush: false } }, async (s) => {
    const { cluster } = s;
    const cutPower = before(isCall('exportBounds'), async () => {
      cluster.powerLoss(1);
      await cluster.start(1);
      await cluster.whenHealthy();
    });

    await cluster.sleep(3000);
    await sendOnce(s, 'lost', { inMs: HOUR_MS });
    await t.rejects(s.backUp(cutPower), { reason: 'OFFSET_REUSED', message: /has lost scheduled messages/ });
  });
});

test('a row that is not as it was exported is refused, as is a page token', async (t) => {
  await inCluster({ nodes: 1 }, async (s) => {
    const call = s.calls();
    const pages = [];
    const meddle = (name, request) =>
      name === 'finishRestore' ? interrupt() : request.cursors && pages.push(request);

    await t.rejects(s.restore(saved.folder, { meddle }));

    const [schedulePage, keysPage] = pages.filter(({ partition }) => partition === 1);
    const [scheduled] = decodeCursors(schedulePage.cursors).rows;
    const key = rowOfKey(Buffer.from('key'));
    const first = { id: '1-1-1', partition: 1, offset: 1n };

    for (const [row, message] of [
      [{ ...scheduled, key: scheduled.key.subarray(0, 7) }, /neither a scheduled message nor/],
      [{ ...scheduled, value: scheduled.value.subarray(0, -1) }, /cannot be restored/],
      [{ ...scheduled, value: Buffer.of(0x48, 1) }, /still says how to write it/],
      [{ key }, /has no result/],
      [{ key, value: Buffer.of(0xff) }, /cannot be restored/],
      [{ key, value: encodeKeyRow({ partition: 2 }) }, /only the first partition/],
      [{ key, value: encodeKeyRow({ partition: 1, first }) }, /partition does not have/],
    ]) {
      const cursors = encodeCursors({
        subscriptions: [],
        consumerGroups: [],
        rows: [create(RowSchema, row)],
      });

      await t.rejects(call('importCursors', { ...schedulePage, cursors }), {
        reason: 'INVALID_ARGUMENT',
        message,
      });
    }

    await t.rejects(call('importCursors', { ...keysPage, partition: 2 }), {
      message: /partition does not have/,
    });
    await s.restore(saved.folder);
    await t.rejects(call('importCursors', schedulePage), { reason: 'NOT_RESTORING' });

    for (const [request, message] of [
      [{ topicId: 1, keys: true }, /earlier_mark is missing/],
      [{ topicId: 1, keys: true, earlierMark: {}, pageToken: 's' }, /token/],
      [{ topicId: 1, earlierMark: {}, pageToken: 's!' }, /token/],
      [{ topicId: 1, keys: true, earlierMark: { state: Buffer.of(0xff) } }, /mark cannot be read/],
    ]) {
      await t.rejects(call('exportCursors', request), {
        reason: 'INVALID_ARGUMENT',
        message,
      });
    }
  });
});
