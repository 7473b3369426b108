// What a node says when the only copy of the metadata is damaged from its first entry on.

import { test } from 'tap';
import { SimCluster } from '../sim/sim-cluster.js';

test('a newcomer hears that the metadata is offline, with one full stop at the end', (t) =>
  SimCluster.run({ nodes: 1, spares: 1 }, async (cluster, client) => {
    await client.admin.createTopic({ name: 'orders' });
    await cluster.stop(1);
    cluster.machine(1).disk.rot('metadata/0000000000000001.log', 80, 1);
    await cluster.start(1);
    await t.rejects(cluster.join(2), { message: /^Node 2 cannot join through .* is offline: .*[^.]\.$/ });
  }));
