// The history in a real LevelDB.

import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pino } from 'pino';
import { test } from 'tap';
import { LevelEventStore } from '../../src/history/level-event-store.js';
import { lockDirectory } from '../../src/server/directory/directory-lock.js';
import { startBroker } from '../../src/testing/index.js';

const logger = pino({ level: 'silent' });

async function open(t, directory, options = {}) {
  const lock = await lockDirectory(directory);
  const marks = [];
  const onDamage = () => void marks.push(lock.markDamaged());
  const close = () => Promise.all(marks).then(() => lock.release());

  t.teardown(close);

  return {
    store: new LevelEventStore(lock.database, { logger, onDamage, ...options }),
    database: lock.database,
    close,
  };
}

function delivery(start, end, more = {}) {
  const subscription = { subscriptionId: 1, subscriptionTopic: 'orders', subscription: 'billing', type: 1 };
  const result = { attempt: 1, outcome: 'delivered', status: undefined, error: '' };

  return {
    kind: 'delivery',
    group: 65_536,
    nonce: '0123456789ab',
    ranges: [{ start, end }],
    appendTimeMs: 1,
    timeMs: 2,
    ...subscription,
    ...result,
    ...more,
  };
}

async function all(pages) {
  const events = [];

  for await (const page of pages) {
    events.push(...page);
  }

  return events;
}

const startsOf = async (store) =>
  (await all(store.deliveriesOf(1, false))).map(({ ranges }) => ranges[0].start);

test('a lookup reads only the neighbours of a message, also after a restart', async (t) => {
  const directory = t.testdir();
  const first = await open(t, directory);
  const failure = delivery(9000, 9001, { outcome: 'failed', status: 503, error: 'busy' });

  await first.store.append([delivery(0, 5000), failure], 10);
  await first.close();

  const { store } = await open(t, directory);

  await store.append([delivery(9001, 9002)], 11);

  t.strictSame(await all(store.near([{ group: 65_536, offset: 2000 }])), [delivery(1024, 2048)]);
  t.strictSame(await startsOf(store), [9001, 9000, 0]);
  t.strictSame(await all(store.deliveriesOf(1, true)), [failure]);
});

test('the oldest events go when there are too many, and all when they are too old', async (t) => {
  const { store, database } = await open(t, t.testdir(), { maxBytes: 4000, maxAgeMs: 1000 });

  for (let offset = 0; offset < 200; offset += 1) {
    await store.append([delivery(offset, offset + 1)], offset);
  }

  await store.trim(200);

  const kept = await startsOf(store);

  t.ok(kept.length > 5 && kept.length < 20);
  t.strictSame(
    kept,
    kept.map((_, age) => 199 - age),
  );

  await store.trim(1198);
  t.strictSame(await startsOf(store), [199, 198]);
  t.equal(await store.removedUntilMs(), 197);

  await store.trim(2000);
  t.strictSame(await database.keys().all(), ['events/totals']);
});

test('a node marks its history with its format, and does not start on a newer one', async (t) => {
  const dataDir = t.testdir();

  await (await startBroker({ dataDir })).close();

  const { database, close } = await open(t, dataDir);

  t.equal(await database.get('format'), '1');
  await database.put('format', '2');
  await close();
  await t.rejects(startBroker({ dataDir }), {
    reason: 'CANNOT_START',
    message: /history of format version 2/,
  });
});

for (const [damage, spoil] of Object.entries({
  'a spoilt manifest': (folder, name) =>
    name.startsWith('MANIFEST') && writeFile(join(folder, name), 'rubbish'.repeat(9)),
  'a lost manifest': (folder, name) =>
    name === 'CURRENT' && writeFile(join(folder, name), 'MANIFEST-999999\n'),
})) {
  test(`a database with ${damage} begins anew with its audit log, and still locks`, async (t) => {
    const directory = t.testdir();
    const folder = join(directory, 'history');

    const first = await open(t, directory);

    await first.store.append([delivery(7, 8)], 1);
    await first.database.put('audit/admins/1', 'an entry');
    await first.close();
    await Promise.all((await readdir(folder)).map(async (name) => spoil(folder, name)));

    const { store, database } = await open(t, directory);

    await store.append([delivery(0, 1)], 1);

    t.strictSame(await startsOf(store), [0]);
    t.strictSame(await database.getMany(['audit/admins/1', 'audit/admins-bytes']), ['an entry', '8']);
    await t.rejects(lockDirectory(directory), /in use/);
  });
}

test('damage that only a read finds is gone after the next start', async (t) => {
  const directory = t.testdir();
  const folder = join(directory, 'history');
  const first = await open(t, directory);

  await first.store.append([delivery(0, 1)], 1);
  await first.close();

  // Opening turns the write-ahead log into a table.
  await (await open(t, directory)).close();

  const table = join(
    folder,
    (await readdir(folder)).find((name) => name.endsWith('.ldb')),
  );

  await writeFile(table, (await readFile(table)).fill(7));

  const second = await open(t, directory);

  await t.rejects(startsOf(second.store));
  await second.close();

  t.strictSame(await startsOf((await open(t, directory)).store), []);
});
