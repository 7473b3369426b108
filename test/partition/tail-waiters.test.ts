// Readers that wait at the end of a replica.

import { test } from 'tap';
import { sharedAbortController } from '../../src/base/wait.js';
import { SimCluster } from '../sim/sim-cluster.js';

const WAIT = { offset: 0, endOffset: Infinity, skipExpired: false, maxBytes: 1000, maxRecords: 10 };

function story(name, tell) {
  void test(name, (t) =>
    SimCluster.run({ nodes: 1 }, async (cluster, client) => {
      await client.admin.createTopic({ name: 'orders' });

      const [{ reader }] = cluster.machine(1).process.node.parts.replicas.all();
      const { signal } = sharedAbortController();
      const pull = (limits = {}, until = signal) =>
        reader.pull({ ...WAIT, maxWaitMs: Infinity, ...limits }, until);

      await tell(t, { cluster, client, pull });
    }),
  );
}

story('a hundred readers wait with one timer, and a record wakes those that it is for', async (t, s) => {
  const timersBefore = s.cluster.clock.pendingCount;
  const first = Array.from({ length: 99 }, () => s.pull());
  const second = s.pull({ offset: 1 });

  t.equal(s.cluster.clock.pendingCount, timersBefore + 1);
  await s.client.producer().send('orders', { value: 'a' });
  t.strictSame(new Set((await Promise.all(first)).map(({ nextOffset }) => nextOffset)), new Set([1]));
  await s.client.producer().send('orders', { value: 'b' });
  t.match(await second, { nextOffset: 2, batches: [{ topic: 'orders', baseOffset: 1 }] });
});

story('a wait ends with its time, with its signal, and with its replica', async (t, s) => {
  const controller = new AbortController();
  const cancelled = t.rejects(s.pull({}, controller.signal), { reason: 'CANCELLED' });
  const stopped = t.rejects(s.pull());

  t.strictSame(await s.pull({ maxWaitMs: 500 }), {
    batches: [],
    nextOffset: 0,
    endOffset: 0,
    compactedOffset: 0,
    isStale: false,
  });
  controller.abort();
  await cancelled;
  await s.client.admin.deleteTopic('orders');
  await stopped;
});
