// The Fetch call, as a stock client sees it.

import { status } from '@grpc/grpc-js';
import { test } from 'tap';
import { KIB, MIB } from '../../src/base/units.js';
import { brokerWith, countTo, deliveredBy, valuesOf } from './stock-client.js';

function offset(value) {
  return { at: { case: 'offset', value } };
}

async function fetched(client, fields, options) {
  const response = await client.call('fetch', { topic: 'orders', ...fields }, options);

  return {
    values: valuesOf(deliveredBy(response)),
    next: Number(response.nextOffset),
    end: Number(response.endOffset),
  };
}

test('max_records pages through a partition, within and across batches', async (t) => {
  const { client } = await brokerWith(t, { orders: { partitions: 2 } });
  const page = (from) => fetched(client, { partition: 1, from: offset(from), maxRecords: 2 });

  await client.publish('orders', ['elsewhere'], { partition: 0 });
  await client.publish('orders', ['a', 'b', 'c'], { partition: 1 });
  await client.publish('orders', ['d', 'e'], { partition: 1 });

  t.strictSame(await Promise.all([0n, 2n, 4n, 5n].map(page)), [
    { values: ['a', 'b'], next: 2, end: 5 },
    { values: ['c', 'd'], next: 4, end: 5 },
    { values: ['e'], next: 5, end: 5 },
    { values: [], next: 5, end: 5 },
  ]);
});

test('max_bytes is 1 MiB by default and 3 MiB at most, and always lets one record through', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const countWithin = async (maxBytes) => (await fetched(client, { maxBytes })).values.length;

  await client.publish(
    'orders',
    countTo(60).map(() => Buffer.alloc(100 * KIB)),
  );

  t.strictSame(await Promise.all([1, 250 * KIB, 0, 100 * MIB].map(countWithin)), [1, 2, 10, 30]);
});

test('a long poll waits for the next record', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const poll = fetched(client, { maxWaitMs: 60_000 });

  // This call was made after the poll, so the poll has found the partition empty too.
  t.strictSame(await fetched(client, {}), { values: [], next: 0, end: 0 });
  await client.publish('orders', ['awaited']);

  t.strictSame(await poll, { values: ['awaited'], next: 1, end: 1 });
});

test('a long poll does not wait when there are records', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });

  await client.publish('orders', ['a']);

  const { response } = client.start('fetch', { topic: 'orders', maxWaitMs: 60_000 });

  await fetched(client, {});
  await client.publish('orders', ['too late']);

  t.strictSame(valuesOf(deliveredBy(await response)), ['a']);
});

test('a long poll ends empty, with no error, when its wait or its deadline runs out', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const empty = { values: [], next: 0, end: 0 };

  t.strictSame(await fetched(client, { maxWaitMs: 20 }), empty);
  t.strictSame(await fetched(client, { maxWaitMs: 60_000 }, { deadline: Date.now() + 2000 }), empty);
});

test('a long poll fails when its topic is deleted', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const poll = client.refusal('fetch', { topic: 'orders', maxWaitMs: 60_000 });

  await fetched(client, {});
  await client.call('deleteTopic', { name: 'orders' });

  t.equal((await poll).reason, 'TOPIC_NOT_FOUND');
});

test('a place that does not exist is refused, with the offsets that do', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const refusal = (fields) => client.refusal('fetch', { topic: 'orders', ...fields });

  await client.publish('orders', ['a', 'b']);

  for (const beyond of [3n, 2n ** 64n - 1n]) {
    t.match(await refusal({ from: offset(beyond) }), {
      code: status.OUT_OF_RANGE,
      details: /past the end.*from 0 to 2/,
      error: { validRange: { startOffset: 0n, endOffset: 2n } },
    });
  }

  t.match(await refusal({ partition: 1 }), { code: status.NOT_FOUND, reason: 'PARTITION_NOT_FOUND' });
});

function publishTagged(client, tags) {
  return client.call('publish', {
    topic: 'orders',
    records: tags.map((tag) => ({ value: Buffer.from(tag), tags: [tag] })),
  });
}

test('with tags, max_records counts what is returned, and next_offset moves past the rest', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const page = (from) => fetched(client, { from: offset(from), tags: ['a', 'b', 'c'], maxRecords: 2 });

  await publishTagged(client, ['x', 'a', 'x']);
  await publishTagged(client, ['b', 'x', 'c', 'x']);

  t.strictSame(await Promise.all([0n, 4n, 6n].map(page)), [
    { values: ['a', 'b'], next: 4, end: 7 },
    { values: ['c'], next: 7, end: 7 },
    { values: [], next: 7, end: 7 },
  ]);

  const whole = await client.call('fetch', { topic: 'orders' });
  const none = await client.call('fetch', { topic: 'orders', tags: ['none'] });

  t.strictSame([whole.previousTerm, none.previousTerm], [whole.batches[1].term, whole.batches[1].term]);
  t.equal((await client.refusal('fetch', { topic: 'orders', tags: [''] })).reason, 'INVALID_ARGUMENT');
});

test('a long poll with tags waits on past the records that it leaves out', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });

  await publishTagged(client, ['x']);

  const poll = fetched(client, { tags: ['a'], maxWaitMs: 60_000 });

  t.strictSame(await fetched(client, { tags: ['a'], maxWaitMs: 20 }), { values: [], next: 1, end: 1 });
  await publishTagged(client, ['x']);
  await publishTagged(client, ['a']);

  t.strictSame(await poll, { values: ['a'], next: 3, end: 3 });
});

test('a response has at most 50,000 records, however small', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });

  for (let count = 0; count < 6; count += 1) {
    await client.publish('orders', Array(10_000).fill(''));
  }

  t.match(await fetched(client, {}), { next: 50_000, end: 60_000 });
  t.match(await fetched(client, { maxRecords: 50_001 }), { next: 50_000 });
});
