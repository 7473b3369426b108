// The windows are set through private fields of grpc-js, so these tests look at them from the wire.

import { once } from 'node:events';
import { connect } from 'node:http2';
import { promisify } from 'node:util';
import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import { brokerWith } from './stock-client.js';

async function windowsSeenAt(address) {
  const session = connect(`http://${address}`);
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
