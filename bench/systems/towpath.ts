// Towpath as its users run it: `towpath serve` processes with default settings, and the public SDK.

import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseAddress } from '../../src/base/address.js';
import type { Target } from '../../src/cli/bench/load.js';
import { recordsPerBatch } from '../../src/cli/bench/records.js';
import { openTopicTarget } from '../../src/cli/bench/topic-target.js';
import { type Client, connect, type ConnectOptions } from '../../src/client/index.js';
import { freeAddresses, type Sandbox } from '../sandbox.js';
import { SUBJECT } from '../suite.js';
import { BATCH_WINDOWS, type System } from '../system.js';
import { packageVersion } from '../versions.js';
import type { ReadWorkload, Workload } from '../workloads.js';

export const TOPIC = 'bench';

const PROGRAM = fileURLToPath(new URL('../../src/cli/bin.cjs', import.meta.url));
const MESSAGE_WINDOWS = [1024, 4096, 16_384];

export const towpathSystem: System = {
  name: SUBJECT,
  version: packageVersion(),
  promise:
    'a majority of the replicas have written the record, and fsynced it where the workload says so ' +
    '(acks -1). The producer is idempotent.',

  approach: ({ style, recordBytes }) =>
    style === 'bulk'
      ? { call: 'sendBatch', recordsPerSend: recordsPerBatch(recordBytes), windows: BATCH_WINDOWS }
      : { call: 'send', recordsPerSend: 1, windows: MESSAGE_WINDOWS },

  start,
};

async function start(workload: Workload, sandbox: Sandbox): Promise<Target> {
  const client = await startWithTopic({ ...workload, partitions: 1 }, sandbox);

  return openTopicTarget(client, {
    topic: TOPIC,
    acks: -1,
    call: workload.style === 'bulk' ? 'sendBatch' : 'send',
    signal: sandbox.signal,
  });
}

export interface ClusterOptions {
  readonly serveFlags?: readonly string[];
  readonly credentials?: Pick<ConnectOptions, 'token' | 'tls'>;
}

/** A client of a healthy cluster that has one empty topic. */
export async function startWithTopic(
  { replicas, fsync, partitions }: Pick<ReadWorkload, 'replicas' | 'fsync' | 'partitions'>,
  sandbox: Sandbox,
  { serveFlags = [], credentials }: ClusterOptions = {},
): Promise<Client> {
  const { signal } = sandbox;
  const servers = await startCluster(replicas, sandbox, serveFlags);
  const client = await sandbox.eventually(() => connect({ servers, signal, ...credentials }));

  sandbox.onClose(() => client.close({ signal }));

  await sandbox.eventually(() => expectHealth(client, signal));
  await client.admin.createTopic({ name: TOPIC, partitions, replicas, syncFlush: fsync }, { signal });
  await sandbox.eventually(() => expectHealth(client, signal));

  return client;
}

export async function expectHealth(client: Client, signal: AbortSignal): Promise<void> {
  const [problem] = (await client.admin.describeCluster({ signal })).problems;

  if (problem !== undefined) {
    throw new Error(problem.message);
  }
}

/** Returns the nodes' client addresses. They may not be listening yet. */
async function startCluster(
  nodeCount: number,
  sandbox: Sandbox,
  serveFlags: readonly string[],
): Promise<string[]> {
  const addresses = await freeAddresses(2 * nodeCount);
  const peers = addresses.splice(nodeCount);
  const cluster = peers.map((peer, order) => `${order + 1}=${peer}`).join(',');

  for (const [order, address] of addresses.entries()) {
    sandbox.spawn(process.execPath, [
      PROGRAM,
      'serve',
      `--data-dir=${join(sandbox.folder, `node-${parseAddress(address).port}`)}`,
      `--node-id=${order + 1}`,
      `--listen=${address}`,
      '--http-listen=127.0.0.1:0',
      `--peer-listen=${peers[order]}`,
      `--cluster=${cluster}`,
      ...serveFlags,
    ]);
  }

  return addresses;
}
