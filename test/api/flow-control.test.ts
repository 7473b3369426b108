// The windows that clients really get, seen from the wire.

import { connect } from 'node:http2';
import { test } from 'tap';
import { ClientPort } from '../../src/api/client-port.js';
import { GrpcServer } from '../../src/api/grpc/server.js';
import { KIB, MIB } from '../../src/base/units.js';
import { makeCertificate } from '../../bench/certificate.js';
import { eventually } from '../e2e/process-cluster.js';
import { FakeLogger } from '../sim/fake-logger.js';
import { never } from '../subscription/stories.js';
import { begin, call, framed, portsWith, publishOf, roundTrips } from './bare-ports.js';
import { countTo } from './stock-client.js';

const API = {
  publish: async () => ({ $typeName: 'towpath.v1.PublishResponse', results: [] }),
  produce: (_call, requests) => requests[Symbol.asyncIterator]().next().then(never),
};

/** A request of 512 KiB, which is all one field that no schema has. */
const REQUEST = framed(Buffer.concat([Buffer.from('a206808020', 'hex'), Buffer.alloc(512 * KIB)]));

async function windowsAfterUpload(session) {
  await call(session, 'Publish', framed(publishOf(100 * KIB)));
  await roundTrips([session]);

  return {
    stream: session.remoteSettings.initialWindowSize,
    isWide: session.state.remoteWindowSize > 31 * MIB,
  };
}

/** Sends on each connection until none can send more, and returns how many requests went out. */
async function countUntilStalled(sessions): Promise<number> {
  let sentCount = 0;

  for (const session of sessions) {
    const { stream } = begin(session, 'Produce');
    const sendNext = () => stream.write(REQUEST, (error) => error || (++sentCount < 1000 && sendNext()));

    sendNext();
  }

  await eventually(() => sentCount >= sessions.length);

  for (let before = 0; before < sentCount; await roundTrips(sessions, 20)) {
    before = sentCount;
  }

  return sentCount;
}

test('a connection that uploads may send 8 MiB on a stream and 32 MiB in all before it waits', async (t) => {
  const { connect: open } = await portsWith(t, API);

  t.strictSame(await windowsAfterUpload(open()), { stream: 8 * MIB, isWide: true });
  t.strictSame(await windowsAfterUpload(open()), { stream: 8 * MIB, isWide: true });
});

test('and so may a connection over TLS', async (t) => {
  const current = makeCertificate('node');
  const server = new GrpcServer(Promise.resolve(API), new FakeLogger());
  const clients = new ClientPort({ grpc: server }, new FakeLogger(), { current, onChange() {} });
  const port = await clients.listen('127.0.0.1:0');
  const session = connect(`https://127.0.0.1:${port}`, { ca: current.cert });

  t.teardown(() => server.close().then(() => clients.close()));
  t.strictSame(await windowsAfterUpload(session), { stream: 8 * MIB, isWide: true });
  session.close();
});

test('a stream that is no longer read takes in no more than its window', async (t) => {
  const sentCount = await countUntilStalled([(await portsWith(t, API)).connect()]);

  t.ok(sentCount <= 1 + 16, `${sentCount} requests went out`);
});

test("stalled producers' windows are bounded together", async (t) => {
  const { connect: open } = await portsWith(t, API);
  const sessions = countTo(32).map(open);
  const sentBytes = (await countUntilStalled(sessions)) * REQUEST.length;

  t.ok(sentBytes < 128 * MIB, `${Math.round(sentBytes / MIB)} MiB went out`);
  t.strictSame(new Set(sessions.map((session) => session.remoteSettings.initialWindowSize)), new Set([MIB]));
});

test('when even the narrowest windows hold too much, the streams that have waited longest are refused', async (t) => {
  const { connect: open } = await portsWith(t, { ...API, produce: never });
  const start = REQUEST.subarray(0, 63 * KIB);
  const outcomes = [];

  for (const session of countTo(3).map(open)) {
    const writes = countTo(750).map(() => {
      const { stream, outcome } = begin(session, 'Produce');

      outcomes.push(outcome);

      return new Promise((resolve) => stream.write(start, resolve));
    });

    await Promise.all(writes);
  }

  t.equal(await outcomes[0], 'BUSY');
  t.equal(await call(open(), 'Publish', framed(publishOf(MIB))), '0');
});
