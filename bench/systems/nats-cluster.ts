// Starts NATS servers with JetStream's defaults, and gives them the stream that the workloads use.

import { join } from 'node:path';
import { connect, type ConnectionOptions, type NatsConnection, StorageType } from 'nats';
import { parseAddress } from '../../src/base/address.js';
import { present } from '../../src/base/assert.js';
import { freeAddresses, type Sandbox, type Server } from '../sandbox.js';

/** Also its one subject. */
export const STREAM = 'bench';

/** A cluster that has no leader yet leaves a request unanswered, so this is how often it is asked. */
const SETUP_TIMEOUT_MS = 250;

/** A server's name is its place in these lists. */
interface NatsCluster {
  readonly addresses: readonly string[];
  readonly servers: readonly Server[];
}

/** Starts servers with an empty stream, and tells which of them leads it. */
export async function startStream(
  program: string,
  replicas: number,
  sandbox: Sandbox,
): Promise<NatsCluster & { readonly leader: number }> {
  const cluster = await startServers(program, replicas, sandbox);
  const connection = await open(present(cluster.addresses[0], 'there is a server'), sandbox);

  return { ...cluster, leader: await createStream(connection, replicas, sandbox) };
}

async function startServers(program: string, count: number, sandbox: Sandbox): Promise<NatsCluster> {
  const addresses = await freeAddresses(2 * count);
  const routes = addresses.splice(count).map((address) => `nats://${address}`);
  const servers = addresses.map(parseAddress).map(({ host, port }, order) => {
    const clustering = ['--cluster_name=bench', `--cluster=${routes[order]}`, `--routes=${routes.join(',')}`];

    return sandbox.spawn(program, [
      '--jetstream',
      `--store_dir=${join(sandbox.folder, `server-${order}`)}`,
      `--server_name=${order}`,
      `--addr=${host}`,
      `--port=${port}`,
      ...(count > 1 ? clustering : []),
    ]);
  });

  await Promise.all(servers.map((server) => server.printed(/Server is ready/)));

  return { addresses, servers };
}

export async function open(
  servers: string | string[],
  sandbox: Sandbox,
  options: ConnectionOptions = { reconnect: false },
): Promise<NatsConnection> {
  const connection = await connect({ servers, noAsyncTraces: true, ...options });

  sandbox.onClose(() => connection.close());

  return connection;
}

/** Returns which server leads the stream, once every replica is ready. */
async function createStream(connection: NatsConnection, replicas: number, sandbox: Sandbox): Promise<number> {
  const { streams } = await connection.jetstreamManager({ checkAPI: false, timeout: SETUP_TIMEOUT_MS });

  await sandbox.eventually(() =>
    streams.add({ name: STREAM, subjects: [STREAM], storage: StorageType.File, num_replicas: replicas }),
  );

  if (replicas === 1) {
    return 0;
  }

  return sandbox.eventually(async () => {
    const { cluster } = await streams.info(STREAM);
    const readyFollowers = cluster?.replicas?.filter((follower) => follower.current).length;

    if (!cluster?.leader || readyFollowers !== replicas - 1) {
      throw new Error('The stream lacks a leader or a replica.');
    }

    return Number(cluster.leader);
  });
}
