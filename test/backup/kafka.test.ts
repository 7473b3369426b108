// Kafka's batches, compressed batches and the offsets of consumer groups, through a backup and a restore.

import { test } from 'tap';
import { COMPRESSIONS } from '../../src/record/compression.js';
import { ADMIN_PASSWORD } from '../access/scenes.js';
import { groupOn } from '../broker/stories.js';
import { recordsIn } from '../kafka/batches.js';
import { atCoordinator, atLeader, Consumer } from '../kafka/stories.js';
import { before, inCluster, inSource, isLaterPage, sendBulk } from './rig.js';

const RECORDS = [
  { key: null, value: null, headers: [], timestamp: -1 },
  { key: '', value: '', headers: [['', '']], timestamp: 0 },
  {
    key: 'é',
    value: 'paid'.repeat(500),
    headers: [
      ['note', null],
      ['towpath-tag', 'red'],
    ],
    timestamp: 1_600_000_000_000,
  },
];

async function fetchAll(s) {
  const kafka = await atLeader(s.cluster, s.client);

  return (await kafka.fetch()).records;
}

function storedBytes(s) {
  return groupOn(s.cluster, 1).log.segments[0].summary.size;
}

async function consumerOf(s, groupId, token?) {
  return new Consumer(await atCoordinator(s.cluster, groupId, token), { groupId });
}

test('a Kafka consumer gets the same records at the same offsets, and they are still compressed', async (t) => {
  const source = await inSource({ nodes: 1 }, async (s) => {
    const kafka = await atLeader(s.cluster, s.client);

    for (const compression of COMPRESSIONS) {
      await kafka.produce(RECORDS, { compression });
      await s.client.producer({ compression }).sendBatch('orders', RECORDS.slice(1));
    }

    return { fetched: await fetchAll(s), bytes: storedBytes(s), folder: await s.backUp() };
  });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(source.folder);

    t.equal(recordsIn(source.fetched).length, 25);
    t.strictSame(recordsIn(await fetchAll(s)), recordsIn(source.fetched));
    t.ok(
      storedBytes(s) < 1.2 * source.bytes,
      `the log of ${source.bytes} bytes is restored in ${storedBytes(s)}`,
    );
    t.match(await (await atLeader(s.cluster, s.client)).produce(['next']), { error: 'NONE', baseOffset: 25 });
  });
});

test('records that Kafka has deleted stay deleted, also within a batch', async (t) => {
  const folder = await inSource({ nodes: 1 }, async (s) => {
    const kafka = await atLeader(s.cluster, s.client);

    await kafka.produce(['a', 'b'], { compression: 'lz4' });
    await kafka.produce(['c', 'd', 'e'], { compression: 'zstd' });
    await kafka.ask('DeleteRecords', { offset: 3 });

    return s.backUp();
  });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(folder);
    t.strictSame(await s.cluster.valuesOn(1, 'orders'), ['d', 'e']);
    t.match(await (await atLeader(s.cluster, s.client)).offsetAt(-2), { offset: 3 });
  });
});

test('a group goes on from its offsets, with its owner and without its members', async (t) => {
  const guarded = { adminPassword: ADMIN_PASSWORD };
  const { folder, token } = await inSource({ ...guarded, nodes: 3 }, async (s) => {
    const { token } = await s.client.access.createApplication({ name: 'shop' });

    await s.client.access.setGrant({ topic: 'orders', application: 'shop', subscribe: true });
    await s.send(['a', 'b', 'c']);

    const member = await consumerOf(s, 'billing', token);

    await member.settle();
    t.equal(await member.commit(2, { metadata: 'so far', leaderEpoch: 7 }), 'NONE');
    t.equal(await (await consumerOf(s, 'audit')).commit(1), 'NONE');

    return { token, folder: await s.backUp() };
  });

  await inCluster({ ...guarded, nodes: 1 }, async (s) => {
    await s.restore(folder);
    t.match(await s.admin.listGroups(), {
      length: 2,
      0: { name: 'audit', lag: 2 },
      1: { name: 'billing', lag: 1, owner: 'shop', state: 'Empty', members: { length: 0 } },
    });

    const member = await consumerOf(s, 'billing', token);

    // An epoch of the old cluster would make a client think that the log had been cut.
    t.hasStrict(await member.committed(), { offset: 2, metadata: 'so far', leaderEpoch: -1 });
    await member.settle();
    t.equal(await member.commit(3), 'NONE');
    t.equal((await s.admin.describeGroup('billing')).lag, 0);
  });
});

test('a group that commits during a backup is not restored ahead of its records', async (t) => {
  const folder = await inSource({ nodes: 1 }, async (s) => {
    const member = await consumerOf(s, 'billing');

    await sendBulk(s);
    await member.commit(5);

    return s.backUp(
      before(isLaterPage, async () => {
        await s.send(['late', 'later']);
        t.equal(await member.commit(14), 'NONE');
      }),
    );
  });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(folder);

    const [{ committedOffset, endOffset }] = (await s.admin.describeGroup('billing')).partitions;

    t.ok(committedOffset >= 5 && committedOffset <= endOffset, `offset ${committedOffset} of ${endOffset}`);
  });
});
