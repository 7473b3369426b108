// `towpath log verify` and `dump`, on copies of a real node's data directory.

import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'tap';
import { connect } from '../../src/client/index.js';
import { startBroker } from '../../src/testing/index.js';
import { failsWith, run, start } from './cli-process.js';

const scratch = fs.mkdtempSync(join(tmpdir(), 'towpath-log-'));
const original = join(scratch, 'original');
const FOLDER = 'partitions/1-0';
const VALUES = Array.from({ length: 12 }, (_, order) => String(order).padEnd(20_000, '.'));

process.once('exit', () => fs.rmSync(scratch, { recursive: true, force: true }));

const broker = await startBroker({ dataDir: original });
const client = await connect({ servers: [broker.address] });
const producer = client.producer();

await client.admin.createTopic({ name: 'orders', segmentBytes: 65_536 });

for (const value of VALUES) {
  await producer.send('orders', { key: Buffer.of(0xff), value });
}

await client.close();
await broker.close();

const segments = fs
  .readdirSync(join(original, FOLDER))
  .filter((name) => name.endsWith('.log'))
  .map((name) => `${FOLDER}/${name}`);
const [first, second, third] = segments;
const last = segments.at(-1);
const lastSize = fs.statSync(join(original, last)).size;
const sibling = (segment, kind) => segment.replace(/log$/, kind);

const flip = (file, byte) => (dir) => {
  const bytes = fs.readFileSync(join(dir, file));

  bytes[byte] ^= 1;
  fs.writeFileSync(join(dir, file), bytes);
};
const append = (file, bytes) => (dir) => fs.appendFileSync(join(dir, file), Buffer.alloc(bytes, 7));
const remove =
  (...files) =>
  (dir) =>
    files.forEach((file) => fs.rmSync(join(dir, file), { recursive: true }));

function changedCopy(change) {
  const dir = fs.mkdtempSync(join(scratch, 'copy-'));

  fs.cpSync(original, dir, { recursive: true });
  change(dir);

  return dir;
}

function stateOf(dir) {
  return fs.readdirSync(dir, { recursive: true }).map((name) => {
    const { size, mtimeMs } = fs.statSync(join(dir, name));

    return { name, size, mtimeMs };
  });
}

test('a sound directory passes, with its topics named, and so does one folder of it', async (t) => {
  const orders = {
    path: FOLDER,
    topic: 'orders',
    partition: 0,
    recordCount: 12,
    startOffset: 0,
    endOffset: 12,
  };
  const one = await run(t, ['--json', 'log', 'verify', join(original, FOLDER)]);

  t.match(await run(t, ['log', 'verify', original]), {
    code: 0,
    stdout: /1-0 +orders +0 .*No damage in 2 logs/s,
  });
  t.has(JSON.parse(one.stdout), { sound: true, logs: [orders], findings: { length: 0 } });
});

const FAULTS = {
  'a flipped byte in a closed segment': [flip(second, 500), 1, 'damage', second, 32],
  "a flipped byte in a segment's header": [flip(second, 20), 1, 'damage', second, 0],
  'a flipped byte in the last committed entries': [flip(last, 500), 1, 'damage', last, 32],
  'committed entries cut off': [(dir) => fs.truncateSync(join(dir, last), 32), 1, 'damage', last, 32],
  'half an entry at the end': [append(last, 30), 0, 'torn-tail', last, lastSize],
  'a bad index': [flip(sibling(second, 'index'), 20), 0, 'rebuildable-index', sibling(second, 'index'), 20],
  'no index': [remove(sibling(second, 'index')), 0, 'rebuildable-index', sibling(second, 'index'), null],
  'a bad checkpoint': [
    flip(sibling(second, 'checkpoint'), 20),
    1,
    'damage',
    sibling(second, 'checkpoint'),
    0,
  ],
  'no oldest checkpoint': [
    remove(sibling(first, 'checkpoint')),
    1,
    'damage',
    sibling(first, 'checkpoint'),
    null,
  ],
  'a gap between segments': [remove(second, sibling(second, 'checkpoint')), 1, 'damage', third, 0],
  'a missing folder': [remove(FOLDER), 1, 'damage', FOLDER, null],
  'a bad copy of the votes': [flip('votes.b', 20), 1, 'damage', 'votes.b', 0],
  'a bad identity': [flip('identity', 20), 1, 'damage', 'identity', 0],
  'a file that was set aside': [append(`${last}.damaged-0`, 9), 0, 'set-aside', `${last}.damaged-0`, null],

  // Only Linux tells that the machine has not restarted since the node ran.
  'garbage at the end': [
    append(last, 300),
    ...(process.platform === 'linux' ? [1, 'damage'] : [0, 'torn-tail']),
    last,
    lastSize,
  ],
};

test('each fault is named with its kind, file and byte, and nothing is changed', async (t) => {
  for (const [name, [change, ...expected]] of Object.entries(FAULTS)) {
    const dir = changedCopy(change);
    const before = stateOf(dir);
    const { code, stdout } = await run(t, ['log', 'verify', dir, '--json']);
    const found = JSON.parse(stdout).findings.flatMap(({ kind, file, byte }) => [kind, file, byte]);

    t.strictSame([code, ...found, stateOf(dir)], [...expected, before], name);
  }
});

test('a dump shows entries, and their records when asked', async (t) => {
  const text = await run(t, ['log', 'dump', original]);
  const json = await run(t, ['log', 'dump', join(original, FOLDER), '--json', '--records']);

  t.match(text, {
    code: 0,
    stdout: /topic orders, partition 0\nINDEX.*\n\d+ +\d+ +records +11-11 +\S+Z +\d+ +\d+\n$/s,
  });
  t.has(
    JSON.parse(json.stdout).flatMap((entry) => entry.records),
    VALUES.map((value, offset) => ({ offset, keyBase64: '/w==', value })),
  );
});

test('a dump goes on with the segment after damage, and exits 1', async (t) => {
  const { code, stdout, stderr } = await run(t, ['log', 'dump', changedCopy(flip(second, 500)), '--json']);
  const files = JSON.parse(stdout).flatMap(({ topic, file }) => (topic === 'orders' ? file : []));

  t.strictSame([code, ...new Set(files)], [1, ...segments.filter((segment) => segment !== second)]);
  t.match(stderr, `damage: ${second}, byte 32`);
});

test('a closed pipe ends a dump quietly', async (t) => {
  const { child, ended } = start(t, ['log', 'dump', original, '--records']);

  child.stdout.destroy();
  t.has(await ended, { code: 0, stderr: '' });
});

test('a directory with no data is an error, and not a pass', async (t) => {
  failsWith(t, await run(t, ['log', 'verify', scratch]), 1, /holds no Towpath data/);
  failsWith(t, await run(t, ['log', 'dump', join(scratch, 'absent')]), 1, /Check the path/);
});
