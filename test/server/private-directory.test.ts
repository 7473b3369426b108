// The modes of a data directory and of all in it.

import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { connect } from '../../src/client/index.js';
import { startBroker } from '../../src/testing/index.js';
import { folderWith } from '../cli/cli-process.js';
import { serve } from './node-process.js';

process.umask(0o022);

const openToOthers = (root) =>
  ['.', ...readdirSync(root, { recursive: true })].filter(
    (name) => (statSync(join(root, name), { throwIfNoEntry: false })?.mode ?? 0) & 0o077,
  );

async function write(client, name) {
  await client.admin.createTopic({ name });
  await client.producer().send(name, { value: 'secret' });
}

test("a node's files are its user's alone, also those that were made with looser modes", async (t) => {
  const dataDir = join(folderWith(t), 'data');
  const first = await serve(t, dataDir);

  await write(first.client, 'orders');
  t.strictSame(openToOthers(dataDir), []);

  await first.stop('SIGTERM');
  writeFileSync(join(dataDir, 'notes.txt'), '');
  execFileSync('chmod', ['-R', 'go+rX', dataDir]);

  const second = await serve(t, dataDir);

  await write(second.client, 'refunds');
  t.strictSame(openToOthers(dataDir), ['notes.txt'], "the operator's own file is left as it is");
  await second.stop('SIGTERM');
});

test('a test broker does the same without the umask, and leaves a shared folder shared', async (t) => {
  const dataDir = join(folderWith(t), 'shared');

  mkdirSync(dataDir);
  chmodSync(dataDir, 0o1777);

  const broker = await startBroker({ dataDir });
  const client = await connect({ servers: [broker.address] });

  await write(client, 'orders');
  await client.close();
  await broker.close();

  t.strictSame(openToOthers(dataDir), ['.']);
  t.equal(process.umask(0o022), 0o022);
});
