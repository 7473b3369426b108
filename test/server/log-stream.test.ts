// A node whose stderr takes nothing, and one that is sent SIGHUP.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import { findFreePorts } from '../../src/cli/serve/free-ports.js';
import { connect } from '../../src/client/index.js';
import { LogStream } from '../../src/server/log-stream.js';
import { folderWith } from '../cli/cli-process.js';
import { BIN, needs } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';
import { serve, serveArguments } from './node-process.js';

const NEEDS_FULL_DEVICE = needs('/dev/full', 'test -c /dev/full');

for (const [state, stderrOf] of Object.entries({
  'on a full disk': () => openSync('/dev/full', 'w'),
  'a closed pipe': () => 'pipe',
})) {
  test(`a node starts, serves and stops while its stderr is ${state}`, NEEDS_FULL_DEVICE, async (t) => {
    const address = `127.0.0.1:${(await findFreePorts(1))[0]}`;
    const args = serveArguments(join(folderWith(t), 'data'), '--listen', address);
    const child = spawn(process.execPath, [BIN, ...args], { stdio: ['ignore', 'ignore', stderrOf()] });
    const ended = once(child, 'exit');

    child.stderr?.destroy();
    t.teardown(() => void child.kill('SIGKILL'));

    const client = await eventually(() => child.exitCode ?? connect({ servers: [address] }));

    await client.admin.createTopic({ name: 'orders' });
    await client.producer().send('orders', { value: 'paid' });
    await client.close();
    child.kill('SIGTERM');

    t.strictSame(await ended, [0, null]);
  });
}

test('lines wait for a stalled reader within a bound, and the rest are counted', async (t) => {
  const path = join(folderWith(t), 'pipe');

  execFileSync('mkfifo', [path]);

  const descriptor = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  const lines = Array.from({ length: 300 }, (_, order) => `${String(order).padEnd(9999, '.')}\n`);
  const buffer = Buffer.alloc(MIB);
  let dropped = 0;
  let read = '';

  const stream = new LogStream(descriptor, (count) => (dropped = count));

  t.teardown(() => closeSync(descriptor));
  lines.forEach((line) => stream.write(line));
  await eventually(() => {
    read += buffer.toString('utf8', 0, readSync(descriptor, buffer));

    return dropped > 0 && read.length === (lines.length - dropped) * 10_000;
  });

  t.ok(read === lines.slice(0, -dropped).join(''), 'the earliest are whole and in order');
  t.ok(read.length > MIB && read.length < 1.2 * MIB);
});

test('SIGHUP does not end a node without TLS', async (t) => {
  const node = await serve(t, join(folderWith(t), 'data'));

  node.child.kill('SIGHUP');

  t.match(await node.stop('SIGTERM'), { code: 0, stderr: /Stopped/ });
});
