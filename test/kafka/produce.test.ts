// What Kafka's producers write, and what becomes of it.

import { gzipSync } from 'node:zlib';
import { test } from 'tap';
import { KIB, MIB } from '../../src/base/units.js';
import { NULL_HEADER_VALUE } from '../../src/client/index.js';
import { MAX_PRODUCERS } from '../../src/partition/producer-table.js';
import { COMPRESSIONS } from '../../src/record/compression.js';
import { groupOn } from '../broker/stories.js';
import { SimCluster, watch } from '../sim/sim-cluster.js';
import { batchesIn, batchOf, recordsIn, sealed, varint } from './batches.js';
import { CONNECTION_LOST, encodeRequest } from './connection.js';
import { atLeader, Kafka, withOrders } from './stories.js';

const RECORDS = [
  { key: null, value: null, headers: [], timestamp: -1 },
  { key: '', value: '', headers: [['', '']], timestamp: 0 },
  {
    key: 'é',
    value: 'paid',
    headers: [
      ['a', null],
      ['a', 'b'],
      ['towpath-tag', 'red'],
    ],
    timestamp: 1_600_000_000_000,
  },
];

async function messagesOf(client) {
  const messages = [];

  for await (const message of client.read('orders', { stopAtEnd: true })) {
    messages.push(message);
  }

  return messages;
}

function storedBytesOn(cluster, id) {
  return groupOn(cluster, id).log.segments[0].summary.size;
}

for (const compression of COMPRESSIONS) {
  test(`a Kafka batch with compression ${compression} is served as it came, and the SDK reads it whole`, (t) =>
    SimCluster.run({}, async (cluster, client) => {
      const kafka = await withOrders(cluster, client);
      const sent = batchOf(RECORDS, { compression });

      await client.producer().send('orders', { value: 'first' });
      t.match(await kafka.produce(sent), { error: 'NONE', baseOffset: 1 });

      const [{ batch, records }] = batchesIn((await kafka.fetch(2)).records);
      const [, absent, empty, full] = await messagesOf(client);

      t.same(batch.subarray(16), sent.subarray(16));
      t.strictSame(
        records,
        RECORDS.map((record, place) => ({ offset: place + 1, ...record })),
      );
      t.strictSame([absent.key, absent.value, absent.timestamp], [undefined, undefined, undefined]);
      t.strictSame(
        [empty.key, empty.value, empty.timestamp],
        [Buffer.alloc(0), Buffer.alloc(0), new Date(0)],
      );
      t.not(empty.headers[0][1], NULL_HEADER_VALUE);
      t.equal(full.headers[0][1], NULL_HEADER_VALUE);
      t.strictSame([String(full.key), full.headers.join(), full.tags], ['é', 'a,,a,b', ['red']]);

      await client.producer().send('orders', full);
      t.strictSame(recordsIn((await kafka.fetch(4)).records), [{ offset: 4, ...RECORDS[2] }]);
    }));

  test(`the SDK's compression ${compression} is kept on every replica, also through a node that does not lead`, (t) =>
    SimCluster.run({}, async (cluster, client) => {
      const kafka = await withOrders(cluster, client);
      const follower = await cluster.connect([cluster.others(kafka.nodeId)[0]], { onlyThese: true });
      const values = Array.from({ length: 20 }, (_, place) => String(place).padEnd(KIB, 'x'));

      await follower.producer({ compression }).sendBatch(
        'orders',
        values.map((value) => ({ value })),
      );
      t.same((await kafka.fetch()).values, values);
      t.same(await cluster.valuesOn(cluster.others(kafka.nodeId)[1], 'orders', { from: 7 }), values.slice(7));
      t.same(
        cluster.ids.map((id) => storedBytesOn(cluster, id) < 5 * KIB),
        Array(3).fill(compression !== 'none'),
      );
    }));
}

test('a record without a timestamp has its append time for a Kafka consumer', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);

    await client.producer().send('orders', { value: 'paid', headers: { absent: null } });

    const [{ appendTime }] = await messagesOf(client);

    t.strictSame(recordsIn((await kafka.fetch()).records), [
      { offset: 0, timestamp: appendTime.getTime(), key: null, value: 'paid', headers: [['absent', null]] },
    ]);
  }));

test('below feature level 2, Kafka is refused by name and the SDK sends plain batches', (t) =>
  SimCluster.run({ supportedLevel: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);

    await t.rejects(kafka.produce(['paid']), CONNECTION_LOST);
    t.match(kafka.warnings, [/needs feature level 2.*node 1 runs an older release/]);
    await client.producer({ compression: 'gzip' }).send('orders', { value: 'x'.repeat(10 * KIB) });
    t.ok(storedBytesOn(cluster, kafka.nodeId) > 10 * KIB);
  }));

