// Finds Apache Kafka and starts a KRaft cluster of it on loopback, in which each node is a broker and a controller.

import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { parseAddress } from '../../src/base/address.js';
import { present } from '../../src/base/assert.js';
import { MIB } from '../../src/base/units.js';
import { findProgram } from '../find-program.js';
import { openConnection } from '../kafka/connection.js';
import { createTopics, expectSuccess, TIMEOUT_MS } from '../kafka/messages.js';
import { freeAddresses, type Sandbox } from '../sandbox.js';

const START_SCRIPT = 'kafka-server-start.sh';

/** All that differs from Kafka's defaults, apart from addresses and folders. */
const SETTINGS = {
  'min.insync.replicas': 2,

  // By default a batch, and a follower's fetch from one partition, end at 1 MiB.
  'message.max.bytes': 8 * MIB,
  'replica.fetch.max.bytes': 16 * MIB,
  'replica.fetch.response.max.bytes': 16 * MIB,

  // The kernel sizes the sockets' buffers, as it does Towpath's. Kafka would fix them at 100 KiB or less.
  'socket.send.buffer.bytes': -1,
  'socket.receive.buffer.bytes': -1,
  'replica.socket.receive.buffer.bytes': -1,
};

export interface Installation {
  readonly version: string;
  readonly scripts: string;
}

export interface KafkaTopic {
  readonly name: string;
  readonly partitions: number;

  /** Kafka's flush.messages. Default: it never fsyncs before an answer. */
  readonly flushMessages: number | undefined;
}

/** Undefined unless KAFKA_HOME, or else the script on PATH, leads to a release's tree. */
export function findInstallation(): Installation | undefined {
  const home = process.env['KAFKA_HOME'];
  const script = home ? join(home, 'bin', START_SCRIPT) : findProgram(START_SCRIPT);

  if (script === undefined || !existsSync(script)) {
    return undefined;
  }

  const scripts = dirname(realpathSync(script));
  const libraries = join(scripts, '..', 'libs');

  // Asking a script would start Java.
  const version = (existsSync(libraries) ? readdirSync(libraries) : [])
    .map((name) => /^kafka(?:_[\d.]+|-clients)-(\d+\.\d+\.\d+)/.exec(name)?.[1])
    .find((found) => found !== undefined);

  return version === undefined ? undefined : { version, scripts };
}

/** Returns where the nodes take clients, once all do. Their ids count from 1. */
export async function startNodes(
  { scripts }: Installation,
  count: number,
  sandbox: Sandbox,
  ownSettings: Readonly<Record<string, number>>,
): Promise<string[]> {
  const addresses = await freeAddresses(2 * count);
  const controllers = addresses.splice(count);

  // In hexadecimal, as a dash at its start would be taken for a flag. 22 digits are read as 16 bytes of base64.
  const clusterId = `${randomBytes(11).toString('hex').slice(1)}A`;

  async function startNode(address: string, order: number): Promise<void> {
    const folder = join(sandbox.folder, `node-${order + 1}`);
    const file = `${folder}.properties`;
    const settings = Object.entries({
      'process.roles': 'broker,controller',
      'node.id': order + 1,
      'controller.quorum.voters': controllers.map((voter, place) => `${place + 1}@${voter}`).join(','),
      'controller.listener.names': 'CONTROLLER',
      listeners: `PLAINTEXT://${address},CONTROLLER://${controllers[order]}`,
      'log.dirs': folder,
      ...SETTINGS,
      ...ownSettings,
    });

    // Left empty, the scripts' options for JMX would open a port on every interface.
    const variables = { LOG_DIR: `${folder}-logs`, JMX_PORT: '', KAFKA_JMX_OPTS: ' ' };

    await writeFile(file, settings.map(([name, value]) => `${name}=${value}\n`).join(''));
    await promisify(execFile)(
      join(scripts, 'kafka-storage.sh'),
      ['format', '--cluster-id', clusterId, '--config', file],
      { env: { ...process.env, ...variables }, signal: sandbox.signal },
    );

    // The script becomes the JVM, so the right process is timed and killed.
    await sandbox.spawn(join(scripts, START_SCRIPT), [file], variables).printed(/Kafka Server started/);
  }

  await Promise.all(addresses.map(startNode));

  return addresses;
}

/** Every node has a replica of each partition. The first node leads the first, the second the next, and so on. */
export async function createTopic(
  addresses: readonly string[],
  { name, partitions, flushMessages }: KafkaTopic,
  sandbox: Sandbox,
): Promise<void> {
  const exchange = await openConnection(parseAddress(present(addresses[0], 'there is a node')), sandbox);
  const assignments = Array.from({ length: partitions }, (_, index) => ({
    index,
    brokerIds: addresses.map((_address, order) => 1 + ((index + order) % addresses.length)),
  }));
  const configs =
    flushMessages === undefined ? [] : [{ name: 'flush.messages', value: String(flushMessages) }];
  const request = createTopics.encode({ topics: [{ name, assignments, configs }], timeoutMs: TIMEOUT_MS });

  expectSuccess(createTopics.decode(await exchange(request)).topics[0], 'CreateTopics');
}
