// Real nodes whose lock file is taken from under them.

import { existsSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Level } from 'level';
import { test } from 'tap';
import { isReserveKept } from '../../src/server/directory/disk-reserve.js';
import { folderWith, run } from '../cli/cli-process.js';
import { needs } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';
import { serve, tryToServe } from './node-process.js';

const NEEDS_FLOCK = needs('flock', 'command -v flock');

/** Such a node has only the lock on history/LOCK, as one of release 0.1.0 has. */
const WITHOUT_FLOCK = { PATH: '/nowhere' };

async function serveOrders(t, variables = {}) {
  const dataDir = join(folderWith(t), 'data');
  const node = await serve(t, dataDir, variables);
  const producer = node.client.producer();

  await node.client.admin.createTopic({ name: 'orders' });

  return { ...node, dataDir, send: (options?) => producer.send('orders', { value: 'paid' }, options) };
}

const remove = (...path) => rmSync(join(...path), { recursive: true });

test(
  'nothing that is removed lets a second process in, even while the first is frozen',
  NEEDS_FLOCK,
  async (t) => {
    const { dataDir, child } = await serveOrders(t);

    child.kill('SIGSTOP');
    remove(dataDir, 'history');

    t.match(await tryToServe(t, dataDir), /in use/);
    t.match((await run(t, ['cluster', 'recover', '--data-dir', dataDir, '--yes'])).stderr, /in use/);

    readdirSync(dataDir).forEach((name) => remove(dataDir, name));
    t.match(await tryToServe(t, dataDir), /in use/);
  },
);

test('a node takes its lock file again, and goes on with its history', async (t) => {
  const { dataDir, client, send } = await serveOrders(t);

  for (const name of ['history/LOCK', 'history']) {
    remove(dataDir, name);
    await eventually(() => existsSync(join(dataDir, 'history/LOCK')));
    await send();

    await t.rejects(new Level(join(dataDir, 'history')).open(), { cause: { code: 'LEVEL_LOCKED' } }, name);
  }

  await client.admin.createTopic({ name: 'later' });
  t.match((await client.access.listAuditEntries()).entries, [{ detail: /later/, outcome: 'done' }]);
});

test('a node without the lock on the directory is noticed after its lock file has gone', async (t) => {
  const { dataDir, child, send } = await serveOrders(t, WITHOUT_FLOCK);

  t.ok(await isReserveKept(dataDir), 'as it would be from another container');

  child.kill('SIGSTOP');
  remove(dataDir, 'history');
  t.match(await tryToServe(t, dataDir), /in use/);

  child.kill('SIGCONT');
  await t.resolves(send());
});

test('a node starts on a directory whose history was removed after a crash', async (t) => {
  const { dataDir, stop } = await serveOrders(t);

  await stop('SIGKILL');
  remove(dataDir, 'history');

  t.equal(await tryToServe(t, dataDir), 'Listening');
});

for (const [mishap, cause] of Object.entries({
  async 'another process has its lock file'(t, dataDir) {
    remove(dataDir, 'history');

    const intruder = new Level(join(dataDir, 'history'));

    await intruder.open();
    t.teardown(() => intruder.close());
  },
  'its directory has been moved away': (_, dataDir) => renameSync(dataDir, `${dataDir}.old`),
})) {
  test(`a node acknowledges nothing more, and exits, once ${mishap}`, async (t) => {
    const { dataDir, child, ended, send } = await serveOrders(t);
    const giveUp = new AbortController();

    await send();
    child.kill('SIGSTOP');
    await cause(t, dataDir);

    // An intruder would take at least as long to start as any command does.
    await run(t, ['--version']);

    const refused = t.rejects(send({ signal: giveUp.signal }));

    child.kill('SIGCONT');
    t.match(await Promise.race([ended, refused]), {
      code: 1,
      stderr: /lock on the data directory .* is lost/,
    });
    giveUp.abort();
    await refused;
  });
}
