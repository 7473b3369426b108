// `towpath apply` on a cluster of several real nodes, where the default of `replicas` depends on their number.

import { test } from 'tap';
import { ProcessCluster } from '../e2e/process-cluster.js';
import { brokerWith } from './broker.js';
import { clientOf } from './cli-process.js';

test('replicas follow the file, and an export that leaves them out fits a smaller cluster', async (t) => {
  const [cluster, small] = await Promise.all([ProcessCluster.start(t, { nodes: 3 }), brokerWith(t)]);
  const towpath = clientOf(t, cluster.address(1));
  const { admin } = await cluster.connect();
  const replicasIn = async (each) => (await each.listTopics()).map(({ replicas }) => replicas);

  t.match(await towpath('apply -', 'topics: [{name: a, replicas: 1, partitions: 2}, {name: b}]'), {
    code: 0,
  });
  t.strictSame(await replicasIn(admin), [1, 3]);

  t.match(await towpath('apply -', 'topics: [{name: a, partitions: 3}]'), {
    code: 0,
    stdout: /replicas: 1 -> 3 \(the default\)/,
  });
  t.strictSame(await replicasIn(admin), [3, 3]);

  t.match(await small.towpath('apply -', (await towpath('export')).stdout), { code: 0 });
  t.strictSame(await replicasIn(small.client.admin), [1, 1]);
});
