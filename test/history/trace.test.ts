// Traces and log topics through the SDK, against a real broker.

import { pino } from 'pino';
import { test } from 'tap';
import { systemClock } from '../../src/base/system.js';
import { Tracer } from '../../src/broker/trace/tracer.js';
import { connect } from '../../src/client/index.js';
import { MetadataState } from '../../src/metadata/state.js';
import { startBroker } from '../../src/testing/index.js';
import { brokerWith } from '../cli/broker.js';
import { eventually } from '../e2e/process-cluster.js';

const offsetsOf = ({ messages }) => messages.map(({ offset }) => offset);
const run = (start, count) => Array.from({ length: count }, (_, step) => start + step);

test('a log topic must exist and lead nowhere back', async (t) => {
  const { admin } = (await brokerWith(t, { name: 'audit' }, { name: 'orders', logTopic: 'audit' })).client;

  await t.rejects(admin.createTopic({ name: 'other', logTopic: 'nowhere' }), /"nowhere" does not exist/);
  await t.rejects(admin.alterTopic({ name: 'orders', logTopic: 'orders' }), /go round for ever/);
  await t.rejects(admin.alterTopic({ name: 'audit', logTopic: 'orders' }), /go round for ever/);
  t.match(await admin.createTopic({ name: 'quiet', logTopic: 'audit', logging: false }), { logging: false });

  await admin.deleteTopic('audit');
  t.match(await admin.alterTopic({ name: 'orders', description: 'still' }), {
    logging: true,
    logTopic: 'audit',
  });
});

test('a log topic gets a record for each run of messages, and its loss fails no producer', async (t) => {
  const { client, storedValues } = await brokerWith(
    t,
    { name: 'audit' },
    { name: 'orders', logTopic: 'audit' },
  );
  const producer = client.producer();
  const [{ id }] = await producer.sendBatch(
    'orders',
    run(0, 50).map(() => ({ value: '' })),
  );

  await client.subscribe('orders', 'billing', { create: {}, stopAtEnd: true }).run({ eachMessage: () => {} });

  const events = await eventually(async () => {
    const found = (await storedValues('audit')).map((value) => JSON.parse(value));

    return found.reduce((total, { count }) => total + count, 0) === 100 && found;
  }, 10_000);

  t.match(events[0], {
    event: 'publish',
    topic: 'orders',
    partition: 0,
    offset: 0,
    count: 50,
    id,
    node: 1,
    principal: 'anonymous',
  });
  t.match(events[1], {
    event: 'delivery',
    subscription: 'billing',
    type: 'pull',
    attempt: 1,
    outcome: 'delivered',
  });
  t.strictSame(
    (await client.admin.listAttempts('orders', 'billing', { limit: 3 })).attempts.map(({ offset }) => offset),
    [49, 48, 47],
  );

  await client.admin.deleteTopic('audit');

  const later = await producer.send('orders', { value: '' });

  t.match(await client.admin.traceMessage('orders', { id: later.id }), {
    messages: [{ events: [{ event: 'publish' }] }],
  });
});

test('a long error is not cut in the middle of a character', async (t) => {
  const { client, storedValues } = await brokerWith(
    t,
    { name: 'audit' },
    { name: 'orders', logTopic: 'audit' },
  );
  const start = 'x'.repeat(255);

  await client.producer().send('orders', { value: '' });
  await client
    .subscribe('orders', 'billing', { create: { retry: [] }, stopAtEnd: true })
    .run({ eachMessage: () => Promise.reject(new Error(`${start}\u{1F4A5}`)) });

  const failure = await eventually(
    async () =>
      (await storedValues('audit'))
        .map((value) => JSON.parse(value))
        .find(({ outcome }) => outcome === 'failed'),
    10_000,
  );

  t.equal(failure.error, start);
});

