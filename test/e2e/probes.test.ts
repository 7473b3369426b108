// What an orchestrator's probes see of real processes.

import { test } from 'tap';
import { eventually, ProcessCluster } from './process-cluster.js';

test('/healthz needs no quorum, and /readyz does', async (t) => {
  const cluster = await ProcessCluster.create({ nodes: 2 });
  const statusOf = async (path) => (await fetch(`http://${cluster.httpAddress(1)}${path}`)).status;

  t.teardown(() => cluster.close());
  cluster.spawn(1);
  t.equal(await eventually(() => statusOf('/healthz')), 200);
  t.equal(await statusOf('/readyz'), 503);

  cluster.spawn(2);
  await t.resolves(eventually(async () => (await statusOf('/readyz')) === 200));

  await cluster.stop(2);
  await t.resolves(eventually(async () => (await statusOf('/readyz')) === 503));
  t.equal(await statusOf('/healthz'), 200);
});
