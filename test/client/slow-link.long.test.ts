// The SDK on a real connection that is slow. Each transfer outlasts the wait for a ping, and the client's timeout.

import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import t from 'tap';
import { makeCertificate } from '../../bench/certificate.js';
import { connect } from '../../src/client/index.js';
import { startDaemon } from '../../src/server/daemon.js';
import { recordsOf } from './stories.js';
import { ThrottlingProxy } from './throttling-proxy.js';

const BYTES_PER_SECOND = 100_000;
const SEVEN_SECONDS_OF_BYTES = Buffer.alloc(7 * BYTES_PER_SECOND);

/** The node advertises the proxy, so that there is no way round it. It has one topic, with the given values. */
async function slowLink(t, { values = [], isSecure = false } = {}) {
  const proxy = await new ThrottlingProxy().listen();
  const folder = await mkdtemp(join(tmpdir(), 'towpath-'));
  const ports = { listen: '127.0.0.1:0', httpListen: '127.0.0.1:0', peerListen: '127.0.0.1:0' };
  const logger = pino({ level: 'silent' });
  const { cert, key } = makeCertificate('node');
  const files = { cert: join(folder, 'cert'), key: join(folder, 'key'), ca: join(folder, 'cert') };

  await Promise.all([writeFile(files.cert, cert), writeFile(files.key, key)]);

  const tls = isSecure ? files : undefined;
  const daemon = await startDaemon({
    dataDir: join(folder, 'node'),
    nodeId: 1,
    ...ports,
    advertise: proxy.address,
    tls,
    logger,
  });

  await daemon.joined;
  proxy.target = daemon.address;

  const client = await connect({ servers: [proxy.address], timeoutMs: 4000, tls: isSecure && { ca: cert } });
  const setUp = { timeoutMs: 25_000 };

  t.teardown(async () => {
    await client.close({ timeoutMs: 1 });
    proxy.close();
    await daemon.close();
    await rm(folder, { recursive: true });
  });

  await client.admin.createTopic({ name: 'orders' }, setUp);
  await client.producer(setUp).sendBatch('orders', recordsOf(values));
  proxy.bytesPerSecond = BYTES_PER_SECOND;

  return { proxy, client };
}

t.jobs = 6;

void t.test('an ack that waits behind a long write is in time', async (t) => {
  const { client } = await slowLink(t, { values: ['question'] });
  const producer = client.producer();
  let confirmed: Promise<boolean>;

  await producer.sendBatch('orders', []);
  await client
    .subscribe('orders', 'billing', { create: { ackDeadlineMs: 3000, retry: [] }, stopAtEnd: true })
    .run({
      async eachMessage(message) {
        producer.send('orders', { value: SEVEN_SECONDS_OF_BYTES }).catch(() => {});

        // The write is handed to the socket by the time that another call's answer is overdue.
        await client.admin.describeTopic('orders', { signal: AbortSignal.timeout(500) }).catch(() => {});
        confirmed = message.ack();
      },
    });

  t.equal(await confirmed, true);
});

void t.test(
  'a long write succeeds on its first connection, and so do the calls that wait behind it',
  async (t) => {
    const { proxy, client } = await slowLink(t);
    const producer = client.producer({ bufferBytes: 1000 });

    await producer.send('orders', { value: 'first' });

    const [long, short] = await Promise.all([
      producer.send('orders', { value: SEVEN_SECONDS_OF_BYTES }),
      producer.send('orders', { value: 'waits for room' }),
      new Promise(setImmediate).then(() => client.admin.describeTopic('orders')),
    ]);

    t.same([long.offset, short.offset], [1, 2]);
    t.equal(proxy.connectionCount, 1);
  },
);

void t.test(
  'a write succeeds though one of its TLS records takes longer than a node may be silent',
  async (t) => {
    const { proxy, client } = await slowLink(t, { isSecure: true });

    proxy.bytesPerSecond = 2000;
    await client.producer({ timeoutMs: 25_000 }).send('orders', { value: Buffer.alloc(16_384) });
    t.equal(proxy.connectionCount, 1);
  },
);

void t.test('a long read succeeds on its first connection', async (t) => {
  const { proxy, client } = await slowLink(t, { values: [SEVEN_SECONDS_OF_BYTES] });
  const sizes = [];

  for await (const { value } of client.read('orders', {
    stopAtEnd: true,
    signal: AbortSignal.timeout(25_000),
  })) {
    sizes.push(value.length);
  }

  t.same(sizes, [SEVEN_SECONDS_OF_BYTES.length]);
  t.equal(proxy.connectionCount, 1);
});

void t.test('the time that a delivery spends on the link does not count against its deadline', async (t) => {
  const { client } = await slowLink(t, { values: [SEVEN_SECONDS_OF_BYTES] });
  const attempts = [];

  await client
    .subscribe('orders', 'billing', { create: { ackDeadlineMs: 4000, retry: [] }, stopAtEnd: true })
    .run({ eachMessage: ({ attempt }) => attempts.push(attempt), signal: AbortSignal.timeout(25_000) });

  t.same(attempts, [1]);
  t.has(await client.admin.describeSubscription('orders', 'billing'), { partitions: [{ deadLettered: 0 }] });
});

void t.test(
  'a link that falls silent under a write is given up, and the write ends on another',
  async (t) => {
    const { proxy, client } = await slowLink(t);
    const producer = client.producer({ timeoutMs: 25_000 });

    await producer.send('orders', { value: 'first' });
    proxy.freezeConnections();
    await t.rejects(client.admin.describeTopic('orders', { timeoutMs: 500 }), { reason: 'TIMED_OUT' });
    t.has(await producer.send('orders', { value: 'second' }), { offset: 1 });
    t.equal(proxy.connectionCount, 2);
  },
);
