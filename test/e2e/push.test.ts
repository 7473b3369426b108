// Push from a real broker to real receivers on loopback.

import { test } from 'tap';
import { connect } from '../../src/client/index.js';
import { startBroker } from '../../src/testing/index.js';
import { startReceiver, startRelay } from '../host/receivers.js';
import { deadLettersOf, verifies } from './push-checks.js';

async function startAlone(t, options = {}) {
  const broker = await startBroker(options);
  const client = await connect({ servers: [broker.address] });

  t.teardown(async () => {
    await client.close();
    await broker.close();
  });
  await client.admin.createTopic({ name: 'orders' });

  return { broker, admin: client.admin, producer: client.producer() };
}

test('a message is mailed through a real SMTP server', async (t) => {
  const relay = await startRelay(t);
  const { admin, producer } = await startAlone(t, { smtpUrl: relay.url });

  await admin.createSubscription({ topic: 'orders', name: 'ops', mail: 'ops@example.test', format: 'json' });
  t.has(await admin.testSubscription('orders', 'ops'), { delivered: true, status: 250 });
  await producer.sendBatch('orders', [{ value: 'écluse\r\n🚤', tags: ['urgent'] }]);
  await relay.until(() => relay.mails.length === 2);

  const { to, headers, content } = relay.mails[1];

  t.strictSame(to, ['ops@example.test']);
  t.has(headers, { 'towpath-topic': 'orders', 'towpath-attempt': '1' });
  t.has(JSON.parse(Buffer.from(content, 'base64').toString()), {
    Message: 'écluse\r\n🚤',
    MessageTag: 'urgent',
  });
});

test('a day of retries passes at once, signed in real time, and the old secret lapses on the way', async (t) => {
  const receiver = await startReceiver(t, (response) => response.writeHead(503).end());
  const { broker, admin, producer } = await startAlone(t);
  const old = await admin.createSubscription({
    topic: 'orders',
    name: 'hook',
    url: receiver.url,
    retry: 'decay',
  });
  const { secret } = await admin.rotateSubscriptionSecret('orders', 'hook', { overlapMs: 3_600_000 });

  await producer.sendBatch('orders', [{ value: 'never taken' }]);
  await broker.clock.advance('24h');

  const { requests } = receiver;

  t.strictSame(
    requests.map(({ headers }) => Number(headers['towpath-attempt'])),
    Array.from({ length: 177 }, (_, at) => at + 1),
  );
  t.ok(requests.every((request) => verifies(secret, request)));

  // Eleven attempts in the first 1,023 s, and five more at 512 s apart within the hour.
  t.equal(requests.filter((request) => verifies(old.secret, request)).length, 16);
  t.match(await deadLettersOf(admin, 'hook'), [{ attempts: 177, lastError: /503/ }]);
});
