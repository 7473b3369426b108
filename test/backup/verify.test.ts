// Damage to a backup's files.

import { crc32 } from 'node:zlib';
import { test } from 'tap';
import { Meter } from '../../src/cli/backup/job.js';
import { verifyBackup } from '../../src/cli/backup/verify.js';
import { inSource, MemoryFolder } from './rig.js';

const whole = await inSource({ nodes: 1, topic: { partitions: 2 } }, async (s) => {
  await s.subscribe();
  await s.send(['a', 'b'], 'orders', { partition: 0 });
  await s.send(['c', 'd'], 'orders', { partition: 1 });

  return s.backUp();
});

/** What `verify` says of the backup with these files changed. */
function verdictWith(changes): Promise<string> {
  const folder = new MemoryFolder();

  for (const [name, bytes] of new Map([...whole.files, ...Object.entries(changes)])) {
    folder.files.set(name, bytes);
  }

  return verifyBackup(folder, new Meter()).then(
    () => 'whole',
    ({ reason, message }) => `${reason} ${message}`,
  );
}

test('every flipped bit, cut, added byte and missing file is found, and its file named', async (t) => {
  t.equal(await verdictWith({}), 'whole');
  t.equal(whole.files.size, 6);

  for (const [name, bytes] of whole.files) {
    const variants = [
      undefined,
      Buffer.concat([bytes, Buffer.of(0)]),
      Buffer.concat([bytes, bytes.subarray(12)]),
    ];
    const missed = [];

    for (let position = 0; position < bytes.length; position += 1) {
      variants.push(bytes.subarray(0, position));

      for (let bit = 0; bit < 8; bit += 1) {
        variants.push(Buffer.from(bytes).fill(bytes[position] ^ (1 << bit), position, position + 1));
      }
    }

    for (const variant of variants) {
      const verdict = await verdictWith({ [name]: variant });

      if (!verdict.startsWith(`DATA_DAMAGED backup/${name} is `)) {
        missed.push(verdict);
      }
    }

    t.strictSame(missed, [], name);
  }
});

test('files of one size that have changed places are found', async (t) => {
  const [first, second] = ['1-0.records', '1-1.records'].map((name) => whole.files.get(name));

  t.match(
    await verdictWith({ '1-0.records': second, '1-1.records': first }),
    /1-0.records is damaged: it is not the file that the manifest names/,
  );
  t.match(await verdictWith({ manifest: whole.files.get('catalog') }), /manifest is damaged/);
});

test('a newer format is refused by name', async (t) => {
  const manifest = Buffer.from(whole.files.get('manifest'));

  manifest.writeUInt32LE(3, 4);
  manifest.writeUInt32LE(crc32(manifest.subarray(0, 8)), 8);
  t.match(await verdictWith({ manifest }), /manifest is of format version 3/);
});
