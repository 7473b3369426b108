// Commands that take something away: what they ask at a terminal, and how a rotation is repeated safely.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { test } from 'tap';
import { BIN, needs } from '../e2e/outside-programs.js';
import { ADMIN_PASSWORD, brokerWith, guardedBrokerWith } from './broker.js';
import { clientOf, folderWith } from './cli-process.js';

const TERMINAL = needs("util-linux's script", 'script --version');

/** Runs a command at a terminal, and gives the answer to a question if one comes. Resolves with all that it showed. */
async function atTerminal(t, address, commandLine, answer = 'n') {
  const command = `"${process.execPath}" "${BIN}" ${commandLine} --server ${address}`;
  const child = spawn('script', ['-qec', command, '/dev/null'], {
    env: { PATH: process.env.PATH, TOWPATH_CONFIG_DIR: folderWith(t) },
  });
  let shown = '';

  child.stdout.on('data', (chunk) => {
    const wasAsked = shown.includes('[y/N]');

    shown += chunk;

    if (!wasAsked && shown.includes('[y/N]')) {
      child.stdin.write(`${answer}\n`);
    }
  });
  t.teardown(() => void child.kill('SIGKILL'));
  await once(child, 'close');

  return shown;
}

test('topic alter asks at a terminal before it shortens a retention', TERMINAL, async (t) => {
  const { address, client, towpath } = await brokerWith(t, { name: 'orders' });
  const alter = (options, answer?) => atTerminal(t, address, `topic alter orders ${options}`, answer);
  const describe = () => client.admin.describeTopic('orders');

  t.match(await alter('--retention 1h --retention-bytes 1GB'), /older than 1h and .* 1GB.*Not confirmed/s);
  t.has(await describe(), { retentionMs: 72 * 3_600_000, retentionBytes: null });
  t.match(await alter('--retention 1h', 'y'), 'Altered');
  t.match(await alter('--retention 7d'), 'Altered', 'a longer one needs no yes');
  t.match(await alter('--retention 2h --yes'), 'Altered');

  await towpath('topic alter orders --retention 1m');
  t.equal((await describe()).retentionMs, 60_000, 'a script is not asked');
});

test('sub alter asks at a terminal before it passes over unread messages', TERMINAL, async (t) => {
  const { address, client } = await brokerWith(t, { name: 'orders' }, { name: 'orders.eu' });
  const alter = (options) => atTerminal(t, address, `sub alter orders billing ${options}`);

  await client.admin.createSubscription({ topic: 'orders', name: 'billing', scope: 'tree' });
  await client.producer().send('orders.eu', { value: 'unread' });
  t.match(await alter('--filter-tag eu'), /unread messages.*Not confirmed/s);
  t.match(await alter('--scope topic'), /unread messages.*Not confirmed/s);
  t.match(await alter('--scope children'), 'Altered');
});

test('rotate-secret asks at a terminal before it ends an overlap', TERMINAL, async (t) => {
  const { address, client } = await brokerWith(t, { name: 'orders' });

  await client.access.createApplication({ name: 'shop' });
  await client.admin.createSubscription({
    topic: 'orders',
    name: 'hook',
    url: `http://${address}/`,
    paused: true,
  });

  for (const command of ['app rotate-secret shop', 'sub rotate-secret orders hook']) {
    t.match(await atTerminal(t, address, command), 'not shown again');
    t.match(await atTerminal(t, address, command), /end the oldest secret now.*Not confirmed/s);
  }
});

test('a rotation whose answer is lost names the id with which a repeat keeps the secret in use', async (t) => {
  const { address, client, towpath, connectAs } = await guardedBrokerWith(t);
  const inUse = (await client.access.createApplication({ name: 'shop' })).token;
  const [host, port] = address.split(':');
  const sockets = [];

  // It passes everything on, except the answer that has the new token in it.
  const proxy = createServer((near) => {
    const far = connect(Number(port), host);

    sockets.push(near, far);
    near.on('error', () => {}).pipe(far);
    far.on('error', () => {});
    far.on('data', (chunk) => (chunk.includes(inUse.split(':')[0]) ? far.pause() : near.write(chunk)));
  }).listen(0, '127.0.0.1');

  await once(proxy, 'listening');
  t.teardown(() => {
    sockets.forEach((socket) => socket.destroy());
    proxy.close();
  });

  const lost = await clientOf(
    t,
    `127.0.0.1:${proxy.address().port}`,
    `admin:${ADMIN_PASSWORD}`,
  )('app rotate-secret shop --timeout 3s');
  const [option] = /--request-id [\w-]+/.exec(lost.stderr);
  const { stdout } = await towpath(`app rotate-secret shop ${option}`);

  for (const token of [inUse, stdout.trim()]) {
    t.equal((await (await connectAs(token)).access.describeCaller()).name, 'shop');
  }
});
