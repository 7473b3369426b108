// `towpath bench` against a real broker. Nothing here asserts on speed.

import { test } from 'tap';
import { brokerWith } from './broker.js';
import { failsWith, start } from './cli-process.js';

async function recordCountOf(client, topic) {
  const { partitions } = await client.admin.describeTopic(topic);

  return partitions.reduce((total, partition) => total + partition.endOffset, 0);
}

test('bench measures on a topic of the shape asked for, verifies it and deletes it', async (t) => {
  const { towpath, client } = await brokerWith(t);
  const { stdout } = await towpath('bench -d 100ms --size 1KiB -p 3 -r 1 --no-sync-flush --json');
  const result = JSON.parse(stdout);

  t.hasStrict(result, { partitionCount: 3, replicas: 1, syncFlush: false, acks: -1, recordBytes: 1024 });
  t.ok(result.records > 0 && result.verifiedRecords > result.records);
  t.strictSame(await client.admin.listTopics(), []);
});

test('bench also verifies records that it did not wait to see committed', async (t) => {
  const { towpath } = await brokerWith(t);

  for (const acks of ['0', '1']) {
    t.match(await towpath(`bench -d 100ms --max-bytes 4MiB --acks ${acks}`), {
      code: 0,
      stdout: new RegExp(`^Acks +${acks}$[^]*^Records/s +[\\d,]+$[^]*^Verified +[\\d,]+ records`, 'm'),
    });
  }
});

test('bench keeps an existing topic and what was in it', async (t) => {
  const { towpath, client } = await brokerWith(t, { name: 'kept', partitions: 2 });

  await client.producer().send('kept', { value: 'earlier' });

  const { stdout, stderr } = await towpath('bench --topic kept --max-bytes 2MiB -d 1m --json');

  t.equal(await recordCountOf(client, 'kept'), 1 + JSON.parse(stdout).verifiedRecords);
  t.match(stderr, 'Stopped early, at 2MiB');
});

test('bench keeps an existing topic when it fails on it', async (t) => {
  const { towpath, client } = await brokerWith(t, { name: 'narrow', maxMessageBytes: 1024 });

  failsWith(t, await towpath('bench --topic narrow --size 2KiB'), 1, /over the topic's limit of 1KiB/);
  t.equal(await recordCountOf(client, 'narrow'), 0);
});

test('bench deletes its temporary topic when it is interrupted', async (t) => {
  const { address, client } = await brokerWith(t);
  const { child, ended } = start(t, ['bench', '-s', address, '-d', '1m', '--in-flight', '1']);
  let topic;

  while (topic === undefined && child.exitCode === null) {
    [topic] = await client.admin.listTopics();
  }

  await client.read(topic.name).batches().next();
  child.kill('SIGINT');

  failsWith(t, await ended, 1, /Interrupted by SIGINT/);
  t.strictSame(await client.admin.listTopics(), []);
});

test('bench names what is wrong with its options, and makes no topic', async (t) => {
  const { towpath, client } = await brokerWith(t);

  failsWith(t, await towpath('bench --size 8'), 2, /Write a size from 16B to 8MiB/);
  failsWith(t, await towpath('bench -d 0s'), 2, /Write a duration above 0/);
  failsWith(t, await towpath('bench --topic kept --no-sync-flush'), 2, /cannot be used with/);
  failsWith(t, await towpath('bench --topic absent'), 1, /"absent"/);
  failsWith(t, await towpath('bench -r 2'), 1, /replicas/);
  t.strictSame(await client.admin.listTopics(), []);
});
