// `towpath topic` against a real broker.

import { test } from 'tap';
import { brokerWith } from './broker.js';
import { failsWith } from './cli-process.js';

test('a topic gets the settings given, and alter changes only those it names', async (t) => {
  const { towpath } = await brokerWith(t);
  const describe = async () => JSON.parse((await towpath('topic describe shop.orders --json')).stdout);
  const created = await towpath(
    'topic create shop/orders -p 2 -r 1 --retention 7d --retention-bytes 10GB --segment-bytes 1MiB ' +
      '--max-message-bytes 64KiB --sync-replication --no-sync-flush --description Sales',
  );
  const kept = { segmentBytes: 2 ** 20, maxMessageBytes: 2 ** 16, syncFlush: false, description: 'Sales' };

  t.has(created, { code: 0, stdout: '' });
  t.hasStrict(await describe(), {
    ...kept,
    name: 'shop.orders',
    retentionMs: 7 * 86_400_000,
    retentionBytes: 1e10,
    syncReplication: true,
    partitions: [0, 1].map((id) => ({ id, leader: 1, replicas: [1], startOffset: 0, endOffset: 0 })),
  });

  await towpath(
    'topic alter shop.orders -p 3 --retention forever --retention-bytes unlimited --no-sync-replication',
  );

  t.hasStrict(await describe(), {
    ...kept,
    partitionCount: 3,
    retentionMs: null,
    retentionBytes: null,
    syncReplication: false,
  });
  t.match((await towpath('topic describe shop.orders')).stdout, /^Retention +forever$.*^2 +1 +1 +0 +0$/ms);
});

test('list narrows by prefix', async (t) => {
  const { towpath } = await brokerWith(t, { name: 'a.one' }, { name: 'a.two' }, { name: 'b' });
  const names = JSON.parse((await towpath('topic list a. --json')).stdout).map(({ name }) => name);

  t.strictSame(names, ['a.one', 'a.two']);
  t.match((await towpath('topic list')).stdout, /^NAME .*\na\.one +1 +1 +3d\na\.two .*\nb .*\n$/);
});

test('away from a terminal, delete needs --yes', async (t) => {
  const { towpath, client } = await brokerWith(t, { name: 'orders' });

  failsWith(t, await towpath('topic delete orders', 'y\n'), 2, /--yes/);
  t.equal((await client.admin.listTopics()).length, 1);

  t.equal((await towpath('topic delete orders --yes')).code, 0);
  t.equal((await client.admin.listTopics()).length, 0);
});

test('a tree shows levels that are no topics, but none above the prefix', async (t) => {
  const { towpath } = await brokerWith(t, ...['a', 'a-z', 'a.b.c'].map((name) => ({ name })));

  t.match(
    (await towpath('topic list --tree')).stdout,
    /^NAME .*\na +1 .*\n {2}a\.b .*\(not a topic\)\n {4}a\.b\.c +1 .*\na-z +1 .*\n$/,
  );
  t.match((await towpath('topic list a/ --tree')).stdout, /^NAME .*\na\.b .*\n {2}a\.b\.c .*\n$/);
});

test('a wide delete says what will go, and takes no more', async (t) => {
  const { towpath, client } = await brokerWith(t, ...['a', 'a.b', 'ab'].map((name) => ({ name })));

  await client.admin.createSubscription({ topic: 'a.b', name: 'billing' });

  failsWith(t, await towpath('topic delete a --recursive --yes'), 1, /"billing" on "a.b"/);
  failsWith(
    t,
    await towpath('topic delete a --recursive --force'),
    2,
    /2 topics \("a", "a.b"\) .* 1 subscription \("billing" on "a.b"\)/,
  );
  t.equal((await towpath('topic delete a --recursive --force --yes')).code, 0);
  t.strictSame(
    (await client.admin.listTopics()).map(({ name }) => name),
    ['ab'],
  );
});

test('a bad request names its cause and makes no topic', async (t) => {
  const { towpath, client } = await brokerWith(t, { name: 'orders' });

  failsWith(t, await towpath(['topic', 'create', 'my orders']), 1, /not a topic name: it contains " "/);
  failsWith(t, await towpath('topic create wide -r 3'), 1, /replicas/);
  failsWith(t, await towpath('topic create orders'), 1, /exists/);
  failsWith(t, await towpath('topic describe absent'), 1, /absent/);
  failsWith(t, await towpath('topic alter orders --json'), 2, /Give a setting/);
  t.match(await towpath('topic create orders --if-not-exists --json'), {
    code: 0,
    stdout: /"created":false/,
  });
  t.equal((await client.admin.listTopics()).length, 1);
});
