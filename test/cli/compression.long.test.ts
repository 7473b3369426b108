// `towpath produce --compression`, and `towpath log` over the entries that it and a Kafka client leave.

import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { connect } from '../../src/client/index.js';
import { COMPRESSIONS } from '../../src/record/compression.js';
import { startBroker } from '../../src/testing/index.js';
import { resealEntry } from '../fuzz/mutate.js';
import { kafkaAt } from '../kafka/socket.js';
import { clientOf, failsWith, folderWith, run } from './cli-process.js';

const PADDING = 2000;
const padded = (name) => name.padEnd(PADDING, '.');

/** Leaves an entry of each compression from a Kafka client, and then from the command line. */
async function fill(t, dataDir) {
  const broker = await startBroker({ dataDir });
  const client = await connect({ servers: [broker.address] });
  const towpath = clientOf(t, broker.address);
  const kafka = kafkaAt(t, broker.address);

  try {
    await client.admin.createTopic({ name: 'orders' });

    for (const compression of COMPRESSIONS) {
      const headers = [
        ['note', null],
        ['towpath-tag', 'red'],
      ];

      await kafka.produce([{ key: 'k', value: padded(compression), headers }, { value: null }], {
        compression,
      });
    }

    for (const compression of COMPRESSIONS.slice(1)) {
      t.has(await towpath(`produce orders --compression ${compression}`, padded(compression)), {
        code: 0,
        stderr: '',
      });
    }

    failsWith(t, await towpath('produce orders --compression brotli'), 2, /gzip/);
  } finally {
    await client.close();
    await broker.close();
  }
}

test('batches are stored compressed, and the log commands read them whatever their encoding', async (t) => {
  const dataDir = join(folderWith(t), 'data');
  const folder = join(dataDir, 'partitions/1-0');

  await fill(t, dataDir);

  const [verified, dumped] = await Promise.all([
    run(t, ['--json', 'log', 'verify', dataDir]),
    run(t, ['--json', 'log', 'dump', '--records', folder]),
  ]);
  const entries = JSON.parse(dumped.stdout).filter(({ kind }) => kind === 'records');
  const { sound, findings, logs } = JSON.parse(verified.stdout);

  t.strictSame([verified.code, dumped.code, sound, findings], [0, 0, true, []]);
  t.has(
    logs.find(({ topic }) => topic === 'orders'),
    { recordCount: 14, endOffset: 14 },
  );
  t.strictSame(
    entries.map(({ size }) => size < PADDING / 4),
    [false, ...Array(8).fill(true)],
  );
  t.strictSame(
    entries.map(({ records }) => records.map(({ value }) => value)),
    [
      ...COMPRESSIONS.map((name) => [padded(name), null]),
      ...COMPRESSIONS.slice(1).map((name) => [padded(name)]),
    ],
  );
  t.hasStrict(entries[4].records[0], {
    offset: 8,
    key: 'k',
    tags: ['red'],
    timestamp: '2023-11-14T22:13:20.000Z',
    headers: [['note', null]],
  });

  // Both checksums are mended, so that only inflating can show the damage.
  const file = join(
    folder,
    readdirSync(folder).find((name) => name.endsWith('.log')),
  );
  const bytes = readFileSync(file);
  const { byte, size } = entries[COMPRESSIONS.length];

  resealEntry(bytes.subarray(byte, byte + size).fill(0xff, size - 12));
  writeFileSync(file, bytes);

  const damaged = await run(t, ['--json', 'log', 'verify', folder]);

  t.equal(damaged.code, 1);
  t.match(JSON.parse(damaged.stdout), { sound: false, findings: [{ kind: 'damage', byte }] });
});
