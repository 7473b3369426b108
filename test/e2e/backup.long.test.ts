// Backup and restore with real processes and the real command line.

import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync, watch, writeFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { clientOf, failsWith, folderWith, jsonLines, run, start } from '../cli/cli-process.js';
import { eventually, ProcessCluster } from './process-cluster.js';

const PARTITIONS = 3;
const HELD_OFFSET = 100;

test('a backup taken under load restores into a fresh node, where a group resumes where it was', async (t) => {
  const [source, target] = await Promise.all([
    ProcessCluster.start(t),
    ProcessCluster.start(t, { nodes: 1 }),
  ]);
  const [atSource, atTarget] = [source, target].map((cluster) => clientOf(t, cluster.address(1)));
  const root = folderWith(t);
  const [directory, cut] = [join(root, 'monday'), join(root, 'cut')];
  const client = await source.connect();
  const producer = client.producer();
  const sent = new Map<string, string>();
  const handled = new Set<string>();
  const load = new AbortController();
  let isHeld = false;

  await client.admin.createTopic({ name: 'orders', partitions: PARTITIONS });
  await client.admin.createTopic({ name: 'bulk' });
  await client.admin.createSubscription({ topic: 'orders', name: 'billing' });
  await Promise.all(
    Array.from({ length: 20 }, () => producer.send('bulk', { value: Buffer.alloc(500_000) })),
  );

  async function produce(lane) {
    for (let number = 0; !load.signal.aborted; number += 1) {
      const value = `${lane} ${number}`;

      sent.set((await producer.send('orders', { key: value, value })).id, value);
    }
  }

  // The group falls behind in one partition, and keeps moving in the others.
  const consuming = client.subscribe('orders', 'billing').run({
    async eachMessage({ id, partition, offset }) {
      if (partition === 0 && offset === HELD_OFFSET) {
        isHeld = true;
        await once(load.signal, 'abort');
      }

      handled.add(id);
    },
  });
  const producing = Promise.all(Array.from({ length: 16 }, (_, lane) => produce(lane)));
  const cursorsAt = async ({ admin }) =>
    (await admin.describeSubscription('orders', 'billing')).partitions.map(({ cursor }) => cursor);

  await eventually(async () => isHeld && (await cursorsAt(client)).every((cursor) => cursor > 0));

  const cursorsBefore = await cursorsAt(client);
  const sentBefore = [...sent.keys()];
  const created = await atSource(['backup', 'create', directory, '--json']);
  const cursorsAfter = await cursorsAt(client);

  load.abort();
  await producing;
  await client.close();
  await consuming;
  t.match(created, { code: 0, stderr: '' });
  t.match(JSON.parse(created.stdout), {
    directory,
    topicCount: 2,
    partitionCount: PARTITIONS + 1,
    scheduledCount: 0,
    subscriptionCount: 1,
    deadLetterRecordCount: 0,
    lostToRetentionCount: 0,
  });

  await t.test('it is private, and is never written over', async (t) => {
    const modeOf = (name) => statSync(join(directory, name)).mode & 0o777;

    t.strictSame([modeOf(''), ...new Set(readdirSync(directory).map(modeOf))], [0o700, 0o600]);
    failsWith(t, await atSource(['backup', 'create', directory]), 1, /is not empty/);
  });

  await t.test('one that was killed does not pass for a backup', async (t) => {
    mkdirSync(cut);

    const watcher = watch(cut, () => command.child.kill('SIGKILL'));
    const command = start(t, ['backup', 'create', cut, '-s', source.address(1)]);

    await command.ended;
    watcher.close();
    t.notOk(existsSync(join(cut, 'manifest')));
    failsWith(t, await run(t, ['backup', 'verify', cut]), 1, /interrupted/);
    failsWith(t, await run(t, ['backup', 'verify', join(root, 'absent')]), 1, /There is no directory/);
  });

  await source.close();

  await t.test('damage is found, before the cluster is changed', async (t) => {
    const path = join(directory, '1-1.records');
    const bytes = readFileSync(path);

    writeFileSync(path, Buffer.from(bytes).fill(bytes[100] ^ 1, 100, 101));
    failsWith(t, await atTarget(['backup', 'restore', directory]), 1, /1-1.records is damaged/);
    t.strictSame(await (await target.connect()).admin.listTopics(), []);

    writeFileSync(path, bytes);
    t.match(await run(t, ['backup', 'verify', directory]), { code: 0, stderr: /The backup is whole/ });
  });

  await t.test('a restore that was killed shows in the health, and is resumed', async (t) => {
    const watcher = watch(join(target.dataDir(1), 'partitions'), () => command.child.kill('SIGKILL'));
    const command = start(t, ['backup', 'restore', directory, '-s', target.address(1)]);

    await command.ended;
    watcher.close();

    const health = await atTarget('cluster health');

    t.equal(health.code, 1);
    t.match(health.stdout + health.stderr, /being restored/);
    t.match(await atTarget(['backup', 'restore', directory]), {
      code: 0,
      stderr: /"orders" from 3 to 1.*\nRestored 2 topics/,
    });
  });

  const restored = await target.connect();
  const cursors = await cursorsAt(restored);
  const stored = jsonLines((await atTarget('consume orders -e --json')).stdout);
  const resumed = jsonLines((await atTarget('consume orders -g billing -e --json')).stdout);
  const storedIds = new Set(stored.map(({ id }) => id));
  const idsOf = (messages) => messages.map(({ id }) => id).sort();
  const isPassed = ({ partition, offset }) => offset < cursors[partition];

  t.ok((await restored.admin.describeCluster()).healthy);
  t.ok(
    sentBefore.every((id) => storedIds.has(id)),
    'all that was acknowledged before is there',
  );
  t.ok(
    stored.every(({ id, value }) => sent.get(id) === value),
    'each under its own id',
  );
  t.ok(
    cursors.every((cursor, at) => cursor >= cursorsBefore[at] && cursor <= cursorsAfter[at]),
    'the group is where it was',
  );
  t.ok(
    stored.filter(isPassed).every(({ id }) => handled.has(id)),
    'it skips nothing',
  );
  t.ok(resumed.length > 0);
  t.strictSame(idsOf(resumed), idsOf(stored.filter((message) => !isPassed(message))), 'and gets the rest');
});
