// A real node on a small file system that something else fills to the last byte.

import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdtempSync, readdirSync, rmdirSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'tap';
import { KIB, MIB } from '../../src/base/units.js';
import { connect } from '../../src/client/index.js';
import { DiskWithReserve } from '../../src/server/directory/disk-reserve.js';
import { start } from '../cli/cli-process.js';
import { needs } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';

const NEEDS_TMPFS = needs(
  'the right to mount a tmpfs',
  'd=$(mktemp -d); mount -t tmpfs -o size=1m tmpfs "$d" && umount "$d"; s=$?; rmdir "$d"; exit $s',
);

function smallDisk(t) {
  const root = mkdtempSync(join(tmpdir(), 'towpath-full-'));
  const filler = join(root, 'filler');

  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=32m', 'tmpfs', root]);
  t.teardown(() => {
    // Lazily, since a killed node may still have its files open.
    execFileSync('umount', ['-l', root]);
    rmdirSync(root);
  });

  function fill() {
    try {
      appendFileSync(filler, Buffer.alloc(32 * MIB));
    } catch (error) {
      if (error.code !== 'ENOSPC') {
        throw error;
      }
    }
  }

  return { root, fill, empty: () => rmSync(filler) };
}

async function serve(t, dataDir) {
  const ports = ['--listen', '127.0.0.1:0', '--http-listen', '127.0.0.1:0', '--peer-listen', '127.0.0.1:0'];
  const node = start(t, ['serve', '--data-dir', dataDir, ...ports]);
  const { address } = JSON.parse(await node.printed('stderr', /^.*"Listening".*\n/m));
  const client = await connect({ servers: [address] });

  t.teardown(() => client.close({ timeoutMs: 1 }));

  async function values(topic) {
    const read = [];

    for await (const { value } of client.read(topic, { stopAtEnd: true })) {
      read.push(String(value));
    }

    return read;
  }

  async function kill() {
    node.child.kill('SIGKILL');
    await node.ended;
  }

  return { ...node, client, values, kill, send: (topic, value) => client.producer().send(topic, { value }) };
}

test('a node serves, deletes and restarts on a full disk, and then resumes', NEEDS_TMPFS, async (t) => {
  const disk = smallDisk(t);
  const dataDir = join(disk.root, 'data');
  const kept = Array.from({ length: 20 }, (_, order) => String(order).padEnd(KIB, '.'));
  const first = await serve(t, dataDir);
  const { admin } = first.client;

  for (const name of ['kept', 'doomed', 'expiring']) {
    await admin.createTopic({ name });

    for (const value of kept) {
      await first.send(name, value);
    }
  }

  disk.fill();
  await first.printed('stderr', /nearly full/);

  await t.rejects(first.send('kept', 'refused'), { reason: 'DISK_FULL', retryable: true });
  t.strictSame(await first.values('kept'), kept);

  await admin.deleteTopic('doomed');
  await t.resolves(
    eventually(() => readdirSync(join(dataDir, 'partitions')).length === 2),
    'a delete works',
  );

  await admin.alterTopic({ name: 'expiring', retentionMs: 1000 });
  await t.resolves(
    eventually(async () => (await admin.describeTopic('expiring')).partitions[0].startOffset === kept.length),
    'retention works',
  );

  let node = first;

  for (let restart = 1; restart <= 3; restart += 1) {
    await node.kill();
    disk.fill();
    node = await serve(t, dataDir);

    t.strictSame(await node.values('kept'), kept, `all is there after restart ${restart}`);
    await t.rejects(node.send('kept', 'refused'), { reason: 'DISK_FULL' });
  }

  disk.empty();
  await node.printed('stderr', /room again/);
  await node.send('kept', 'resumed');

  t.strictSame(await node.values('kept'), [...kept, 'resumed']);
  await t.resolves(
    eventually(() => statSync(join(dataDir, 'reserve')).size === 4 * MIB),
    'the reserve is back',
  );
});

test('the metadata may draw on half of the reserve, and records on none', NEEDS_TMPFS, async (t) => {
  const { root, fill } = smallDisk(t);
  const disk = new DiskWithReserve(root);
  const page = [Buffer.alloc(4 * KIB)];

  disk.startKeeping();
  await disk.space();
  await disk.makeDirectory('partitions');

  const records = await disk.create('partitions/records');
  const metadata = await disk.create('metadata');

  t.teardown(() => Promise.all([records.close(), metadata.close()]));
  fill();

  await t.rejects(records.write(0, page), { code: 'ENOSPC' });
  await t.resolves(metadata.write(0, page));
  t.equal((await disk.space()).freeBytes, 0, 'what was given up does not count as free');

  for (let round = 0; round < 5; round += 1) {
    fill();
    await disk.space();
  }

  t.equal(statSync(join(root, 'reserve')).size, 2 * MIB);
});
