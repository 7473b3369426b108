// The node's budget for requests, seen from the wire.

import { once } from 'node:events';
import { deflateSync, gzipSync } from 'node:zlib';
import { status } from '@grpc/grpc-js';
import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { KIB, MIB } from '../../src/base/units.js';
import { eventually } from '../e2e/process-cluster.js';
import { begin, call, framed, portsWith, publishOf, roundTrips, sessionTo } from './bare-ports.js';
import { send } from './http-client.js';
import { brokerWith, countTo } from './stock-client.js';

const OK = '0';
const GZIP = { 'grpc-encoding': 'gzip' };
const LARGE = publishOf(8 * MIB - 100);

/** So many of those fill their pool. The last may pass its bound. */
const LARGE_AT_ONCE = 13;

/** Keeps each large request until it is told to let go. */
function slowBroker() {
  const released = new Deferred();
  const broker = {
    heldCount: 0,
    release: () => released.resolve(),

    async publish(_, { records }) {
      if (records[0].length > 2 * MIB) {
        broker.heldCount += 1;
        await released.promise;
      }

      return { $typeName: 'towpath.v1.PublishResponse', results: [] };
    },

    async produce(_, requests) {
      for await (const _ of requests) {
        broker.heldCount += 1;
        await released.promise;
      }
    },
  };

  return broker;
}

for (const [encoding, compress] of Object.entries({ gzip: gzipSync, deflate: deflateSync })) {
  test(`requests in ${encoding} count for their inflated size, and wait for room`, async (t) => {
    const broker = slowBroker();
    const session = (await portsWith(t, broker)).connect();
    const headers = { 'grpc-encoding': encoding };
    const body = framed(compress(LARGE), true);
    const calls = countTo(24).map(() => call(session, 'Publish', body, headers));

    await eventually(() => broker.heldCount >= LARGE_AT_ONCE - 1);

    for (const bytes of [10, 100 * KIB, MIB]) {
      t.equal(await call(session, 'Publish', framed(compress(publishOf(bytes)), true), headers), OK);
    }

    t.ok(broker.heldCount <= LARGE_AT_ONCE, `${broker.heldCount} are held`);
    broker.release();
    t.strictSame(new Set(await Promise.all(calls)), new Set([OK]));
  });
}

test("a stream's compressed requests are inflated one at a time", async (t) => {
  const broker = slowBroker();
  const session = (await portsWith(t, broker)).connect();
  const { stream, outcome } = begin(session, 'Produce', GZIP);

  // One field that no schema has.
  const request = framed(
    gzipSync(Buffer.concat([Buffer.from('a20680808004', 'hex'), Buffer.alloc(8 * MIB)])),
    true,
  );
  const marker = framed(gzipSync(publishOf(MIB)), true);
  const bytesBefore = process.memoryUsage().arrayBuffers;

  stream.write(Buffer.concat(countTo(12).map(() => request)));
  await eventually(() => broker.heldCount === 1);
  await call(session, 'Publish', marker, GZIP);
  t.ok(process.memoryUsage().arrayBuffers - bytesBefore < 40 * MIB);

  broker.release();
  stream.end().resume();
  t.equal(await outcome, OK);
  t.equal(broker.heldCount, 12);
});

test('no method inflates more than it may take, and bad bytes are named', async (t) => {
  const session = (await portsWith(t, slowBroker())).connect();
  const zeroes = (bytes) => framed(gzipSync(Buffer.alloc(bytes)), true);
  const plainMethods = [
    'Fetch',
    '/grpc.health.v1.Health/Check',
    '/grpc.reflection.v1.ServerReflection/ServerReflectionInfo',
  ];

  for (const method of plainMethods) {
    t.equal(await call(session, method, zeroes(257 * KIB), GZIP), 'INVALID_ARGUMENT', method);
  }

  t.equal(await call(session, '/grpc.health.v1.Health/Check', zeroes(0), GZIP), OK);
  t.equal(
    await call(session, 'Publish', framed(gzipSync(publishOf(16 * MIB)), true), GZIP),
    'INVALID_ARGUMENT',
  );
  t.equal(await call(session, 'Publish', framed(publishOf(1), true), GZIP), 'INVALID_ARGUMENT');
  t.equal(await call(session, 'Publish', zeroes(1), { 'grpc-encoding': 'snappy' }), 'INVALID_ARGUMENT');
  t.equal(await call(session, 'Publish', framed(publishOf(9)).subarray(0, -1)), 'INVALID_ARGUMENT');
  t.equal(await call(session, 'Publish', Buffer.concat([zeroes(0), zeroes(0)]), GZIP), 'INVALID_ARGUMENT');
});

