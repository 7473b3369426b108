// The promises of `Disk`. The fake disk takes the same tests, so that it cannot drift from the real one.

import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'tap';
import { FileDisk } from '../../src/host/file-disk.js';
import { FakeClock } from '../sim/fake-clock.js';
import { FakeDisk } from '../sim/fake-disk.js';

function testBothDisks(behaviour, body) {
  test(`real disk: ${behaviour}`, async (t) => {
    const folder = await mkdtemp(join(tmpdir(), 'towpath-disk-'));

    t.teardown(() => rm(folder, { recursive: true }));
    await body(t, new FileDisk(folder));
  });

  test(`fake disk: ${behaviour}`, async (t) => {
    const clock = new FakeClock();

    await clock.run(body(t, new FakeDisk(clock).forProcess()));
  });
}

async function put(disk, path, text) {
  const file = await disk.create(path);

  await file.write(0, [Buffer.from(text)]);
  await file.close();
}

async function textOf(disk, path) {
  const file = await disk.open(path);
  const bytes = await file.read(0, await file.size());

  await file.close();

  return bytes.toString();
}

testBothDisks(
  'chunks are written in order at a position, and a read is short only at the end',
  async (t, disk) => {
    const file = await disk.create('file');

    await file.write(2, [Buffer.from('ab'), new Uint8Array(0), new TextEncoder().encode('cd')]);
    await file.write(3, [Buffer.from('X')]);
    await file.write(50, [new Uint8Array(0)]);
    await file.write(50, []);
    await file.sync();

    t.equal(String(await file.read(0, 100)), '\0\0aXcd');
    t.equal(String(await file.read(3, 2)), 'Xc');
    t.equal((await file.read(100, 5)).length, 0);
    await file.close();
  },
);

testBothDisks('one write takes more chunks than a system call does', async (t, disk) => {
  const file = await disk.create('file');
  const chunks = Array.from({ length: 5000 }, (_, number) => Buffer.from(`${number},`));

  await file.write(0, chunks);
  await file.close();

  t.equal(await textOf(disk, 'file'), chunks.join(''));
});

testBothDisks('truncated bytes do not come back when the file grows', async (t, disk) => {
  await put(disk, 'file', 'abcdef');

  const file = await disk.open('file');

  await file.truncate(2);
  await file.write(4, [Buffer.from('z')]);
  await file.close();

  t.equal(await textOf(disk, 'file'), 'ab\0\0z');
});

testBothDisks('create and rename replace what is there', async (t, disk) => {
  await put(disk, 'a', 'longer');
  await put(disk, 'a', 'new');
  await put(disk, 'b', 'old');
  await disk.rename('a', 'b');
  await disk.syncDirectory('');

  t.strictSame([await disk.list(''), await textOf(disk, 'b')], [['b'], 'new']);
});

testBothDisks('directories are made once, listed in order and removed whole', async (t, disk) => {
  await disk.makeDirectory('top');
  await put(disk, 'top/b', '');
  await disk.makeDirectory('top/a');
  await put(disk, 'top/a/inner', '');
  await disk.makeDirectory('top');
  t.strictSame(await disk.list('top'), ['a', 'b']);

  await disk.remove('top');
  await disk.remove('top/a');
  t.strictSame([await disk.list(''), await disk.list('top')], [[], []]);
});

testBothDisks('an open file outlives its name, but not its close', async (t, disk) => {
  await put(disk, 'file', 'kept');

  const file = await disk.open('file');

  await disk.remove('file');
  t.equal(String(await file.read(0, 4)), 'kept');

  await file.close();
  await t.rejects(file.read(0, 4), { code: 'EBADF' });
});

testBothDisks('what is missing cannot be opened, renamed or created in', async (t, disk) => {
  const attempts = [disk.open('none'), disk.rename('none', 'other'), disk.create('none/file')];

  t.strictSame(
    (await Promise.allSettled(attempts)).map((result) => result.reason?.code),
    ['ENOENT', 'ENOENT', 'ENOENT'],
  );
});
