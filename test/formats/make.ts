// Writes a sample of today's stored formats: `node build/test/formats/make.js test/formats/samples/NAME`.
// A sample is made once, when a format gets a new version, and is never changed.

import { cp, mkdir, mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Client } from '../../src/client/index.js';
import { StockClient } from '../api/stock-client.js';
import { outputOf } from '../e2e/outside-programs.js';
import { eventually, ProcessCluster } from '../e2e/process-cluster.js';
import { ADMIN_PASSWORD, fill } from './fill.js';
import { observeContents, observeFigures, observeHistory } from './observe.js';

const BIN = fileURLToPath(new URL('../../src/cli/bin.cjs', import.meta.url));
const TOKEN = `admin:${ADMIN_PASSWORD}`;

/** A node makes these anew: its 4 MiB of reserve, and LevelDB's notes for people. */
const LEFT_OUT = new Set(['reserve', 'LOG', 'LOG.old']);

/** Leaves a removed node's ban, placements that have moved, and configuration entries. */
async function growAndShrink(cluster: ProcessCluster, { admin }: Client): Promise<void> {
  await cluster.join(2, 1);
  await eventually(async () => (await admin.rebalanceCluster()).length > 0);
  await cluster.whenHealthy();
  await admin.removeNode(2);
  await cluster.whenEnded(2);
  await cluster.forget(2);
}

/** Changes the metadata until its log begins at a checkpoint, which then holds all that came before. */
async function compactMetadata(cluster: ProcessCluster, { admin }: Client): Promise<void> {
  const hasFirstSegment = async () =>
    (await readdir(join(cluster.dataDir(1), 'metadata'))).includes('0000000000000001.log');

  await admin.createTopic({ name: 'churn' });

  for (let turn = 0; turn < 5000 && (await hasFirstSegment()); turn += 1) {
    await admin.alterTopic({ name: 'churn', description: String(turn).padEnd(1024, '.') });
  }

  await eventually(async () => !(await hasFirstSegment()));
  await admin.deleteTopic('churn');
}

async function makeSample(cluster: ProcessCluster, target: string): Promise<void> {
  cluster.spawn(1);
  await cluster.whenHealthy();

  const client = await cluster.connect();
  const stock = new StockClient(cluster.address(1), TOKEN);
  const signIn = async (token) => (await (await cluster.connect([1], { token })).access.signIn()).token;

  // The one is in the metadata's checkpoint, and the other in its log.
  const early = await fill(client, stock, 'early', signIn);

  await growAndShrink(cluster, client);
  await compactMetadata(cluster, client);

  const late = await fill(client, stock, 'late', signIn);

  stock.close();

  // A restart stores the history that was still in memory.
  await cluster.stop(1, 'SIGTERM');
  cluster.spawn(1);
  await cluster.whenHealthy();

  const flags = ['--server', cluster.address(1), '--token', TOKEN];

  await outputOf(process.execPath, [BIN, 'backup', 'create', join(target, 'backup'), ...flags]);

  const contents = await observeContents(client);
  const figures = contents.topics
    .flatMap(({ logs }) => logs)
    .reduce((sum, { endOffset }) => sum + endOffset, 0);

  // The charts show a message once its step of time is over.
  await eventually(async () => (await observeFigures(cluster.httpAddress(1), TOKEN)) === figures);

  const expected = {
    secrets: { early, late },
    contents,
    history: await observeHistory(client, ['early', 'late']),
    figures,
  };

  await cluster.stop(1, 'SIGTERM');
  await cp(cluster.dataDir(1), join(target, 'data'), {
    recursive: true,
    filter: (path) => !LEFT_OUT.has(basename(path)),
  });
  await writeFile(join(target, 'expected.json'), `${JSON.stringify({ timeMs: Date.now(), ...expected })}\n`);
}

const [target] = process.argv.slice(2);

if (target === undefined) {
  throw new Error('Name a new folder for the sample.');
}

await mkdir(target);

const secrets = await mkdtemp(join(tmpdir(), 'towpath-sample-'));
const passwordFile = join(secrets, 'password');

await writeFile(passwordFile, ADMIN_PASSWORD);

const cluster = await ProcessCluster.create({
  nodes: 1,
  serveArguments: [
    '--admin-password-file',
    passwordFile,
    '--cluster-secret-file',
    passwordFile,
    '--smtp-url',
    'smtp://relay.invalid',
  ],
  credentials: { token: TOKEN },
});

try {
  await makeSample(cluster, target);
} finally {
  await cluster.close();
  await rm(secrets, { recursive: true });
}
