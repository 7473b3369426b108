// `towpath serve` as a process: starting, refusing to, and stopping.

import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'tap';
import { clientOf, failsWith, holdPort, jsonLines, run, start } from './cli-process.js';

const scratch = mkdtempSync(join(tmpdir(), 'towpath-serve-'));

process.once('exit', () => rmSync(scratch, { recursive: true, force: true }));

function serveArguments(name, ...others) {
  const freePorts = [
    '--listen',
    '127.0.0.1:0',
    '--http-listen',
    '127.0.0.1:0',
    '--peer-listen',
    '127.0.0.1:0',
  ];

  return ['serve', '--data-dir', join(scratch, name), ...freePorts, ...others];
}

async function serve(t, args, variables) {
  const node = start(t, args, variables);
  const { address } = JSON.parse(await node.printed('stderr', /^.*"Listening".*\n/m));

  return { ...node, towpath: clientOf(t, address) };
}

test('a node logs JSON to stderr, exits 0 on a signal, and has its data after a restart', async (t) => {
  const first = await serve(t, serveArguments('restart'));

  await first.towpath('topic create orders');
  await first.towpath('produce orders', 'kept\n');
  first.child.kill('SIGTERM');

  const { code, stdout, stderr } = await first.ended;

  t.strictSame(
    { code, stdout, last: jsonLines(stderr).at(-1).msg },
    { code: 0, stdout: '', last: 'Stopped' },
  );

  const second = await serve(t, serveArguments('restart'));

  t.equal((await second.towpath('consume orders -e')).stdout, 'kept\n');
  second.child.kill('SIGINT');
  t.equal((await second.ended).code, 0);
});

test('a node takes settings from a file and from variables', async (t) => {
  const file = join(scratch, 'towpath.yaml');

  writeFileSync(
    file,
    '\ufeffnode-id: 7\r\nlisten: 127.0.0.1:0\r\nhttp-listen: 127.0.0.1:0\r\npeer-listen: 127.0.0.1:0\r\n',
  );

  const { towpath } = await serve(t, ['serve', '--config', file], {
    TOWPATH_DATA_DIR: join(scratch, 'configured'),
  });

  t.has(JSON.parse((await towpath('cluster health --wait --json')).stdout), { healthy: true, nodeId: 7 });
});

test('a data directory serves one process and one node id', async (t) => {
  const owner = await serve(t, serveArguments('owned'));

  failsWith(t, await run(t, serveArguments('owned')), 1, /owned/);
  t.equal((await owner.towpath('cluster health --wait')).code, 0);

  owner.child.kill('SIGTERM');
  await owner.ended;

  failsWith(t, await run(t, serveArguments('owned', '--node-id', '2')), 1, /node 1/i);
});

test('a port in use is named', async (t) => {
  const { address } = await holdPort(t);

  for (const flag of ['--listen', '--http-listen', '--peer-listen']) {
    failsWith(t, await run(t, serveArguments(flag, flag, address)), 1, new RegExp(`${address}.*in use`));
  }
});

test('a certificate that cannot be read is named', async (t) => {
  const missing = join(scratch, 'none.pem');

  failsWith(
    t,
    await run(t, serveArguments('tls', '--tls-cert', missing, '--tls-key', missing)),
    1,
    /--tls-cert .*none.pem/,
  );
});

test('beyond loopback, a node warns once that tokens travel in the clear', async (t) => {
  const file = join(scratch, 'secret');
  const guards = ['--admin-password-file', file, '--cluster-secret-file', file];

  writeFileSync(file, 'long enough for a secret');

  const node = await serve(t, serveArguments('clear', '--http-listen', '0.0.0.0:0', ...guards));

  node.child.kill('SIGTERM');

  const warnings = jsonLines((await node.ended).stderr).filter(({ level }) => level === 'warn');

  t.equal(warnings.length, 1);
  t.match(warnings[0].msg, /tokens .* in the clear/);
});

test('bad settings are wrong usage', async (t) => {
  failsWith(t, await run(t, serveArguments('bad', '--lisen', 'x')), 2, /Did you mean --listen/);
  failsWith(
    t,
    await run(t, serveArguments('bad', '--http-listen', '0.0.0.0:0')),
    2,
    /no access control.*--insecure/s,
  );
  failsWith(t, await run(t, ['-s', '127.0.0.1:0', ...serveArguments('bad')]), 2, /use --listen/);
});

test('cluster health --wait outlasts failed connections and --timeout', async (t) => {
  const { server, address } = await holdPort(t);
  const health = clientOf(t, address)('cluster health --wait 60s --timeout 1ms');

  await once(server, 'connection');
  await once(server.close(), 'close');
  await serve(t, serveArguments('late', '--listen', address));

  t.match(await health, { code: 0, stdout: /^Healthy: 1 node/ });
});
