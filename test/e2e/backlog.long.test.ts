// A node's memory and start-up work must not follow the size of its log. Linux counts both for a process.

import { readFile } from 'node:fs/promises';
import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import { needs } from './outside-programs.js';
import { ProcessCluster } from './process-cluster.js';

const BACKLOG_MIB = 768;

async function countersOf(cluster) {
  const { pid } = cluster.node(1).process;
  const status = await readFile(`/proc/${pid}/status`, 'utf8');
  const io = await readFile(`/proc/${pid}/io`, 'utf8');

  return {
    peakMib: Number(/VmHWM:\s*(\d+)/.exec(status)[1]) / 1024,
    readMib: Number(/rchar: (\d+)/.exec(io)[1]) / MIB,
  };
}

test(
  'a large backlog is neither held in memory nor read at a restart',
  needs('/proc', 'cat /proc/self/io'),
  async (t) => {
    const cluster = await ProcessCluster.start(t, { nodes: 1 });
    const client = await cluster.connect();
    const producer = client.producer();
    const mebibyte = Array.from({ length: 16 }, () => ({ value: Buffer.alloc(MIB / 16) }));

    await client.admin.createTopic({ name: 'orders', syncFlush: false, segmentBytes: 8 * MIB });

    for (let sent = 0; sent < BACKLOG_MIB; sent += 1) {
      await producer.sendBatch('orders', mebibyte);
    }

    const loaded = await countersOf(cluster);

    await cluster.stop(1);
    cluster.spawn(1);
    await cluster.whenHealthy();

    const restarted = await countersOf(cluster);

    t.ok(loaded.peakMib < BACKLOG_MIB / 2, `it took ${loaded.peakMib} MiB of memory to write`);
    t.ok(restarted.peakMib < BACKLOG_MIB / 4, `it took ${restarted.peakMib} MiB of memory to restart`);
    t.ok(
      restarted.readMib < BACKLOG_MIB / 8,
      `the restart read ${restarted.readMib} MiB, its own code included`,
    );
    t.match((await client.admin.describeTopic('orders')).partitions, [{ endOffset: 16 * BACKLOG_MIB }]);
  },
);
