// The admin calls, as a stock client sees them: paging, update masks and retries.

import { status } from '@grpc/grpc-js';
import { test } from 'tap';
import { brokerWith } from './stock-client.js';

function topicsNamed(...names) {
  return Object.fromEntries(names.map((name) => [name, {}]));
}

function namesOf({ topics }) {
  return topics.map(({ name }) => name);
}

async function pagesOf(client, request) {
  const page = await client.call('listTopics', request);
  const pageToken = page.nextPageToken;

  return [namesOf(page), ...(pageToken === '' ? [] : await pagesOf(client, { ...request, pageToken }))];
}

async function update(client, settings, paths) {
  const { topic } = await client.call('updateTopic', {
    name: 'orders',
    settings,
    updateMask: paths && { paths },
  });

  return topic.settings;
}

test('a new topic has every setting set, to its documented default', async (t) => {
  const { client } = await brokerWith(t);
  const { topic, created } = await client.call('createTopic', { name: 'shop/orders' });

  t.strictSame([topic.name, topic.application, created], ['shop.orders', 'default', true]);
  t.hasStrict(topic.settings, {
    partitions: 1,
    replicas: 1,
    retentionMs: 72n * 3_600_000n,
    retentionBytes: -1n,
    segmentBytes: 64n * 1024n * 1024n,
    maxMessageBytes: 1024n * 1024n,
    syncReplication: false,
    syncFlush: true,
    description: '',
  });
});

test('a list comes in name order, by prefix, in pages of which the last has no token', async (t) => {
  const { client } = await brokerWith(
    t,
    topicsNamed('shop.b', 'zoo', 'shop.a', 'Shop', 'shop.c', 'shopping'),
  );

  t.strictSame(await pagesOf(client, {}), [['Shop', 'shop.a', 'shop.b', 'shop.c', 'shopping', 'zoo']]);
  t.strictSame(await pagesOf(client, { prefix: 'shop', pageSize: 2 }), [
    ['shop.a', 'shop.b'],
    ['shop.c', 'shopping'],
  ]);
  t.strictSame(await pagesOf(client, { prefix: 'shop/', pageSize: 2 }), [['shop.a', 'shop.b'], ['shop.c']]);
  t.strictSame(await pagesOf(client, { prefix: 'none' }), [[]]);
});

test('paging skips and repeats nothing while topics come and go', async (t) => {
  const { client } = await brokerWith(t, topicsNamed('b', 'c', 'd', 'e'));
  const { nextPageToken: pageToken } = await client.call('listTopics', { pageSize: 2 });

  await client.call('deleteTopic', { name: 'b' });
  await client.call('deleteTopic', { name: 'c' });
  await client.call('createTopic', { name: 'a' });

  t.strictSame(await pagesOf(client, { pageSize: 2, pageToken }), [['d', 'e']]);
});

test('an update without a mask changes the fields that are set, also to false or empty', async (t) => {
  const { client } = await brokerWith(t, { orders: { retentionMs: 5000n, description: 'old' } });

  t.hasStrict(await update(client, { syncFlush: false, description: '' }), {
    retentionMs: 5000n,
    syncFlush: false,
    description: '',
  });
});

test('a mask limits an update to its fields, and resets those that are not set', async (t) => {
  const { client } = await brokerWith(t, { orders: { segmentBytes: 2048n, description: 'old' } });

  const settings = await update(client, { retentionMs: -1n, description: 'not masked' }, [
    'retention_ms',
    'segment_bytes',
  ]);

  t.hasStrict(settings, { retentionMs: -1n, segmentBytes: 64n * 1024n * 1024n, description: 'old' });
  t.strictSame((await client.call('getTopic', { name: 'orders' })).topic.settings, settings);
});

test('an update with a fault changes nothing', async (t) => {
  const { client } = await brokerWith(t, { orders: { partitions: 2 } });
  const before = await client.call('getTopic', { name: 'orders' });
  const cases = [
    {
      settings: {},
      paths: ['description', 'retention'],
      details: /"retention" is not a setting.*retention_ms/,
    },
    { settings: {}, paths: ['description', 'partitions'], details: /can only get more/ },
    { settings: { retentionMs: 999n }, paths: [], details: /at least 1s/ },
  ];

  for (const { settings, paths, details } of cases) {
    const request = { name: 'orders', settings: { description: 'new', ...settings }, updateMask: { paths } };

    t.match(await client.refusal('updateTopic', request), { reason: 'INVALID_SETTING', details });
  }

  t.strictSame(await client.call('getTopic', { name: 'orders' }), before);
});

test('a create that is retried with its request id succeeds again, where another is refused', async (t) => {
  const { client } = await brokerWith(t);
  const request = { name: 'orders', requestId: 'first' };

  const [original, racing] = await Promise.all([1, 2].map(() => client.call('createTopic', request)));

  t.equal(original.created, true);
  t.strictSame([racing, await client.call('createTopic', request)], [original, original]);
  t.match(await client.refusal('createTopic', { name: 'orders', requestId: 'second' }), {
    code: status.ALREADY_EXISTS,
    reason: 'TOPIC_EXISTS',
  });
});

test('if_not_exists returns an existing topic unchanged', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const request = { name: 'orders', ifNotExists: true, settings: { partitions: 3 } };

  t.hasStrict(await client.call('createTopic', request), {
    created: false,
    topic: { settings: { partitions: 1 } },
  });
});

test('a late retry of an update does not undo a newer one', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const request = { name: 'orders', settings: { description: 'older' }, requestId: 'first' };

  await client.call('updateTopic', request);
  await update(client, { description: 'newer' });
  await client.call('updateTopic', request);

  t.equal((await client.call('getTopic', { name: 'orders' })).topic.settings.description, 'newer');
});

test('a late retry of a delete spares a new topic of the same name', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const request = { name: 'orders', requestId: 'first' };

  await client.call('deleteTopic', request);
  await client.call('createTopic', { name: 'orders' });
  await client.publish('orders', ['kept']);
  await client.call('deleteTopic', request);

  t.strictSame(await client.storedValues('orders'), ['kept']);
});

test('a create with a fault names the cause, and makes no topic', async (t) => {
  const { client } = await brokerWith(t);
  const cases = [
    { fields: { name: 'bad name' }, reason: 'INVALID_NAME', details: /"bad name"/ },
    { fields: { settings: { partitions: 0 } }, reason: 'INVALID_SETTING', details: /from 1 to 1024/ },
    { fields: { settings: { replicas: 2 } }, reason: 'NOT_ENOUGH_NODES', details: /at most 1/ },
    { fields: { requestId: 'x'.repeat(65) }, reason: 'INVALID_ARGUMENT', details: /at most 64/ },
  ];

  for (const { fields, reason, details } of cases) {
    t.match(await client.refusal('createTopic', { name: 'orders', ...fields }), { reason, details }, reason);
  }

  t.strictSame(await pagesOf(client, {}), [[]]);
});
