// What the fake disk keeps and loses. Its everyday behaviour is checked beside the real disk's, in test/host.

import { test } from 'tap';
import { FakeClock } from './fake-clock.js';
import { FakeDisk } from './fake-disk.js';
import { FakeRandom } from './fake-random.js';

/** A disk with one durable file, `file`, that holds "old". */
async function setUp() {
  const clock = new FakeClock();
  const device = new FakeDisk(clock);
  const disk = device.forProcess();
  const file = await clock.run(disk.create('file'));
  const write = (position, text) => clock.run(file.write(position, [Buffer.from(text)]));

  await write(0, 'old');
  await clock.run(Promise.all([file.sync(), disk.syncDirectory('')]));

  return { clock, device, disk, file, write, text: () => device.bytesOf('file').toString() };
}

test('a kill keeps unsynced changes, and a power cut loses them', async (t) => {
  const { clock, device, disk, write, text } = await setUp();

  await write(3, ' new');
  await clock.run(disk.create('other').then((other) => other.sync()));

  device.kill();
  t.strictSame([device.paths(), text()], [['file', 'other'], 'old new']);

  device.powerLoss();
  t.strictSame([device.paths(), text()], [['file'], 'old']);
});

test('a synced file is lost with a directory whose own name was not synced', async (t) => {
  const { clock, device, disk } = await setUp();

  await clock.run(disk.makeDirectory('folder'));
  await clock.run(disk.create('folder/inner').then((inner) => inner.sync()));
  await clock.run(disk.syncDirectory('folder'));
  device.powerLoss();

  t.strictSame(device.paths(), ['file']);
});

test('nothing that a dead process asked for, or asks for, happens or completes', async (t) => {
  const { clock, device, disk, file, text } = await setUp();
  const before = file.write(0, [Buffer.from('bad')]);
  const next = device.kill();

  await t.rejects(clock.run(Promise.race([before, file.truncate(0), disk.remove('file')])), /still pending/);
  t.strictSame([text(), device.openFileCount, await clock.run(next.list(''))], ['old', 0, ['file']]);
});

test('a held fsync covers only what was written before it began', async (t) => {
  const { clock, device, file, write } = await setUp();

  device.holdSyncs((path) => path === 'file');
  await write(3, ' before');

  const synced = file.sync();

  await write(10, ' after');
  await clock.advance(1000);
  t.strictSame([device.heldSyncCount, device.durableBytesOf('file').toString()], [1, 'old']);

  device.releaseSyncs();
  await clock.run(synced);
  t.equal(device.durableBytesOf('file').toString(), 'old before');
});

test('what a failed fsync could not write is not saved by a second one', async (t) => {
  const { clock, device, file, write, text } = await setUp();

  await write(0, 'new');
  device.failAt(1, ({ kind }) => kind === 'sync');
  await t.rejects(clock.run(file.sync()), { code: 'EIO' });
  await clock.run(file.sync());

  t.strictSame([text(), device.durableBytesOf('file').toString()], ['new', 'old']);
});

test('a stopped disk does the operations before the nth and no others', async (t) => {
  const { clock, device, disk } = await setUp();

  device.stopAt(3);
  ['a', 'b', 'c', 'd'].forEach((name) => disk.create(name));
  await clock.advance(10);

  t.strictSame([device.isStopped, device.paths()], [true, ['a', 'b', 'file']]);
});

test('a seeded power cut keeps, drops or tears a write, and never touches synced bytes', async (t) => {
  const fates = new Set();

  for (let seed = 0; seed < 40; seed += 1) {
    const { device, write, text } = await setUp();

    await write(3, 'x'.repeat(2000));
    device.powerLoss(new FakeRandom(seed));

    const rest = text().replace(/^old/, '');
    const shapes = { dropped: /^$/, kept: /^x{2000}$/, cut: /^x+$/, holed: /^x*\0[^a-w]*$/ };

    fates.add(Object.keys(shapes).find((name) => shapes[name].test(rest) && text().startsWith('old')));
  }

  t.strictSame(fates, new Set(['dropped', 'kept', 'cut', 'holed']));
});

test('a seeded power cut keeps any subset of directory changes, and never half a rename', async (t) => {
  const outcomes = new Set();

  for (let seed = 0; seed < 30; seed += 1) {
    const { clock, device, disk } = await setUp();

    await clock.run(disk.rename('file', 'moved'));
    await clock.run(disk.create('new'));
    device.powerLoss(new FakeRandom(seed));
    outcomes.add(device.paths().join());
  }

  t.strictSame(outcomes, new Set(['file', 'moved', 'file,new', 'moved,new']));
});

test('damage shows through open files and outlasts a power cut', async (t) => {
  const { clock, device, file, text } = await setUp();

  device.flipBit('file', -1);
  t.equal(String(await clock.run(file.read(0, 3))), 'ole');

  device.powerLoss();
  t.equal(text(), 'ole');
});
