// Going on from one node, when a majority is gone for good.

import { test } from 'tap';
import { sharedAbortController } from '../../src/base/wait.js';
import { recoverCluster } from '../../src/broker/cluster/recover-cluster.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { fill, grow, replicasOf, VALUES } from './stories.js';

/** Leaves only this machine in use. */
async function recover(cluster, id) {
  cluster.others(id).forEach((other) => cluster.switchOff(other));
  cluster.kill(id);

  const { disk, logger, boots } = cluster.machine(id);
  const clock = cluster.clock.forProcess(() => 0);
  const env = {
    clock,
    logger,
    random: cluster.random,
    disk: disk.forProcess(clock.whenRunning),
    bootId: `boot ${boots}`,
  };

  try {
    return await recoverCluster(env, sharedAbortController().signal);
  } finally {
    clock.kill();
    disk.kill();
  }
}

async function restart(cluster, id) {
  await cluster.start(id);
  await cluster.whenHealthy();

  return cluster.connect();
}

test('a survivor goes on with what it has, says what it lacks, and gets its copies back as nodes join', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const producer = await fill(cluster, client);

    await client.admin.createTopic({ name: 'thin', partitions: 3, replicas: 1 });
    cluster.kill(3);
    await producer.send('orders', { value: 'lost' });

    const unheardOf = await client.admin.createTopic({ name: 'later', replicas: 2 });
    const { partitions, droppedNodes } = await recover(cluster, 3);

    t.same(droppedNodes, [1, 2]);
    t.match(partitions[0], { topic: 'orders', copy: 'recent', endOffset: VALUES.length });
    t.same(
      partitions
        .slice(1)
        .map(({ copy }) => copy)
        .sort(),
      ['none', 'none', 'whole'],
    );

    const next = await restart(cluster, 3);

    t.equal((await next.producer().send('orders', { value: 'new' })).offset, VALUES.length);
    t.ok((await next.admin.createTopic({ name: 'fresh' })).id > unheardOf.id, 'no topic id is used again');

    await grow(cluster, 1, 2);
    t.same(await replicasOf(next), [3, 1, 2]);
    cluster.kill(3);
    t.same(await cluster.valuesOn(1, 'orders'), [...VALUES, 'new']);
  }));

test('the nodes that were thought dead cannot mix with it', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await fill(cluster, client);
    await recover(cluster, 3);

    const next = await restart(cluster, 3);

    await Promise.all([cluster.start(1), cluster.start(2)]);
    await client.producer().send('orders', { value: 'elsewhere' });
    await cluster.sleep(3000);
    t.same(await cluster.valuesOn(3, 'orders'), VALUES);
    t.match(await next.admin.describeCluster(), { healthy: true, nodes: { length: 1 } });
  }));

test('damaged metadata is cut short, and what only the lost part claimed is kept aside', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const { disk } = cluster.machine(1);
    const log = 'metadata/0000000000000001.log';

    await fill(cluster, client);

    const damageAt = disk.bytesOf(log).length + 20;

    await client.admin.alterTopic({ name: 'orders', syncFlush: false });
    await client.admin.createTopic({ name: 'later' });
    await client.admin.createSubscription({ topic: 'orders', name: 'old', from: 'end' });
    await cluster.stop(1);
    disk.rot(log, damageAt, 1);
    t.match(await recover(cluster, 1), { metadataDamaged: true, setAside: ['partitions/2-0.unclaimed'] });

    const next = await restart(cluster, 1);
    const seen = [];

    t.ok(
      (await next.producer().send('orders', { value: 'new' })).durability.flushed,
      'the log follows the settings again',
    );
    await next
      .subscribe('orders', 'new')
      .run({ stopAtEnd: true, eachMessage: ({ value }) => void seen.push(String(value)) });
    t.same(seen, [...VALUES, 'new'], "a new subscription does not inherit a lost one's place");
    t.ok(disk.paths().some((path) => path.startsWith('partitions/2-0.unclaimed/')));
  }));

test('a recovery that fails at any write leaves no half cluster, and can be run again', async (t) => {
  for (let writes = 0, hasFailed = true; hasFailed; writes += 3) {
    await SimCluster.run({}, async (cluster, client) => {
      const { disk } = cluster.machine(2);
      let left = writes;

      await fill(cluster, client);
      cluster.kill(2);
      disk.failWhen(({ kind }) => ['write', 'rename', 'sync'].includes(kind) && left-- <= 0, 'EIO');
      hasFailed = await recover(cluster, 2).then(
        () => false,
        () => true,
      );
      disk.stopFailing();
      cluster.powerLoss(2);

      if (hasFailed) {
        await cluster.start(2).then(
          () => t.equal(cluster.states[0].nodes.size, 3, `after ${writes} writes it is as before`),
          (error) => t.match(error.message, /recovery of this data directory was interrupted/),
        );
        await recover(cluster, 2);
      }

      await restart(cluster, 2);
      t.same(await cluster.valuesOn(2, 'orders'), VALUES);
    });
  }
});

test('an only replica that may have lost its last writes to a power cut is not called whole', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await fill(cluster, client, { syncFlush: false });
    cluster.powerLoss(1);
    t.equal((await recover(cluster, 1)).partitions[0].copy, 'recent');
  }));

/** A power cut leaves garbage after the metadata's last entry, and then these copies of the votes rot. */
async function tearMetadata(cluster, rottenVotes) {
  const { disk } = cluster.machine(1);

  cluster.powerLoss(1);
  disk.damage('metadata/0000000000000001.log', (bytes) => Buffer.concat([bytes, Buffer.alloc(100, 0x55)]));
  rottenVotes.forEach((copy) => disk.rot(copy, 20, 1));
  await cluster.start(1);
}

test('a single node cuts a torn metadata tail by itself while one copy of its votes is left', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await fill(cluster, client);
    await tearMetadata(cluster, ['votes.a']);
    await cluster.whenHealthy();
    t.same(await cluster.valuesOn(1, 'orders'), VALUES);
  }));

test('with neither copy left it takes that tail for damage, and goes on after a recovery', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await fill(cluster, client);
    await tearMetadata(cluster, ['votes.a', 'votes.b']);

    const { admin } = await cluster.connect();

    await t.rejects(admin.createTopic({ name: 'later' }, { timeoutMs: 5000 }), {
      message: /towpath cluster recover/,
    });
    await recover(cluster, 1);
    await restart(cluster, 1);
    t.same(await cluster.valuesOn(1, 'orders'), VALUES);
  }));
