// The Read stream, as a stock client sees it.

import { status } from '@grpc/grpc-js';
import { test } from 'tap';
import { KIB, MIB } from '../../src/base/units.js';
import { Edge, Scope } from '../../src/gen/towpath/v1/broker_pb.js';
import { brokerWith, countTo, deliveredBy, failureOf, recordsOf, valuesOf } from './stock-client.js';

const BACKLOG_RECORDS = 128;
const BACKLOG_RECORD_BYTES = 256 * KIB;

function at(kind, value) {
  return { at: { case: kind, value } };
}

function openedBy({ opened }) {
  return opened.map(({ partition, startOffset, endOffset }) => [
    partition,
    Number(startOffset),
    Number(endOffset),
  ]);
}

/** Publishes until the broker's clock has moved past the given time, and returns that record. */
async function publishAfter(client, timeMs) {
  const { results } = await client.publish('orders', ['tick']);
  const published = results[0].result.value;

  return published.appendTimeMs > timeMs ? published : publishAfter(client, timeMs);
}

/** A reader that takes its first response and no more, while another reads the whole of 32 MiB twice. */
async function stalledReader(t) {
  const { client } = await brokerWith(t, { orders: { syncFlush: false } });
  const values = countTo(8).map(() => Buffer.alloc(BACKLOG_RECORD_BYTES));

  for (let count = 0; count < BACKLOG_RECORDS; count += values.length) {
    await client.publish('orders', values);
  }

  const stalled = client.read({ topic: 'orders', stopAtEnd: true });

  await stalled.next();

  const counts = [(await client.stored('orders')).length, (await client.stored('orders')).length];

  t.strictSame(counts, [BACKLOG_RECORDS, BACKLOG_RECORDS], 'other readers on the connection go on');

  return { client, stalled };
}

test('a read begins at the start, the end or an offset, which may be inside a batch', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const from = (position) => client.storedValues('orders', { from: position });

  await client.publish('orders', ['a', 'b', 'c']);
  await client.publish('orders', ['d']);

  t.strictSame(await from(undefined), ['a', 'b', 'c', 'd']);
  t.strictSame(await from(at('edge', Edge.START)), ['a', 'b', 'c', 'd']);
  t.strictSame(await from(at('edge', Edge.END)), []);
  t.strictSame(await from(at('offset', 1n)), ['b', 'c', 'd']);
  t.strictSame(await from(at('offset', 4n)), []);
  t.strictSame(await from(at('offsetOrStart', 3n)), ['d']);
});

test('a read from a time begins at the first record appended at or after it', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const first = await publishAfter(client, 0n);
  const middle = await publishAfter(client, first.appendTimeMs);
  const last = await publishAfter(client, middle.appendTimeMs);
  const firstIdFrom = async (timeMs) =>
    (await client.stored('orders', { from: at('timeMs', timeMs) }))[0]?.id;

  t.equal(await firstIdFrom(0n), first.id);
  t.equal(await firstIdFrom(middle.appendTimeMs), middle.id);
  t.equal(await firstIdFrom(middle.appendTimeMs + 1n), last.id);
  t.equal(await firstIdFrom(last.appendTimeMs + 1n), undefined);
});

test('a read from the end says where it opened, and then follows', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });

  await client.publish('orders', ['old']);

  const reading = client.read({ topic: 'orders', from: at('edge', Edge.END) });

  t.strictSame(openedBy(await reading.next()), [[0, 1, 1]]);

  for (const value of ['new', 'newer']) {
    await client.publish('orders', [value]);
    t.strictSame(valuesOf(deliveredBy(await reading.next())), [value]);
  }
});

test('a read that stops at the end of an empty topic ends well', async (t) => {
  const { client } = await brokerWith(t, { orders: { partitions: 2 } });
  const reading = client.read({ topic: 'orders', stopAtEnd: true });

  t.strictSame((await reading.rest()).flatMap(openedBy), [
    [0, 0, 0],
    [1, 0, 0],
  ]);
  t.equal((await reading.status).code, status.OK);
});

test('cursors give chosen partitions their own start and end', async (t) => {
  const { client } = await brokerWith(t, { orders: { partitions: 3 } });

  for (const partition of countTo(3)) {
    await client.publish('orders', [`${partition}a`, `${partition}b`, `${partition}c`], { partition });
  }

  const values = await client.storedValues('orders', {
    partitions: [0, 2],
    from: at('offset', 2n),
    cursors: [{ partition: 2, from: at('offset', 1n), endOffset: 2n }],
  });

  t.strictSame(values.sort(), ['0c', '2b']);
});

test('a read of all partitions takes in one that is added later', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const reading = client.read({ topic: 'orders', from: at('edge', Edge.END) });

  await reading.next();
  await client.call('updateTopic', { name: 'orders', settings: { partitions: 2 } });
  await client.publish('orders', ['added'], { partition: 1 });

  t.match((await reading.next()).opened, [{ partition: 1, startOffset: 0n }]);
  t.strictSame(valuesOf(deliveredBy(await reading.next())), ['added']);
});

