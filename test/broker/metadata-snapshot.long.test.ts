// A node that is far behind on the metadata.

import { test } from 'tap';
import { numbers, SimCluster } from '../sim/sim-cluster.js';

test('a node that missed more metadata than the log keeps is brought up to date by a snapshot', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic({ name: 'doomed' });
    await client.admin.createTopic({ name: 'orders' });
    await cluster.whenHealthy();
    cluster.kill(3);
    await client.admin.deleteTopic('doomed');

    for (const round of numbers(2000)) {
      await client.admin.alterTopic({ name: 'orders', description: round.padEnd(1000) });
    }

    await cluster.sleep(2000);
    await cluster.start(3);
    await cluster.whenHealthy();
    t.ok(
      cluster
        .machine(3)
        .logger.lines.some(({ message, fields }) => /snapshot/.test(message) && fields.group === 'metadata'),
    );
    t.match(await (await cluster.connect([3])).admin.listTopics(), [
      { name: 'orders', description: /^1999/ },
    ]);
    t.notOk(cluster.segmentsOn(3).some((path) => path.startsWith('partitions/1-')));
  }));
