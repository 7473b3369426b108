// The headers of CORS, in front of a stand-in for the broker. `test/e2e/web-pages.test.ts` has a real browser.

import { create } from '@bufbuild/protobuf';
import { test } from 'tap';
import { HttpServer } from '../../src/api/http/server.js';
import { TowpathError } from '../../src/base/error.js';
import { ListTopicsResponseSchema } from '../../src/gen/towpath/v1/admin_pb.js';
import { FakeLogger } from '../sim/fake-logger.js';

const ALLOWED = 'https://shop.test';
const MESSAGES = '/v1/topics/orders/messages';
const PATHS = [
  MESSAGES,
  ...['pull', 'ack', 'nack'].map((verb) => `/v1/topics/orders/subscriptions/billing/${verb}`),
  '/towpath.v1.AdminService/ListTopics',
];

async function serverWith(t) {
  const tokens = [];
  const api = {
    listTopics: async () => create(ListTopicsResponseSchema),
    async publish({ token }) {
      tokens.push(token);
      throw new TowpathError('NO_LEADER', 'Later.');
    },
  };
  const options = { logger: new FakeLogger(), hostNames: 'any', corsOrigins: ['http://a.test', ALLOWED] };
  const server = new HttpServer(Promise.resolve(api), options);
  const own = `http://127.0.0.1:${await server.listen('127.0.0.1:0')}`;

  t.teardown(() => server.close());

  async function ask(method, path, headers, body?) {
    const response = await fetch(own + path, { method, headers, body });

    return { status: response.status, body: await response.text(), ...Object.fromEntries(response.headers) };
  }

  return { own, tokens, ask };
}

test('a preflight is answered on every route for an allowed origin, and for no other', async (t) => {
  const { ask, tokens } = await serverWith(t);
  const wanted = 'authorization,content-type,idempotency-key,last-event-id,traceparent';
  const preflight = (path, origin) =>
    ask('OPTIONS', path, {
      origin,
      'access-control-request-method': 'POST',
      'access-control-request-headers': wanted,
    });

  for (const path of PATHS) {
    t.has(await preflight(path, ALLOWED), {
      status: 204,
      vary: 'Origin, Access-Control-Request-Headers',
      'access-control-allow-origin': ALLOWED,
      'access-control-allow-methods': 'GET, POST',
      'access-control-allow-headers': wanted,
      'access-control-allow-credentials': undefined,
    });
  }

  for (const origin of ['http://shop.test', `${ALLOWED}:8443`, `${ALLOWED}.other.test`, 'null']) {
    for (const answer of [await preflight(MESSAGES, origin), await ask('POST', MESSAGES, { origin })]) {
      t.match(answer, { status: 403, body: /--cors-origin/, vary: 'Origin' });
      t.equal(answer['access-control-allow-origin'], undefined);
    }
  }

  t.strictSame(tokens, []);
});

test('an allowed page can read every kind of answer', async (t) => {
  const { ask } = await serverWith(t);

  for (const [method, path, type, status] of [
    ['POST', '/towpath.v1.AdminService/ListTopics', 'application/json', 200],
    ['POST', '/towpath.v1.BrokerService/Read', 'application/connect+json', 200],
    ['POST', MESSAGES, 'text/plain', 503],
    ['PUT', MESSAGES, 'text/plain', 405],
    ['POST', '/v1/none', 'text/plain', 404],
    ['POST', '/v1/topics/%ff/messages', 'text/plain', 400],
  ]) {
    t.has(await ask(method, path, { origin: ALLOWED, 'content-type': type }, '{}'), {
      status,
      vary: 'Origin',
      'access-control-allow-origin': ALLOWED,
      'access-control-expose-headers': 'retry-after, www-authenticate, towpath-reason',
    });
  }
});

test("the console's cookie does not count for an allowed page, whatever that says of itself", async (t) => {
  const { own, ask, tokens } = await serverWith(t);
  const cookie = `towpath-session-${new URL(own).port}=tpu_1_a; __Host-towpath-session=tpu_1_b`;

  await ask('POST', MESSAGES, { cookie, origin: ALLOWED });
  await ask('POST', MESSAGES, { cookie, origin: ALLOWED, 'towpath-page-origin': own });
  await ask('POST', MESSAGES, { cookie, 'towpath-page-origin': ALLOWED });
  await ask('POST', MESSAGES, { cookie, 'towpath-page-origin': own });
  t.strictSame(tokens, [undefined, undefined, undefined, 'tpu_1_a']);
  t.equal(
    (await ask('POST', '/console/sign-in', { origin: ALLOWED, 'towpath-page-origin': own })).status,
    403,
  );
});
