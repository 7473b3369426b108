// Idempotency keys and scheduled messages, as a producer and an admin meet them.

import { test } from 'tap';
import { DAY_MS, HOUR_MS } from '../../src/base/units.js';
import { partitionForKey } from '../../src/record/partitioner.js';
import { numbers, SimCluster } from '../sim/sim-cluster.js';
import { listed, valuesIn } from './stories.js';

test('directives', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const { admin } = client;
    const producer = client.producer();
    const inAnHour = () => new Date(Math.round(cluster.clock.wallMs()) + HOUR_MS);

    async function story(name, topic, tell) {
      await admin.createTopic(topic);
      await t.test(name, (t) => tell(t, topic.name));
    }

    await story(
      "a repeat gets the first one's result, from any producer and partition",
      { name: 'keys', partitions: 2 },
      async (t, topic) => {
        const record = { value: 'first', idempotencyKey: 'row-é' };
        const first = await producer.send(topic, record, { partition: 1 });
        const repeat = await client
          .producer({ compression: 'gzip' })
          .send(topic, { ...record, value: 'x'.repeat(500) }, { partition: 0 });

        t.strictSame(first.toJSON(), { id: first.id, partition: 1, offset: 0, duplicate: false });
        t.strictSame(repeat.toJSON(), { ...first.toJSON(), duplicate: true });
        t.strictSame(repeat.durability, first.durability);
        t.strictSame(await valuesIn(client, topic), ['first']);
      },
    );

    await story(
      'records that take no offset leave their neighbours the right ones',
      { name: 'mixed' },
      async (t, topic) => {
        const deliverAt = inAnHour();
        const results = await producer.sendBatch(topic, [
          { value: 'later', deliverAt, idempotencyKey: 'later' },
          { value: 'a', idempotencyKey: 'a' },
          { value: 'a again', idempotencyKey: 'a' },
          { value: 'b' },
          { value: 'later again', idempotencyKey: 'later' },
          { value: 'past', deliverAt: deliverAt.getTime() - 2 * HOUR_MS },
        ]);
        const messages = await listed(client.read(topic, { stopAtEnd: true }));

        t.strictSame(
          results.map((result) => [result.offset, result.duplicate, result.deliverAt]),
          [
            [undefined, false, deliverAt],
            [0, false, undefined],
            [0, true, undefined],
            [1, false, undefined],
            [undefined, true, deliverAt],
            [2, false, undefined],
          ],
        );
        t.strictSame(
          messages.map(({ id, value }) => [id, String(value)]),
          [
            [results[1].id, 'a'],
            [results[3].id, 'b'],
            [results[5].id, 'past'],
          ],
        );
        t.equal(results[4].id, results[0].id);
      },
    );

    await story(
      'scheduled messages are listed, counted and cancelled, and the rest enter when due',
      { name: 'later' },
      async (t, topic) => {
        const dueMs = inAnHour().getTime();
        const fields = {
          key: Buffer.from('k'),
          headers: [['h', Buffer.from('1')]],
          tags: ['t'],
          timestamp: new Date(5),
          onlyFor: 'pull',
        };
        const values = numbers(501);
        const results = await producer.sendBatch(
          topic,
          values.map((value, n) => ({ ...fields, value, deliverAt: dueMs - n })),
        );
        const waiting = await listed(admin.listScheduled(topic));

        t.strictSame(
          waiting.map(({ id }) => id),
          results.map(({ id }) => id).toReversed(),
        );
        t.strictSame(waiting.at(-1), {
          ...fields,
          id: results[0].id,
          topic,
          partition: 0,
          deliverAt: new Date(dueMs),
          value: Buffer.from('0'),
          valueBytes: 1,
          truncated: false,
        });

        await admin.cancelScheduled(topic, results[0].id);
        await t.rejects(admin.cancelScheduled(topic, results[0].id), { reason: 'MESSAGE_NOT_SCHEDULED' });
        await t.rejects(admin.cancelScheduled(topic, results[0]), { message: /id must be a string/ });
        t.match((await admin.describeTopic(topic)).partitions, [{ endOffset: 0, scheduledCount: 500 }]);

        await cluster.skipTime(HOUR_MS);
        t.strictSame(await valuesIn(client, topic), values.slice(1).toReversed());
        t.strictSame(await listed(admin.listScheduled(topic)), []);
      },
    );

    await story(
      "an id cancels nothing in another topic, and the error says that it may be another's",
      { name: 'wide', partitions: 3 },
      async (t, topic) => {
        for (const partition of [0, 2]) {
          const { id } = await producer.send(topic, { value: 'v', deliverAt: inAnHour() }, { partition });

          await t.rejects(admin.cancelScheduled('keys', id), {
            reason: 'MESSAGE_NOT_SCHEDULED',
            message: /another topic/,
          });
          await t.resolves(admin.cancelScheduled(topic, id));
        }
      },
    );

    await story(
      'records that are placed again keep their directives',
      { name: 'growing' },
      async (t, topic) => {
        const deliverAt = inAnHour();
        const keys = numbers(8);

        await producer.send(topic, { value: 'first', idempotencyKey: 'é' });
        await admin.alterTopic({ name: topic, partitions: 3 });

        const [repeat, ...scheduled] = await producer.sendBatch(topic, [
          { key: 'k', value: 'repeat', idempotencyKey: 'é' },
          ...keys.map((key) => ({ key, deliverAt })),
        ]);

        t.has(repeat, { duplicate: true, partition: 0, offset: 0 });
        t.strictSame(
          scheduled.map((result) => [result.partition, result.deliverAt]),
          keys.map((key) => [partitionForKey(key, 3), deliverAt]),
        );
        t.strictSame(await valuesIn(client, topic), ['first']);
      },
    );

    await story(
      'a refused record fails alone, and its neighbours keep their directives',
      { name: 'refusing', cleanup: 'compact' },
      async (t, topic) => {
        const deliverAt = inAnHour();
        const records = [
          { value: 'keyless', idempotencyKey: 'a' },
          { key: 'k', value: 'a', idempotencyKey: 'a' },
          { key: 'k', value: 'too late', deliverAt: deliverAt.getTime() + 400 * DAY_MS },
          { key: 'k', value: 'a again', idempotencyKey: 'a' },
          { key: 'k', value: 'later', deliverAt },
        ];

        t.match(
          await Promise.all(records.map((record) => producer.send(topic, record).catch((error) => error))),
          [
            { reason: 'KEY_REQUIRED', outcome: 'not-written' },
            { offset: 0, duplicate: false },
            { reason: 'INVALID_ARGUMENT', message: /a year ahead/ },
            { offset: 0, duplicate: true },
            { deliverAt },
          ],
        );
        await t.rejects(producer.sendBatch(topic, [{ key: 'k', value: 'b' }, { value: 'keyless' }]), {
          reason: 'KEY_REQUIRED',
          refusedRecords: [1],
        });
        t.strictSame(await valuesIn(client, topic), ['a', 'b']);
      },
    );

    await story(
      'more records than a leader takes with a directive are sent in two batches',
      { name: 'many' },
      async (t, topic) => {
        const results = await producer.sendBatch(topic, [
          { idempotencyKey: 'one' },
          ...Array(40_000).fill({}),
        ]);

        t.equal(results.at(-1).offset, 40_000);
      },
    );

    await story(
      'a directive of the wrong kind is refused before it is sent',
      { name: 'wrong' },
      async (t, topic) => {
        for (const [fields, message] of [
          [{ idempotencyKey: '' }, /1 to 256 bytes/],
          [{ idempotencyKey: 'é'.repeat(129) }, /1 to 256 bytes/],
          [{ idempotencyKey: 17 }, /must be a string/],
          [{ deliverAt: '2030-01-01T00:00:00Z' }, /deliverAt must be a Date/],
          [{ deliverAt: new Date(NaN) }, /deliverAt must be a Date/],
          [{ deliverAt: 1_900_000_000 }, /deliverAt is 1900000000, which looks like seconds or a duration/],
          [{ deliverAt: new Date(1_900_000_000) }, /looks like seconds/],
          [{ deliverAt: 366 * DAY_MS }, /or a duration/],
          [{ deliverAt: 0 }, /or a duration/],
        ] as const) {
          await t.rejects(producer.send(topic, { value: 'v', ...fields }), {
            reason: 'INVALID_ARGUMENT',
            message,
          });
        }
      },
    );

    await story(
      'a message that waits is not judged again by settings that came after it',
      { name: 'changed' },
      async (t, topic) => {
        await producer.send(topic, { value: '{"pan":1}', deliverAt: inAnHour() });
        await admin.alterTopic({ name: topic, cleanup: 'compact', sensitiveFields: ['pan'] });
        await cluster.skipTime(HOUR_MS);
        await cluster.until(async () => (await valuesIn(client, topic)).length > 0);
        await admin.compactTopic(topic);
        t.strictSame(await valuesIn(client, topic), ['{"pan":1}']);
      },
    );

    await story(
      'compactTopic leaves the latest of each key',
      { name: 'prices', cleanup: 'compact' },
      async (t, topic) => {
        const settings = {
          tombstoneRetentionMs: HOUR_MS,
          dedupeWindowMs: DAY_MS,
          minCompactionLagMs: 5,
          maxCompactionLagMs: HOUR_MS,
        };

        const crossed = {
          reason: 'INVALID_SETTING',
          message: /minimum compaction lag, .*, is above the maximum/,
        };

        t.has(await admin.alterTopic({ name: topic, ...settings }), settings);
        await t.rejects(admin.alterTopic({ name: topic, maxCompactionLagMs: 4 }), crossed);
        await t.rejects(admin.createTopic({ name: 'crossed', minCompactionLagMs: 2 * DAY_MS }), crossed);
        await producer.sendBatch(topic, [
          { key: 'a', value: '1' },
          { key: 'b', value: '2' },
          { key: 'a', value: '3' },
          { key: 'b' },
        ]);
        await admin.compactTopic(topic);

        t.strictSame(
          (await listed(client.read(topic, { stopAtEnd: true }))).map(({ offset, value }) => [
            offset,
            value?.toString(),
          ]),
          [
            [2, '3'],
            [3, undefined],
          ],
        );
        await t.rejects(admin.compactTopic('keys'), { message: /compact/ });
      },
    );
  }));

test('below feature level 2 directives and transactions are refused, and other sends go on', (t) =>
  SimCluster.run({ nodes: 1, supportedLevel: 1 }, async (cluster, client) => {
    const producer = client.producer();
    const refusal = { reason: 'UPGRADE_PENDING', outcome: 'not-written', message: /needs feature level 2/ };
    const keyed = { value: 'keyed', idempotencyKey: 'k' };

    await client.admin.createTopic({ name: 'orders' });
    await Promise.all([
      t.rejects(producer.send('orders', keyed), refusal),
      t.resolves(producer.send('orders', { value: 'plain' })),
      t.rejects(
        producer.sendBatch('orders', [{ value: 'beside' }, { deliverAt: new Date(2020, 0) }]),
        refusal,
      ),
      t.rejects(
        producer.transaction((tx) => tx.send('orders', { value: 'atomic' })),
        refusal,
      ),
    ]);

    await cluster.install(1);
    await cluster.until(() => cluster.states[0].featureLevel === 2);
    await producer.send('orders', keyed);
    t.strictSame(await valuesIn(client), ['plain', 'keyed']);
  }));
