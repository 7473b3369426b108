// The Publish call, as a stock client sees it.

import { create, equals } from '@bufbuild/protobuf';
import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import { Holders } from '../../src/gen/towpath/v1/broker_pb.js';
import { Outcome } from '../../src/gen/towpath/v1/error_pb.js';
import { RecordSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { partitionForKey } from '../../src/record/partitioner.js';
import { brokerWith, countTo, deliveredBy, recordsOf, valuesOf } from './stock-client.js';

function keyed(keys) {
  return keys.map((key, place) => ({ key: Buffer.from(key), value: Buffer.from(String(place)) }));
}

test('each result, in the order of the request, says where a reader finds its record', async (t) => {
  const { client } = await brokerWith(t, { orders: { partitions: 4 } });
  const records = keyed(countTo(40).map((number) => `key-${number % 13}`));

  const { results } = await client.call('publish', { topic: 'orders', records });
  const stored = await client.stored('orders');
  const values = valuesOf(stored);

  t.strictSame(
    results.map(({ partition, result: { value } }) => [
      partition,
      Number(value.offset),
      value.id,
      value.appendTimeMs,
    ]),
    countTo(40)
      .map((place) => stored[values.indexOf(String(place))])
      .map(({ partition, offset, id, appendTimeMs }) => [partition, offset, id, appendTimeMs]),
  );
  t.equal(new Set(stored.map(({ id }) => id)).size, 40, 'ids are unique across partitions');
});

test('a repeat with the same request id gets the first results, and appends nothing', async (t) => {
  const { client } = await brokerWith(t, { orders: { partitions: 8 } });
  const records = [...keyed(['a', 'b', 'c']), { value: Buffer.from('keyless') }];
  const publish = async (requestId, sent = records) =>
    (await client.call('publish', { topic: 'orders', records: sent, requestId })).results.map(
      ({ result }) => result.value.id,
    );
  const first = await publish('one');

  t.strictSame([await publish('one'), await publish('one')], [first, first]);
  t.equal((await client.stored('orders')).length, 4);

  await publish('two');
  await publish('one', keyed(['a']));
  t.equal((await client.stored('orders')).length, 9, 'another id, or other records, are no repeat');
});

test('offset 0 is present in a result, not left as a default', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const { results } = await client.publish('orders', ['first']);

  t.equal(results[0].result.value.offset, 0n);
});

test('a record comes back field for field, and absent differs from empty', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });
  const header = (name, value) => ({ name, value: Buffer.from(value) });
  const records = [
    {},
    { key: Buffer.alloc(0) },
    { value: Buffer.alloc(0) },
    {
      key: Buffer.from([0, 255]),
      value: Buffer.from('päid'),
      headers: [header('via', 'b'), header('empty', ''), header('via', 'a')],
      tags: ['eu', 'priority'],
      timestampMs: -1n,
    },
  ];

  await client.call('publish', { topic: 'orders', records });

  const stored = await client.stored('orders');

  t.strictSame(
    stored.map(({ record }, place) => equals(RecordSchema, record, create(RecordSchema, records[place]))),
    [true, true, true, true],
  );
});

test('keys go to the partitions that the SDK would pick, an empty key too', async (t) => {
  const { client } = await brokerWith(t, { orders: { partitions: 5 } });
  const records = keyed(['', ...countTo(50).map((number) => `key-${number}`)]);

  const { results } = await client.call('publish', { topic: 'orders', records });
  const partitions = results.map(({ partition }) => partition);

  t.strictSame(
    partitions,
    records.map(({ key }) => partitionForKey(key, 5)),
  );
  t.equal(new Set(partitions).size, 5);
});

test("one call's keyless records share a partition, and calls spread out", async (t) => {
  const { client } = await brokerWith(t, { orders: { partitions: 4 } });

  const responses = await Promise.all(countTo(30).map(() => client.publish('orders', ['a', 'b', 'c'])));
  const used = responses.map(({ results }) => [...new Set(results.map(({ partition }) => partition))]);

  t.equal(used.flat().length, 30);
  t.ok(new Set(used.flat()).size > 1);
});

