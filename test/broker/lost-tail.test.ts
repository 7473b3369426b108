// A log that loses its last entries just after they were acknowledged, before any hint of their commit is stored.

import { test } from 'tap';
import { decodeJournal } from '../../src/storage/journal/format.js';
import { SEGMENT_HEADER_BYTES } from '../../src/storage/segment-file.js';
import { leaderOf, SimCluster } from '../sim/sim-cluster.js';
import { entriesIn } from '../sim/stored-log.js';
import { problemKinds } from './stories.js';

const withoutLastEntry = (bytes) => bytes.subarray(0, -entriesIn(bytes, SEGMENT_HEADER_BYTES).at(-1).size);

/** Its last write is in the journal. The change is given the file up to its last extent's end, and that extent. */
const inJournal = (change) => ({
  value: 'paid',
  apply: (cluster, id) => {
    const [path] = cluster.journalsOn(id);

    cluster.machine(id).disk.damage(path, (bytes) => {
      const last = decodeJournal(bytes, path).extents.at(-1).bytes;

      return change(bytes.subarray(0, last.byteOffset - bytes.byteOffset + last.length), last);
    });
  },
});

/** Its last write is too large for the journal. */
const inSegment = (change) => ({
  value: 'paid'.repeat(20_000),
  apply: (cluster, id) => cluster.machine(id).disk.damage(cluster.segmentsOn(id)[0], change),
});

const HARMS = {
  'cut in the middle of an entry': inSegment((bytes) => bytes.subarray(0, -1)),
  'cut between two entries': inSegment(withoutLastEntry),
  'cut back to its header': inSegment((bytes) => bytes.subarray(0, SEGMENT_HEADER_BYTES)),
  'overwritten with zeros at its end': inSegment((bytes) => bytes.fill(0, bytes.length - 3)),
  'cut in the middle of an extent of the journal': inJournal((bytes) => bytes.subarray(0, -1)),
  'cut between two extents of the journal': inJournal((bytes, last) => bytes.subarray(0, -last.length)),
  'left with an empty journal': inJournal(() => Buffer.alloc(0)),
};

const ENDS = {
  'a kill': (cluster) => cluster.kill(1),

  // As where there is no boot id.
  'a kill that may have been a power cut'(cluster) {
    cluster.kill(1);
    cluster.machine(1).boots += 1;
  },
};

for (const [harm, { value, apply }] of Object.entries(HARMS)) {
  for (const [cause, end] of Object.entries(ENDS)) {
    test(`an only replica that is ${harm} after ${cause} stays offline until the loss is accepted`, (t) =>
      SimCluster.run({ nodes: 1 }, async (cluster, client) => {
        await client.admin.createTopic({ name: 'orders' });
        await client.producer().send('orders', { value });
        end(cluster);
        apply(cluster, 1);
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

for (const harm of ['cut in the middle of an entry', 'cut in the middle of an extent of the journal']) {
  test(`an only replica goes on after a write that was ${harm} before it was acknowledged`, (t) =>
    SimCluster.run({ nodes: 1 }, async (cluster, client) => {
      const { disk } = cluster.machine(1);
      const { value, apply } = HARMS[harm];

      await client.admin.createTopic({ name: 'orders' });
      await client.producer().send('orders', { value: 'first' });
      disk.holdSyncs();
      await client.producer({ acks: 0 }).send('orders', { value });
      await cluster.until(() => disk.paths().some((path) => disk.bytesOf(path).includes(value)));
      cluster.kill(1);
      disk.releaseSyncs();
      apply(cluster, 1);
      await cluster.start(1);
      await cluster.whenHealthy();
      t.equal((await cluster.valuesOn(1, 'orders'))[0], 'first');
    }));
}

for (const harm of ['cut between two entries', 'cut between two extents of the journal']) {
  test(`a follower that is ${harm} does not help a log without them to win`, (t) =>
    SimCluster.run({}, async (cluster, client) => {
      const { value, apply } = HARMS[harm];

      await client.admin.createTopic({ name: 'orders' });
      await cluster.whenHealthy();

      const holder = await leaderOf(client, 'orders');
      const [second, absent] = cluster.others(holder);

      cluster.kill(absent);
      await client.producer().send('orders', { value });
      [holder, second].forEach((id) => cluster.kill(id));
      apply(cluster, second);
      await Promise.all([cluster.start(second), cluster.start(absent)]);
      await cluster.sleep(5000);
      await cluster.start(holder);
      await cluster.whenHealthy();
      t.strictSame(await cluster.valuesOn(absent, 'orders'), [value]);
    }));
}
