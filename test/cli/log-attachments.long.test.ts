// `towpath log verify` and `dump`, on the directory of a node that has compacted, scheduled and had transactions.

import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'tap';
import { connect } from '../../src/client/index.js';
import { openLogDirectory } from '../../src/offline/log-directory.js';
import { verifyDirectory } from '../../src/offline/log-verify.js';
import { startBroker } from '../../src/testing/index.js';
import { failsWith, run } from './cli-process.js';

const scratch = fs.mkdtempSync(join(tmpdir(), 'towpath-log-'));
const original = join(scratch, 'original');
const USERS = 'partitions/1-0';
const LEDGER = 'partitions/2-0';

process.once('exit', () => fs.rmSync(scratch, { recursive: true, force: true }));

const broker = await startBroker({ dataDir: original });
const client = await connect({ servers: [broker.address] });
const producer = client.producer();
const filler = '.'.repeat(2000);

await client.admin.createTopic({ name: 'users', cleanup: 'compact' });
await client.admin.createTopic({ name: 'ledger', segmentBytes: 1024 });

const scheduled = await producer.send('users', {
  key: 'c',
  value: 'later',
  deliverAt: Date.now() + 3_600_000,
});

await producer.sendBatch('users', [
  { key: 'a', value: 'old' },
  { key: 'b', value: 'kept' },
  { key: 'a', value: 'older than the next' },
  { key: 'a', value: null },
]);
await client.admin.compactTopic('users');
await producer.send('users', { key: 'b', value: 'new' });

await producer.transaction((tx) => tx.send('ledger', { key: 'committed', value: filler }));
await producer
  .transaction(async (tx) => {
    await tx.send('ledger', { key: 'aborted', value: filler });
    throw new Error('Second thoughts.');
  })
  .catch(() => {});
await producer.send('ledger', { key: 'plain', value: filler });
await new Promise((resolve) => {
  producer
    .transaction(async (tx) => {
      resolve(await tx.send('ledger', { key: 'open', value: filler }));
      await new Promise(() => {});
    })
    .catch(() => {});
});
await broker.close();
await client.close({ timeoutMs: 1 });

const inFolder = (folder, pattern) =>
  `${folder}/${fs.readdirSync(join(original, folder)).find((name) => pattern.test(name))}`;
const [archiveFolder, tableFolder, checkpoint] = [/^archive-/, /^table-/, /checkpoint$/].map((pattern) =>
  inFolder(USERS, pattern),
);
const [archive, table] = [archiveFolder, tableFolder].map((folder) => inFolder(folder, /log$/));
const archiveIndex = inFolder(archiveFolder, /index$/);

const flip = (file, byte) => (dir) => {
  const bytes = fs.readFileSync(join(dir, file));

  bytes[byte] ^= 1;
  fs.writeFileSync(join(dir, file), bytes);
};
const copy = (from, to) => (dir) => fs.cpSync(join(dir, from), join(dir, to), { recursive: true });

function changedCopy(change) {
  const dir = fs.mkdtempSync(join(scratch, 'copy-'));

  fs.cpSync(original, dir, { recursive: true });
  change(dir);

  return dir;
}

async function verify(dir) {
  return verifyDirectory(await openLogDirectory(dir), () => {});
}

async function dump(t, folder) {
  return JSON.parse((await run(t, ['log', 'dump', folder, '--json', '--records'])).stdout);
}

function outcomesIn(entries) {
  return entries.flatMap(({ kind, records }) =>
    records.map(({ key, transaction }) => [key, kind, transaction]),
  );
}

test('the records that are present are counted, and not the offsets', async (t) => {
  const { findings, logs } = await verify(original);

  t.strictSame(findings, []);
  t.has(logs.slice(1), [
    { path: USERS, recordCount: 3, archivedRecordCount: 2, startOffset: 0, endOffset: 5 },
    { path: LEDGER, recordCount: 4, archivedRecordCount: 0, startOffset: 0, endOffset: 6 },
  ]);
});

const FAULTS = {
  'a flipped byte in an archive': [flip(archive, 110), 'damage', archive],
  'a flipped byte in a table': [flip(table, 110), 'damage', table],
  'a table that ends between entries': [(dir) => fs.truncateSync(join(dir, table), 32), 'damage', table],
  'another file in the place of an archive': [copy(table, archive), 'damage', archive],
  'no archive': [(dir) => fs.rmSync(join(dir, archiveFolder), { recursive: true }), 'damage', archive],
  "a bad index of an archive's": [flip(archiveIndex, 20), 'rebuildable-index', archiveIndex],
  'an archive that no checkpoint names': [
    copy(archiveFolder, `${USERS}/archive-7`),
    'leftover',
    `${USERS}/archive-7`,
  ],
  'the notes of a compaction': [copy(archiveFolder, `${USERS}/spill-7`), 'leftover', `${USERS}/spill-7`],
  'a bad checkpoint, which makes no leftover of them': [flip(checkpoint, 20), 'damage', checkpoint],
};

test("each fault of an attachment's is named", async (t) => {
  for (const [name, [change, ...expected]] of Object.entries(FAULTS)) {
    const { findings } = await verify(changedCopy(change));

    t.strictSame(
      findings.flatMap(({ kind, file }) => [kind, file]),
      expected,
      name,
    );
  }
});

test('a dump has archived records at their own offsets, even without the checkpoint, and scheduled ones apart', async (t) => {
  for (const dir of [original, changedCopy(flip(checkpoint, 20))]) {
    const entries = await dump(t, join(dir, USERS));

    t.strictSame(
      entries.flatMap(({ kind, records }) =>
        records.map(({ offset, key, value }) => [kind, offset, key, value]),
      ),
      [
        ['archived', 1, 'b', 'kept'],
        ['archived', 3, 'a', null],
        ['records', 4, 'b', 'new'],
      ],
    );
    t.has(
      entries.flatMap(({ schedule = [] }) => schedule),
      [{ scheduled: scheduled.id, value: 'later' }],
    );
  }

  failsWith(t, await run(t, ['log', 'dump', join(original, archiveFolder)]), 1, /a part of a log/);
});

test("a dump says what became of a transaction's records", async (t) => {
  const entries = await dump(t, join(original, LEDGER));
  const marker = entries.find(({ kind }) => kind === 'abort-marker');

  t.strictSame(outcomesIn(entries), [
    ['committed', 'records', 'committed'],
    ['aborted', 'aborted-write', 'aborted'],
    ['plain', 'records', undefined],
    ['open', 'open-write', 'open'],
  ]);
  t.match(
    (await run(t, ['log', 'dump', join(original, LEDGER)])).stdout,
    /commit-marker +1-1 .*aborted-write +2-2 /s,
  );
  t.strictSame(
    outcomesIn(await dump(t, join(changedCopy(flip(marker.file, marker.byte)), LEDGER)))[1],
    ['aborted', 'unsure-write', 'unknown'],
    'and does not guess where damage has taken the marker',
  );
});
