// What three real processes still do with one of them down.

import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'tap';
import { eventually, ProcessCluster } from './process-cluster.js';

async function values(reader) {
  const found: string[] = [];

  for await (const message of reader) {
    found.push(String(message.value));
  }

  return found;
}

test('with one node of three down', async (t) => {
  const cluster = await ProcessCluster.start(t);
  const client = await cluster.connect();
  const { admin } = client;
  const producer = client.producer();

  await admin.createTopic({ name: 'ordinary' });
  await admin.createTopic({ name: 'strict', syncReplication: true });
  await admin.createTopic({ name: 'pair', replicas: 2 });

  const doomed = await admin.createTopic({ name: 'doomed' });

  for (const topic of ['ordinary', 'strict', 'pair', 'doomed']) {
    await producer.send(topic, { value: 'before' });
  }

  const { leader: down } = (await admin.describeTopic('pair')).partitions[0];

  await cluster.stop(down);

  await t.test('acks=-1 goes on for an ordinary topic', async (t) => {
    const { offset, durability } = await producer.send('ordinary', { value: 'after' });

    t.same({ offset, durability }, { offset: 1, durability: { holders: 'majority', flushed: true } });
  });

  await t.test('synchronous replication refuses acks=-1 by name, and takes acks=1 and reads', async (t) => {
    await t.rejects(producer.send('strict', { value: 'refused' }), {
      reason: 'REPLICA_DOWN',
      outcome: 'not-written',
      message: new RegExp(`node ${down} is down`),
    });
    await client.producer({ acks: 1 }).send('strict', { value: 'after' });
    await eventually(async () => (await admin.describeTopic('strict')).partitions[0].endOffset === 2);
    t.same(await values(client.read('strict', { stopAtEnd: true })), ['before', 'after']);
  });

  await t.test(
    'a topic of two replicas is readable through either survivor, and takes no write',
    async (t) => {
      for (const id of cluster.ids.filter((other) => other !== down)) {
        let isStale = false;
        const reader = (await cluster.connect([id])).read('pair', {
          local: true,
          stopAtEnd: true,
          onStale: () => (isStale = true),
        });

        t.same({ values: await values(reader), isStale }, { values: ['before'], isStale: true });
      }

      await t.rejects(client.producer({ acks: 1, timeoutMs: 500 }).send('pair', { value: 'x' }), {
        reason: 'TIMED_OUT',
      });
    },
  );

  await t.test('a topic can be created and written to', async (t) => {
    await admin.createTopic({ name: 'late', partitions: 3, replicas: 3 });
    t.equal((await producer.send('late', { value: 'x' })).offset, 0);
  });

  await t.test('a delete frees the disk of the node that was down, once it is back', async (t) => {
    const hasFolder = async (id) =>
      (await readdir(join(cluster.dataDir(id), 'partitions'))).includes(`${doomed.id}-0`);

    await admin.deleteTopic('doomed');
    t.ok(await hasFolder(down));
    cluster.spawn(down);

    for (const id of cluster.ids) {
      await t.resolves(eventually(async () => !(await hasFolder(id))));
    }
  });

  await t.test('synchronous replication resumes', async (t) => {
    await cluster.whenHealthy();
    t.same((await producer.send('strict', { value: 'whole' })).durability, { holders: 'all', flushed: true });
  });
});
