// Scratch tables in a real LevelDB.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { LevelScratch } from '../../src/host/level-scratch.js';

const row = (key, value?) => ({ key: Buffer.from(key), value: value && Buffer.from(value) });
const ALL = { after: Buffer.from('a'), before: Buffer.from('z'), maxRows: 100, maxBytes: 1000 };

test('tables are sorted and apart, and nothing outlives the process', async (t) => {
  const folder = join(t.testdir({ scratch: { CURRENT: 'left by a crash' } }), 'scratch');
  const scratch = new LevelScratch(folder);
  const [one, other] = [scratch.open(), scratch.open()];
  const keysIn = async (range) => (await one.range({ ...ALL, ...range })).map(({ key }) => String(key));

  await one.write([row('d', '4'), row('a', '1'), row('b', '2'), row('c', '3'), row('c')]);
  await other.write([row('c', 'other')]);

  t.strictSame(await one.get([Buffer.from('b'), Buffer.from('c')]), [Buffer.from('2'), undefined]);
  t.strictSame(await keysIn({}), ['b', 'd']);
  t.strictSame(await keysIn({ maxBytes: 0 }), ['b']);
  t.strictSame(await keysIn({ before: Buffer.from('d') }), ['b']);

  await scratch.close();
  t.notOk(existsSync(folder));
});
