// Requests that are still arriving, sent over plain HTTP/2 so that they can be left unfinished.

import { once } from 'node:events';
import { connect } from 'node:http2';
import { create, toBinary } from '@bufbuild/protobuf';
import { status } from '@grpc/grpc-js';
import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import { PublishRequestSchema } from '../../src/gen/towpath/v1/broker_pb.js';
import { brokerWith } from './stock-client.js';

function framed(request) {
  const message = toBinary(PublishRequestSchema, create(PublishRequestSchema, request));
  const prefix = Buffer.alloc(5);

  prefix.writeUInt32BE(message.length, 1);

  return Buffer.concat([prefix, message]);
}

function beginPublishOn(session, headers = {}) {
  return session.request({
    ':method': 'POST',
    ':path': '/towpath.v1.BrokerService/Publish',
    'content-type': 'application/grpc',
    ...headers,
  });
}

test('past the bound a large request is refused and never written, a small one is served, and the room comes back', async (t) => {
  const { broker, client } = await brokerWith(t, { orders: { maxMessageBytes: BigInt(8 * MIB) } });
  const session = connect(`http://${broker.address}`, { maxSessionMemory: 1000 });
  const large = { topic: 'orders', records: [{ value: Buffer.alloc(8 * MIB) }] };
  const body = framed(large);

  async function beginPublish() {
    const stream = beginPublishOn(session);

    await new Promise((resolve) => stream.write(body.subarray(0, -1), resolve));

    return stream;
  }

  const unfinished = [];

  t.teardown(() => session.destroy());

  while (unfinished.length < 16) {
    unfinished.push(await beginPublish());
  }

  // The answer comes after all that was sent before has been read.
  await new Promise((resolve) => session.ping(resolve));

  t.match(await client.refusal('publish', large), { reason: 'BUSY', error: { retryable: true } });
  await client.publish('orders', ['small']);
  t.strictSame(await client.storedValues('orders'), ['small']);

  await Promise.all(unfinished.map((stream) => once(stream.end(body.subarray(-1)).resume(), 'close')));
  await t.resolves(client.call('publish', large));
});

test('a request whose deadline passes while it arrives is not served', async (t) => {
  const { broker, client } = await brokerWith(t, { orders: {} });
  const session = connect(`http://${broker.address}`);
  const body = framed({ topic: 'orders', records: [{ value: Buffer.from('late') }] });
  const stream = beginPublishOn(session, { 'grpc-timeout': '50m' });

  t.teardown(() => session.destroy());
  stream.write(body);

  const [headers] = await once(stream, 'response');

  await once(stream.end().resume(), 'close');
  await client.publish('orders', ['in time']);
  t.equal(Number(headers['grpc-status']), status.DEADLINE_EXCEEDED);
  t.strictSame(await client.storedValues('orders'), ['in time']);
});
