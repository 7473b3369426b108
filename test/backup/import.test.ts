// A cluster before and during a restore: what it refuses, and how it goes on.

import { test } from 'tap';
import { create, toBinary } from '@bufbuild/protobuf';
import { RecordBatchSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { START_WALL_MS } from '../sim/fake-clock.js';
import { before, inCluster, inSource, isLaterImport, sendBulk } from './rig.js';

const URL = 'https://partner.test/hook';
const HOUR_MS = 3_600_000;
const UNFINISHED = { reason: 'RESTORE_UNFINISHED', message: /being restored/ };

const interrupt = () => Promise.reject(new Error('Interrupted'));

// A segment holds four records, and so does a page of the backup, whether it comes from the disk or the cache.
const saved = await inSource(
  { nodes: 1, topic: { retentionMs: HOUR_MS, segmentBytes: 2_100_000 } },
  async (s) => {
    await s.subscribe();
    await s.subscribe({ name: 'hook', url: URL, retry: [HOUR_MS / 2] });
    await sendBulk(s);

    return { folder: await s.backUp(), other: await s.backUp(), contents: await s.contents() };
  },
);

test('an interrupted restore shows, keeps the cluster closed, and is resumed', async (t) => {
  await inCluster({ nodes: 1 }, async (s) => {
    const { cluster } = s;
    const posts = [];
    const imported = [];

    cluster.outbound.receivers.set(URL, (post) => void posts.push(post));
    await t.rejects(s.restore(saved.folder, { meddle: before(isLaterImport, interrupt) }), /Interrupted/);

    cluster.powerLoss(1);
    cluster.machine(1).skewMs = 2 * HOUR_MS;
    await cluster.start(1);
    await cluster.sleep(5000);

    t.match(await s.admin.describeCluster(), { healthy: false, problems: [{ kind: 'RESTORE_UNFINISHED' }] });
    await t.rejects(s.send(['new']), UNFINISHED);
    await t.rejects(s.admin.createTopic({ name: 'new' }), UNFINISHED);
    await t.rejects(s.admin.deleteTopic('orders', { force: true }), UNFINISHED);
    await t.rejects(s.backUp(), UNFINISHED);
    t.match((await s.member()).failure, UNFINISHED);
    t.match(await s.admin.listSubscriptions(), { length: 2 });
    t.match((await s.describe()).partitions, [{ obstacle: UNFINISHED.message }]);
    t.strictSame(posts, []);

    const { backupId } = cluster.states[0].restoration;

    await t.rejects(s.calls()('finishRestore', { backupId }), { message: /has reached offset 4 of 12/ });
    await t.rejects(s.restore(saved.other), { reason: 'CLUSTER_NOT_EMPTY', message: /another backup/ });
    await t.rejects(s.restore(saved.folder), { reason: 'RECORDS_EXPIRED' });

    await s.restore(saved.folder, {
      minRetentionMs: Infinity,
      meddle: (_, { batches = [] }) => imported.push(...batches),
    });
    t.equal(imported.length, 8, 'only what was missing is sent');
    t.strictSame(await s.contents(), saved.contents, 'retention has taken nothing meanwhile');
    await cluster.whenHealthy();
    await cluster.until(() => posts.length === 12);
    await s.send(['new']);
  });
});

test('only a cluster that has never been used takes a restore', async (t) => {
  const refusal = (message) => ({ reason: 'CLUSTER_NOT_EMPTY', message });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.client.access.createRole({ name: 'support' });
    await t.rejects(s.restore(saved.folder), refusal(/roles, grants or quotas/));
    await s.admin.createTopic({ name: 'other' });
    await t.rejects(s.restore(saved.folder), refusal(/it has topics/));
    await s.admin.deleteTopic('other');
    await t.rejects(s.restore(saved.folder), refusal(/it has had topics/));
  });
});

test('what does not fit is refused, a repeat changes nothing, and the replica lives on', async (t) => {
  await inCluster({ nodes: 1 }, async (s) => {
    const call = s.calls();
    const invalid = (message) => ({ reason: 'INVALID_ARGUMENT', message });
    let begin;
    let first;

    await t.rejects(
      call('beginRestore', { backupId: 'b', catalog: Buffer.from('junk') }),
      invalid(/cannot be read/),
    );
    await t.rejects(
      call('beginRestore', { backupId: 'b', catalog: Buffer.of(8, 99) }),
      invalid(/version 99/),
    );
    await t.rejects(call('importRecords', { backupId: 'b' }), { reason: 'NOT_RESTORING' });
    await t.rejects(
      s.restore(saved.folder, {
        meddle(name, request) {
          begin ??= request;
          first ??= request.batches && request;

          return isLaterImport(name, request) && interrupt();
        },
      }),
    );
    await t.rejects(call('beginRestore', { ...begin, extents: [] }), invalid(/no valid extent/));

    const batch = toBinary(
      RecordBatchSchema,
      create(RecordBatchSchema, { records: [{ value: Buffer.of(1) }] }),
    );
    const next = { ...first.batches.at(-1), baseOffset: 4n, batch };
    const send = (changes) => call('importRecords', { ...first, batches: [{ ...next, ...changes }] });

    await t.rejects(send({ baseOffset: 5n }), invalid(/its next offset is 4/));
    await t.rejects(send({ baseOffset: 12n }), invalid(/past offset 12/));
    await t.rejects(send({ recordCount: 2 }), invalid(/is 1, not 2/));
    await t.rejects(send({ appendTimeMs: 0n }), invalid(/append time/));
    await t.rejects(send({ appendTimeMs: BigInt(START_WALL_MS) }), invalid(/append time/));
    await t.rejects(send({ batch: batch.subarray(0, -1) }), { reason: 'MALFORMED_BATCH' });
    await t.rejects(call('importCursors', { ...first, cursors: Buffer.of(1) }), invalid(/cursors/));
    t.match(await call('importRecords', first), { endOffset: 4n });

    await s.restore(saved.folder);
    t.strictSame(await s.contents(), saved.contents);
    await t.rejects(call('importRecords', first), { reason: 'NOT_RESTORING' });
  });
});