test('a retried batch gets its first offsets, also from the next leader', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const { producerId } = await kafka.call('InitProducerId');
    const send = (to, sequence, epoch = 0) =>
      to.produce([`${sequence}a`, `${sequence}b`], { producerId, epoch, sequence });

    await Promise.all([0, 2, 4].map((sequence) => send(kafka, sequence)));
    cluster.kill(kafka.nodeId);

    const next = await atLeader(cluster, client);

    t.match(await send(next, 2), { error: 'NONE', baseOffset: 2 });
    t.match(await send(next, 8), { error: 'OUT_OF_ORDER_SEQUENCE_NUMBER' });
    t.match(await send(next, 6), { error: 'NONE', baseOffset: 6 });
    t.match(await send(next, 2, 1), { error: 'OUT_OF_ORDER_SEQUENCE_NUMBER' }, 'a new epoch begins at 0');
    t.match(await send(next, 0, 1), { error: 'NONE', baseOffset: 8 });
    t.match(await send(next, 8), { error: 'INVALID_PRODUCER_EPOCH' });
    t.equal((await next.fetch()).values.length, 10);
  }));

test('sequences go on from 0 after 2^31', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const send = (sequence) => kafka.produce(['a', 'b', 'c'], { producerId: 7, epoch: 0, sequence });

    t.match(await send(2 ** 31 - 2), { error: 'NONE', baseOffset: 0 });
    t.match(await send(1), { error: 'NONE', baseOffset: 3 });
    t.match(await send(2 ** 31 - 2), { error: 'NONE', baseOffset: 0 });
  }));

test('a producer that has been forgotten goes on', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const send = (producerId, sequence) => kafka.produce(['a'], { producerId, epoch: 0, sequence });

    await Promise.all(Array.from({ length: MAX_PRODUCERS + 1 }, (_, place) => send(place + 1, 0)));
    t.match(await Promise.all([send(1, 1), send(1, 2)]), [{ error: 'NONE' }, { error: 'NONE' }]);
  }));

test("a producer's second batch does not overtake a first that was refused", (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client, { maxMessageBytes: KIB });
    const send = (value, sequence) => kafka.produce([value], { producerId: 7, epoch: 0, sequence });

    t.equal((await send('x'.repeat(2 * KIB), 0)).error, 'MESSAGE_TOO_LARGE');
    t.equal((await send('second', 1)).error, 'OUT_OF_ORDER_SEQUENCE_NUMBER');
    t.match([await send('first', 0), await send('second', 1)], [{ baseOffset: 0 }, { baseOffset: 1 }]);
  }));

test('answers leave in the order of their requests, though a later write ends first', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);

    await client.admin.createTopic({ name: 'quick', syncFlush: false });
    await client.producer().send('quick', { value: 'first' });
    cluster.machine(1).disk.holdSyncs();

    const sending = [kafka.produce(['slow']), kafka.produce(['quick'], { topic: 'quick' })];
    const answers = sending.map((promise) => watch(promise));

    await cluster.sleep(200);
    t.same(await cluster.valuesOn(1, 'quick'), ['first', 'quick']);
    t.same(
      answers.map(({ isSettled }) => isSettled),
      [false, false],
    );
    cluster.machine(1).disk.releaseSyncs();
    t.match(await Promise.all(sending), [{ baseOffset: 0 }, { baseOffset: 1 }]);
  }));

test('a small batch does not overtake a compressed one that is being inflated', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);

    t.match(await Promise.all([kafka.produce(['a'], { compression: 'gzip' }), kafka.produce(['b'])]), [
      { baseOffset: 0 },
      { baseOffset: 1 },
    ]);
  }));

test('at acks=0 nothing is answered, and a failure closes the connection', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const follower = new Kafka(cluster, cluster.others(kafka.nodeId)[0]);
    const topics = [{ name: 'orders', partitions: [{ index: 0, records: batchOf(['paid']) }] }];

    [kafka, follower].forEach((each) => each.post(encodeRequest('Produce', { acks: 0, topics }, 9)));
    t.same((await kafka.fetch(0, { maxWaitMs: 5000 })).values, ['paid']);
    t.ok(follower.isClosed);
    t.match(follower.warnings, [/acks=0 has failed with error 6/]);
  }));

test('each partition of a request has its own outcome', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const kafka = await withOrders(cluster, client, { partitions: 3, syncReplication: true });
    const partitions = [0, 1, 3, -1].map((index) => ({ index, records: batchOf(['paid']) }));
    const topics = ['orders', 'absent', '__groups', 'a/b'].map((name) => ({ name, partitions }));
    const answer = await kafka.call('Produce', { acks: -1, topics });

    t.same(
      answer.topics.map((topic) => topic.partitions.map(({ errorCode }) => errorCode)),
      [
        [0, 6, 3, 3],
        [3, 3, 3, 3],
        [17, 17, 17, 17],
        [17, 17, 17, 17],
      ],
    );
    t.equal((await kafka.produce(['paid'], { acks: 2 })).error, 'INVALID_REQUIRED_ACKS');

    cluster.kill(cluster.others(kafka.nodeId)[0]);
    await cluster.sleep(3000);
    t.equal((await kafka.produce(['paid'])).error, 'NOT_ENOUGH_REPLICAS');
    t.equal((await kafka.produce(['paid'], { acks: 1 })).error, 'NONE');
  }));

