// Starts `towpath serve` processes with default settings, and gives them the topic that the workloads use.

import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseAddress } from '../../src/base/address.js';
import { type Client, connect, type ConnectOptions } from '../../src/client/index.js';
import { freeAddresses, type Sandbox, type Server } from '../sandbox.js';
import type { Setup } from '../system.js';

export const TOPIC = 'bench';

const PROGRAM = fileURLToPath(new URL('../../../dist/cli/bin.cjs', import.meta.url));

export interface TowpathNode {
  readonly id: number;
  readonly address: string;
  readonly server: Server;

  /** Starts another process on the same folder and ports, once the last one has ended. */
  startAgain(): Server;
}

interface ClusterOptions {
  /** From `startCluster`, for work that needs the processes. Default: new ones. */
  readonly nodes?: readonly TowpathNode[];
  readonly serveFlags?: readonly string[];
  readonly credentials?: Pick<ConnectOptions, 'token' | 'tls'>;
}

/** A client of a healthy cluster that has one empty topic. */
export async function startWithTopic(
  {
    replicas,
    fsync,
    partitions,
    syncReplication,
  }: Pick<Setup, 'replicas' | 'fsync' | 'partitions' | 'syncReplication'>,
  sandbox: Sandbox,
  { nodes, serveFlags, credentials }: ClusterOptions = {},
): Promise<Client> {
  const { signal } = sandbox;
  const servers = (nodes ?? (await startCluster(replicas, sandbox, serveFlags))).map(
    ({ address }) => address,
  );
  const client = await sandbox.eventually(() => connect({ servers, signal, ...credentials }));

  sandbox.onClose(() => client.close({ signal }));

  await sandbox.eventually(() => expectHealth(client, signal));
  await client.admin.createTopic(
    { name: TOPIC, partitions, replicas, syncFlush: fsync, syncReplication },
    { signal },
  );
  await sandbox.eventually(() => expectHealth(client, signal));

  return client;
}

export async function expectHealth(client: Client, signal: AbortSignal): Promise<void> {
  const [problem] = (await client.admin.describeCluster({ signal })).problems;

  if (problem !== undefined) {
    throw new Error(problem.message);
  }
}

/** The nodes may not be listening yet. */
export async function startCluster(
  nodeCount: number,
  sandbox: Sandbox,
  serveFlags: readonly string[] = [],
): Promise<TowpathNode[]> {
  const addresses = await freeAddresses(2 * nodeCount);
  const peers = addresses.splice(nodeCount);
  const cluster = peers.map((peer, order) => `${order + 1}=${peer}`).join(',');

  return addresses.map((address, order) => {
    const args = [
      PROGRAM,
      'serve',
      `--data-dir=${join(sandbox.folder, `node-${parseAddress(address).port}`)}`,
      `--node-id=${order + 1}`,
      `--listen=${address}`,
      '--http-listen=127.0.0.1:0',
      `--peer-listen=${peers[order]}`,
      `--cluster=${cluster}`,
      ...serveFlags,
    ];
    const spawn = (): Server => sandbox.spawn(process.execPath, args);

    return { id: order + 1, address, server: spawn(), startAgain: spawn };
  });
}
