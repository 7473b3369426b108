// Topics that share slow links between nodes, with deep buffers on the way.

import { test } from 'tap';
import { KIB, MIB } from '../../src/base/units.js';
import { SimCluster } from '../sim/sim-cluster.js';

const BYTES_PER_SECOND = 2 * MIB;

for (const { partitions, count, bytes } of [
  { partitions: 1, count: 2, bytes: 7 * MIB },
  { partitions: 24, count: 48, bytes: 512 * KIB },
]) {
  test(`small writes pass ${count} large ones to ${partitions} partitions of another topic`, (t) =>
    SimCluster.run({}, async (cluster, client) => {
      const { clock, network } = cluster;
      const [heavy, light] = [client.producer(), client.producer()];
      const waitsMs: number[] = [];
      let isLoaded = true;

      await client.admin.createTopic({ name: 'videos', partitions, maxMessageBytes: 8 * MIB });
      await client.admin.createTopic({ name: 'orders', partitions: 3 });
      await cluster.whenHealthy();
      network.windowBytes = 8 * MIB;
      network.bytesPerSecond = BYTES_PER_SECOND;

      const value = Buffer.alloc(bytes);
      const startMs = clock.monotonicMs();
      const uploads = Array.from({ length: count }, (_, place) =>
        heavy.send('videos', { value }, { partition: place % partitions }),
      );
      const uploaded = Promise.all(uploads).finally(() => (isLoaded = false));

      while (isLoaded) {
        const sentMs = clock.monotonicMs();

        await Promise.all(
          [0, 1, 2].map((partition) => light.send('orders', { value: 'paid' }, { partition })),
        );
        waitsMs.push(clock.monotonicMs() - sentMs);
        await cluster.sleep(50);
      }

      await uploaded;

      const uploadMs = clock.monotonicMs() - startMs;
      const linkMs = (1000 * count * bytes) / Math.min(partitions, 3) / BYTES_PER_SECOND;

      t.ok(Math.max(...waitsMs) < 500, `the longest wait, in simulated ms: ${Math.max(...waitsMs)}`);
      t.ok(
        uploadMs > 0.9 * linkMs && uploadMs < 1.1 * linkMs,
        `the links are kept full: ${uploadMs} of ${linkMs}`,
      );
    }));
}
