// The table of terms, votes and commit hints, through damage and crashes.

import { deepStrictEqual, ok } from 'node:assert/strict';
import { test } from 'tap';
import { encodeBlock } from '../../src/storage/block.js';
import { VoteStore } from '../../src/storage/vote-store.js';
import { FakeClock } from '../sim/fake-clock.js';
import { FakeDisk } from '../sim/fake-disk.js';
import { atEveryCrashPoint, runUpTo } from './crash-points.js';

const COPIES = ['votes.a', 'votes.b'];
const VOTE = {
  term: 5,
  votedFor: 2,
  floor: { lastIndex: 7, lastTerm: 2 },
  commitHint: { lastIndex: 2 ** 40, lastTerm: 3 },
  skipsFlush: true,
  mayBeTorn: false,
};

function newDisk() {
  const clock = new FakeClock();
  const device = new FakeDisk(clock);

  return { clock, device, reopen: () => clock.run(VoteStore.open(device.powerLoss(), 'boot')) };
}

async function withOneVote() {
  const rig = newDisk();
  const store = await rig.reopen();

  store.update(1, VOTE);
  await rig.clock.run(store.flush());

  return { ...rig, store };
}

test('a flushed change survives a power cut, and an unflushed one does not', async (t) => {
  const { clock, store, reopen } = await withOneVote();

  store.update(1, { term: 6, votedFor: undefined });
  await clock.run(store.flush());
  store.update(2, VOTE);

  const reopened = await reopen();

  t.strictSame(reopened.get(1), { ...VOTE, term: 6, votedFor: undefined });
  t.notOk(reopened.has(2));
});

test('a forgotten group stays forgotten, and closing flushes', async (t) => {
  const { clock, device, store, reopen } = await withOneVote();

  store.update(2, VOTE);
  await clock.run(store.flush());
  store.forget(1);
  await clock.run(store.close());

  t.equal(device.openFileCount, 0);
  t.strictSame((await reopen()).groups, [2]);
});

test('the votes of many groups share fsyncs, and a flush with no change costs none', async (t) => {
  const { clock, device, store, reopen } = await withOneVote();
  const before = device.counts.fileSyncs;
  const flushes = Array.from({ length: 500 }, (_, group) => {
    store.update(group, VOTE);

    return store.flush();
  });

  await clock.run(Promise.all(flushes));
  await clock.run(store.flush());

  t.equal(device.counts.fileSyncs - before, 4, 'two rounds of two copies');
  t.equal((await reopen()).groups.length, 500);
});

for (const path of COPIES) {
  test(`a flush waits for the fsync of ${path}`, async (t) => {
    const { clock, device, store } = await withOneVote();

    device.holdSyncs((held) => held === path);
    store.update(1, { term: 6 });

    await t.rejects(clock.run(Promise.race([store.flush(), store.flush()])), /still pending/);
  });

  test(`damage at any byte of ${path} loses nothing, and is repaired`, async (t) => {
    const { device, reopen } = await withOneVote();
    const sound = device.bytesOf(path);
    const found = [];

    for (let position = 0; position < sound.length; position += 1) {
      device.flipBit(path, position);
      found.push((await reopen()).get(1));
    }

    t.strictSame(found, Array(sound.length).fill(VOTE));
    t.strictSame(device.durableBytesOf(COPIES[0]), device.durableBytesOf(COPIES[1]));
  });

  test(`a missing ${path} loses nothing`, async (t) => {
    const { clock, device } = await withOneVote();
    const disk = device.kill();

    await clock.run(disk.remove(path));

    t.strictSame((await clock.run(VoteStore.open(disk, 'boot'))).get(1), VOTE);
  });

  test(`a ${path} of a newer format is refused by name`, async (t) => {
    const { device, reopen } = await withOneVote();

    device.damage(path, () => encodeBlock({ magic: 'TWVT', version: 2 }, Buffer.alloc(8)));

    await t.rejects(reopen(), {
      reason: 'CANNOT_START',
      message: `${path} is a vote table of format version 2`,
    });
  });
}

test('with both copies damaged the table is known to be incomplete, until it is marked so no more', async (t) => {
  const { clock, device, store, reopen } = await withOneVote();

  store.markComplete();
  await clock.run(store.flush());
  t.ok((await reopen()).isComplete);

  COPIES.forEach((path) => device.damage(path, () => Buffer.alloc(0)));
  t.notOk((await reopen()).isComplete);
  t.notOk((await reopen()).isComplete, 'also after another crash');
});

for (const [bootId, suspects] of [
  ['boot', []],
  ['another', [2]],
  [undefined, [2]],
] as const) {
  test(`with the boot id ${bootId}, the suspects are [${suspects.join()}]`, async (t) => {
    const { clock, device, reopen } = newDisk();
    const store = await reopen();

    store.update(1, { skipsFlush: false });
    store.update(2, { skipsFlush: true });
    await clock.run(store.flush());
    await clock.run(VoteStore.open(device.kill(), bootId));

    // The mark must outlast a second crash, after which the boot id is no news.
    const reopened = await clock.run(VoteStore.open(device.powerLoss(), bootId));

    t.strictSame(
      reopened.groups.filter((group) => reopened.get(group).floor),
      suspects,
    );
  });
}

test('after a failed fsync every flush fails, and the disk is left alone', async (t) => {
  const { clock, device, store } = await withOneVote();

  device.failAt(1, ({ kind }) => kind === 'sync');
  store.update(1, { term: 6 });
  await t.rejects(clock.run(store.flush()), { code: 'EIO' });

  const before = device.counts.operations;

  await t.rejects(clock.run(store.flush()), { code: 'EIO' });
  store.update(1, { term: 7 });
  await t.rejects(clock.run(store.flush()), { code: 'EIO' });
  t.equal(device.counts.operations, before);
});

test('a crash at any step keeps every reported vote, and never half a table', async (t) => {
  // Enough for the table to span several sectors, which can be torn apart.
  const groups = Array.from({ length: 50 }, (_, group) => group);
  const seen = new Set();

  const faults = await atEveryCrashPoint(async (nth, crash) => {
    const rig = newDisk();
    let reportedTerm = 0;

    const isFinished = await runUpTo(rig, nth, async () => {
      for (const term of [1, 2]) {
        const store = await VoteStore.open(rig.device.forProcess(), 'boot');

        groups.forEach((group) => store.update(group, { term }));
        await store.flush();
        reportedTerm = term;
        await store.close();
      }
    });

    const store = await rig.clock.run(VoteStore.open(crash(rig.device), 'boot'));
    const { term } = store.get(0);

    ok(term === reportedTerm || term === reportedTerm + 1, `term ${term} after ${reportedTerm}`);
    ok(groups.every((group) => store.get(group).term === term));
    seen.add(term);

    // What a process has once read must not be lost, even if one copy is.
    rig.device.powerLoss();
    rig.device.flipBit(COPIES[nth % 2], 0);
    deepStrictEqual((await rig.reopen()).get(0), store.get(0));

    return isFinished;
  });

  t.strictSame(faults, []);
  t.strictSame(seen, new Set([0, 1, 2]));
});
