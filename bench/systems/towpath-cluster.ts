// Starts `towpath serve` processes with default settings, and gives them the topic that the workloads use.

import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseAddress } from '../../src/base/address.js';
import { type Client, connect, type ConnectOptions } from '../../src/client/index.js';
import { freeAddresses, type Sandbox, type Server } from '../sandbox.js';
import type { Setup } from '../system.js';
import { meterElections } from './towpath-elections.js';

export const TOPIC = 'bench';

export const PROGRAM = fileURLToPath(new URL('../../../dist/cli/bin.cjs', import.meta.url));

export interface TowpathNode {
  readonly id: number;
  readonly address: string;
  readonly dataFolder: string;
  readonly server: Server;

  /** The node picks this port, and logs it. Ask soon after its start, as only the end of its log is kept. */
  httpAddress(): Promise<string>;

  /** Starts another process on the same folder and ports, once the last one has ended. */
  startAgain(): Server;
}

interface ClusterOptions {
  /** From `startCluster`, for work that needs the processes. Default: new ones. */
  readonly nodes?: readonly TowpathNode[];
  readonly serveFlags?: readonly string[];
  readonly credentials?: Pick<ConnectOptions, 'token' | 'tls'>;
}

type TopicSetup = Pick<Setup, 'replicas' | 'fsync' | 'partitions' | 'syncReplication'>;

interface SettledCluster {
  readonly client: Client;
  readonly nodes: readonly TowpathNode[];

  /** The nodes that lead a partition of the topic. */
  readonly leaders: readonly TowpathNode[];

  /** How many there have been since it settled. */
  readonly countElections: () => Promise<number>;
}

/** A client of a healthy cluster that has one empty topic. */
export async function startWithTopic(
  setup: TopicSetup,
  sandbox: Sandbox,
  { nodes, serveFlags, credentials }: ClusterOptions = {},
): Promise<Client> {
  const started = nodes ?? (await startCluster(setup.replicas, sandbox, serveFlags));
  const client = await connectWhenHealthy(started, sandbox, credentials);

  await createTopic(client, setup, sandbox);

  return client;
}

/**
 * The same, once every partition has its preferred leader. Of several partitions, each has been written to once, as a
 * warm-up might miss some.
 */
export async function startSettled(setup: TopicSetup, sandbox: Sandbox): Promise<SettledCluster> {
  const { signal } = sandbox;
  const nodes = await startCluster(setup.replicas, sandbox);
  const httpAddresses = await Promise.all(nodes.map((node) => node.httpAddress()));
  const client = await startWithTopic(setup, sandbox, { nodes });

  if (setup.partitions > 1) {
    await writeToEach(client, setup.partitions, signal);
  }

  const leaderIds = await sandbox.eventually(() => expectPreferredLeaders(client, signal));

  return {
    client,
    nodes,
    leaders: nodes.filter(({ id }) => leaderIds.has(id)),
    countElections: await meterElections(httpAddresses, signal),
  };
}

export async function connectWhenHealthy(
  nodes: readonly TowpathNode[],
  sandbox: Sandbox,
  credentials?: ClusterOptions['credentials'],
): Promise<Client> {
  const { signal } = sandbox;
  const servers = nodes.map(({ address }) => address);
  const client = await sandbox.eventually(() => connect({ servers, signal, ...credentials }));

  sandbox.onClose(() => client.close({ signal }));
  await sandbox.eventually(() => expectHealth(client, signal));

  return client;
}

/** Resolves once the cluster is healthy again. */
export async function createTopic(
  client: Client,
  { replicas, fsync, partitions, syncReplication }: TopicSetup,
  sandbox: Sandbox,
): Promise<void> {
  const { signal } = sandbox;

  await client.admin.createTopic(
    { name: TOPIC, partitions, replicas, syncFlush: fsync, syncReplication },
    { signal },
  );
  await sandbox.eventually(() => expectHealth(client, signal));
}

export async function writeToEach(client: Client, partitions: number, signal: AbortSignal): Promise<void> {
  const producer = client.producer();

  await Promise.all(
    Array.from({ length: partitions }, (_, partition) =>
      producer.send(TOPIC, { value: 'once' }, { partition, signal }),
    ),
  );
}

/** Until then, leaderships are still being handed back, and each of those is an election. Returns the leaders' ids. */
async function expectPreferredLeaders(client: Client, signal: AbortSignal): Promise<Set<number | null>> {
  const { partitions } = await client.admin.describeTopic(TOPIC, { signal });
  const unsettled = partitions.find(({ leader, replicas }) => leader !== replicas[0]);

  if (unsettled !== undefined) {
    throw new Error(`Partition ${unsettled.id} is not led by its preferred replica.`);
  }

  return new Set(partitions.map(({ leader }) => leader));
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
    const dataFolder = join(sandbox.folder, `node-${parseAddress(address).port}`);
    const args = [
      PROGRAM,
      'serve',
      `--data-dir=${dataFolder}`,
      `--node-id=${order + 1}`,
      `--listen=${address}`,
      '--http-listen=127.0.0.1:0',
      `--peer-listen=${peers[order]}`,
      `--cluster=${cluster}`,
      ...serveFlags,
    ];
    const spawn = (): Server => sandbox.spawn(process.execPath, args);
    const server = spawn();
    let logged: Promise<RegExpExecArray> | undefined;

    async function httpAddress(): Promise<string> {
      logged ??= server.printed(/(?<="httpAddress":")[^"]+(?=")/);

      return (await logged)[0];
    }

    return { id: order + 1, address, dataFolder, server, httpAddress, startAgain: spawn };
  });
}
