// The SDK over real gRPC, with a node that is stopped by SIGSTOP and so closes no socket.

import { test } from 'tap';
import { create } from '@bufbuild/protobuf';
import { grpcTransport } from '../../src/client/connection/grpc-transport.js';
import { LocateRequestSchema } from '../../src/gen/towpath/v1/broker_pb.js';
import { methods } from '../../src/protocol/methods.js';
import { eventually, ProcessCluster } from './process-cluster.js';

test('with a frozen leader', async (t) => {
  const cluster = await ProcessCluster.start(t);
  const { admin } = await cluster.connect();

  await admin.createTopic({ name: 'orders' });
  await cluster.whenHealthy();

  const { leader } = (await admin.describeTopic('orders')).partitions[0];
  const writer = await cluster.connect([leader]);
  const caller = await cluster.connect([leader]);
  const reader = await cluster.connect([leader]);
  const channel = grpcTransport(cluster.address(leader));
  const greet = (timeoutMs) =>
    channel.unary(methods.locate, create(LocateRequestSchema), {
      signal: new AbortController().signal,
      timeoutMs,
    });

  // Shorter than the 4 s that a ping waits, so that it is not the ping that moves the write.
  const producer = writer.producer({ timeoutMs: 3900 });
  const messages = reader.read('orders')[Symbol.asyncIterator]();

  t.teardown(() => channel.close());
  await producer.send('orders', { value: 'before' });
  await messages.next();
  await greet(30_000);
  cluster.node(leader).process.kill('SIGSTOP');

  // A ping leaves during this call, and fails after it has ended.
  const unanswered = greet(2500).catch((error) => error);

  await t.test('a write goes to the new leader', async (t) => {
    t.equal((await producer.send('orders', { value: 'after' })).offset, 1);
  });

  await t.test('a call that timed out is not followed by another to that node', async (t) => {
    await t.rejects(caller.admin.listTopics({ timeoutMs: 300 }), { reason: 'TIMED_OUT' });
    t.match(await caller.admin.listTopics({ timeoutMs: 3000 }), [{ name: 'orders' }]);
  });

  await t.test('a channel breaks when a ping fails with no call open', async (t) => {
    t.match(await unanswered, { reason: 'TIMED_OUT' });
    await eventually(() => channel.isBroken, 20_000);
    await t.rejects(greet(30_000), { reason: 'UNAVAILABLE', outcome: 'not-written' });
  });

  await t.test('a following read goes on from another node', async (t) => {
    t.equal(String((await messages.next()).value.value), 'after');
  });
});
