// Puts every kind of state that a node stores into a cluster, under one root topic.

import { rejects } from 'node:assert/strict';
import { GIB, KIB } from '../../src/base/units.js';
import type { Client } from '../../src/client/index.js';
import { COMPRESSIONS } from '../../src/record/compression.js';
import { recordsOf, type StockClient } from '../api/stock-client.js';
import { eventually } from '../e2e/process-cluster.js';
import { batchOf } from '../kafka/batches.js';
import { SocketConnection } from '../kafka/connection.js';
import { Consumer } from '../kafka/stories.js';

export const ADMIN_PASSWORD = 'the towpath is muddy';
export const USER_PASSWORD = 'mind the écluse';

const DAY_MS = 86_400_000;

/** What a node shows only once, and must go on accepting or using. */
export interface Secrets {
  readonly applicationTokens: string[];
  readonly sessionToken: string;
  readonly signingSecrets: string[];
}

/** Always the same batch of the same producer. Resolves with its offset. */
export async function produceOnce(stock: StockClient, root: string): Promise<number> {
  const producing = stock.produce();
  const batch = { records: recordsOf(['once']) };

  producing.stream.end({ batches: [{ topic: `${root}.plain`, batch, sequence: { producerId: 77n } }] });

  const [{ results }] = await producing.rest();

  return Number(results[0].result.value.baseOffset);
}

async function addAccess({ access }: Client, root: string, signIn): Promise<Omit<Secrets, 'signingSecrets'>> {
  const application = `${root}-shop`;
  const created = await access.createApplication({ name: application });
  const rotated = await access.rotateApplicationSecret(application);

  await access.setQuota({ name: application, publishRate: GIB, storage: 100 * GIB, connections: 500 });
  await access.createRole({ name: `${root}-support` });
  await access.createUser({ name: `${root}-clerk`, password: USER_PASSWORD, roles: [`${root}-support`] });
  await access.setGrant({ topic: root, role: `${root}-support`, subscribe: true, subscribeTags: ['eu'] });
  await access.createApplication({ name: `${root}-gone` });
  await access.deleteApplication(`${root}-gone`);

  return {
    applicationTokens: [created.token, rotated.token],
    sessionToken: await signIn(`${root}-clerk:${USER_PASSWORD}`),
  };
}

async function addTopics({ admin }: Client, root: string): Promise<void> {
  const small = { replicas: 1, segmentBytes: KIB };

  await admin.createTopic({
    ...small,
    name: root,
    partitions: 2,
    description: 'Commandes payées',
    application: `${root}-shop`,
    permission: 'publish',
    sensitiveFields: ['card', '*password*', '$.user.pin'],
    exemptSubtopics: [`${root}.plain`],
    logging: true,
    syncReplication: true,
    maxMessageBytes: 64 * KIB,
  });
  await admin.createTopic({ ...small, name: `${root}.plain`, syncFlush: false, retentionMs: null });
  await admin.createTopic({ ...small, name: `${root}.trimmed`, retentionBytes: 2 * KIB });
  await admin.createTopic({ ...small, name: `${root}-archive` });
  await admin.createTopic({ ...small, name: `${root}-events` });
  await admin.alterTopic({ name: root, logTopic: `${root}-events` });
  await admin.createTopic({ ...small, name: `${root}-gone` });
  await admin.deleteTopic(`${root}-gone`);

  // Its list stays on its name.
  await admin.createTopic({ ...small, name: `${root}-former`, sensitiveFields: ['cvv'] });
  await admin.createTopic({ ...small, name: `${root}-former.eu` });
  await admin.deleteTopic(`${root}-former`);
}

/** Those that would call out are paused, so that opening the directory calls no one. */
async function addSubscriptions({ admin }: Client, topic: string): Promise<string[]> {
  const url = 'https://partner.invalid/hook';
  const expireTime = new Date(Date.now() + 30 * DAY_MS);

  await admin.createSubscription({ topic, name: 'billing', order: 'key', retry: [] });
  await admin.createSubscription({ topic, name: 'patient', order: 'key', retry: [DAY_MS] });
  await admin.createSubscription({ topic, name: 'europe', scope: 'tree', filterTag: 'eu', expireTime });
  await admin.createSubscription({ topic, name: 'to-archive', toTopic: `${topic}-archive` });
  await admin.createSubscription({ topic, name: 'alerts', mail: 'ops@example.test', paused: true });
  await admin.createSubscription({ topic, name: 'gone' });

  const hook = { topic, name: 'partner', url, format: 'json', ratePerSecond: 50, paused: true } as const;
  const created = await admin.createSubscription(hook);
  const rotated = await admin.rotateSubscriptionSecret(topic, 'partner');

  return [created.secret, rotated.secret];
}

