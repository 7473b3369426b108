// Traces in a cluster of real processes.

import { rm } from 'node:fs/promises';
import { test } from 'tap';
import { clientOf } from '../cli/cli-process.js';
import { ProcessCluster } from './process-cluster.js';

test("any node gives the others' events, and names a node whose part is missing", async (t) => {
  const cluster = await ProcessCluster.start(t);
  const client = await cluster.connect();

  await client.admin.createTopic({ name: 'orders', logging: true });

  const { id } = await client.producer().send('orders', { key: 'o-17', value: 'paid' });
  const { messages } = await client.admin.traceMessage('orders', { id });
  const witness = messages[0].events[0].node;
  const other = cluster.ids.find((node) => node !== witness);
  const { admin } = await cluster.connect([other]);
  const whole = await admin.traceMessage('orders', { key: 'o-17' });

  t.strictSame([whole.messages, whole.missingNodes], [messages, []]);

  await cluster.stop(witness);

  t.match(await clientOf(t, cluster.address(other))(`trace orders --id ${id}`), {
    code: 0,
    stdout: /Key +o-17\n[^]*No events are recorded/,
    stderr: new RegExp(`^warning: Node ${witness} did not give its events[^\\n]*\\n$`),
  });

  await rm(cluster.dataDir(witness), { recursive: true });
  cluster.spawn(witness);
  await cluster.whenHealthy();

  t.has(
    [whole, await admin.traceMessage('orders', { id })],
    [{ eventsRemoved: false }, { eventsRemoved: true, missingNodes: [] }],
    'and once its disk is replaced, the trace says that the story may have a gap',
  );
});
