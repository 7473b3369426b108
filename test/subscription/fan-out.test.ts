// Many subscriptions on one partition share the entries that hold their progress.

import { fromBinary } from '@bufbuild/protobuf';
import { test } from 'tap';
import { PartitionCommandSchema } from '../../src/gen/towpath/internal/v1/partition_pb.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { folderOf, readStoredLog } from '../sim/stored-log.js';
import { failOn, numbers, Story } from './stories.js';

const NAMES = numbers(8).map((number) => `reader-${number}`);
const MESSAGES = 5;

/** One subscription fails on the last message, so that not every step is a plain run of offsets. */
async function fanOut(cluster, client) {
  const story = new Story(cluster, client);

  await client.admin.createTopic({ name: 'orders', partitions: 1 });

  for (const name of [...NAMES, 'billing']) {
    await story.subscribe({ name });
    await story.member({ name, handle: name === 'billing' ? failOn(String(MESSAGES - 1)) : () => {} });
  }

  await cluster.sleep(500);

  const { lastIndex } = readStoredLog(cluster.machine(1).disk, folderOf(1, 0));

  for (const value of numbers(MESSAGES)) {
    await story.send([value]);
    await cluster.sleep(500);
  }

  return readStoredLog(cluster.machine(1).disk, folderOf(1, 0))
    .entries.filter(({ index, kind }) => index > lastIndex && kind === 'command')
    .map(({ payload }) => fromBinary(PartitionCommandSchema, payload).change.case)
    .filter((kind) => kind.startsWith('progress'));
}

async function checkAfterRestart(t, cluster) {
  for (const id of cluster.ids) {
    await cluster.stop(id);
    await cluster.start(id);
    await cluster.whenHealthy();
  }

  const story = new Story(cluster, await cluster.connect());

  for (const name of NAMES) {
    t.match(await story.describe(name), { lag: 0 });
  }

  t.match(await story.describe('billing'), { lag: 1, partitions: [{ retrying: 1 }] });
}

test('the acks of many subscriptions share entries, from which every replica recovers them', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const commands = await fanOut(cluster, client);

    t.ok(commands.length <= 2 * MESSAGES + 1, `${commands.length} entries`);
    await checkAfterRestart(t, cluster);
  }));

test('at feature level 1, each step has the entry that the older release knows', (t) =>
  SimCluster.run({ supportedLevel: 1 }, async (cluster, client) => {
    const commands = await fanOut(cluster, client);

    t.strictSame(new Set(commands), new Set(['progress']));
    await checkAfterRestart(t, cluster);
  }));
