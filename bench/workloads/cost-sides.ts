// The two sides of a feature's cost: a topic with it and a topic without. A topic's settings share one cluster, and a
// node's settings take two.

import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Client, connect, type ConnectOptions } from '../../src/client/index.js';
import { makeCertificate } from '../certificate.js';
import type { Sandbox } from '../sandbox.js';
import { REPLICATED } from '../system.js';
import { expectHealth, startWithTopic, TOPIC } from '../systems/towpath-cluster.js';

/** 100 bytes. A topic with sensitive fields takes no random ones. */
const ORDER = Buffer.from(
  '{"id":"o-0000017","customer":"c-00000420000","card":"4111111111111111","total":129.5,"state":"paid"}',
);

export interface Side {
  /** The one that writes. */
  readonly client: Client;
  readonly topic: string;
  readonly processIds: readonly number[];

  /** Every record's value. Default: the benchmark's own records. */
  readonly value?: Buffer;

  /** Throws unless the feature was as it should be. One that is not on at all would look cheap. */
  check(lastId: string | undefined): Promise<void>;
}

type Sides = Record<'on' | 'off', Side>;

export interface Feature {
  readonly name: string;
  readonly description: string;
  start(off: Side, sandbox: Sandbox): Promise<Sides>;
}

export const FEATURES: readonly Feature[] = [
  { name: 'logging', description: "the topic's logging", start: withLogging },
  { name: 'access', description: 'access control', start: withAccess },
  { name: 'tls', description: 'TLS on every port', start: withTls },
  { name: 'masking', description: 'the masking of one field in each JSON record', start: withMasking },
];

function expect(holds: boolean, failure: string): void {
  if (!holds) {
    throw new Error(failure);
  }
}

export async function startSides(feature: Feature, sandbox: Sandbox): Promise<Sides> {
  const client = await startWithTopic(REPLICATED, sandbox);
  const off = { client, topic: TOPIC, processIds: sandbox.processIds, check: async (): Promise<void> => {} };

  return feature.start(off, sandbox);
}

async function addTopic(
  { client }: Side,
  settings: { logging?: boolean; sensitiveFields?: string[] },
  sandbox: Sandbox,
): Promise<string> {
  const { signal } = sandbox;
  const { replicas, fsync } = REPLICATED;
  const name = `${TOPIC}-on`;

  await client.admin.createTopic({ name, replicas, syncFlush: fsync, ...settings }, { signal });
  await sandbox.eventually(() => expectHealth(client, signal));

  return name;
}

async function withLogging(off: Side, sandbox: Sandbox): Promise<Sides> {
  const sideOf = (topic: string, isOn: boolean): Side => ({
    ...off,
    topic,
    async check(id) {
      const { messages, droppedEvents } = await off.client.admin.traceMessage(topic, {
        id,
        signal: sandbox.signal,
      });

      expect(
        messages.some(({ events }) => events.length > 0) === isOn,
        `The last publish to ${topic} was ${isOn ? 'not ' : ''}recorded.`,
      );
      expect(droppedEvents === 0, `The servers dropped ${droppedEvents} events.`);
    },
  });

  return {
    on: sideOf(await addTopic(off, { logging: true }, sandbox), true),
    off: sideOf(off.topic, false),
  };
}

async function withMasking(off: Side, sandbox: Sandbox): Promise<Sides> {
  const sideOf = (topic: string, isOn: boolean): Side => ({
    ...off,
    topic,
    value: ORDER,
    async check() {
      for await (const { value } of off.client.read(topic, { signal: sandbox.signal })) {
        return expect(
          value?.includes('"card":"***"') === isOn,
          `The first record of ${topic} is ${isOn ? 'not ' : ''}masked.`,
        );
      }
    },
  });
  const topic = await addTopic(off, { sensitiveFields: ['card', 'cvv', 'password'] }, sandbox);

  return { on: sideOf(topic, true), off: sideOf(off.topic, false) };
}

/** Starts a second cluster. Each flag names a file with the given text. */
async function secondCluster(
  off: Side,
  sandbox: Sandbox,
  {
    files,
    credentials,
  }: { files: Record<string, string>; credentials: Pick<ConnectOptions, 'token' | 'tls'> },
): Promise<Side & { servers: string[] }> {
  const serveFlags = Object.entries(files).map(([flag, text]) => {
    writeFileSync(join(sandbox.folder, flag), text);

    return `--${flag}=${join(sandbox.folder, flag)}`;
  });
  const client = await startWithTopic(REPLICATED, sandbox, { serveFlags, credentials });
  const { nodes } = await client.admin.describeCluster({ signal: sandbox.signal });

  return {
    ...off,
    client,
    processIds: sandbox.processIds.slice(off.processIds.length),
    servers: nodes.flatMap(({ address }) => address ?? []),
  };
}

/** The writer is an application with a grant above the topic's owner's, and no admin. */
async function withAccess(off: Side, sandbox: Sandbox): Promise<Sides> {
  const { signal } = sandbox;
  const password = randomBytes(16).toString('hex');
  const on = await secondCluster(off, sandbox, {
    files: { 'admin-password-file': password },
    credentials: { token: `admin:${password}` },
  });
  const { token } = await on.client.access.createApplication({ name: 'writer' }, { signal });

  await on.client.access.setGrant({ topic: '/', application: 'writer', publish: true }, { signal });

  const client = await connect({ servers: on.servers, token, signal });
  const check = async (): Promise<void> =>
    expect(!(await client.access.describeCaller({ signal })).admin, 'Access control is off.');

  sandbox.onClose(() => client.close({ signal }));

  return { on: { ...on, client, check }, off };
}

/** The client would not connect to a plain port, and nor would a peer. */
async function withTls(off: Side, sandbox: Sandbox): Promise<Sides> {
  const { cert, key } = makeCertificate('bench');
  const files = { 'tls-cert': cert, 'tls-key': key, 'cluster-secret-file': randomBytes(16).toString('hex') };

  return {
    on: await secondCluster(off, sandbox, { files, credentials: { tls: { ca: cert } } }),
    off,
  };
}
