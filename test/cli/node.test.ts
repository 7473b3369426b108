// `towpath node list`, against a real node.

import { test } from 'tap';
import { eventually, ProcessCluster } from '../e2e/process-cluster.js';
import { clientOf } from './cli-process.js';

test('a node that is low on space is not listed as simply up', async (t) => {
  const cluster = await ProcessCluster.create({
    nodes: 1,
    serveArguments: ['--min-free-bytes', '1000000GiB'],
  });

  t.teardown(() => cluster.close());
  cluster.spawn(1);

  const { admin } = await cluster.connect();

  await eventually(async () => (await admin.describeCluster()).problems[0]?.kind === 'DISK_FULL');
  t.match((await clientOf(t, cluster.address(1))('node list')).stdout, /^1 +up, disk full /m);
});
