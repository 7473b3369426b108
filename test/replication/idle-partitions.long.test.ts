// What a node with many partitions does while nobody writes.

import { dirname } from 'node:path/posix';
import { test } from 'tap';
import { METADATA_GROUP } from '../../src/base/ids.js';
import { FrameType } from '../../src/peer/frames.js';
import { Link } from '../../src/peer/link.js';
import { Group } from '../../src/replication/group.js';
import { SimCluster } from '../sim/sim-cluster.js';

test('1,000 idle partitions hold no election and leave the disk to the scrub, and their heartbeats share frames', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const logLines = () => cluster.ids.map((id) => cluster.machine(id).logger.lines.length);

    await client.admin.createTopic({ name: 'orders', partitions: 1000 });
    await cluster.whenHealthy();
    await cluster.whenDrained();
    await cluster.sleep(500);

    const linesBefore = logLines();
    const disks = cluster.ids.map((id) => {
      const operations = [];

      cluster.machine(id).disk.failWhen((operation) => operations.push(operation) === 0);

      return operations;
    });
    const frames = t.capture(Link.prototype, 'sendControl', Reflect.get(Link.prototype, 'sendControl'));
    const ticks = t.capture(Group.prototype, 'tick', Reflect.get(Group.prototype, 'tick'));

    await cluster.sleep(12_000);
    t.same(logLines(), linesBefore);

    for (const operations of disks) {
      t.same(
        operations.filter(({ kind }) => !['open', 'size', 'read', 'close'].includes(kind)),
        [],
      );
      t.equal(
        new Set(operations.map(({ path }) => dirname(path))).size,
        12 * 4,
        'the scrub reads 4 logs a second',
      );
    }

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
