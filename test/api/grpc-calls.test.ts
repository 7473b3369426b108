// What all calls share: error trailers, undecodable requests, cancellation and shutdown.

import { promisify } from 'node:util';
import { status } from '@grpc/grpc-js';
import { service as healthService } from 'grpc-health-check';
import { test } from 'tap';
import { AdminService } from '../../src/gen/towpath/v1/admin_pb.js';
import { Outcome } from '../../src/gen/towpath/v1/error_pb.js';
import { brokerWith, countTo, deliveredBy, failureOf, recordsOf, StockClient } from './stock-client.js';

/** A field that claims 127 bytes and has none. */
const CUT_SHORT = Buffer.from([0x0a, 0x7f]);

async function healthOf({ grpc }, service) {
  const { path, requestSerialize, responseDeserialize } = healthService.Check;
  const check = promisify(grpc.makeUnaryRequest.bind(grpc, path, requestSerialize, responseDeserialize));

  return (await check({ service })).status;
}

/** Opens a call of each kind that stays open, and returns when the broker is serving all three. */
async function openCalls(client) {
  const poll = client.start('fetch', { topic: 'idle', maxWaitMs: 60_000 });
  const pollEnded = poll.response.catch((error) => error);
  const reading = client.read({ topic: 'orders' });
  const producing = client.produce();
  const request = { batches: [{ topic: 'orders', batch: { records: recordsOf(['x']) } }] };

  producing.stream.write(request);
  await Promise.all([reading.next(), producing.next()]);

  return {
    ended: Promise.all([pollEnded, reading.status, producing.status]),

    /** With a write in flight. */
    cancel: () => {
      producing.stream.write(request);
      [poll.call, reading.stream, producing.stream].forEach((call) => call.cancel());
    },
  };
}

test('a failed call has its reason in one trailer, and the whole error in another', async (t) => {
  const { client } = await brokerWith(t);
  const unary = await client.refusal('getTopic', { name: 'missing' });
  const streamed = failureOf(await client.read({ topic: 'missing' }).status);

  t.match(unary, { code: status.NOT_FOUND, reason: 'TOPIC_NOT_FOUND', details: /"missing".*create/i });
  t.hasStrict(unary.error, {
    code: status.NOT_FOUND,
    reason: 'TOPIC_NOT_FOUND',
    message: unary.details,
    outcome: Outcome.NOT_WRITTEN,
    retryable: false,
  });
  t.strictSame(streamed, unary);
});

test('an error that quotes awkward or very long input reaches the client', async (t) => {
  const { client } = await brokerWith(t);

  for (const name of ['', '100%\r\nsüß', `a${'🚤'.repeat(50_000)}`]) {
    const { reason, details, error } = await client.refusal('createTopic', { name });

    t.strictSame([reason, details], ['INVALID_NAME', error?.message]);
  }
});

test("undecodable bytes are the client's fault, on every call", async (t) => {
  const { client } = await brokerWith(t);
  const unaryMethods = ['publish', 'fetch', 'locate', ...Object.keys(AdminService.method)];

  const failures = [
    ...(await Promise.all(unaryMethods.map((method) => client.refusal(method, CUT_SHORT)))),
    failureOf(await client.read(CUT_SHORT).status),
  ];

  t.strictSame(
    failures.map(({ code, reason, details }) => [code, reason, /cannot be decoded/.test(details)]),
    failures.map(() => [status.INVALID_ARGUMENT, 'INVALID_ARGUMENT', true]),
  );
});

test('a request with a field from a later release is served', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const name = Buffer.from([0x0a, 6, ...Buffer.from('orders')]);
  const field99 = Buffer.from([0x98, 0x06, 1]);

  t.equal((await client.call('getTopic', Buffer.concat([field99, name]))).topic.name, 'orders');
});

test('health is reported for the server and for each service', async (t) => {
  const { client } = await brokerWith(t);
  const services = ['', 'towpath.v1.BrokerService', 'towpath.v1.AdminService'];

  t.strictSame(await Promise.all(services.map((service) => healthOf(client, service))), [
    'SERVING',
    'SERVING',
    'SERVING',
  ]);
});

test('cancelled calls leave the broker healthy, and its other calls running', async (t) => {
  const { client } = await brokerWith(t, { orders: {}, idle: {} });
  const bystander = client.read({ topic: 'idle' });

  await bystander.next();

  const opened = await Promise.all(countTo(40).map(() => openCalls(client)));

  opened.forEach(({ cancel }) => cancel());
  countTo(20).forEach(() => client.read({ topic: 'orders' }).stream.cancel());
  await Promise.all(opened.map(({ ended }) => ended));
  await client.publish('idle', ['still here']);

  t.equal(deliveredBy(await bystander.next()).length, 1);
  t.equal((await client.publish('orders', ['more'])).results[0].result.case, 'published');
  t.strictSame((await client.call('getCluster', {})).problems, []);
});

test('a client that cancels and leaves does not disturb another', async (t) => {
  const { broker, client } = await brokerWith(t, { orders: {}, idle: {} });
  const leaver = new StockClient(broker.address);
  const { cancel, ended } = await openCalls(leaver);

  cancel();
  leaver.close();
  await ended;
  await client.publish('orders', ['last']);

  t.ok((await client.storedValues('orders')).includes('last'));
  t.equal(await healthOf(client, ''), 'SERVING');
});

test('a shutdown ends open calls with an error that invites a retry', async (t) => {
  const { broker, client } = await brokerWith(t, { orders: {}, idle: {} });
  const { ended } = await openCalls(client);

  await broker.close();

  t.strictSame(
    (await ended).map(failureOf).map(({ code, error }) => [code, error?.retryable]),
    countTo(3).map(() => [status.UNAVAILABLE, true]),
  );
});
