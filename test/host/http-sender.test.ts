// Posts to real servers on loopback. Every name goes to a fake resolver, which knows only loopback addresses.

import { Readable } from 'node:stream';
import { test } from 'tap';
import { parseRetryAfter } from '../../src/host/http-exchange.js';
import { passOverContinue } from '../../src/host/pass-continue.js';
import { RealOutbound } from '../../src/host/real-outbound.js';
import { CERTIFICATE } from './certificate.js';
import { startReceiver } from './receivers.js';

const NEVER = new AbortController().signal;
const resolvingTo =
  (...addresses) =>
  async () =>
    addresses.map((address) => ({ address, family: 4 }));

function setUp(t, options = {}) {
  const outbound = new RealOutbound({
    pushAllow: ['127.0.0.1/32'],
    resolver: resolvingTo('127.0.0.1'),
    ...options,
  });
  const post = (url, { signal = NEVER, ...rest } = {}) =>
    outbound.post(
      { url, headers: { 'x-one': '1' }, body: Buffer.from('hi'), timeoutMs: 20_000, ...rest },
      signal,
    );

  t.teardown(() => outbound.close());

  return { outbound, post };
}

test('any 2xx is success, on one kept connection, with credentials as Basic auth', async (t) => {
  const receiver = await startReceiver(t, (response, { path }) => {
    response.writeEarlyHints({ link: '</a>; rel=preload' });
    response.writeHead(Number(path.slice(1, 4))).end('thanks');
  });
  const { post } = setUp(t);

  for (const status of [200, 200, 200, 204, 299]) {
    t.strictSame(await post(`http://ana:p%40ss%@hooks.test:${receiver.port}/${status}?q=1#part`), { status });
  }

  t.has(receiver.requests[0], {
    method: 'POST',
    path: '/200?q=1',
    body: Buffer.from('hi'),
    headers: {
      'x-one': '1',
      host: `hooks.test:${receiver.port}`,
      authorization: `Basic ${btoa('ana:p@ss%')}`,
    },
  });
  t.equal(receiver.connections.opened, 3, 'one for each URL');
});

test('a post names its sender', async (t) => {
  const receiver = await startReceiver(t);

  await setUp(t).post(receiver.url);
  t.match(receiver.requests[0].headers['user-agent'], /^Towpath\/\d+\.\d+\.\d+/);
});

test('only the final answer counts, whatever interim ones come before it', async (t) => {
  const receiver = await startReceiver(t, (response, { path }) => {
    const statuses = path.slice(1).split('-');
    const last = Number(statuses.pop());

    statuses.forEach((status) => response.socket.write(`HTTP/1.1 ${status} Wait\r\nx-note: 1\r\n\r\n`));

    return last === 0 || response.writeHead(last).end();
  });
  const { post } = setUp(t);

  for (const path of ['100-200', '102-200', '103-200', '199-200', '100-100-103-102-100-200']) {
    const url = `${receiver.url}/${path}`;

    t.strictSame([await post(url), await post(url)], [{ status: 200 }, { status: 200 }], path);
  }

  t.equal(receiver.connections.opened, 5, 'each connection is used again');
  t.match(await post(`${receiver.url}/100-500`), { status: 500, error: /answered 500/ });
  t.match(await post(`${receiver.url}/100-0`, { timeoutMs: 100 }), { error: /Timed out/ });
});

test('an interim answer is passed over wherever it is split between two chunks', async (t) => {
  const answer = 'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK';

  for (let at = 1; at < answer.length; at += 1) {
    const socket = new Readable({ read() {} });

    passOverContinue(socket);
    [answer.slice(0, at), answer.slice(at)].forEach((part) => socket.push(Buffer.from(part)));
    t.equal(String(socket.read()), answer.replace('100', '102'));
  }
});

test('a switch of protocols is a failure', async (t) => {
  const receiver = await startReceiver(t, (response, { path }) =>
    response.writeHead(101, path === '/bare' ? {} : { connection: 'upgrade', upgrade: 'websocket' }).end(),
  );
  const { post } = setUp(t);

  t.match(
    [await post(receiver.url), await post(`${receiver.url}/bare`)],
    [{ error: /101/ }, { error: /101/ }],
  );
});

test('a redirect fails and is not followed', async (t) => {
  const receiver = await startReceiver(t, (response) => response.writeHead(307, { location: '/next' }).end());

  t.match(await setUp(t).post(receiver.url), { status: 307, error: /Redirects are not followed/ });
  t.equal(receiver.requests.length, 1);
});

test('Retry-After is read as seconds or as a date', async (t) => {
  const receiver = await startReceiver(t, (response) =>
    response.writeHead(429, { 'Retry-After': '7' }).end(),
  );
  const nowMs = Date.UTC(1994, 10, 6, 8, 49, 30);

  t.match(await setUp(t).post(receiver.url), { status: 429, retryAfterMs: 7000, error: /429 Too Many/ });

  for (const date of [
    'Sun, 06 Nov 1994 08:49:37 GMT',
    'Sunday, 06-Nov-94 08:49:37 GMT',
    'Sun Nov  6 08:49:37 1994',
  ]) {
    t.equal(parseRetryAfter(date, nowMs), 7000);
  }

  t.equal(parseRetryAfter('Sat, 05 Nov 1994 08:49:37 GMT', nowMs), 0);
  ['', '-1', '1.5', 'soon 5'].forEach((text) => t.equal(parseRetryAfter(text, nowMs), undefined));
});

