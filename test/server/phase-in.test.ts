// What clients meet at one real node while TLS or access control is phased in.

import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { connect as dial } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import kafkajs from 'kafkajs';
import { test } from 'tap';
import { makeCertificate } from '../../bench/certificate.js';
import { parseAddress } from '../../src/base/address.js';
import { connect } from '../../src/client/index.js';
import { startDaemon } from '../../src/server/daemon.js';
import { eventually } from '../e2e/process-cluster.js';
import { FakeLogger } from '../sim/fake-logger.js';

const PASSWORD = 'mind the gates';
const ADMIN = `admin:${PASSWORD}`;
const { cert, key } = makeCertificate('node');
const PORTS = { listen: '127.0.0.1:0', httpListen: '127.0.0.1:0', peerListen: '127.0.0.1:0' };

/** Each start stops the one before, and keeps its data. */
function machine(t) {
  const running = [];
  const stop = async () => {
    for (const part of running.splice(0).toReversed()) {
      await part.close();
    }
  };

  t.teardown(stop);

  const folder = t.testdir({ cert, key });

  async function start(options) {
    const lines = [];
    const logger = new FakeLogger([], {}, (line) => lines.push(line));

    await stop();

    const daemon = await startDaemon({
      dataDir: join(folder, 'data'),
      nodeId: 1,
      logger,
      ...PORTS,
      ...options,
    });

    running.push(daemon);
    await daemon.joined;

    return {
      ...daemon,
      logged: (pattern) => lines.filter(({ message }) => pattern.test(message)).map(({ fields }) => fields),

      async client(credentials = {}) {
        const client = await connect({ servers: [daemon.address], ...credentials });

        running.push(client);

        return client;
      },

      async kafkaTopics(security = {}) {
        const quiet = { logLevel: kafkajs.logLevel.NOTHING, retry: { retries: 0 } };
        const admin = new kafkajs.Kafka({ brokers: [daemon.address], ...quiet, ...security }).admin();

        try {
          await admin.connect();

          return await admin.listTopics();
        } finally {
          await admin.disconnect();
        }
      },

      async http(path, { isTls = false, ...more } = {}) {
        const send = isTls ? httpsRequest : httpRequest;
        const target = { ...parseAddress(daemon.httpAddress), path, ca: cert, agent: false };
        const [response] = await once(send({ ...target, ...more }).end(more.body), 'response');

        return { status: response.statusCode, headers: response.headers, body: await text(response) };
      },
    };
  }

  return { start, tls: { cert: join(folder, 'cert'), key: join(folder, 'key') } };
}

function accessControl(phase) {
  return { adminPassword: PASSWORD, phaseIn: { 'access-control': phase } };
}

function saslOf(token, mechanism) {
  const [username, password] = token.split(':');

  return { sasl: { mechanism, username, password } };
}

test('while TLS is optional each port takes both kinds, and then only TLS', async (t) => {
  const { start, tls } = machine(t);
  const node = await start({ tls, phaseIn: { tls: 'optional' } });
  const post = { method: 'POST', body: 'x'.repeat(200_000) };

  await (await node.client({ tls: { ca: cert } })).admin.createTopic({ name: 'orders' });
  t.strictSame(await node.kafkaTopics({ ssl: { ca: cert } }), ['orders']);
  t.match(await node.http('/v1/topics/orders/messages', { ...post, isTls: true }), { status: 200 });
  t.match((await node.http('/metrics', { isTls: true })).body, 'towpath_unprotected_clients{lacks="tls"} 0');
  t.strictSame(node.logged(/without TLS/), []);

  for (const address of [node.address, node.httpAddress]) {
    await once(dial(parseAddress(address)).resume().end(), 'close');
  }

  t.equal((await (await node.client()).admin.listTopics()).length, 1);
  t.strictSame(await node.kafkaTopics(), ['orders']);
  t.match(await node.http('/v1/topics/orders/messages', post), { status: 200, body: /"offset":1/ });
  t.match((await node.http('/metrics')).body, 'towpath_unprotected_clients{lacks="tls"} 1');
  t.strictSame(node.logged(/without TLS/), [
    { client: '127.0.0.1', use: `port ${parseAddress(node.address).port}` },
  ]);

  const grpcOnly = await start({ tls, kafka: false, phaseIn: { tls: 'optional' } });

  t.equal((await (await grpcOnly.client()).admin.listTopics()).length, 1, 'without Kafka too');

  const closed = await start({ tls, phaseIn: { tls: 'required' } });

  await t.rejects(closed.client(), { message: /If it serves TLS/ });
  await t.rejects(closed.kafkaTopics(), { message: /Closed connection|ECONNRESET/ });
  await t.rejects(closed.http('/healthz'), { code: 'ECONNRESET' });
  t.match(await closed.http('/healthz', { isTls: true }), { status: 200 });
});

