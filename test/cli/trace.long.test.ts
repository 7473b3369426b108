// Logging, `towpath trace` and `towpath sub attempts` against a real broker.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';
import { brokerWith } from './broker.js';
import { failsWith } from './cli-process.js';

/** Answers with these statuses in turn, and then with the last for ever. */
async function endpoint(t, ...statuses) {
  const server = createServer((request, response) => {
    request.resume();
    response.writeHead(statuses.length > 1 ? statuses.shift() : statuses[0]).end();
  }).listen(0, '127.0.0.1');

  await once(server, 'listening');
  t.teardown(() => server.close().closeAllConnections());

  return `http://127.0.0.1:${server.address().port}/`;
}

test('a trace tells of a message that failed twice and succeeded at one endpoint, and died at another', async (t) => {
  const { client, towpath } = await brokerWith(t, { name: 'orders', partitions: 3, logging: true });
  const { admin } = client;

  await admin.createSubscription({
    topic: 'orders',
    name: 'flaky',
    url: await endpoint(t, 500, 503, 204),
    retry: [10, 10],
  });
  await admin.createSubscription({
    topic: 'orders',
    name: 'dead',
    url: await endpoint(t, 410),
    retry: [10, 10],
  });

  const { id } = await client.producer().send('orders', { key: 'o-17', value: 'paid' });

  await eventually(
    async () => (await admin.traceMessage('orders', { id })).messages[0].events.length >= 8,
    10_000,
  );

  const [text, json, attempts] = await Promise.all([
    towpath(`trace orders --id ${id}`),
    towpath('trace orders --key o-17 --json'),
    towpath('sub attempts orders flaky --failed'),
  ]);
  const { messages, ...coverage } = JSON.parse(json.stdout);
  const storyAt = (name) =>
    messages[0].events
      .filter(({ subscription }) => subscription === name)
      .map(({ attempt, outcome, status }) => `${attempt} ${outcome} ${status}`);

  t.comment(text.stdout);
  t.match(messages, [
    {
      id,
      key: 'o-17',
      events: [{ event: 'publish', principal: 'anonymous', clientAddress: /^127\.0\.0\.1:\d+$/ }],
    },
  ]);
  t.match(coverage, { logging: true, scanTruncated: false, droppedEvents: 0 });
  t.strictSame(storyAt('flaky'), ['1 failed 500', '2 failed 503', '3 delivered 204']);
  t.match(storyAt('dead'), ['1 failed 410', '2 failed 410', '3 failed 410', /^3 dead-lettered/]);
  t.equal(text.stderr, '');
  t.match(
    text.stdout,
    /published .*by anonymous from 127[^]*failed +flaky \(http\) +2 .*503[^]*delivered +flaky/,
  );
  t.match(text.stdout, /dead-lettered +dead \(http\) +3/);
  t.match(attempts.stdout, /^TIME .*\n.* 2 +failed .*503.*\n.* 1 +failed .*500.*\n$/);
});

test("users' text reaches no terminal as control characters", async (t) => {
  const { client, towpath } = await brokerWith(t, { name: 'orders', logging: true });
  const { id } = await client.producer().send('orders', { key: 'a\u001bb', value: '' });

  await client
    .subscribe('orders', 'billing', { create: { retry: [] }, stopAtEnd: true })
    .run({ eachMessage: () => Promise.reject(new Error('no\u001b\nfunds')) });

  const [trace, attempts] = await Promise.all([
    towpath(`trace orders --id ${id}`),
    towpath('sub attempts orders billing -n 1'),
  ]);

  t.match(trace.stdout, /Key +a b\n[^]*billing \(pull\) +1 +no funds\n/);
  t.match(attempts.stdout, /^TIME .*\n.* no funds\n$/);
});

test('logging is set by flags, and a trace says when it is off', async (t) => {
  const { client, towpath } = await brokerWith(t, { name: 'audit.orders' });

  await towpath('topic create orders --log-topic audit/orders');
  t.match((await towpath('topic describe orders')).stdout, /Logging +yes\nLog topic +audit\.orders\n/);

  await towpath('topic alter orders --no-logging --no-log-topic');
  t.match(await client.admin.describeTopic('orders'), { logging: false, logTopic: null });

  const { id } = await client.producer().send('orders', { value: '' });
  const [off, neither, both] = await Promise.all([
    towpath(`trace orders --id ${id}`),
    towpath('trace orders'),
    towpath('trace orders --id 1-0-0 --key k'),
  ]);

  t.match(off, {
    code: 0,
    stdout: /No events are recorded/,
    stderr: /Logging is off.*alter orders --logging/,
  });
  failsWith(t, neither, 2, /--id or --key/);
  failsWith(t, both, 2, /cannot be used with/);
});

test('a trace does not say that nothing is recorded when it has left events out', async (t) => {
  const { client, towpath } = await brokerWith(t, { name: 'orders', logging: true });
  const [{ id }] = await client.producer().sendBatch(
    'orders',
    Array.from({ length: 100 }, () => ({ key: 'k' })),
  );

  t.match(
    (await towpath(`trace orders --id ${id} --since 2999-01-01T00:00Z`)).stdout,
    /No events are recorded since 2999-01-01T00:00:00.000Z\./,
  );

  await Promise.all(
    Array.from({ length: 21 }, (_, number) =>
      client
        .subscribe('orders', `reader-${number}`, { create: {}, stopAtEnd: true })
        .run({ eachMessage: () => {} }),
    ),
  );
  await client.producer().send('orders', { key: 'k' });

  t.match(await towpath('trace orders --key k'), {
    stdout: /No events are shown, as the trace was cut short\.\n$/,
    stderr: /more events than one trace shows/,
  });
});

test('the advice to switch logging on names no topic outside the scope', async (t) => {
  const { towpath } = await brokerWith(t, { name: 'shop', logging: true }, { name: 'shop.orders' });

  await towpath('sub create shop audit --scope children');

  t.match(
    (await towpath('sub attempts shop audit')).stderr,
    /Logging is off for "shop.orders",.*alter TOPIC --logging/,
  );
});

test('attempts name the topics that are not logged, although others are', async (t) => {
  const subtopics = Array.from({ length: 12 }, (_, number) => ({
    name: `shop.n${10 + number}`,
    logging: false,
  }));
  const { towpath } = await brokerWith(t, { name: 'shop', logging: true }, ...subtopics);

  await towpath('sub create shop audit --scope tree');

  t.match(
    (await towpath('sub attempts shop audit --failed')).stderr,
    /Logging is off for "shop.n10", .*"shop.n19" and 2 more, so/,
  );
});
