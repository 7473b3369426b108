// Whose view `describeCluster` gives when a node is cut off from its peers but not from the client.

import { test } from 'tap';
import { SimCluster } from '../sim/sim-cluster.js';

const downIn = ({ nodes }) => nodes.filter(({ up }) => !up).map(({ id }) => id);

for (const cutOff of [1, 2, 3]) {
  test(`several servers give the quorum's view while node ${cutOff} is cut off, and one gives its own`, (t) =>
    SimCluster.run({ nodes: 3 }, async (cluster) => {
      const others = cluster.others(cutOff);
      const early = await cluster.connect([cutOff, ...others]);
      const alone = await cluster.connect([cutOff]);
      const connected = await Promise.all(others.map(() => cluster.connect([cutOff, ...others])));

      cluster.isolate(cutOff);
      t.strictSame(downIn(await early.admin.describeCluster()), [cutOff], 'at once');

      for (const { admin } of connected) {
        t.strictSame(downIn(await admin.describeCluster()), [cutOff]);
      }

      t.strictSame(downIn(await alone.admin.describeCluster()), others);
    }));
}
