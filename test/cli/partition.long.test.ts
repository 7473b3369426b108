// `towpath partition accept-loss`, against a real node whose only copy of a partition has rotted.

import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { eventually, ProcessCluster } from '../e2e/process-cluster.js';
import { clientOf, failsWith, holdPort } from './cli-process.js';

test('a partition with a flipped byte stays offline until its loss is accepted', async (t) => {
  const cluster = await ProcessCluster.start(t, { nodes: 1 });
  const towpath = clientOf(t, cluster.address(1));
  const client = await cluster.connect();
  const producer = client.producer();
  const folder = join(cluster.dataDir(1), 'partitions', '1-0');
  const segment = join(folder, '0000000000000001.log');
  const setAside = () =>
    readdirSync(folder)
      .filter((name) => name.includes('.damaged-'))
      .map((name) => readFileSync(join(folder, name), 'latin1'));

  await client.admin.createTopic({ name: 'orders' });
  await client.admin.createTopic({ name: 'others' });

  for (const value of ['first', 'second', 'rotten', 'fourth']) {
    await producer.send('orders', { value });
  }

  failsWith(t, await towpath('partition accept-loss orders 0 --yes'), 1, /nothing to accept/);
  await cluster.stop(1, 'SIGTERM');

  const bytes = readFileSync(segment);

  bytes[bytes.indexOf('rotten')] ^= 1;
  writeFileSync(segment, bytes);
  cluster.spawn(1);

  const health = await eventually(async () => {
    const result = await towpath('cluster health');

    return /accept-loss/.test(result.stdout) && result;
  });

  t.match(health, { code: 1, stdout: /Partition 0 of topic "orders"/ }, 'health names it, and the way out');
  failsWith(t, await towpath('produce orders', 'refused\n'), 1, /accept-loss/);

  await towpath('produce others', 'unharmed\n');
  t.equal((await towpath('consume others -e')).stdout, 'unharmed\n');

  failsWith(t, await towpath('partition accept-loss orders 0'), 2, /Pass --yes/);
  failsWith(t, await towpath('partition accept-loss orders 1 --yes'), 1, /partition 1/i);
  t.match(await towpath('partition accept-loss orders 0 --yes'), {
    code: 0,
    stderr: /back with 2 messages, at offsets 0 to 1\. Offsets from 2 on/,
  });

  await towpath('produce orders', 'anew\n');
  t.equal((await towpath('consume orders -e')).stdout, 'first\nsecond\nanew\n');
  t.equal((await towpath('cluster health --wait')).code, 0);
  t.match(setAside(), [/fourth/], 'what followed the damage is kept');
});

test('a reserved topic, by which health names dead letters, gets as far as the question', async (t) => {
  const towpath = clientOf(t, (await holdPort(t)).address);

  failsWith(t, await towpath('partition accept-loss __dlq.1 0'), 2, /topic "__dlq.1".*Pass --yes/);
});
