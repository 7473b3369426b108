// `towpath dev`, and the commands whose behaviour shows only with several nodes.

import { existsSync } from 'node:fs';
import { test } from 'tap';
import { clientOf, failsWith, holdPort, run, start } from './cli-process.js';

async function startDev(t, ...options) {
  const dev = start(t, ['dev', '--port', '0', '--json', ...options]);

  return { ...dev, ...JSON.parse(await dev.printed('stdout', /.*\n/)) };
}

test('a dev cluster is healthy, outlasts the loss of nodes, and leaves nothing behind', async (t) => {
  const { child, ended, printed, servers, nodes, dataDir } = await startDev(t);
  const towpath = clientOf(t, servers[0]);

  t.match(await towpath('cluster describe'), {
    code: 0,
    stdout: /Health +healthy.*^1 +up.*^2 +up.*^3 +up/ms,
  });

  await towpath('topic create orders');
  await towpath('produce orders', 'one\n');

  t.equal((await towpath('consume orders -e --local')).stdout, 'one\n');

  for (const { id, pid } of nodes.slice(1)) {
    process.kill(pid, 'SIGKILL');
    await printed('stderr', new RegExp(`Node ${id} has ended \\(SIGKILL\\)`));
  }

  const [read, described] = await Promise.all([
    towpath('consume orders -e'),
    towpath('topic describe orders --json'),
  ]);

  t.match(read, { code: 0, stdout: /^one\n$/, stderr: /^warning: .*stale/ });
  t.match(described, { code: 0, stdout: /"stale":true/, stderr: /^warning: .*stale/ });
  failsWith(t, await towpath('cluster health --wait 4s'), 1, /not healthy/);

  child.kill('SIGINT');

  t.equal((await ended).code, 0);
  t.notOk(existsSync(dataDir));
});

test('the nodes do not outlive a dev command that is killed', async (t) => {
  const { child, ended, dataDir } = await startDev(t, '--nodes', '2');

  t.ok(existsSync(dataDir));
  child.kill('SIGKILL');

  // The nodes share the command's stderr, which closes only when the last of them has ended.
  await ended;

  t.notOk(existsSync(dataDir));
});

test('a node that cannot start ends the command with its reason', async (t) => {
  const { port } = await holdPort(t);

  failsWith(t, await run(t, `dev --nodes 1 --port ${port}`), 1, /Node 1: .*in use.*--port/);
});

test('a second signal ends at once a stop that hangs', async (t) => {
  const { child, ended, nodes, dataDir } = await startDev(t, '--nodes', '1');

  process.kill(nodes[0].pid, 'SIGSTOP');

  const repeating = setInterval(() => child.kill('SIGTERM'), 100);

  failsWith(t, await ended.finally(() => clearInterval(repeating)), 1, /second signal/);
  t.notOk(existsSync(dataDir));
});
