// Writes a sample of today's stored formats: `node build/test/formats/make.js test/formats/samples/NAME`.
// A sample is made once, for each feature level, and is never changed.

import { rejects } from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cp, mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import type { Client } from '../../src/client/index.js';
import { StockClient } from '../api/stock-client.js';
import { BIN, outputOf } from '../e2e/outside-programs.js';
import { eventually, ProcessCluster } from '../e2e/process-cluster.js';
import { ADMIN_PASSWORD, fill } from './fill.js';
import { observeContents, observeFigures, observeHistory } from './observe.js';

const TOKEN = `admin:${ADMIN_PASSWORD}`;
const CHART_STEP_MS = 10_000;

/** A node makes these anew: its 4 MiB of reserve, and LevelDB's notes for people. */
const LEFT_OUT = new Set(['reserve', 'LOG', 'LOG.old']);

function commandOf(cluster: ProcessCluster, ...args: string[]): string[] {
  return [BIN, ...args, '--server', cluster.address(1), '--token', TOKEN];
}

function towpath(cluster: ProcessCluster, ...args: string[]): Promise<string> {
  return outputOf(process.execPath, commandOf(cluster, ...args));
}

async function start(cluster: ProcessCluster): Promise<void> {
  cluster.spawn(1);
  await cluster.whenHealthy();
}

/** Leaves an import that has ended, and one that has not. */
async function importInto(cluster: ProcessCluster, origin: ProcessCluster): Promise<void> {
  const [source, { admin }] = await Promise.all([origin.connect(), cluster.connect()]);
  const importOf = (topic) => ['kafka', 'import', '--from', origin.address(1), '--topic', topic];

  for (const name of ['imported', 'standby']) {
    await source.admin.createTopic({ name });
    await source.producer().send(name, { value: 'moved in' });
  }

  await towpath(cluster, ...importOf('imported'));

  const following = spawn(process.execPath, commandOf(cluster, ...importOf('standby'), '--follow'));

  await eventually(async () => (await admin.describeTopic('standby')).partitions[0].endOffset === 1);
  following.kill();
  await once(following, 'exit');
}

/** Leaves the marks of a restore and of imports. */
async function copyInto(cluster: ProcessCluster, backup: string): Promise<void> {
  const origin = await ProcessCluster.create({ nodes: 1 });

  try {
    await start(origin);

    const client = await origin.connect();

    await client.admin.createTopic({ name: 'restored' });
    await client.producer().send('restored', { value: 'from another cluster' });
    await towpath(origin, 'backup', 'create', backup);
    await towpath(cluster, 'backup', 'restore', backup);
    await importInto(cluster, origin);
  } finally {
    await origin.close();
  }
}

/** Leaves a removed node's ban, placements that have moved, and configuration entries. */
async function growAndShrink(cluster: ProcessCluster, { admin }: Client, node: number): Promise<void> {
  await cluster.join(node, 1);
  await eventually(async () => (await admin.rebalanceCluster()).length > 0);
  await eventually(async () => (await admin.describeCluster()).moveCount === 0);
  await admin.removeNode(node);
  await cluster.whenEnded(node);
  await cluster.forget(node);
}

/** Leaves files that were set aside, and a log that has gone on without them. */
async function loseAndAccept(cluster: ProcessCluster, client: Client): Promise<void> {
  const { id } = await client.admin.createTopic({ name: 'damaged' });
  const segment = join(cluster.dataDir(1), `partitions/${id}-0/0000000000000001.log`);

  for (const value of ['kept', 'spoilt', 'lost']) {
    await client.producer().send('damaged', { value });
  }

  await cluster.stop(1, 'SIGTERM');
  await writeFile(segment, (await readFile(segment, 'latin1')).replace('spoilt', 'SPOILT'), 'latin1');
  cluster.spawn(1);
  await eventually(() => client.admin.acceptLoss('damaged', 0));
  await client.producer().send('damaged', { value: 'later' });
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

async function makeSample(cluster: ProcessCluster, scratch: string, target: string): Promise<void> {
  await start(cluster);
  await copyInto(cluster, join(scratch, 'backup'));

  const client = await cluster.connect();
  const stock = new StockClient(cluster.address(1), TOKEN);
  const signIn = async (token) => (await (await cluster.connect([1], { token })).access.signIn()).token;
  const access = { signIn, address: cluster.address(1) };

  // The one is in the metadata's checkpoint, and the other in its log.
  const early = await fill(client, stock, 'early', access);

  await growAndShrink(cluster, client, 2);
  await compactMetadata(cluster, client);

  const late = await fill(client, stock, 'late', access);

  stock.close();
  await growAndShrink(cluster, client, 3);
  await loseAndAccept(cluster, client);

  // A denial for the audit log.
  await rejects((await cluster.connect([1], { token: late.sessionToken })).admin.deleteTopic('early'));

  // The charts show a message once its step of time is over, and a restart stores what was still in memory.
  const stepEndMs = Date.now() + CHART_STEP_MS;

  await eventually(() => Date.now() > stepEndMs);
  await cluster.stop(1, 'SIGTERM');
  await start(cluster);
  await towpath(cluster, 'backup', 'create', join(target, 'backup'));

  const expected = {
    secrets: { early, late },
    contents: await observeContents(client),
    history: await observeHistory(client, ['early', 'late']),
    figures: await observeFigures(cluster.httpAddress(1), TOKEN),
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

const scratch = await mkdtemp(join(tmpdir(), 'towpath-sample-'));
const passwordFile = join(scratch, 'password');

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
    '--zone',
    'north',
  ],
  credentials: { token: TOKEN },
});

try {
  await makeSample(cluster, scratch, target);
} finally {
  await cluster.close();
  await rm(scratch, { recursive: true });
}
