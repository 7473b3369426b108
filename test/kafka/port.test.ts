// Kafka on the real client port, beside gRPC.

import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { connect as dial } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import kafkajs from 'kafkajs';
import { test } from 'tap';
import { parseAddress } from '../../src/base/address.js';
import { Deferred } from '../../src/base/deferred.js';
import { findFreePorts } from '../../src/cli/serve/free-ports.js';
import { connect } from '../../src/client/index.js';
import { startDaemon } from '../../src/server/daemon.js';
import { startBroker } from '../../src/testing/index.js';
import { eventually } from '../e2e/process-cluster.js';
import { FakeLogger } from '../sim/fake-logger.js';
import { batchOf } from './batches.js';
import { decodeResponse, encodeRequest, framed } from './connection.js';

async function nodeWith(t, options = {}) {
  const dataDir = await mkdtemp(join(tmpdir(), 'towpath-kafka-'));
  const lines = [];
  const logger = new FakeLogger([], {}, (line) => lines.push(line));
  const ports = { listen: '127.0.0.1:0', httpListen: '127.0.0.1:0', peerListen: '127.0.0.1:0' };
  const daemon = await startDaemon({ dataDir, nodeId: 1, logger, ...ports, ...options });

  t.teardown(() => daemon.close().then(() => rm(dataDir, { recursive: true })));
  await daemon.joined;

  return { ...daemon, causes: () => lines.splice(0).flatMap(({ fields }) => fields.cause ?? []) };
}

async function ask(address, name, request, version) {
  const socket = dial(parseAddress(address));

  socket.write(framed(encodeRequest(name, request, version)));

  const [frame] = await once(socket, 'data');

  socket.destroy();

  return decodeResponse(name, frame.subarray(4), version);
}

test('a test can point kafkajs at startBroker, and read the same topic with the SDK', async (t) => {
  const broker = await startBroker();
  const kafka = new kafkajs.Kafka({ brokers: [broker.address], logLevel: kafkajs.logLevel.NOTHING });
  const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  const consumer = kafka.consumer({ groupId: 'billing', maxWaitTimeInMs: 50 });
  const client = await connect({ servers: [broker.address] });
  const received = new Deferred();

  t.teardown(() =>
    Promise.all([producer.disconnect(), consumer.disconnect(), client.close()]).then(() => broker.close()),
  );
  await producer.connect();
  await producer.send({
    topic: 'orders',
    compression: kafkajs.CompressionTypes.GZIP,
    messages: [{ key: 'o-17', value: 'paid' }],
  });
  await consumer.subscribe({ topic: 'orders', fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => received.resolve(String(message.value)) });
  t.equal(await received.promise, 'paid');

  for await (const { key, value } of client.read('orders', { stopAtEnd: true })) {
    t.same([String(key), String(value)], ['o-17', 'paid']);
  }

  await eventually(
    async () => (await client.admin.describeGroup('billing')).partitions[0].committedOffset === 1,
  );
});

test('a bad frame closes its connection with one line that names the cause, and no other client notices', async (t) => {
  const node = await nodeWith(t);
  const bystander = dial(parseAddress(node.address));
  const metadata = encodeRequest('Metadata', { topics: [{ name: 'orders' }] }, 1);
  const withCount = (count) =>
    Buffer.concat([metadata.subarray(0, 14), framed(metadata.subarray(18), count)]);
  const cases = [
    [framed(metadata, 2 ** 30), /1073741824 bytes is over the limit/],
    [framed(metadata, 9999), /ended in the middle of a request/],
    [framed(Buffer.alloc(0)), /runs past the end/],
    [framed(Buffer.from('03e7000000000000ffff', 'hex')), /no request with key 999/],
    [framed(withCount(2)), /runs past the end/],
    [framed(withCount(2 ** 31 - 1)), /items in all/],
    [Buffer.from('GET / HTTP/1.1\r\n\r\n'), /looks like HTTP/],
  ];

  t.teardown(() => bystander.destroy());

  for (const [bytes, cause] of cases) {
    t.same(await buffer(dial(parseAddress(node.address)).end(bytes)), Buffer.alloc(0));

    const causes = await eventually(() => [node.causes()].find(({ length }) => length > 0), 5000);

    t.same([causes.length, cause.test(causes[0])], [1, true], causes.join());
  }

  bystander.write(framed(metadata));
  t.equal(decodeResponse('Metadata', (await once(bystander, 'data'))[0].subarray(4), 1).brokers.length, 1);
});

test('what a client sent at acks=0 is written, though it leaves at once', async (t) => {
  const node = await nodeWith(t);
  const client = await connect({ servers: [node.address] });
  const records = batchOf(['x'.repeat(9000)], { compression: 'gzip' });
  const frame = framed(
    encodeRequest('Produce', { acks: 0, topics: [{ name: 'orders', partitions: [{ records }] }] }, 7),
  );

  t.teardown(() => client.close());
  await client.admin.createTopic({ name: 'orders' });
  dial(parseAddress(node.address)).end(Buffer.concat(Array(500).fill(frame)));
  await t.resolves(
    eventually(
      async () => (await client.admin.describeTopic('orders')).partitions[0].endOffset === 500,
      20_000,
    ),
  );
});

test('the public port tells its clients the public addresses, in both protocols', async (t) => {
  const publicListen = `127.0.0.1:${(await findFreePorts(1))[0]}`;
  const node = await nodeWith(t, { publicListen, advertisePublic: '127.0.0.2:9' });
  const told = async (address) => {
    const client = await connect({ servers: [address] });
    const { addresses } = await client.admin.router.locate('', {});
    const [{ host, port }] = (await ask(address, 'Metadata', {}, 9)).brokers;

    await client.close();

    return [addresses[1], `${host}:${port}`];
  };

  t.same(await told(publicListen), ['127.0.0.2:9', '127.0.0.2:9']);
  t.same(await told(node.address), [node.address, node.address]);
});

test('without Kafka, the port answers only in HTTP/2', async (t) => {
  const node = await nodeWith(t, { kafka: false });
  const socket = dial(parseAddress(node.address)).end(
    framed(encodeRequest('ApiVersions', {}, 0, 0x7f7f7f7f)),
  );

  t.notOk((await buffer(socket)).includes(Buffer.alloc(4, 0x7f)));
});
