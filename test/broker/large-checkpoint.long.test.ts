// A partition whose subscriptions have so many failing messages that its checkpoint is larger than a peer frame.

import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import { commandEntry } from '../../src/partition/state.js';
import { leaderOf, numbers, SimCluster } from '../sim/sim-cluster.js';
import { groupOn } from './stories.js';

const SUBSCRIPTIONS = 240;
const ERROR = '障'.repeat(512);

function progressOn(cluster, id) {
  return cluster.machine(id).process.node.parts.replicas.opened(65_536)?.progress;
}

/** Leaves `orders` with a log that starts at a checkpoint of 36 MiB, and `other` with a few messages. */
async function pileUpFailures(cluster, client) {
  const producer = client.producer();

  await client.admin.createTopic({ name: 'orders' });
  await client.admin.createTopic({ name: 'other' });
  await producer.sendBatch('other', [{ value: 'kept' }]);
  await cluster.whenHealthy();

  const leader = await leaderOf(client, 'orders');
  const group = groupOn(cluster, leader);
  const retries = numbers(100).map((offset) => ({ offset: BigInt(offset), attempts: 1, error: ERROR }));

  for (let subscriptionId = 1; subscriptionId <= SUBSCRIPTIONS; subscriptionId += 1) {
    const index = group.propose(commandEntry({ case: 'progress', value: { subscriptionId, retries } }));

    await group.whenHeld(index, 'all');
  }

  await producer.send('orders', { value: 'expires' });
  await client.admin.alterTopic({ name: 'orders', retentionMs: 1000 });
  await cluster.until(() => cluster.ids.every((id) => groupOn(cluster, id).log.startOffset === 1));

  const { disk } = cluster.machine(leader);
  const checkpoint = disk.paths().find((path) => /partitions\/1-0\/.*checkpoint/.test(path));

  return { follower: cluster.others(leader)[0], bytes: disk.bytesOf(checkpoint).length };
}

function watchLog(cluster) {
  const lines = [];

  cluster.onLog = (_id, { message, fields }) => lines.push(`${message} ${fields.reason}`);

  return (pattern) => lines.filter((line) => pattern.test(line));
}

async function wipeAndStart(cluster, id) {
  cluster.wipe(id);

  const logged = watchLog(cluster);

  await cluster.start(id);

  return logged;
}

test('a wiped follower is refilled from it, in one transfer, and keeps its links', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const { follower, bytes } = await pileUpFailures(cluster, client);
    const logged = await wipeAndStart(cluster, follower);

    t.ok(bytes > 32 * MIB);
    await cluster.until(() => progressOn(cluster, follower)?.size === SUBSCRIPTIONS, 5000);
    await cluster.whenHealthy();
    t.equal(progressOn(cluster, follower).get(SUBSCRIPTIONS).retries.get(99).error, ERROR);
    t.strictSame(await cluster.valuesOn(follower, 'other'), ['kept']);
    t.equal(logged(/Installing/).length, 1);
    t.strictSame(logged(/too long/), []);
  }));

test('a follower whose release cannot take it keeps its links and its other topics, and is refilled once upgraded', (t) =>
  SimCluster.run({ supportedLevel: 1 }, async (cluster, client) => {
    const { follower } = await pileUpFailures(cluster, client);
    const logged = await wipeAndStart(cluster, follower);

    await cluster.sleep(5000);
    t.strictSame(await cluster.valuesOn(follower, 'other'), ['kept']);
    t.equal(logged(/until its node is upgraded/).length, 1);
    t.strictSame(logged(/too long/), []);

    await cluster.install(follower);
    await cluster.whenHealthy();
    t.equal(progressOn(cluster, follower).size, SUBSCRIPTIONS);
  }));
