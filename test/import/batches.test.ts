// How a partition takes another cluster's batches.

import { test } from 'tap';
import { DAY_MS, HOUR_MS } from '../../src/base/units.js';
import { Cleanup } from '../../src/gen/towpath/v1/admin_pb.js';
import { batchesIn } from '../kafka/batches.js';
import { atLeader } from '../kafka/stories.js';
import { leaderOf } from '../sim/sim-cluster.js';
import { at, Importer, withImporter } from './rig.js';

const TRANSACTIONAL = 16;

test('records keep their offsets, with gaps between them and a start far above 0', (t) =>
  withImporter({}, async (importer) => {
    const start = 5_000_000_000;
    const sparse = { batch: at(start + 10, 'cdef'.split('')), offsetDeltas: [0, 1, 5, 9] };

    await importer.begin();
    t.equal(
      await importer.send(0, start + 30, [at(start - 1, '_ab'.split('')), sparse], {
        startOffset: BigInt(start),
      }),
      start + 30,
    );

    t.strictSame(
      (await importer.messages()).map(({ offset, value }) => `${offset - start}:${value}`),
      ['0:a', '1:b', '10:c', '11:d', '15:e', '19:f'],
    );
    t.match((await importer.client.admin.describeTopic('orders')).partitions, [
      { startOffset: start, endOffset: start + 30 },
    ]);
  }));

test('a batch stays as it came, but for its producer and its transaction', (t) =>
  withImporter({}, async (importer, cluster) => {
    const records = [{ key: 'k', value: null, headers: [['h', null]] }, 'x'.repeat(500)];
    const given = at(0, records, {
      compression: 'zstd',
      producerId: 7,
      epoch: 1,
      sequence: 40,
      attributes: TRANSACTIONAL,
    });

    await importer.begin();
    await importer.send(0, 2, [given]);

    const fetched = await (await atLeader(cluster, importer.client)).fetch(0, { isolationLevel: 1 });

    t.same(
      batchesIn(fetched.records)[0].batch.subarray(16),
      at(0, records, { compression: 'zstd' }).subarray(16),
    );
  }));

test('each offset is written once, however the ranges are cut, repeated or reordered', (t) =>
  withImporter({ nodes: 3 }, async (importer, cluster) => {
    const other = new Importer(await cluster.connect([3]));
    const values = Array.from({ length: 60 }, (_, offset) => `v${offset}`);
    const copy = async (own, size) => {
      for (let end = 0; end < values.length;) {
        const base = end - (end % size);

        end = await own.send(base, base + size, [
          at(base, values.slice(base, base + size), { compression: 'lz4' }),
        ]);
      }
    };

    await Promise.all([importer.begin(), other.begin()]);
    t.equal(await importer.send(5, 6, [at(5, ['early'])]), 0);

    const leader = await leaderOf(importer.client, 'orders');

    await copy({ send: async (...range) => ((await importer.send(...range)) < 8 ? range[1] : Infinity) }, 4);
    await Promise.all([
      copy(importer, 3),
      copy(other, 5),
      cluster.sleep(10).then(() => cluster.kill(leader)),
    ]);

    t.strictSame(
      await importer.stored(),
      values.map((value, offset) => `${offset}:${value}`),
    );
  }));

test('a resend of a thinned batch adds only what is missing', (t) =>
  withImporter({}, async (importer) => {
    await importer.begin({ cleanup: Cleanup.COMPACT });
    await importer.send(0, 3, [at(0, ['a'])]);
    await importer.send(0, 9, [{ batch: at(0, 'abcd'.split('')), offsetDeltas: [0, 4, 5, 8] }]);

    t.strictSame(await importer.stored(), ['0:a', '4:b', '5:c', '8:d']);
  }));

test("the source's last epoch outlives a restart", (t) =>
  withImporter({}, async (importer, cluster) => {
    await importer.begin();
    await importer.send(0, 9, [at(0, ['a'], { leaderEpoch: 3 }), at(4, ['b', 'c'], { leaderEpoch: 7 })]);
    await cluster.stop(1);
    await cluster.start(1);

    t.match(await importer.call('importBatches', { topic: 'orders', topicId: importer.topicId }), {
      endOffset: 9n,
      lastRecord: { offset: 5n, leaderEpoch: 7 },
    });
  }));

test('append times follow the timestamps, but go neither back nor ahead of now', (t) =>
  withImporter({}, async (importer, cluster) => {
    const nowMs = cluster.clock.wallMs();
    const stamps = [-9, -5, -7, 3].map((days) => nowMs + days * DAY_MS);

    await importer.begin();
    await importer.send(
      0,
      10,
      stamps.map((timestamp, place) => at(2 * place + 1, [{ value: 'v', timestamp }])),
    );

    const messages = await importer.messages();

    t.strictSame(
      messages.map(({ timestamp }) => timestamp.getTime()),
      stamps,
    );
    t.strictSame(
      messages.map(({ appendTime }) => Math.round((appendTime - nowMs) / DAY_MS) + 0),
      [-9, -5, -5, 0],
    );
    t.strictSame(await importer.stored({ from: new Date(nowMs - 6 * DAY_MS) }), ['3:v', '5:v', '7:v']);

    await importer.client.admin.alterTopic({ name: 'orders', retentionMs: DAY_MS });
    t.strictSame(await importer.stored(), ['7:v']);
  }));

