// A log that loses its last entries just after they were acknowledged, before any hint of their commit is stored.

import { test } from 'tap';
import { SEGMENT_HEADER_BYTES } from '../../src/storage/segment-file.js';
import { leaderOf, SimCluster } from '../sim/sim-cluster.js';
import { entriesIn } from '../sim/stored-log.js';
import { problemKinds } from './stories.js';

const withoutLastEntry = (bytes) => bytes.subarray(0, -entriesIn(bytes, SEGMENT_HEADER_BYTES).at(-1).size);

const HARMS = {
  'cut in the middle of an entry': (bytes) => bytes.subarray(0, -1),
  'cut between two entries': withoutLastEntry,
  'cut back to its header': (bytes) => bytes.subarray(0, SEGMENT_HEADER_BYTES),
  'overwritten with zeros at its end': (bytes) => bytes.fill(0, bytes.length - 3),
};

const ENDS = {
  'a kill': (cluster) => cluster.kill(1),

  // As where there is no boot id.
  'a kill that may have been a power cut'(cluster) {
    cluster.kill(1);
    cluster.machine(1).boots += 1;
  },
};

for (const [harm, change] of Object.entries(HARMS)) {
  for (const [cause, end] of Object.entries(ENDS)) {
    test(`an only replica that is ${harm} after ${cause} stays offline until the loss is accepted`, (t) =>
      SimCluster.run({ nodes: 1 }, async (cluster, client) => {
        await client.admin.createTopic({ name: 'orders' });
        await client.producer().send('orders', { value: 'paid' });
        end(cluster);
        cluster.machine(1).disk.damage(cluster.segmentsOn(1)[0], change);
        await cluster.start(1);
        await t.rejects(cluster.valuesOn(1, 'orders'), { reason: 'DATA_DAMAGED' });
        t.strictSame(await problemKinds(client), ['NO_LEADER', 'REPLICA_SUSPECT']);

        await client.admin.acceptLoss('orders', 0);
        await client.producer().send('orders', { value: 'next' });
        await cluster.stop(1);
        await cluster.start(1);
        t.strictSame(await cluster.valuesOn(1, 'orders'), ['next']);
      }));
  }
}

test('an only replica goes on after a write that was torn before it was acknowledged', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const { disk } = cluster.machine(1);

    await client.admin.createTopic({ name: 'orders' });
    await client.producer().send('orders', { value: 'paid' });
    disk.holdSyncs();
    await client.producer({ acks: 0 }).send('orders', { value: 'torn' });
    await cluster.until(() => disk.bytesOf(cluster.segmentsOn(1)[0]).includes('torn'));
    cluster.kill(1);
    disk.releaseSyncs();
    disk.damage(cluster.segmentsOn(1)[0], (bytes) => bytes.subarray(0, -1));
    await cluster.start(1);
    await cluster.whenHealthy();
    t.equal((await cluster.valuesOn(1, 'orders'))[0], 'paid');
  }));

test('a follower that is cut between two entries does not help a log without them to win', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await cluster.whenHealthy();

    const holder = await leaderOf(client, 'orders');
    const [second, absent] = cluster.others(holder);

    cluster.kill(absent);
    await client.producer().send('orders', { value: 'paid' });
    [holder, second].forEach((id) => cluster.kill(id));
    cluster.machine(second).disk.damage(cluster.segmentsOn(second)[0], withoutLastEntry);
    await Promise.all([cluster.start(second), cluster.start(absent)]);
    await cluster.sleep(5000);
    await cluster.start(holder);
    await cluster.whenHealthy();
    t.strictSame(await cluster.valuesOn(absent, 'orders'), ['paid']);
  }));
