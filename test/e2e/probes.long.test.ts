// What an orchestrator's probes see of real processes.

import { join } from 'node:path';
import { test } from 'tap';
import { findFreePorts } from '../../src/cli/serve/free-ports.js';
import { folderWith, holdPort, start } from '../cli/cli-process.js';
import { serveArguments } from '../server/node-process.js';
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

test('/metrics answers while a node waits to join', async (t) => {
  const { address: absentPeer } = await holdPort(t);
  const folder = folderWith(t, { password: 'correct horse' });

  async function scrapeWith(name, ...others) {
    const address = `127.0.0.1:${(await findFreePorts(1))[0]}`;
    const flags = ['--node-id', '4', '--join', absentPeer, '--http-listen', address, ...others];

    start(t, serveArguments(join(folder, name), ...flags));
    await eventually(() => fetch(`http://${address}/healthz`));

    return fetch(`http://${address}/metrics`, { signal: AbortSignal.timeout(10_000) });
  }

  t.match(await (await scrapeWith('open')).text(), /^towpath_has_quorum 0$/m);
  t.equal((await scrapeWith('guarded', '--admin-password-file', join(folder, 'password'))).status, 503);
});
