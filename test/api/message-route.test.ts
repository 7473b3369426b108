// The plain POST of one message.

import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import { httpBroker } from './http-client.js';

const PATH = '/v1/topics/orders/messages';

async function messagesIn(client) {
  const messages = [];

  for await (const message of client.read('orders', { from: 'start', stopAtEnd: true })) {
    messages.push(message);
  }

  return messages;
}

test('the body is the message, byte for byte, whatever its content type', async (t) => {
  const { client, send } = await httpBroker(t);
  const body = Buffer.from([0x7b, 0xff, 0, 13, 10]);
  const types = [
    'application/json',
    'text/plain; charset=latin1',
    'multipart/form-data',
    'no type',
    undefined,
  ];

  for (const type of types) {
    await send(`${PATH}?partition=0`, { body, headers: type && { 'content-type': type } });
  }

  t.strictSame(
    (await messagesIn(client)).map(({ value, headers }) => [value, headers.map((pair) => pair.join('='))]),
    types.map((type) => [body, type ? [`content-type=${type}`] : []]),
  );
});

test('the query gives key, tags, partition and acks, and the answer says where the message is', async (t) => {
  const { client, send } = await httpBroker(t);
  const answer = await send(`${PATH}?key=%C3%A9+1&tag=eu&tag=paid&partition=1&acks=all`, {
    body: ['a', 'b'],
  });
  const [{ id, key, value, tags }] = await messagesIn(client);

  t.strictSame([answer.status, answer.body], [200, { id, partition: 1, offset: 0, duplicate: false }]);
  t.strictSame([String(key), String(value), tags], ['é 1', 'ab', ['eu', 'paid']]);
  t.equal((await send(`${PATH}?acks=0`)).status, 202);
});

test('the longest topic name fits in the path', async (t) => {
  const { client, send } = await httpBroker(t);
  const name = `a.${'b'.repeat(247)}`;

  await client.admin.createTopic({ name });
  t.equal((await send(`/v1/topics/${name}/messages`)).status, 200);
});

test('each refusal has a fitting status, a reason and an outcome, and writes nothing', async (t) => {
  const { client, send } = await httpBroker(t);
  const cases = [
    [`${PATH}?kye=1`, {}, 400, /"kye" is not a query parameter/],
    [`${PATH}?key=1&key=2`, {}, 400, /twice/],
    [`${PATH}?key=%ff`, {}, 400, /percent-encoded/],
    [`${PATH}?partition=-1`, {}, 400, /not a partition/],
    [`${PATH}?acks=2`, {}, 400, /not an acks level/],
    [`${PATH}?partition=2`, {}, 404, /partition/],
    ['/v1/topics/none/messages', {}, 404, /"none"/],
    ['/v1/topics/%ff/messages', {}, 400, /percent-encoded/],
    ['/v1/topic', { body: '{' }, 404, /Nothing is served/],
    [PATH, { method: 'QUERY' }, 405, /Use POST/],
    [PATH, { method: 'PUT' }, 405, /Use POST/],
    [PATH, { headers: { 'content-encoding': 'gzip' } }, 415, /compressed/],
    [PATH, { body: Buffer.alloc(MIB + 1) }, 413, /topic's limit/],
    [PATH, { body: Buffer.alloc(9 * MIB) }, 413, /at most 8 ?MiB/],
    [PATH, { body: [Buffer.alloc(5 * MIB), Buffer.alloc(5 * MIB)] }, 413, /at most 8 ?MiB/],
  ];

  for (const [path, options, status, message] of cases) {
    const body = { message, reason: /^[A-Z_]+$/, outcome: 'not-written' };

    t.match(await send(path, options), { status, body }, path);
  }

  t.strictSame(await messagesIn(client), []);
});

test('with access control on, a message needs credentials and a grant, and the probes need none', async (t) => {
  const { call, client, send } = await httpBroker(t, { adminPassword: 'mind the gap' });
  const admin = { authorization: 'Bearer admin:mind the gap' };
  const { token } = (await call('AccessService/CreateApplication', { name: 'shop' }, admin)).body;
  const statusWith = async (headers) => (await send(PATH, { headers })).status;

  t.equal(await statusWith({}), 401);
  t.equal(await statusWith({ authorization: 'Bearer admin:mind the step' }), 401);
  t.equal(await statusWith({ authorization: `Basic ${btoa(token)}` }), 403);
  t.equal(await statusWith({ ...admin, host: 'any.test' }), 200);
  t.equal((await messagesIn(client)).length, 1);
  t.equal((await send('/readyz', { method: 'GET' })).status, 200);
});
