// What a node with many partitions does while nobody writes.

import { test } from 'tap';
import { METADATA_GROUP } from '../../src/base/ids.js';
import { FrameType } from '../../src/peer/frames.js';
import { Link } from '../../src/peer/link.js';
import { Group } from '../../src/replication/group.js';
import { SimCluster } from '../sim/sim-cluster.js';

test('1,000 idle partitions hold no election and touch no disk, and their heartbeats share frames', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const diskOperations = () => cluster.ids.map((id) => cluster.machine(id).disk.counts.operations);
    const logLines = () => cluster.ids.map((id) => cluster.machine(id).logger.lines.length);

    await client.admin.createTopic({ name: 'orders', partitions: 1000 });
    await cluster.whenHealthy();
    await cluster.whenDrained();
    await cluster.sleep(500);

    const before = { disk: diskOperations(), log: logLines() };
    const frames = t.capture(Link.prototype, 'sendControl', Reflect.get(Link.prototype, 'sendControl'));
    const ticks = t.capture(Group.prototype, 'tick', Reflect.get(Group.prototype, 'tick'));

    await cluster.sleep(12_000);
    t.same({ disk: diskOperations(), log: logLines() }, before);

    const timeFrames = frames.calls.filter(({ args: [type] }) => type === FrameType.time).length;

    t.equal(timeFrames, 12 * 6 * 2, 'a question about the time and an answer for each second and direction');
    t.equal(
      frames.calls.length - timeFrames,
      12 * 6 * 2,
      'a heartbeat frame and a reply for each bunch and direction',
    );
    t.equal(
      ticks.calls.filter(({ receiver }) => receiver.id !== METADATA_GROUP).length,
      3 * 1000 * 3,
      'a tick in 4 s',
    );
  }));