test('a reset, nonsense and a closed port are failures that show no password', async (t) => {
  const receiver = await startReceiver(t, ({ socket }, { path }) =>
    path === '/reset' ? socket.resetAndDestroy() : socket.end('nonsense\r\n\r\n'),
  );
  const { post } = setUp(t);
  const url = `http://ana:hunter2@127.0.0.1:${receiver.port}`;

  t.strictSame(await post(`${url}/reset`), { error: 'The connection was reset (ECONNRESET).' });
  t.match(await post(url), { error: /^(?!.*hunter2).*HTTP/ });
  t.match(await post(url, { headers: { bad: 'a\r\nb' } }), { error: /invalid.*bad/i });
  receiver.close();
  t.strictSame(await post(url), { error: 'The connection was refused (ECONNREFUSED).' });
});

test('the timeout covers the answer and the lookup, and what timed out is not sent later', async (t) => {
  const receiver = await startReceiver(t, (response, { path }) => path === '/hang' || response.end());
  let answer;
  const { post } = setUp(t, { resolver: () => new Promise((resolve) => (answer = resolve)) });
  const named = `http://hooks.test:${receiver.port}/named`;

  t.match(await post(`${receiver.url}/hang`, { timeoutMs: 100 }), { error: /no answer within 100ms/ });
  await receiver.until(() => receiver.connections.closed === receiver.connections.opened);
  t.match(await post(named, { timeoutMs: 20 }), { error: /Timed out/ });

  answer(resolvingTo('127.0.0.1')());
  t.strictSame(await post(named), { status: 200 });
  t.equal(receiver.requests.filter(({ path }) => path === '/named').length, 1);
});

test('requests that hang hold up no other, and end on a signal or a close', async (t) => {
  const receiver = await startReceiver(t, (response, { path }) => path === '/hang' || response.end());
  const { outbound, post } = setUp(t);
  const stop = new AbortController();
  const hanging = Array.from({ length: 64 }, () => post(`${receiver.url}/hang`, { signal: stop.signal }));
  const last = post(`${receiver.url}/hang`);

  await receiver.until(() => receiver.requests.length === 65);
  t.strictSame(await post(receiver.url), { status: 200 });

  stop.abort();
  t.ok((await Promise.all(hanging)).every(({ error }) => /cancelled/.test(error)));
  outbound.close();
  t.match([await last, await post(receiver.url)], [{ error: /cancelled/ }, { error: /cancelled/ }]);
  await receiver.until(() => receiver.connections.closed === 66);
});

test('a body delays no result, and one that is long or never ends loses its connection', async (t) => {
  const receiver = await startReceiver(t, (response, { path }) =>
    response.write(Buffer.alloc(path === '/long' ? 1_000_000 : 1)),
  );
  const { post } = setUp(t);

  t.strictSame(await post(`${receiver.url}/long`), { status: 200 });
  await receiver.until(() => receiver.connections.closed === 1);

  for (let count = 0; count < 70; count += 1) {
    await post(receiver.url);
  }

  await receiver.until(() => receiver.connections.closed === 1 + 70 - 64);
});

test('a connection that the receiver has closed is replaced', async (t) => {
  const receiver = await startReceiver(t, (response) =>
    response.writeHead(200, { connection: 'close' }).end(),
  );
  const { post } = setUp(t);

  t.strictSame([await post(receiver.url), await post(receiver.url)], [{ status: 200 }, { status: 200 }]);
});

test('the guard refuses literals and names before any connection is made', async (t) => {
  const receiver = await startReceiver(t);
  const { post } = setUp(t, { pushAllow: [] });

  for (const host of ['127.0.0.1', '2130706433', '[::ffff:127.0.0.1]', 'localhost', 'hooks.test']) {
    for (const scheme of ['http', 'https']) {
      t.match(await post(`${scheme}://${host}:${receiver.port}`), { error: /--push-allow 127\.0\.0\.1\/32/ });
    }
  }

  t.equal(receiver.connections.opened, 0);
});

test(
  'of the addresses of a name, only the allowed ones are tried',
  { skip: process.platform === 'darwin' && 'macOS has one loopback address' },
  async (t) => {
    const allowed = await startReceiver(t);
    const refused = await startReceiver(t, undefined, { host: '127.0.0.2', port: allowed.port });
    const { post } = setUp(t, { resolver: resolvingTo('127.0.0.2', '127.0.0.1') });

    t.strictSame(await post(`http://hooks.test:${allowed.port}`), { status: 200 });
    t.strictSame([allowed.connections.opened, refused.connections.opened], [1, 0]);
  },
);

test('HTTPS checks the certificate and its name', async (t) => {
  const { port } = await startReceiver(t, undefined, { tls: true });
  const { post } = setUp(t, { ca: CERTIFICATE.cert });

  t.strictSame(await post(`https://hooks.test:${port}`), { status: 200 });
  t.match(await post(`https://other.test:${port}`), { error: /ERR_TLS_CERT_ALTNAME_INVALID/ });
  t.match(await setUp(t).post(`https://hooks.test:${port}`), { error: /self-signed/ });
});
