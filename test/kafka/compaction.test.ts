// What Kafka's clients see of compacted topics, of scheduled messages and of idempotency keys.

import { test } from 'tap';
import { DAY_MS, KIB, MINUTE_MS } from '../../src/base/units.js';
import { listed } from '../client/stories.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { batchesIn, recordsIn } from './batches.js';
import { nameOfCode } from './connection.js';
import { withOrders } from './stories.js';

const COMPACTED = { cleanup: 'compact', maxCompactionLagMs: 1000 };
const [EARLIEST, LATEST, GREATEST_TIMESTAMP] = [-2, -1, -3];

const keyed = (key, value, timestamp = 1000) => ({ key, value, timestamp });

function whenFirstIs(cluster, kafka, offset: number) {
  return cluster.until(
    async () => recordsIn((await kafka.fetch(0)).records)[0]?.offset === offset,
    5 * MINUTE_MS,
    500,
  );
}

test('what compaction keeps has its offsets, timestamps and headers, and the start stays', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const kafka = await withOrders(cluster, client, COMPACTED);
    const kept = { ...keyed('b', 'b1', 2000), headers: [['name', null]] };

    await kafka.produce([keyed('a', 'a1', 9000), kept, keyed('c', 'c1')], { compression: 'lz4' });
    await kafka.produce([keyed('c', null, 3000), keyed('a', 'a2', 4000)]);
    t.equal((await kafka.offsetAt(GREATEST_TIMESTAMP)).offset, 0);
    await whenFirstIs(cluster, kafka, 1);

    t.same(recordsIn((await kafka.fetch(0)).records), [
      { offset: 1, ...kept },
      { offset: 3, ...keyed('c', null, 3000), headers: [] },
      { offset: 4, ...keyed('a', 'a2', 4000), headers: [] },
    ]);
    t.match(await kafka.offsetAt(2500), { offset: 3, timestamp: 3000 });
    t.match(await kafka.offsetAt(GREATEST_TIMESTAMP), { offset: 4, timestamp: 4000 });
    t.same([(await kafka.offsetAt(EARLIEST)).offset, (await kafka.offsetAt(LATEST)).offset], [0, 5]);
  }));

test('the greatest timestamp is found again after compaction has taken its record', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client, COMPACTED);
    const large = 'x'.repeat(600 * KIB);

    for (const record of [keyed('a', large), keyed('a', large), keyed('b', large), keyed('c', large, 9000)]) {
      await kafka.produce([record]);
    }

    await kafka.produce([keyed('c', 'c2', 2000)]);
    t.equal((await kafka.offsetAt(GREATEST_TIMESTAMP)).offset, 3);
    await whenFirstIs(cluster, kafka, 1);
    t.match(await kafka.offsetAt(GREATEST_TIMESTAMP), { offset: 4, timestamp: 2000 });
  }));

test('an answer with no record from its offset on has a marker, by which every client goes on', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client, { ...COMPACTED, tombstoneRetentionMs: 1000 });

    await kafka.produce([keyed('a', 'a1'), keyed('b', 'b1'), keyed('b', null)]);
    await cluster.until(async () => (await kafka.fetch(0)).values.length === 1, 5 * MINUTE_MS, 500);

    t.match(batchesIn((await kafka.fetch(0)).records), [{ isControl: false, nextOffset: 3 }]);
    t.match(batchesIn((await kafka.fetch(1)).records), [
      { isControl: true, records: [{ offset: 2 }], nextOffset: 3 },
    ]);
    t.match(await kafka.fetch(3), { error: 'NONE', records: Buffer.alloc(0), highWatermark: 3 });
  }));

test('a compacted topic refuses a batch in which a record has no key', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client, COMPACTED);

    for (const compression of ['none', 'zstd']) {
      t.match(await kafka.produce([keyed('a', 'a1'), 'keyless'], { compression }), {
        error: 'INVALID_RECORD',
        errorMessage: /compacted by key/,
      });
    }

    t.match(await kafka.produce([keyed('', 'an empty key is a key')]), { error: 'NONE', baseOffset: 0 });
  }));

