// The windows are set through private fields of grpc-js, so these tests look at them from the wire.

import { once } from 'node:events';
import { connect } from 'node:http2';
import { promisify } from 'node:util';
import { test } from 'tap';
import { GrpcServer } from '../../src/api/grpc-server.js';
import { MIB } from '../../src/base/units.js';
import { makeCertificate } from '../../bench/certificate.js';
import { FakeLogger } from '../sim/fake-logger.js';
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