test('a read that cannot begin fails with the reason', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const failure = async (request) => failureOf(await client.read({ topic: 'orders', ...request }).status);

  await client.publish('orders', ['a', 'b']);

  t.match(await failure({ topic: 'missing' }), { code: status.NOT_FOUND, reason: 'TOPIC_NOT_FOUND' });
  t.match(await failure({ partitions: [1] }), { code: status.NOT_FOUND, reason: 'PARTITION_NOT_FOUND' });
  t.match(await failure({ from: at('offset', 3n) }), {
    code: status.OUT_OF_RANGE,
    reason: 'OFFSET_OUT_OF_RANGE',
    error: { validRange: { partition: 0, startOffset: 0n, endOffset: 2n } },
  });
});

test('a read that follows a topic fails when the topic is deleted', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const readings = [client.read({ topic: 'orders' }), client.read({ topic: 'orders', partitions: [0] })];

  await Promise.all(readings.map((reading) => reading.next()));
  await client.call('deleteTopic', { name: 'orders' });

  for (const reading of readings) {
    t.equal(failureOf(await reading.status).reason, 'TOPIC_NOT_FOUND');
  }
});

test('a batch of nearly 9 MiB comes in responses that a stock client takes', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const producing = client.produce();

  // With its framing, each record takes 256 bytes.
  const values = countTo((9 * MIB) / 256 - 1).map((number) => String(number).padEnd(250));

  producing.stream.end({ batches: [{ topic: 'orders', batch: { records: recordsOf(values) } }] });
  t.equal((await producing.next()).results[0].result.case, 'appended');

  // The client has gRPC's default limit, so a response over 4 MiB would fail the read.
  const stored = await client.stored('orders');

  t.equal(stored.length, values.length);
  t.ok(valuesOf(stored).every((value, place) => value === values[place] && stored[place].offset === place));
});

test('the broker does not read ahead of a stalled reader', async (t) => {
  const { client, stalled } = await stalledReader(t);

  // From here on, the reader can get only what had left the log before.
  await client.call('deleteTopic', { name: 'orders' });

  const bufferedBytes = deliveredBy(...(await stalled.rest())).length * BACKLOG_RECORD_BYTES;

  t.ok(bufferedBytes <= 12 * MIB, `${bufferedBytes} bytes were on their way`);
  t.equal(failureOf(await stalled.status).reason, 'TOPIC_NOT_FOUND');
});

test('a stalled reader resumes with no loss, and stops at the end as of its start', async (t) => {
  const { client, stalled } = await stalledReader(t);

  await client.publish('orders', ['later']);

  t.strictSame(
    deliveredBy(...(await stalled.rest())).map(({ offset }) => offset),
    countTo(BACKLOG_RECORDS),
  );
  t.equal((await stalled.status).code, status.OK);
});

test('a read of a tree opens all its topics at once, and tells of those that come and go', async (t) => {
  const { client } = await brokerWith(t, { 'shop.a': { partitions: 2 }, 'shop.b': {} });
  const reading = client.read({ topic: 'shop', scope: Scope.TREE });
  const { opened } = await reading.next();

  t.strictSame(
    opened.map(({ topic, partition }) => `${topic} ${partition}`),
    ['shop.a 0', 'shop.a 1', 'shop.b 0'],
  );

  await client.call('deleteTopic', { name: 'shop.b' });
  t.hasStrict(await reading.next(), { deletedTopicIds: [opened[2].topicId], deletionCount: 1 });

  await client.call('createTopic', { name: 'shop.b' });
  await client.publish('shop.b', ['again']);
  t.hasStrict((await reading.next()).opened, [{ topic: 'shop.b', topicId: opened[2].topicId + 1 }]);
  t.strictSame(valuesOf(deliveredBy(await reading.next())), ['again']);
});

test('a resumed read that stops at the end covers only its cursors', async (t) => {
  const { client } = await brokerWith(t, { 'shop.a': {}, 'shop.b': {}, other: {} });
  const resumed = (cursors) => client.storedValues('shop', { scope: Scope.TREE, resume: true, cursors });
  const [, { topicId }] = (await client.read({ topic: 'shop', scope: Scope.TREE }).next()).opened;

  await client.publish('shop.a', ['a']);
  await client.publish('shop.b', ['b', 'c', 'd']);

  t.strictSame(await resumed([{ topicId, from: at('offset', 1n), endOffset: 2n }]), ['c']);
  t.strictSame(await resumed([]), []);

  for (const stranger of [0, topicId + 1, 999]) {
    await t.rejects(resumed([{ topicId: stranger }]), /not in the read's scope/);
  }
});

test('a filtered read names its offsets, says how far it has passed, and ends', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const records = ['red', 'blue', 'red', 'blue'].map((tag) => ({ tags: [tag] }));

  await client.call('publish', { topic: 'orders', records });

  const reading = client.read({ topic: 'orders', tags: ['red'], stopAtEnd: true });
  const [{ opened }, { batches, passed }] = await reading.rest();

  t.strictSame(batches[0].offsets, [0n, 2n]);
  t.hasStrict(passed, [{ topicId: opened[0].topicId, nextOffset: 4n, previousTerm: batches[0].term }]);
  t.equal((await reading.status).code, status.OK);
});

test('tags beyond the limits and an unknown scope are refused', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const most = countTo(32).map((number) => String(number).padEnd(255));

  t.strictSame(await client.stored('orders', { tags: most }), []);

  for (const fields of [
    { tags: [...most, 'a'] },
    { tags: ['é'.repeat(128)] },
    { tags: [''] },
    { scope: 9 },
  ]) {
    t.equal(failureOf(await client.read({ topic: 'orders', ...fields }).status).reason, 'INVALID_ARGUMENT');
  }
});
