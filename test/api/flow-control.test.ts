// The windows are set through private fields of grpc-js, so these tests look at them from the wire.

import { once } from 'node:events';
import { connect } from 'node:http2';
import { promisify } from 'node:util';
import { test } from 'tap';
import { GrpcServer } from '../../src/api/grpc-server.js';
import { KIB, MIB } from '../../src/base/units.js';
import { makeCertificate } from '../../bench/certificate.js';
import { eventually } from '../e2e/process-cluster.js';
import { FakeLogger } from '../sim/fake-logger.js';
import { never } from '../subscription/stories.js';
import { brokerWith } from './stock-client.js';

async function windowsSeenAt(address, ca) {
  const session = connect(`${ca ? 'https' : 'http'}://${address}`, { ca });
  const [settings] = await once(session, 'remoteSettings');

  // The answer to a ping comes after whatever the server sent on accepting the connection.
  await promisify(session.ping.bind(session))();

  const windows = { stream: settings.initialWindowSize, connection: session.state.remoteWindowSize };

  session.close();

  return windows;
}

test('every connection may send 8 MiB on a stream and 32 MiB in all before it waits', async (t) => {
  const { broker } = await brokerWith(t);
  const wide = { stream: 8 * MIB, connection: 32 * MIB };

  t.strictSame([await windowsSeenAt(broker.address), await windowsSeenAt(broker.address)], [wide, wide]);
});

test('and so may a connection over TLS', async (t) => {
  const current = makeCertificate('node');
  const server = new GrpcServer(new Promise(() => {}), new FakeLogger());
  const port = await server.listen('127.0.0.1:0', { current, onChange() {} });

  t.teardown(() => server.close());
  t.strictSame(await windowsSeenAt(`127.0.0.1:${port}`, current.cert), {
    stream: 8 * MIB,
    connection: 32 * MIB,
  });
});

test('a stream that is no longer read takes in its window and two requests', async (t) => {
  const produce = (_call, requests) => requests[Symbol.asyncIterator]().next().then(never);
  const server = new GrpcServer(Promise.resolve({ produce }), new FakeLogger());
  const session = connect(`http://127.0.0.1:${await server.listen('127.0.0.1:0')}`).on('error', () => {});
  const headers = { ':method': 'POST', ':path': '/towpath.v1.BrokerService/Produce' };
  const stream = session.request({ ...headers, 'content-type': 'application/grpc' }).on('error', () => {});

  // A frame of 512 KiB, which is all one field that no schema has.
  const request = Buffer.concat([Buffer.from('0000080005a206808020', 'hex'), Buffer.alloc(512 * KIB)]);
  let sentCount = 0;
  const sendNext = () => stream.write(request, (error) => error || (++sentCount < 100 && sendNext()));

  t.teardown(() => {
    session.destroy();

    return server.close();
  });
  sendNext();
  await eventually(() => sentCount >= 15);

  // Each round trip would let another request through.
  for (let trips = 0; trips < 100; trips += 1) {
    await promisify(session.ping.bind(session))();
  }

  t.ok(sentCount <= 1 + 16 + 2, `${sentCount} requests went out`);
});
