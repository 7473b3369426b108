// The journal under several logs: what a write costs, and what is left after a crash or a fault at any step.

import { test } from 'tap';
import { decodeJournal, encodeExtent, JOURNAL_HEADER, seedOf } from '../../src/storage/journal/format.js';
import { crashWhileAppendingAndCutting, isJournal, JournalRig } from './journal-rig.js';
import { EntryMaker, namesOf } from './log-rig.js';

test('small appends to a hundred logs cost one flushed write and one note of it', async (t) => {
  const rig = await JournalRig.of(100);

  await rig.appendToAll();

  const operations = rig.watchDisk();

  await rig.appendToAll();
  t.strictSame(
    operations.map(({ kind, path }) => `${kind} ${path.split('/')[0]}`),
    ['write journal', 'sync journal', 'write flushed'],
  );
});

test('a large append is written once, to its segment, and takes the small ones before it along', async (t) => {
  const rig = await JournalRig.of(1);
  const entries = [...(await rig.appendToAll()), ...(await rig.appendToAll({ payloadBytes: 100_000 }))];
  const [path] = rig.journalFiles();

  t.equal(decodeJournal(rig.device.bytesOf(path), path).extents.length, 1);

  rig.device.damage(path, () => Buffer.alloc(0));
  rig.losePower();
  await rig.boot();
  t.strictSame(await rig.contentsOf(0), namesOf(entries));
});

test('the journal is gone within half a minute, and the segments alone then hold everything', async (t) => {
  const rig = await JournalRig.of(3, { tailCacheBytes: 0 });
  const entries = await rig.appendToAll();

  t.strictSame(await rig.contentsOf(0), namesOf([entries[0]]), 'what is not in its segment yet can be read');
  await rig.wait(30_100);
  t.strictSame(rig.journalFiles(), []);

  rig.losePower();
  await rig.boot();
  t.strictSame(await rig.contentsOf(2), namesOf([entries[2]]));
});

for (const end of ['roll', 'close']) {
  test(`what may be about to be deleted leaves the journal within seconds of a ${end}`, async (t) => {
    const rig = await JournalRig.of(2);

    await rig.appendToAll();
    await rig.wait(6000);
    t.equal(rig.journalFiles().length, 1);

    await rig.run(rig.logs[0][end]());
    await rig.wait(5100);
    t.strictSame(rig.journalFiles(), []);
  });
}

test('after a crash at any step, every log has what it acknowledged and nothing that it cut', async (t) => {
  t.strictSame(await crashWhileAppendingAndCutting(), []);
});

test('a log whose fsync fails in a drain is made whole from the journal', async (t) => {
  const rig = await JournalRig.of(2);
  const entries = await rig.appendToAll();

  rig.device.failAt(1, ({ kind, path }) => kind === 'sync' && path.startsWith('log-0/'));
  await rig.wait(30_100);
  t.equal(rig.failures.length, 1);
  t.strictSame(rig.journalFiles(), []);

  rig.losePower();
  await rig.boot();
  t.strictSame(await rig.contentsOf(0), namesOf([entries[0]]));
});

test('a segment that cannot be written keeps its extents, and holds up no other log', async (t) => {
  const rig = await JournalRig.of(2);
  const entries = await rig.appendToAll();

  rig.losePower();
  rig.device.failWhen(({ kind, path }) => kind === 'write' && path.startsWith('log-0/'), 'ENOSPC');
  await rig.boot({ opens: false });
  await t.rejects(rig.run(rig.openLog(0)), { code: 'ENOSPC' });
  await rig.run(rig.openLog(1));
  t.strictSame(await rig.contentsOf(1), namesOf([entries[1]]));

  rig.losePower();
  await rig.boot();
  t.strictSame(await rig.contentsOf(0), namesOf([entries[0]]));
});

test('on a full disk, a log whose extents are in its segments opens, but cannot be cut', async (t) => {
  const rig = await JournalRig.of(2);
  const entries = await rig.appendToAll();

  rig.losePower();
  rig.device.failWhen(({ kind, path }) => kind === 'write' && !path.startsWith('log-1/'), 'ENOSPC');
  await rig.boot({ opens: false });
  await rig.run(rig.openLog(1));
  t.strictSame(await rig.contentsOf(1), namesOf([entries[1]]));
  await t.rejects(rig.run(rig.journal.release(1)), { code: 'ENOSPC' });

  rig.device.stopFailing();
  await rig.wait(30_100);
  t.strictSame(rig.journalFiles(), [], 'no half-made copy is left either');
});

test('a failed write fails the logs that shared it, and the others go on in a new file', async (t) => {
  const rig = await JournalRig.of(2);
  const first = await rig.appendToAll();
  const next = rig.makers.map((maker) => maker.next());

  rig.device.failAt(1, ({ kind, path }) => kind === 'sync' && isJournal(path));
  await t.rejects(rig.run(rig.logs[0].append([next[0]])), { code: 'EIO' });
  await rig.run(rig.logs[1].append([next[1]]));
  t.equal(rig.failures.length, 1);

  rig.losePower();
  await rig.boot();
  t.strictSame(await rig.contentsOf(0), namesOf([first[0]]));
  t.strictSame(await rig.contentsOf(1), namesOf([first[1], next[1]]));
});

for (const [part, position, harmed] of [
  ['entries', 60, new Set([0])],
  ['header', 10, 'unknown'],
] as const) {
  test(`damage to an extent's ${part} is known as a loss, and costs no other log anything`, async (t) => {
    const rig = await JournalRig.of(2);
    const entries = await rig.appendToAll();

    rig.kill();
    rig.device.flipBit(rig.journalFiles()[0], JOURNAL_HEADER.length + position);
    await rig.boot({ opens: false });
    t.strictSame(rig.suspects, [harmed]);
    await t.rejects(rig.run(rig.openLog(0)), { reason: 'DATA_DAMAGED' });
    await rig.run(rig.openLog(1));
    t.strictSame(await rig.contentsOf(1), namesOf([entries[1]]));
  });
}

test("an extent in a user's record is not taken for one of the journal's", async (t) => {
  const extentOf = (path, group, entry) => {
    const bytes = Buffer.alloc(32 + entry.size);

    encodeExtent(bytes, seedOf(path), { group, baseIndex: 1, position: 32 }, [entry]);

    return bytes;
  };
  const entry = new EntryMaker().next();
  const file = Buffer.concat([
    JOURNAL_HEADER,
    Buffer.from('damage'),
    extentOf('journal/bb', 1, entry),
    extentOf('journal/aa', 2, entry),
  ]);

  t.strictSame(
    decodeJournal(file, 'journal/aa').extents.map(({ group }) => group),
    [2],
  );
});