test('while access control is optional, only those who give credentials are checked', async (t) => {
  const { start } = machine(t);
  const node = await start(accessControl('optional'));
  const { admin, access } = await node.client({ token: ADMIN });
  const { token } = await access.createApplication({ name: 'shop' });

  await admin.createTopic({ name: 'orders', application: 'shop', permission: 'publish' });
  await admin.createTopic({ name: 'wages' });

  const shop = (await node.client({ token })).producer();

  t.match(await access.describeCaller(), { accessControl: true, credentialsOptional: true });
  await t.resolves(shop.send('orders', { value: 'one' }));
  await t.rejects(shop.send('wages', { value: 'two' }), { reason: 'PERMISSION_DENIED' });
  await t.rejects(node.client({ token: `${token}x` }), { reason: 'UNAUTHENTICATED' });

  for (const mechanism of ['plain', 'scram-sha-256']) {
    t.strictSame(await node.kafkaTopics(saslOf(token, mechanism)), ['orders'], mechanism);
    await t.rejects(node.kafkaTopics(saslOf(`${token}x`, mechanism)), { message: /secret is wrong/ });
  }

  t.strictSame(node.logged(/without credentials/), []);
  t.strictSame((await node.kafkaTopics()).toSorted(), ['orders', 'wages']);
  await t.resolves((await node.client()).producer().send('wages', { value: 'three' }));
  t.strictSame(node.logged(/without credentials/), [{ client: '127.0.0.1', use: 'kafka' }]);

  const closed = await start(accessControl('required'));

  await t.rejects(closed.client(), { reason: 'UNAUTHENTICATED' });
  await t.rejects(closed.kafkaTopics(), { message: /Closed connection/ });
  t.strictSame(await closed.kafkaTopics(saslOf(token, 'plain')), ['orders']);
});

test('while access control is optional, the HTTP port is guarded as when it is off', async (t) => {
  const { start } = machine(t);
  const node = await start(accessControl('optional'));
  const { token } = await (await node.client({ token: ADMIN })).access.createApplication({ name: 'shop' });
  const statusOf = async (on, options?) => (await on.http('/metrics', options)).status;
  const session = async (on, headers = {}) =>
    JSON.parse(
      (
        await on.http('/console/session', {
          method: 'POST',
          headers: { origin: `http://${on.httpAddress}`, ...headers },
        })
      ).body,
    );
  const otherName = { auth: ADMIN, headers: { host: 'other.test' } };
  const staleCookie = { cookie: `towpath-session-${parseAddress(node.httpAddress).port}=ended` };

  t.equal(await statusOf(node, otherName), 403, 'a name that is not its own');
  t.equal(await statusOf(node, { auth: token }), 403);
  t.equal(await statusOf(node, { auth: ADMIN }), 200);
  t.equal(await statusOf(node), 200);
  t.strictSame(node.logged(/without credentials/), [{ client: '127.0.0.1', use: 'metrics' }]);
  t.strictSame(
    [await session(node), await session(node, staleCookie)],
    [{ needsSignIn: false }, { needsSignIn: false }],
  );

  const scraped = await start({ ...accessControl('optional'), metricsToken: 'for the scraper alone' });

  t.equal(await statusOf(scraped), 401, 'a metrics token is still needed');
  t.equal(await statusOf(scraped, { headers: { authorization: 'Bearer for the scraper alone' } }), 200);

  const closed = await start(accessControl('required'));

  t.strictSame([await statusOf(closed), await statusOf(closed, otherName)], [401, 200]);
  t.strictSame(await session(closed), { needsSignIn: true });
});

test('what was set up without credentials goes on while they are optional, and the log says what it will lack', async (t) => {
  const { start } = machine(t);
  const { admin, access } = await (await start({})).client();

  await access.createApplication({ name: 'shop' });
  await admin.createTopic({ name: 'copies' });
  await admin.createTopic({
    name: 'orders',
    application: 'shop',
    permission: 'subscribe',
    logTopic: 'copies',
  });
  await admin.createTopic({ name: 'archive' });
  await admin.createSubscription({ topic: 'orders', name: 'keep', toTopic: 'archive' });
  await admin.createSubscription({ topic: 'orders', name: 'billing' });

  const node = await start(accessControl('optional'));
  const client = await node.client();

  await client.producer().send('orders', { value: 'one' });

  const { value: forwarded } = await client.read('archive', { from: 'start' })[Symbol.asyncIterator]().next();

  t.equal(String(forwarded.value), 'one');
  await eventually(() => node.logged(/will stop/).length > 0);
  t.match(node.logged(/will stop/), {
    length: 2,
    0: { subscription: 'keep', reason: /towpath grant set archive --app shop --publish/ },
    1: { logTopic: 'copies', reason: /towpath grant set copies --app shop --publish/ },
  });
});