test('an explicit partition overrides the keys, also when it is 0', async (t) => {
  const { client } = await brokerWith(t, { orders: { partitions: 3 } });
  const records = keyed(countTo(10).map(String));

  await client.call('publish', { topic: 'orders', records, partition: 0 });
  await client.call('publish', { topic: 'orders', records: records.slice(0, 7), partition: 2 });

  const { partitions } = await client.call('getTopic', { name: 'orders' });

  t.strictSame(
    partitions.map(({ endOffset }) => endOffset),
    [10n, 0n, 7n],
  );
});

test('a result says which level of durability was reached', async (t) => {
  const { client } = await brokerWith(t, {
    plain: {},
    everywhere: { syncReplication: true },
    unflushed: { syncFlush: false },
  });

  async function reached(topic, acks) {
    const { results } = await client.publish(topic, ['x'], { acks });
    const { holders, flushed } = results[0].result.value.durability;

    return [Holders[holders], flushed];
  }

  t.strictSame(await reached('plain', undefined), ['MAJORITY', true]);
  t.strictSame(await reached('plain', -1), ['MAJORITY', true]);
  t.strictSame(await reached('plain', 1), ['LEADER', true]);
  t.strictSame(await reached('everywhere', -1), ['ALL', true]);
  t.strictSame(await reached('everywhere', 1), ['LEADER', true]);
  t.strictSame(await reached('unflushed', -1), ['MAJORITY', false]);
});

test('acks 0 gives no results, and the records still arrive', async (t) => {
  const { client } = await brokerWith(t, { orders: {} });

  const { results } = await client.publish('orders', ['a', 'b'], { acks: 0 });
  const fetched = await client.call('fetch', { topic: 'orders', maxWaitMs: 60_000 });

  t.strictSame(results, []);
  t.strictSame(valuesOf(deliveredBy(fetched)), ['a', 'b']);
});

test('a record of the largest size is taken, past the 4 MiB that gRPC allows by default', async (t) => {
  const { client } = await brokerWith(t, { large: { maxMessageBytes: BigInt(8 * MIB) } });
  const { results } = await client.publish('large', [Buffer.alloc(8 * MIB)]);

  t.equal(results[0].result.case, 'published');
});

test('a request with a fault is refused whole, with the cause, and stores nothing', async (t) => {
  const { client } = await brokerWith(t, { orders: { partitions: 3, maxMessageBytes: 1024n } });
  const records = keyed(countTo(10).map(String));
  const oversized = [...records, { key: Buffer.from('k'), value: Buffer.alloc(1024) }];
  const tooMany = recordsOf(countTo(10_001).map(String));
  const cases = [
    { fields: { records: oversized }, reason: 'RECORD_TOO_LARGE', details: /1025 bytes.*max-message-bytes/ },
    { fields: { records: tooMany }, reason: 'BATCH_TOO_LARGE', details: /at most 10000/ },
    { fields: { records: [] }, reason: 'INVALID_ARGUMENT', details: /no records/ },
    { fields: { acks: 2 }, reason: 'INVALID_ARGUMENT', details: /Use 0, 1 or -1/ },
    { fields: { partition: 3 }, reason: 'PARTITION_NOT_FOUND', details: /no partition 3/ },
    { fields: { topic: 'missing' }, reason: 'TOPIC_NOT_FOUND', details: /"missing"/ },
    { fields: { topic: 'missing', acks: 0 }, reason: 'TOPIC_NOT_FOUND', details: /"missing"/ },
  ];

  for (const { fields, reason, details } of cases) {
    const failure = await client.refusal('publish', { topic: 'orders', records, ...fields });

    t.match(failure, { reason, details, error: { outcome: Outcome.NOT_WRITTEN } }, reason);
  }

  t.strictSame(await client.stored('orders'), []);
});