test('what would expire on arrival is refused, until it is kept or given up', (t) =>
  withImporter({}, async (importer, cluster) => {
    const aged = (offset, hours) =>
      at(offset, [{ value: 'v', timestamp: cluster.clock.wallMs() - hours * HOUR_MS }]);
    const settings = { retentionMs: BigInt(DAY_MS) };

    await importer.begin(settings);
    await t.rejects(importer.send(0, 1, [aged(0, 90)]), {
      reason: 'RECORDS_EXPIRED',
      message: /"orders".*--retention above 91h.*--allow-expired/,
    });
    t.equal(await importer.send(0, 1, [aged(0, 90)], { allowExpired: true }), 1);
    await t.rejects(importer.send(1, 2, [aged(1, 30)]), { reason: 'RECORDS_EXPIRED' });

    await importer.begin(settings, { minRetentionMs: BigInt(2 * DAY_MS) });
    await importer.send(1, 2, [aged(1, 30)]);
    t.strictSame(await importer.stored(), ['1:v']);
  }));

test('old records that come slowly share a segment', (t) =>
  withImporter({}, async (importer, cluster) => {
    await importer.begin();

    for (let offset = 0; offset < 5; offset += 1) {
      const timestamp = cluster.clock.wallMs() - 2 * DAY_MS;

      await importer.send(offset, offset + 1, [at(offset, [{ value: 'v', timestamp }])]);
      await cluster.sleep(5000);
    }

    t.equal(cluster.segmentsOn(1).length, 1);
  }));

test('the history must fit the size limit, and what is written later may push it out', (t) =>
  withImporter({}, async (importer, cluster) => {
    const large = (offset, timestamp) => at(offset, [{ value: 'x'.repeat(3000), timestamp }]);

    await importer.begin({ retentionBytes: 5000n });
    await importer.send(0, 1, [large(0, 1000)]);
    await t.rejects(importer.send(1, 2, [large(1, 2000)]), {
      reason: 'RECORDS_EXPIRED',
      message: /--retention-bytes/,
    });
    t.equal(await importer.send(1, 2, [large(1, cluster.clock.wallMs())]), 2);
  }));

test('a source that has removed what is due is refused, unless nothing has been copied', (t) =>
  withImporter({}, async (importer) => {
    await importer.begin();
    await importer.send(0, 5, [], { startOffset: 5n });
    await importer.send(5, 8, [at(7, ['a'])], { startOffset: 7n });
    await t.rejects(importer.send(8, 21, [at(20, ['b'])], { startOffset: 20n }), {
      reason: 'RECORDS_EXPIRED',
      message: /offsets 8 to 19/,
    });
    await importer.send(8, 21, [at(20, ['b'])], { startOffset: 20n, allowExpired: true });

    t.strictSame(await importer.stored(), ['7:a', '20:b']);
  }));

test("a record's directives are neither obeyed nor kept", (t) =>
  withImporter({}, async (importer, cluster) => {
    const headers = [
      ['towpath-deliver-at', String(cluster.clock.wallMs() + DAY_MS)],
      ['own', 'stays'],
    ];

    await importer.begin();
    await importer.send(0, 1, [at(0, [{ value: 'now', headers }])]);

    const { records } = await (await atLeader(cluster, importer.client)).fetch(0);

    t.match(batchesIn(records)[0].records, [{ offset: 0, value: 'now' }]);
    t.strictSame(batchesIn(records)[0].records[0].headers, [['own', 'stays']]);
  }));

test('a range that makes no sense is refused whole', (t) =>
  withImporter({}, async (importer) => {
    const damaged = at(1, ['b']).fill(9, 65);
    const cases = [
      ['MALFORMED_BATCH', 0, 2, [at(0, ['a']), damaged]],
      ['MALFORMED_BATCH', 0, 1, [at(0, ['marker'], { attributes: 32 })]],
      ['MALFORMED_BATCH', 0, 1, [at(0, ['a'], { content: Buffer.of(1, 2) })]],
      ['INVALID_ARGUMENT', 0, 1, [at(0, ['a', 'b'])]],
      ['INVALID_ARGUMENT', 0, 9, [at(0, ['a', 'b']), at(1, ['b'])]],
      ['INVALID_ARGUMENT', 0, 9, [at(-1, ['a', 'b'])]],
      ['INVALID_ARGUMENT', 0, 9, [{ batch: at(0, ['a', 'b']), offsetDeltas: [3, 3] }]],
      ['INVALID_ARGUMENT', 0, 9, [{ batch: at(0, ['a', 'b']), offsetDeltas: [3] }]],
      ['INVALID_ARGUMENT', 0, 2 ** 45, []],
      ['BATCH_TOO_LARGE', 0, 9, [{ batch: at(0, ['a']), offsetDeltas: Array(4096).fill(0) }]],
    ];

    await importer.begin();

    for (const [reason, ...range] of cases) {
      await t.rejects(importer.send(...range), { reason });
    }

    t.equal(await importer.send(0, 0, []), 0);
  }));
