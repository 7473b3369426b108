// Answers count against the node's budget for reads until their connection has taken them.

import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { test } from 'tap';
import { parseAddress } from '../../src/base/address.js';
import { KIB, MIB } from '../../src/base/units.js';
import { eventually } from '../e2e/process-cluster.js';
import { JSON_TYPE, send } from './http-client.js';
import { brokerWith, countTo, deliveredBy } from './stock-client.js';

/** Field 1 of a Fetch or a Read: the topic. */
const REQUEST = '\x0a\x05large';

function stallOverGrpc(method) {
  return async ({ address }) => {
    const session = connectHttp2(`http://${address}`).on('error', () => {});
    const headers = { ':method': 'POST', ':path': `/towpath.v1.BrokerService/${method}` };
    const stream = session.request({ ...headers, 'content-type': 'application/grpc' }).on('error', () => {});

    await once(stream.end(Buffer.from(`\0\0\0\0\x07${REQUEST}`)), 'response');

    return session;
  };
}

/** Each asks for a record that no socket can buffer, and does not take it. */
const STALLS = {
  'Fetch over gRPC': stallOverGrpc('Fetch'),
  'Read over gRPC': stallOverGrpc('Read'),

  'Fetch over HTTP': async ({ httpAddress }) => {
    const socket = connect(parseAddress(httpAddress)).on('error', () => {});
    const body = '{"topic":"large"}';

    socket.write(
      'POST /towpath.v1.BrokerService/Fetch HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n' +
        `Content-Length: ${body.length}\r\n\r\n${body}`,
    );
    await once(socket, 'readable');

    return socket;
  },
};

test('while stalled clients hold the budget, others get short answers', async (t) => {
  const { broker, client } = await brokerWith(t, {
    large: { maxMessageBytes: 8n * BigInt(MIB) },
    orders: {},
  });
  const fetchedCount = async () => deliveredBy(await client.call('fetch', { topic: 'orders' })).length;

  await client.publish('large', [Buffer.alloc(8 * MIB - 100)]);
  await client.publish('orders', Array(40).fill(Buffer.alloc(20 * KIB)));

  for (const [name, stall] of Object.entries(STALLS)) {
    const connections = await Promise.all(countTo(9).map(() => stall(broker)));

    await t.resolves(
      eventually(async () => (await fetchedCount()) === 3),
      `${name}: short`,
    );
    connections.forEach((connection) => connection.destroy());
    await t.resolves(
      eventually(async () => (await fetchedCount()) === 40),
      `${name}: whole again`,
    );
  }

  // These come over one connection, which stays open.
  for (let count = 0; count < 9; count += 1) {
    await send(broker.httpAddress, '/towpath.v1.BrokerService/Fetch', {
      headers: JSON_TYPE,
      body: '{"topic":"large"}',
    });
  }

  t.equal(await fetchedCount(), 40, 'an answer that was taken counts no more');
});