test('a request of very many fields within one batch is refused before it is decoded', async (t) => {
  const session = (await portsWith(t, slowBroker())).connect();

  // A batch of 1 MiB that gives its partition over and over.
  const request = Buffer.concat([Buffer.from('1a808040', 'hex'), Buffer.alloc(MIB, '1001', 'hex')]);

  t.equal(await call(session, 'Produce', framed(request)), 'BATCH_TOO_LARGE');
});

test('both ports draw on one budget, also for a body of unknown length', async (t) => {
  const broker = slowBroker();
  const { connect, httpAddress } = await portsWith(t, broker);
  const post = (body) => send(httpAddress, '/v1/topics/orders/messages', { body });
  const session = connect();
  const body = framed(LARGE);
  const calls = countTo(LARGE_AT_ONCE).map(() => call(session, 'Publish', body));

  await eventually(() => broker.heldCount === LARGE_AT_ONCE);

  const posts = [post(Buffer.alloc(3 * MIB)), post([Buffer.alloc(3 * MIB)])];

  await roundTrips([session], 100);
  t.match(await post([Buffer.alloc(MIB)]), { status: 202 });
  t.equal(broker.heldCount, LARGE_AT_ONCE);

  broker.release();
  t.match(await Promise.all(posts), [{ status: 202 }, { status: 202 }]);
  await Promise.all(calls);
});

test('stalled uploads lose their room to a request that waits, and a slow one keeps it', async (t) => {
  const broker = slowBroker();
  const { connect, checkPace } = await portsWith(t, broker);
  const session = connect();
  const body = framed(LARGE);
  const slowSession = connect();
  const slow = begin(slowSession, 'Publish');
  const stalled = countTo(40).map(() => begin(session, 'Publish'));

  // What 5 Mbit/s moves between two checks.
  const stepBytes = 300 * KIB;
  let sentBytes = 100;

  broker.release();

  for (const { stream } of [slow, ...stalled]) {
    stream.resume().write(body.subarray(0, sentBytes));
    await roundTrips([slowSession, session]);
  }

  const healthy = call(connect(), 'Publish', body);

  for (let checks = 0; checks < 7; checks += 1) {
    await new Promise((resolve) =>
      slow.stream.write(body.subarray(sentBytes, (sentBytes += stepBytes)), resolve),
    );
    await roundTrips([slowSession], 2);
    t.equal(broker.heldCount, 0);
    checkPace();
  }

  t.equal(await stalled[0].outcome, 'BUSY');
  t.equal(await healthy, OK, 'it does not wait for all the stalled ones that came before it');

  slow.stream.end(body.subarray(sentBytes));
  t.equal(await slow.outcome, OK);
});

test('requests that arrive together are served over several turns of the event loop', async (t) => {
  const turnsServed = new Set();
  let turn = 0;
  let counting = setImmediate(function count() {
    turn += 1;
    counting = setImmediate(count);
  });

  async function publish() {
    turnsServed.add(turn);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 25);

    return { $typeName: 'towpath.v1.PublishResponse', results: [] };
  }

  const session = (await portsWith(t, { publish })).connect();

  t.teardown(() => clearImmediate(counting));
  await Promise.all(countTo(8).map(() => call(session, 'Publish', framed(publishOf(1)))));
  t.equal(turnsServed.size, 8);
});

test('a flood of large writes to one partition is slowed, and none is refused', async (t) => {
  const { broker } = await brokerWith(t, { orders: { maxMessageBytes: BigInt(8 * MIB) } });
  const session = sessionTo(t, broker.address);
  const body = framed(gzipSync(LARGE), true);
  const outcomes = await Promise.all(countTo(20).map(() => call(session, 'Publish', body, GZIP)));

  t.strictSame(new Set(outcomes), new Set([OK]));
});

test('a request whose deadline passes while it arrives is not served', async (t) => {
  const { broker, client } = await brokerWith(t, { orders: {} });
  const { stream, outcome } = begin(sessionTo(t, broker.address), 'Publish', { 'grpc-timeout': '50m' });

  stream.write(framed(publishOf(1)));
  t.equal(Number(await outcome), status.DEADLINE_EXCEEDED);

  await once(stream.end().resume(), 'close');
  await client.publish('orders', ['in time']);
  t.strictSame(await client.storedValues('orders'), ['in time']);
});
