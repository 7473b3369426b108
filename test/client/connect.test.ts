// What the SDK accepts from its caller, over real gRPC: options, and servers of one cluster.

import { createServer } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { test } from 'tap';
import { findFreePorts } from '../../src/cli/serve/free-ports.js';
import { openClient } from '../../src/client/client.js';
import { grpcTransport } from '../../src/client/connection/grpc-transport.js';
import { systemClock, systemRandom } from '../../src/base/system.js';
import { DAY_MS } from '../../src/base/units.js';
import { connect, TowpathError } from '../../src/client/index.js';
import { startBroker } from '../../src/testing/index.js';
import { brokerWith } from '../cli/broker.js';

test('a mistyped or misplaced argument is refused, with the part that is wrong', async (t) => {
  const { address, client, stored } = await brokerWith(t, { name: 'orders' });
  const { admin } = client;
  const producer = client.producer();
  const read = (options) => client.read('orders', options).batches().next();

  // Whatever is not refused must reach this broker or nothing, not the default address.
  const open = (options) =>
    openClient(
      { clock: systemClock, random: systemRandom, transport: () => grpcTransport(address) },
      options,
    );
  const cases = [
    [() => open(address), /connect takes an object such as { servers,/],
    [() => open([address]), /connect takes an object/],
    [() => open({ server: address }), /"server" is not an option of connect. Use one of servers,/],
    [() => open({ servers: address }), /servers must be a list/],
    [() => open({ servers: [1] }), /servers must be a list .* not \[ 1 \]/],
    [() => read({ offset: 1 }), /"offset" is not an option of read. Use one of from,/],
    [() => read({ from: '1' }), /from must be .* not '1'/],
    [() => read({ timeoutMs: NaN }), /timeoutMs must be a number above 0, not NaN/],
    [() => admin.listTopics('orders'), /listTopics takes an object/],
    [() => admin.listTopics({ timeoutMs: NaN }), /timeoutMs must/],
    [() => admin.listTopics({ signal: new AbortController() }), /signal must be an AbortSignal/],
    [() => admin.createTopic('orders'), /createTopic takes an object such as { name/],
    [() => admin.createTopic({}), /name must be a string/],
    [() => admin.alterTopic('orders', { partitions: 2 }), /alterTopic takes an object/],
    [() => admin.describeTopic({ name: 'orders' }), /name must be a string/],
    [() => admin.deleteTopic('orders', { timeout: 5 }), /"timeout" is not an option/],
    [() => admin.describeCluster({ timeoutMs: '5' }), /timeoutMs must/],
    [() => admin.acceptLoss('orders'), /partition must be a whole number from 0, not undefined/],
    [() => client.producer({ acks: 'all' }), /acks must be 0, 1 or -1, not 'all'/],
    [() => client.close({ timeoutMs: -1 }), /timeoutMs must/],
    [() => producer.send(undefined, { value: 'x' }), /name must be a string/],
    [() => producer.send('orders', { value: 'x' }, { key: 'k' }), /"key" is not an option of send/],
    [() => producer.sendBatch('orders', [{}], { partition: '0' }), /partition must/],
    [() => producer.flush({ timeoutMs: NaN }), /timeoutMs must/],
  ];
  const faults = [];

  for (const [call, message] of cases) {
    const error = await Promise.resolve()
      .then(call)
      .catch((thrown) => thrown);

    if (!(
      error instanceof TowpathError &&
      error.reason === 'INVALID_ARGUMENT' &&
      message.test(error.message)
    )) {
      faults.push(`${String(call)}: ${String(error)}`);
    }
  }

  t.same(faults, []);
  t.same(await stored('orders'), []);
});

test('a timeout may be longer than a timer holds, and an option may be undefined', async (t) => {
  const { client } = await brokerWith(t, { name: 'orders' });

  for (const timeoutMs of [30 * DAY_MS, Infinity, undefined]) {
    t.match(await client.admin.listTopics({ timeoutMs, signal: undefined }), [{ name: 'orders' }]);
  }
});

test('accepting the loss of a sound partition is refused', async (t) => {
  const { client } = await brokerWith(t, { name: 'orders' });

  await t.rejects(client.admin.acceptLoss('orders', 0), { reason: 'NOTHING_LOST' });
});

test('servers of two clusters are refused, by their addresses', async (t) => {
  const servers = [(await brokerWith(t)).address, (await brokerWith(t)).address];
  const error = await connect({ servers }).then(
    (client) => client.close(),
    (thrown) => thrown,
  );

  t.equal(error?.reason, 'INVALID_ARGUMENT');
  t.ok(servers.every((address) => error.message.includes(address)));
});

test('a node of another cluster that turns up later is never used', async (t) => {
  const ours = await startBroker();
  const { address: foreign, client: foreignClient } = await brokerWith(t);
  const forwarded = { 'ours:1': ours.address, 'later:1': ours.address };
  const client = await openClient(
    {
      clock: systemClock,
      random: systemRandom,
      transport: (name) => grpcTransport(forwarded[name] ?? foreign),
    },
    { servers: ['ours:1', 'later:1'], timeoutMs: 1000 },
  );

  t.teardown(() => client.close());
  forwarded['ours:1'] = forwarded['later:1'] = foreign;
  await ours.close();

  await t.rejects(client.admin.createTopic({ name: 'orders' }), {
    message: /later:1 belongs to cluster \w+, not to cluster \w+, which this client first met at \w+:1/,
  });
  t.same(await foreignClient.admin.listTopics(), []);
});

test('a dial that failed is not made again behind the back of its client', async (t) => {
  const [port] = await findFreePorts(1);
  const sockets = [];
  const server = createServer((socket) => sockets.push(socket.destroy()));

  t.teardown(() => server.close());
  await t.rejects(connect({ servers: [`127.0.0.1:${port}`] }), { reason: 'UNAVAILABLE' });
  server.listen(port, '127.0.0.1');

  // grpc-js would try again after a second or so. That it does not gives no event to wait for.
  await pause(2000);
  t.equal(sockets.length, 0);
});
