// Real processes under steady load, while the command line changes which of them there are.

import { setTimeout as pause } from 'node:timers/promises';
import { test } from 'tap';
import { readStoredReplica } from '../chaos/stored-replica.js';
import { checkHistory } from '../checker/check.js';
import { History } from '../checker/history.js';
import { clientOf, failsWith, run } from '../cli/cli-process.js';
import { eventually, ProcessCluster } from './process-cluster.js';

const PARTITIONS = 6;

/** A producer and a group that know only the first node, and note every error. */
async function startLoad(cluster) {
  const history = new History(Date.now);
  const producer = (await cluster.connect([1])).producer();
  const member = (await cluster.connect([1])).subscribe('orders', 'billing');
  const load = { history, errors: [], handled: new Set(), acknowledged: 0, isOver: false, stop };
  const noteError = (error) => void load.errors.push(error.message);
  const consuming = member
    .run({ eachMessage: ({ value }) => void load.handled.add(String(value)) })
    .catch(noteError);
  const sends = [];
  const writing = (async () => {
    for (let number = 0; !load.isOver; number += 1) {
      const value = String(number).padEnd(200, '.');
      const send = history.send({ topic: 'orders', producer: 'shop', acks: -1, value, storedBytes: 400 });

      sends.push(
        producer.send('orders', { key: String(number % 100), value }).then((result) => {
          history.acknowledged(send, result);
          load.acknowledged += 1;
        }, noteError),
      );

      if (number % 10 === 0) {
        await pause(50);
      }
    }
  })();

  async function stop() {
    load.isOver = true;
    await writing;
    await Promise.all(sends);
    await eventually(() => load.handled.size >= load.acknowledged || load.errors.length > 0);
    await member.close();
    await consuming;
  }

  return load;
}

test('a cluster goes from 1 node to 3 to 5, loses its founder and restarts, and no client notices', async (t) => {
  const cluster = await ProcessCluster.start(t, { nodes: 1 });
  const admin = (await cluster.connect()).admin;
  const { id: topicId } = await admin.createTopic({
    name: 'orders',
    partitions: PARTITIONS,
    segmentBytes: 65_536,
  });
  const load = await startLoad(cluster);
  const held = async () => (await admin.describeCluster()).nodes.map(({ replicaCount }) => replicaCount);
  const whenHealthy = () => eventually(async () => (await admin.describeCluster()).healthy);

  async function towpath(commandLine, through = 2) {
    const { acknowledged } = load;
    const result = await clientOf(t, cluster.address(through))(commandLine);

    t.equal(result.code, 0, `${commandLine} ${result.stderr}`);
    await eventually(() => load.acknowledged > acknowledged);

    return result.stdout;
  }

  async function grow(ids, through) {
    await Promise.all(ids.map((id) => cluster.join(id, through)));
    await eventually(async () => (await held()).length === ids.at(-1));
    await whenHealthy();
  }

  t.teardown(() => void (load.isOver = true));
  await eventually(() => load.acknowledged > 500);
  await grow([2, 3], 1);
  await towpath('topic alter orders -r 3');
  await whenHealthy();
  t.same(await held(), [6, 6, 6]);

  await grow([4, 5], 3);
  t.match(await towpath('cluster rebalance --dry-run'), /^TOPIC +PARTITION +FROM +TO\norders /);
  t.same(await held(), [6, 6, 6, 0, 0], 'a dry run moves nothing');
  await towpath('cluster rebalance');
  t.same(
    (await held()).sort((left, right) => left - right),
    [3, 3, 4, 4, 4],
  );
  t.equal(
    JSON.parse(await towpath('node list --json')).filter(({ metadataVoter }) => metadataVoter).length,
    5,
  );

  await towpath('node drain 1');
  t.match(await towpath('node list'), /^1 +up, draining .* learner +0 +0 +- +\S+$/m);
  await towpath('node remove 1 --yes', 1);
  t.equal(await cluster.whenEnded(1), 0, 'the removed node ends by itself');

  for (const id of [2, 3, 4, 5]) {
    t.equal(await cluster.stop(id, 'SIGTERM'), 0);
    cluster.spawn(id);
    await eventually(() => cluster.log(id).split('Joined the cluster').length === 3);
    await whenHealthy();
  }

  await eventually(async () =>
    (await admin.describeTopic('orders')).partitions.every(({ leader, replicas }) => leader === replicas[0]),
  );
  await load.stop();

  const { partitions } = await admin.describeTopic('orders');

  await Promise.all([2, 3, 4, 5].map((id) => cluster.stop(id, 'SIGTERM')));
  load.history.topic('orders', { replicas: 3, retention: {} });

  for (const { id: partition, replicas } of partitions) {
    for (const node of replicas) {
      const stored = await readStoredReplica(`${cluster.dataDir(node)}/partitions/${topicId}-${partition}`);

      load.history.finalReplica({ topic: 'orders', partition, node, ...stored });
    }
  }

  t.same(load.errors, []);
  t.same(checkHistory(load.history).anomalies, []);
  t.equal(load.handled.size, load.history.sends.size, `the group got all ${load.acknowledged} messages`);
});

test('with two of three nodes gone for good, the third goes on, and grows again', async (t) => {
  const cluster = await ProcessCluster.start(t);
  const towpath = clientOf(t, cluster.address(3));
  const recover = `cluster recover --data-dir ${cluster.dataDir(3)}`;

  await towpath('topic create orders');
  await towpath('topic create thin -p 3 -r 1');
  await towpath('produce orders', 'a\nb\nc\n');
  await towpath('consume orders -g billing -n 2');
  await cluster.whenHealthy();
  failsWith(t, await towpath('node drain 3'), 1, /"orders" has 3 replicas, which is too many without node 3/);
  failsWith(t, await towpath('node remove 9 --yes'), 1, /no node 9/);
  failsWith(t, await towpath('node remove 3'), 2, /--yes/);
  failsWith(t, await run(t, `serve --join ${cluster.peerAddress(1)}`), 2, /--join needs --node-id/);
  failsWith(t, await run(t, `${recover} --yes`), 1, /in use/);
  failsWith(t, await run(t, `${recover}-typo --yes`), 1, /not a node's data directory/);
  await Promise.all(cluster.ids.map((id) => cluster.stop(id)));
  failsWith(t, await run(t, recover), 2, /--yes/);

  const { code, stdout, stderr } = await run(t, `${recover} --yes`);

  t.equal(code, 0, stderr);
  t.match(stdout, /^orders +0 +3 +20\S+ +records after the last$/m);
  t.equal(stdout.match(/^thin .*this node had no copy$/gm).length, 2);

  cluster.spawn(3);
  t.equal((await towpath('cluster health --wait 60s')).code, 0);
  t.equal((await towpath('consume orders -g billing -e')).stdout, 'c\n');

  await Promise.all([cluster.join(1, 3), cluster.join(2, 3)]);
  await eventually(
    async () =>
      JSON.parse((await towpath('topic describe orders --json')).stdout).partitions[0].replicas.length === 3,
  );
  t.equal((await clientOf(t, cluster.address(1))('consume orders -e --local')).stdout, 'a\nb\nc\n');
});
