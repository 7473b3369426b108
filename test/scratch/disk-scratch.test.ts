// Scratch tables in a real LevelDB, and on a real thread.

import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { DiskScratch } from '../../src/scratch/disk-scratch.js';

const row = (key, value?) => ({ key: Buffer.from(key), value: value && Buffer.from(value) });
const ALL = { after: Buffer.from('k'), before: Buffer.from('t'), maxRows: 100, maxBytes: 1000 };

const keysIn = async (table, range = {}) =>
  (await table.range({ ...ALL, ...range })).map(({ key }) => String(key));
const valuesOf = async (table, ...keys) =>
  (await table.get(keys.map((key) => Buffer.from(key)))).map((value) => value && String(value));

function openScratch(t) {
  // Before the folder is removed.
  t.teardown(() => scratch.close());

  const folder = join(t.testdir({ scratch: { keys: { CURRENT: 'left by a crash' } } }), 'scratch');
  const scratch = new DiskScratch(folder);

  return { folder, scratch };
}

for (const [kind, tag] of Object.entries({ 'idempotency keys': 'k', 'scheduled messages': 's' })) {
  test(`tables of ${kind} are sorted and apart, and nothing outlives the process`, async (t) => {
    const { folder, scratch } = openScratch(t);
    const [one, other] = [scratch.open(), scratch.open()];
    const [a, b, c, d] = ['a', 'b', 'c', 'd'].map((letter) => tag + letter);
    const after = Buffer.from(a);

    await one.write([row(d, '4'), row(a, '1'), row(b, '2'), row(c, '3'), row(c)]);
    await other.write([row(c, 'other')]);

    t.strictSame(await valuesOf(one, b, c), ['2', undefined]);
    t.strictSame(await keysIn(one, { after }), [b, d]);
    t.strictSame(await keysIn(one, { after, maxBytes: 0 }), [b]);
    t.strictSame(await keysIn(one, { after, maxRows: 1 }), [b]);
    t.strictSame(await keysIn(one, { after, before: Buffer.from(d) }), [b]);

    one.discard();
    t.strictSame(await keysIn(other), [c]);

    await scratch.close();
    t.notOk(existsSync(folder));
  });
}

test('a table with both kinds of row gives them all, in order', async (t) => {
  const table = openScratch(t).scratch.open();

  await table.write([row('sa', '1'), row('kb', '2'), row('ka', '3')]);

  t.strictSame(await valuesOf(table, 'sa', 'ka', 'sb', 'kb'), ['1', '3', undefined, '2']);
  t.strictSame(await keysIn(table), ['ka', 'kb']);
  t.strictSame(await keysIn(table, { after: Buffer.from('kb') }), ['sa']);
  t.strictSame(await keysIn(table, { after: Buffer.from('kb'), before: Buffer.from('l') }), []);
});

test('a flipped bit fails every table, and one that is opened afterwards works', async (t) => {
  const { folder, scratch } = openScratch(t);
  const [damaged, other] = [scratch.open(), scratch.open()];

  await damaged.write([row('sa', 'a message')]);

  const path = join(folder, 'schedules', readdirSync(join(folder, 'schedules'))[0]);

  await other.write([row('ka', '1')]);
  writeFileSync(path, readFileSync(path, 'latin1').replace('message', 'massage'), 'latin1');

  await t.rejects(keysIn(damaged), /fails its checksum/);
  await t.rejects(keysIn(other), /closed/);

  const next = scratch.open();

  await next.write([row('sa', '2'), row('ka', '3')]);
  t.strictSame(await valuesOf(next, 'sa', 'ka'), ['2', '3']);
});

test('a range is found behind a long stretch of deleted rows', async (t) => {
  const table = openScratch(t).scratch.open();
  const keys = Array.from({ length: 100 }, (_, number) => `s${100 + number}`);

  await table.write(keys.map((key) => row(key, 'v'.repeat(100_000))));
  await table.write(keys.slice(1, 40).map((key) => row(key)));

  t.strictSame(await keysIn(table, { after: Buffer.from('s100') }), ['s140']);
});

test('a table that has been discarded takes no more rows, and no table does once all are closed', async (t) => {
  const { folder, scratch } = openScratch(t);
  const [discarded, other] = [scratch.open(), scratch.open()];

  await discarded.write([row('sa', '1')]);
  discarded.discard();
  await discarded.write([row('sb', '2')]);
  await other.write([row('sa', '3')]);
  t.equal(readdirSync(join(folder, 'schedules')).length, 1);

  await scratch.close();
  await t.rejects(scratch.open().write([row('sa', '4')]), /closed/);
  t.notOk(existsSync(folder));
});