/** Leaves batches in each encoding, deleted records, and a group that has had a member. */
async function useKafka(client: Client, root: string, address: string): Promise<void> {
  const topic = `${root}-prices`;
  const kafka = new SocketConnection(address);
  const ask = (name, partition, request = {}) =>
    kafka.call(name, { ...request, topics: [{ name: topic, partitions: [partition] }] });

  await client.admin.createTopic({ name: topic, replicas: 1, segmentBytes: KIB, retentionMs: null });
  await kafka.call('SaslHandshake', { mechanism: 'PLAIN' });
  await kafka.call('SaslAuthenticate', { authBytes: Buffer.from(`\0admin\0${ADMIN_PASSWORD}`) });

  for (const [sequence, compression] of COMPRESSIONS.entries()) {
    const record = { key: compression, value: compression.repeat(50), headers: [['empty', null]] };
    const records = batchOf([record], { compression, producerId: 78, epoch: 0, sequence });

    await ask('Produce', { records }, { acks: -1 });
    await client.producer({ compression }).send(topic, record);
  }

  await ask('DeleteRecords', { offset: 1 });
  await client.admin.seekGroup(`${root}-readers`, { topic, to: 3 });

  const member = new Consumer(kafka, { groupId: `${root}-readers` });

  await member.settle();
  await kafka.call('LeaveGroup', { groupId: `${root}-readers`, members: [{ memberId: member.memberId }] });
  kafka.close();
}

/** Always the same message, under the same idempotency key. */
export function sendOnce(client: Client, root: string) {
  return client.producer().send(`${root}-stock`, { key: 'rope', value: '12 m', idempotencyKey: 'row-17' });
}

/** Leaves an archive with a tombstone, a saved table, and both outcomes of a transaction, before the log's start and after it. */
async function useStock(client: Client, root: string): Promise<void> {
  const topic = `${root}-stock`;
  const producer = client.producer({ transactionalId: `${root}-counter` });

  async function write(round: string): Promise<void> {
    const aborted = producer.transaction(async (transaction) => {
      await transaction.send(topic, { key: 'paint', value: 'aborted' });
      throw new Error('Miscounted.');
    });

    await rejects(aborted, /Miscounted/);
    await producer.transaction((transaction) => transaction.send(topic, { key: 'paint', value: round }));
    await producer.send(topic, { key: 'tar', value: round, deliverAt: Date.now() + 300 * DAY_MS });
  }

  await client.admin.createTopic({
    name: topic,
    replicas: 1,
    cleanup: 'compact',
    dedupeWindowMs: 30 * DAY_MS,
  });
  await sendOnce(client, root);
  await producer.sendBatch(topic, [
    { key: 'coal', value: '2 t' },
    { key: 'coal', value: null },
  ]);
  await write('archived');
  await client.admin.compactTopic(topic);
  await write('in the log');
  await producer.close();
}

/** One at a time, so that segments close. */
async function sendOrders(client: Client, root: string, first: number): Promise<void> {
  const producer = client.producer();

  for (let number = first; number < first + 6; number += 1) {
    const value = JSON.stringify({ number, card: '4111111111111111' });

    await producer.send(root, { key: `o-${number}`, value, tags: [number % 2 === 0 ? 'eu' : 'us'] });
    await producer.send(`${root}.trimmed`, { value: String(number).padEnd(400, '.') });
  }

  await producer.sendBatch(`${root}.plain`, [
    { key: Buffer.from([0, 255]), value: Buffer.from([255, 254, 0]), timestamp: 1_000_000_000_000 },
    { key: '', value: '', onlyFor: 'pull' },
    {
      headers: [
        ['via', 'écluse'],
        ['via', '🚤'],
      ],
    },
  ]);
  await producer.close();
}

/** Leaves three dead letters, of which one is purged and one waits as a redrive, and a message that waits for a retry. */
async function consumeOrders(client: Client, root: string): Promise<void> {
  const { admin } = client;

  function failing(keys: string[]) {
    return ({ key }) => {
      if (keys.includes(String(key))) {
        throw new Error(`${String(key)} was declined.`);
      }
    };
  }

  await client
    .subscribe(root, 'billing')
    .run({ stopAtEnd: true, eachMessage: failing(['o-1', 'o-2', 'o-3']) });
  await admin.purgeDeadLetters(root, 'billing', { key: 'o-1' });
  await admin.redriveDeadLetters(root, 'billing', { key: 'o-2' });

  const patient = client.subscribe(root, 'patient');
  const running = patient.run({ eachMessage: failing(['o-4']) });

  await eventually(async () => {
    const { lag, partitions } = await admin.describeSubscription(root, 'patient');

    return lag === 1 && partitions.some(({ stuck }) => stuck.length > 0);
  });
  await patient.close();
  await running;

  await admin.seekSubscription(root, 'europe', { to: 2, partition: 0, sourceTopic: root });
  await admin.deleteSubscription(root, 'gone');
}

/** `signIn` turns a user's password into a session. */
export async function fill(
  client: Client,
  stock: StockClient,
  root: string,
  { signIn, address },
): Promise<Secrets> {
  const tokens = await addAccess(client, root, signIn);

  await addTopics(client, root);

  const signingSecrets = await addSubscriptions(client, root);

  await sendOrders(client, root, 0);
  await produceOnce(stock, root);
  await consumeOrders(client, root);
  await useKafka(client, root, address);
  await useStock(client, root);

  // These put the progress above into checkpoints.
  await sendOrders(client, root, 6);
  await sendOrders(client, root, 12);
  await eventually(async () => (await client.admin.describeSubscription(root, 'to-archive')).lag === 0);

  // What a size limit keeps depends on where segments end, which a restore changes.
  await eventually(
    async () => (await client.admin.describeTopic(`${root}.trimmed`)).partitions[0].startOffset > 0,
  );
  await client.admin.alterTopic({ name: `${root}.trimmed`, retentionBytes: GIB });

  return { ...tokens, signingSecrets };
}