test('a bad batch gets its error and one line in the log, and nothing of it is stored', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const changed = (change, records = ['a', 'b']) => {
      const batch = batchOf(records);

      change(batch);

      return batch;
    };
    const lying = (change) => sealed(changed(change));
    const bomb = gzipSync(Buffer.alloc(17 * MIB));
    const cases = [
      [changed((batch) => (batch[70] ^= 1)), 'CORRUPT_MESSAGE', /CRC/],
      [batchOf(['a']).subarray(0, 40), 'CORRUPT_MESSAGE', /length/],
      [Buffer.concat([batchOf(['a']), batchOf(['b'])]), 'CORRUPT_MESSAGE', /not one batch/],
      [lying((batch) => batch.writeInt32BE(2 ** 31 - 1, 57)), 'INVALID_RECORD', /count/],
      [
        lying((batch) => [batch.writeInt32BE(3, 57), batch.writeInt32BE(2, 23)]),
        'INVALID_RECORD',
        /3 records/,
      ],
      [lying((batch) => (batch[61] = 0x7e)), 'INVALID_RECORD', /length of 63/],
      [lying((batch) => (batch[64] = 2)), 'INVALID_RECORD', /offset delta/],
      [lying((batch) => (batch[22] = 5)), 'INVALID_RECORD', /no compression 5/],
      [batchOf(['a'], { attributes: 32 }), 'INVALID_RECORD', /control/],
      [batchOf([{ headers: [[Buffer.from([0xff]), 'a']] }]), 'INVALID_RECORD', /UTF-8/],
      [batchOf([{ timestamp: 2 ** 53 }]), 'INVALID_RECORD', /timestamp/],
      [
        batchOf(['a'], { content: Buffer.concat([varint(-5), Buffer.alloc(9)]) }),
        'INVALID_RECORD',
        /length of -5/,
      ],
      [batchOf(['a'], { compression: 'lz4', content: bomb }), 'INVALID_RECORD', /not valid lz4/],
      [
        batchOf(['a'], { compression: 'gzip', content: bomb }),
        'MESSAGE_TOO_LARGE',
        /inflates to more than 16MiB/,
      ],
      [
        batchOf(['x'.repeat(2 * MIB)], { compression: 'zstd' }),
        'MESSAGE_TOO_LARGE',
        /over the topic's limit/,
      ],
    ];

    for (const [batch, error, cause] of cases) {
      t.match(await kafka.produce(batch), { error, errorMessage: cause });
      t.match(kafka.warnings.splice(0).join('|'), cause);
    }

    t.equal((await kafka.produce(['old'], { version: 2 })).error, 'UNSUPPORTED_FOR_MESSAGE_FORMAT');
    t.match(await kafka.produce(['good']), { error: 'NONE', baseOffset: 0 });
  }));

test('masking applies inside a compressed batch, whichever protocol brings it', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const kafka = await withOrders(cluster, client, { sensitiveFields: ['card'] });
    const value = `{"card":"4111","pad":"${'x'.repeat(200)}"}`;
    const record = {
      value,
      headers: [
        ['card', '4111'],
        ['note', null],
      ],
    };

    for (const compression of ['none', 'snappy']) {
      await kafka.produce([record], { compression });
      await client.producer({ compression }).send('orders', record);
    }

    t.strictSame(
      recordsIn((await kafka.fetch()).records).map(({ value, headers }) => ({ value, headers })),
      Array(4).fill({
        value: value.replace('4111', '***'),
        headers: [
          ['card', '***'],
          ['note', null],
        ],
      }),
    );
    t.match(await kafka.produce(['\0'], { compression: 'gzip' }), {
      error: 'INVALID_RECORD',
      errorMessage: /inspected/,
    });
  }));

test('a subscription filters what a Kafka client wrote by its tag', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const tagged = (value) => ({ value, headers: [['towpath-tag', value]] });

    await client.admin.createTopic({ name: 'copy' });
    await client.admin.createSubscription({
      topic: 'orders',
      name: 'reds',
      filterTag: 'red',
      toTopic: 'copy',
    });
    await kafka.produce(['blue', 'red', 'green', 'red'].map(tagged), { compression: 'lz4' });
    await cluster.until(async () => (await cluster.valuesOn(1, 'copy')).length >= 2);
    t.same(await cluster.valuesOn(1, 'copy'), ['red', 'red']);
  }));

test("a producer's second batch does not overtake a first that came before its topic", (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = new Kafka(cluster, 1);
    const send = async (sequence) =>
      (await kafka.produce(['a'], { producerId: 7, epoch: 0, sequence })).error;

    t.equal(await send(0), 'UNKNOWN_TOPIC_OR_PARTITION');
    await withOrders(cluster, client);
    t.same([await send(1), await send(0), await send(1)], ['OUT_OF_ORDER_SEQUENCE_NUMBER', 'NONE', 'NONE']);
  }));
