// The services over the Connect protocol, from Connect's own client and from a bare one.

import { Code, createClient } from '@connectrpc/connect';
import { createConnectTransport } from '@connectrpc/connect-node';
import { test } from 'tap';
import { AdminService } from '../../src/gen/towpath/v1/admin_pb.js';
import { BrokerService } from '../../src/gen/towpath/v1/broker_pb.js';
import { ErrorSchema, Outcome } from '../../src/gen/towpath/v1/error_pb.js';
import { SERVICES } from '../../src/protocol/methods.js';
import { httpBroker } from './http-client.js';

function valuesOf({ batches }) {
  return batches.flatMap(({ batch }) => batch.records.map(({ value }) => Buffer.from(value).toString()));
}

for (const useBinaryFormat of [false, true]) {
  test(`Connect's client writes, reads and follows in ${useBinaryFormat ? 'binary' : 'JSON'}`, async (t) => {
    const { broker } = await httpBroker(t);
    const baseUrl = `http://${broker.httpAddress}`;
    const transport = createConnectTransport({ baseUrl, httpVersion: '1.1', useBinaryFormat });
    const client = createClient(BrokerService, transport);
    const publish = (value) => client.publish({ topic: 'news', records: [{ value: Buffer.from(value) }] });
    const leaving = new AbortController();
    const followed = [];

    await createClient(AdminService, transport).createTopic({ name: 'news' });
    t.equal((await publish('one')).results[0].result.value.offset, 0n);
    t.strictSame(valuesOf(await client.fetch({ topic: 'news' })), ['one']);

    for await (const response of client.read({ topic: 'news' }, { signal: leaving.signal })) {
      followed.push(...valuesOf(response));

      if (followed.length === 2) {
        break;
      } else if (valuesOf(response).length > 0) {
        await publish('two');
      }
    }

    leaving.abort();

    for await (const response of client.read({ topic: 'news', stopAtEnd: true })) {
      followed.push(...valuesOf(response));
    }

    t.strictSame(followed, ['one', 'two', 'one', 'two']);

    for (const failing of [
      client.fetch({ topic: 'none' }),
      client.read({ topic: 'none' })[Symbol.asyncIterator]().next(),
    ].map((call) => call.catch((error) => error))) {
      const error = await failing;

      t.strictSame([error.code, error.metadata.get('towpath-reason')], [Code.NotFound, 'TOPIC_NOT_FOUND']);
      t.has(error.findDetails(ErrorSchema)[0], { reason: 'TOPIC_NOT_FOUND', outcome: Outcome.NOT_WRITTEN });
    }
  });
}

test('every unary method is served and refuses an unknown field, and the two-way ones name gRPC', async (t) => {
  const { call } = await httpBroker(t);
  const expected = {
    unary: { status: 400, body: { reason: 'INVALID_ARGUMENT', message: /"nmae" is unknown/ } },
    server_streaming: { status: 415, body: { message: /application\/connect\+json/ } },
    bidi_streaming: { status: 501, body: { code: 'unimplemented', message: /needs gRPC/ } },
  };

  for (const { parent, name, methodKind } of SERVICES.flatMap((service) => service.methods)) {
    t.match(await call(`${parent.name}/${name}`, { nmae: 'x' }), expected[methodKind], name);
  }
});

test('JSON is taken with a BOM or empty, and answers spell out their zeroes', async (t) => {
  const { call } = await httpBroker(t);
  const published = await call(
    'BrokerService/Publish',
    '\ufeff{"topic":"orders","partition":0,"records":[{}]}\r\n',
  );

  t.has(published.body.results[0], { partition: 0, published: { offset: '0' } });
  t.match((await call('AdminService/ListTopics', '')).body, { topics: [{ name: 'orders' }] });
});

test('bad JSON is refused by its cause, and its values are not repeated', async (t) => {
  const { call } = await httpBroker(t);
  const cases = [
    ['{"topic": hunter2}', /not valid JSON/],
    ['"hunter2"', /does not fit/],
    [{ records: 'hunter2' }, /PublishRequest.records/],
    [{ acks: 'hunter2' }, /PublishRequest.acks/],
    [{ records: [{ value: 'hunter2!' }] }, /Record.value.*base64/],
    [{ records: [{ onlyFor: 'hunter2' }] }, /DeliveryType/],
    [{ records: [{ vaule: 'hunter2' }] }, /"vaule" is unknown/],
  ];

  for (const [body, message] of cases) {
    const answer = await call('BrokerService/Publish', body);

    t.match(answer, { status: 400, body: { code: 'invalid_argument', outcome: 'not-written', message } });
    t.notMatch(answer.body.message, /hunter/);
  }
});

test('a request is bounded before it is parsed', async (t) => {
  const { call, send } = await httpBroker(t);
  const tooLarge = { status: 413, body: { reason: 'BATCH_TOO_LARGE' } };
  const binary = { 'content-type': 'application/proto' };

  t.match(await call('BrokerService/Publish', `{"records":[${'{},'.repeat(1_000_000)}{}]}`), tooLarge);
  t.match(await call('AdminService/GetTopic', { name: 'x'.repeat(300_000) }), tooLarge);
  t.match(
    await send('/towpath.v1.BrokerService/Publish', {
      headers: binary,
      body: Buffer.alloc(100_000, '1200', 'hex'),
    }),
    tooLarge,
  );
});

test('a deadline ends a long poll, and a bad one is refused', async (t) => {
  const { call } = await httpBroker(t);
  const poll = (timeout) =>
    call('BrokerService/Fetch', { topic: 'orders', maxWaitMs: 30_000 }, { 'connect-timeout-ms': timeout });

  t.match(await poll('300'), { status: 200, body: { nextOffset: '0' } });
  t.equal((await poll('soon')).status, 400);
});

test('a method or a service that the node does not have is unimplemented', async (t) => {
  const { broker } = await httpBroker(t);
  const transport = createConnectTransport({ baseUrl: `http://${broker.httpAddress}`, httpVersion: '1.1' });

  for (const method of [
    { ...AdminService.method.listTopics, name: 'ListPlanets' },
    { ...AdminService.method.listTopics, parent: { typeName: 'towpath.v2.AdminService' } },
  ]) {
    await t.rejects(transport.unary(method as never, undefined, undefined, undefined, {}), {
      code: Code.Unimplemented,
    });
  }
});
