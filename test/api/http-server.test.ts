// The HTTP port in front of a stand-in for the broker: what reaches a call, and what never does.

import { once } from 'node:events';
import { connect } from 'node:net';
import { test } from 'tap';
import { HttpServer } from '../../src/api/http/server.js';
import { parseAddress } from '../../src/base/address.js';
import { Deferred } from '../../src/base/deferred.js';
import { TowpathError } from '../../src/base/error.js';
import { MIB } from '../../src/base/units.js';
import { eventually } from '../e2e/process-cluster.js';
import { FakeLogger } from '../sim/fake-logger.js';
import { send } from './http-client.js';

const PATH = '/v1/topics/orders/messages';

async function serverWith(t, { hostNames = ['Broker.test'], publish = async () => {} } = {}) {
  const calls = [];
  const api = {
    async publish(call) {
      calls.push(call);
      await publish(call);

      return { results: [] };
    },
  };
  const logger = new FakeLogger();
  const server = new HttpServer(Promise.resolve(api), { logger, hostNames, isReady: () => true });
  const address = `127.0.0.1:${await server.listen('127.0.0.1:0')}`;

  t.teardown(() => server.close());

  return { address, calls, logger, post: (headers, body) => send(address, PATH, { headers, body }) };
}

test('the token comes as Bearer or Basic, in any case and in UTF-8', async (t) => {
  const { calls, post } = await serverWith(t);
  const bytes = Buffer.from('zoë:a b:c');
  const headers = [
    `Bearer ${bytes.toString('latin1')}`,
    `bASIC  ${bytes.toString('base64')}`,
    'Digest x',
    'Bearer',
  ];

  for (const authorization of headers) {
    await post({ authorization });
  }

  t.strictSame(
    calls.map(({ token }) => token),
    ['zoë:a b:c', 'zoë:a b:c', undefined, undefined],
  );
  t.match(calls[0].clientAddress, /^127\.0\.0\.1:\d+$/);
});

test("the broker's errors keep their reason and outcome, and only its own faults are logged", async (t) => {
  const errors = [
    new TowpathError('UNAUTHENTICATED', 'Who?'),
    new TowpathError('PERMISSION_DENIED', 'No.'),
    new TowpathError('NO_LEADER', 'Later.', { outcome: 'unknown' }),
    new Error('Oh.'),
  ];
  const { logger, post } = await serverWith(t, { publish: () => Promise.reject(errors.shift()) });

  t.match(await post(), { status: 401, headers: { 'www-authenticate': /^Bearer/ } });
  t.match(await post(), { status: 403, headers: { 'towpath-reason': 'PERMISSION_DENIED' } });
  t.match(await post(), { status: 503, body: { reason: 'NO_LEADER', outcome: 'unknown', retryable: true } });
  t.match(await post(), { status: 500, body: { reason: 'INTERNAL', outcome: 'unknown' } });
  t.strictSame(logger.messagesAt('error'), ['A call failed']);
});

test('a page of another origin is refused, with access control on or off', async (t) => {
  for (const hostNames of [[], 'any']) {
    const { address, calls, post } = await serverWith(t, { hostNames });

    for (const origin of [
      'https://other.test',
      'null',
      '',
      'http://127.0.0.1:1',
      `http://${address}.other.test`,
    ]) {
      t.equal((await post({ origin })).status, 403, origin);
    }

    t.equal(
      (await send(address, '/towpath.v1.AdminService/DeleteTopic', { headers: { origin: 'null' } })).status,
      403,
    );
    t.equal(calls.length, 0);
    t.equal((await post({ origin: `http://${address}` })).status, 202);
  }
});

test("with access control off, the host must be an address, localhost or the node's own name", async (t) => {
  const { address, post } = await serverWith(t);

  for (const host of ['127.0.0.1', '[::1]:7401', 'LOCALHOST:7401', 'broker.test.:80']) {
    t.equal((await post({ host })).status, 202, host);
  }

  for (const host of ['rebound.test:7401', 'localhost.other.test', '127.0.0.1.other.test', 'a@localhost']) {
    t.equal((await post({ host, origin: `http://${host}` })).status, 403, host);
  }

  t.equal((await send(address, '/readyz', { method: 'GET', headers: { host: 'service.test' } })).status, 200);
  t.equal((await (await serverWith(t, { hostNames: 'any' })).post({ host: 'any.test' })).status, 202);
});

test('a client that leaves cancels its calls, pipelined ones too', async (t) => {
  const { address, calls } = await serverWith(t, { publish: ({ signal }) => once(signal, 'abort') });
  const socket = connect(parseAddress(address));

  socket.write(`POST ${PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n`.repeat(3));
  await eventually(() => calls.length === 3);
  socket.destroy();
  await t.resolves(eventually(() => calls.every(({ signal }) => signal.aborted)));
});

test('bodies in flight are bounded together, and the next waits for their room', async (t) => {
  const released = new Deferred();
  const { calls, post } = await serverWith(t, { publish: () => released.promise });
  const body = Buffer.alloc(8 * MIB);
  const held = Array.from({ length: 12 }, () => post({}, body));

  await eventually(() => calls.length === held.length);

  const waiting = post({}, body);
  const small = post({}, 'small');

  await eventually(() => calls.length > held.length);
  t.equal(calls.length, held.length + 1);
  released.resolve();
  await Promise.all([...held, small]);
  t.equal((await waiting).status, 202);
});