test("compaction's times are set and shown under Kafka's names", (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const given = {
      'delete.retention.ms': '5000',
      'max.compaction.lag.ms': '9223372036854775807',
      'min.compaction.lag.ms': '60000',
    };
    const configs = Object.entries(given).map(([name, value]) => ({ name, value }));
    const { topics } = await kafka.call('CreateTopics', {
      topics: [{ name: 'states', numPartitions: 1, replicationFactor: 1, configs }],
    });

    t.match(Object.fromEntries(topics[0].configs.map(({ name, value }) => [name, value])), given);
    t.match(await client.admin.describeTopic('states'), {
      tombstoneRetentionMs: 5000,
      minCompactionLagMs: 60_000,
      maxCompactionLagMs: Number.MAX_SAFE_INTEGER,
    });
  }));

test('a long minimum lag raises the default maximum, and is refused above one that is given', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const least = { name: 'min.compaction.lag.ms', value: String(2 * DAY_MS) };
    const most = { name: 'max.compaction.lag.ms', value: String(DAY_MS) };
    const topicOf = (name, ...configs) => ({ name, numPartitions: 1, replicationFactor: 1, configs });
    const { topics } = await kafka.call('CreateTopics', {
      topics: [topicOf('versions', least), topicOf('crossed', least, most)],
    });

    t.same(
      topics.map(({ errorCode }) => nameOfCode(errorCode)),
      ['NONE', 'INVALID_CONFIG'],
    );
    t.has(await client.admin.describeTopic('versions'), { maxCompactionLagMs: 2 * DAY_MS });
  }));

test('a batch has no base offset if a record of it was scheduled, or was a duplicate', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const once = { value: 'once', headers: [['towpath-idempotency-key', 'row-1']] };
    const later = (time) => ({ value: 'later', headers: [['towpath-deliver-at', String(time)]] });
    const numbered = { producerId: 7, epoch: 0, sequence: 0 };
    const batch = [later(cluster.clock.wallMs() + 10_000), once, 'plain'];

    t.match(await kafka.produce([once]), { error: 'NONE', baseOffset: 0 });
    t.match(await kafka.produce(batch, numbered), { error: 'NONE', baseOffset: -1 });
    t.match(await kafka.produce(batch, numbered), { error: 'NONE', baseOffset: -1 }, 'a retry');
    t.match(await kafka.produce(['next'], { ...numbered, sequence: 3 }), { error: 'NONE', baseOffset: 2 });
    t.match(await kafka.produce([later('soon')]), { error: 'INVALID_RECORD', errorMessage: /"soon"/ });
    t.match(await kafka.produce([later(1_900_000_000)]), {
      error: 'INVALID_RECORD',
      errorMessage: /like seconds/,
    });
    t.same((await kafka.fetch(0)).values, ['once', 'plain', 'next']);
    t.same((await kafka.fetch(3, { maxWaitMs: 20_000 })).values, ['later']);
    t.same(
      recordsIn((await kafka.fetch(0)).records).flatMap(({ headers }) => headers),
      [],
    );
  }));

test('any bad value of a directive is an invalid record', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);

    for (const [header, errorMessage] of [
      [['towpath-idempotency-key', ''], /1 to 256 bytes/],
      [['towpath-idempotency-key', 'k'.repeat(257)], /1 to 256 bytes/],
      [['towpath-deliver-at', '2999-01-31T09:00:00Z'], /a year ahead/],
    ]) {
      t.match(await kafka.produce([{ value: 'v', headers: [header] }]), {
        error: 'INVALID_RECORD',
        errorMessage,
      });
    }
  }));

test("an ordinary header with a directive's name is stored, and kept from Kafka's consumers", (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const headers = { 'towpath-idempotency-key': 'row-1', trace: 't', 'towpath-deliver-at': 'soon' };

    await client.producer().send('orders', { value: 'v', headers });

    const [message] = await listed(client.read('orders', { stopAtEnd: true }));
    const [record] = recordsIn((await kafka.fetch(0)).records);
    const namesIn = (read) => read.headers.map(([name]) => name);

    t.same(namesIn(message), Object.keys(headers));
    t.same(namesIn(record), ['trace']);
  }));
