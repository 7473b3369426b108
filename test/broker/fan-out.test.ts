// Calls that must reach every partition.

import { test } from 'tap';
import { SimCluster } from '../sim/sim-cluster.js';

test('a subscription that waits for partitions asks only some at once, and none after its deadline', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders', partitions: 40 });

    const { replicas } = cluster.machine(1).process.node.parts;
    const running = replicas.running.bind(replicas);
    const asked = new Set();

    replicas.running = (group) => {
      asked.add(group);

      return running(-1);
    };

    const request = { topic: 'orders', name: 'billing' };

    await t.rejects(cluster.call(1, 'createSubscription', request, 1000), {
      reason: 'TIMED_OUT',
      message: /is not running/,
    });
    t.equal(asked.size, 32);

    asked.clear();
    await cluster.sleep(1000);
    t.equal(asked.size, 0);
  }));