test('a search by key finds the newest messages, or the first since a time, and says when there are more', async (t) => {
  const { client } = await brokerWith(t, { name: 'orders', logging: true }, { name: 'wide', partitions: 3 });
  const producer = client.producer();
  const trace = (options) => client.admin.traceMessage('orders', options);

  await producer.sendBatch(
    'orders',
    run(0, 5000).map((offset) => ({ key: offset % 2500 === 0 ? 'rare' : 'common' })),
  );

  const [rare, newest, oldest] = await Promise.all([
    trace({ key: 'rare' }),
    trace({ key: 'common' }),
    trace({ key: 'common', since: new Date(0) }),
  ]);

  t.strictSame([offsetsOf(rare), rare.scanTruncated], [[0, 2500], false]);
  t.strictSame([offsetsOf(newest), newest.scanTruncated], [run(4900, 100), true]);
  t.strictSame([offsetsOf(oldest), oldest.scanTruncated], [run(1, 100), true]);
  t.ok(newest.messages.every(({ events }) => events.length === 1));
  t.strictSame(offsetsOf(await trace({ key: 'rare', since: new Date(Date.now() + 60_000) })), []);

  await Promise.all(run(0, 3).map((partition) => producer.send('wide', { key: 'k' }, { partition })));
  t.equal((await client.admin.traceMessage('wide', { key: 'k' })).messages.length, 3, 'in any partition');

  t.strictSame(await trace({ id: '1-0-5000' }), { ...rare, messages: [] });
  await t.rejects(trace({ id: 'o-17' }), /not a message id/);
  await t.rejects(trace({ id: '2-0-0' }), /Trace it in "wide"/);
  await t.rejects(trace({}), /either an id or a key/);
});

test('events outlast a restart and their message', async (t) => {
  const dataDir = t.testdir();

  async function withBroker(work) {
    const broker = await startBroker({ dataDir });
    const client = await connect({ servers: [broker.address] });

    return work(client, broker).finally(() => client.close().then(() => broker.close()));
  }

  const { id } = await withBroker(async (client) => {
    await client.admin.createTopic({ name: 'orders', logging: true, retentionMs: 60_000 });

    return client.producer().send('orders', { key: 'k' });
  });

  await withBroker(async ({ admin }, { clock }) => {
    await clock.advance('1h');
    t.match(await admin.traceMessage('orders', { id }), {
      messages: [{ id, events: [{ event: 'publish' }] }],
    });

    await clock.advance('7d');
    t.strictSame((await admin.traceMessage('orders', { id })).messages, []);
  });
});

test('a trace says when the events of its message may have been removed', async (t) => {
  const broker = await startBroker();
  const client = await connect({ servers: [broker.address] });
  const { admin } = client;

  t.teardown(() => client.close().then(() => broker.close()));
  await admin.createTopic({ name: 'orders', logging: true, retentionMs: 30 * 86_400_000 });

  const old = await client.producer().send('orders', { key: 'old' });

  t.match(await admin.traceMessage('orders', { id: old.id }), { eventsRemoved: false });

  await broker.clock.advance('8d');

  const recent = await client.producer().send('orders', { key: 'recent' });
  const found = await admin.traceMessage('orders', { id: old.id });

  t.strictSame([found.messages[0].events, found.eventsRemoved], [[], true]);
  t.match(await admin.traceMessage('orders', { id: recent.id }), { eventsRemoved: false });
});

test('more searches by key than a node runs at once all get their answer', async (t) => {
  const { client } = await brokerWith(t, { name: 'orders', partitions: 3 });
  const keys = run(0, 20).map(String);

  await client.producer().sendBatch(
    'orders',
    keys.map((key) => ({ key })),
  );

  const traces = await Promise.all(keys.map((key) => client.admin.traceMessage('orders', { key })));

  t.strictSame(
    traces.map(({ messages }) => messages.map(({ key }) => String(key))),
    keys.map((key) => [key]),
  );
});

test('events that a failing or stuck store cannot take are counted, and none waits for it', async (t) => {
  const appends = [() => Promise.reject(new Error('No space left on device')), () => new Promise(() => {})];
  const store = { append: () => appends.shift()(), trim: async () => {} };
  const tracer = new Tracer(
    {
      clock: { ...systemClock, earliestMs: Date.now, latestMs: Date.now },
      logger: pino({ level: 'silent' }),
    },
    { nodeId: 1, state: new MetadataState(), store, isLowOnDisk: () => false },
  );
  const publish = () =>
    tracer.notePublish(
      { principal: { name: 'anonymous' } },
      65_536,
      { baseOffset: 0, appendTimeMs: 0, idPrefix: '' },
      1,
    );

  publish();
  await tracer.current();
  t.equal(tracer.droppedEvents, 1);

  run(0, 210_000).forEach(publish);
  t.equal(tracer.droppedEvents, 10_001);
});

test('a message that is compacted away keeps its events', async (t) => {
  const { client } = await brokerWith(t, { name: 'prices', cleanup: 'compact', logging: true });
  const producer = client.producer();
  const { id } = await producer.send('prices', { key: 'a', value: 'old' });

  await producer.send('prices', { key: 'a', value: 'new' });
  await client.admin.compactTopic('prices');

  t.match(await client.admin.traceMessage('prices', { id }), {
    absence: 'compacted',
    messages: [{ id, events: [{ event: 'publish' }] }],
  });
});
