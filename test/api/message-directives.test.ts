// Idempotency keys, scheduled messages and tombstones over HTTP.

import { test } from 'tap';
import { DAY_MS, HOUR_MS } from '../../src/base/units.js';
import { listed, valuesIn } from '../client/stories.js';
import { httpBroker } from './http-client.js';

const keyed = (key) => ({ 'idempotency-key': key });

test('directives over HTTP', async (t) => {
  const { client, send, call } = await httpBroker(t);

  async function story(name, topic, tell) {
    await client.admin.createTopic(topic);
    await t.test(name, (t) => tell(t, topic.name, `/v1/topics/${topic.name}/messages`));
  }

  await story(
    "a repeated key gets the first one's answer, plain, quoted or from the SDK",
    { name: 'keys', partitions: 2 },
    async (t, topic, path) => {
      const key = 'é "1" \\';

      // With a body of text, Node would write the headers in its encoding.
      const post = (query, text) =>
        send(path + query, {
          headers: keyed(Buffer.from(text).toString('latin1')),
          body: Buffer.from(query),
        });
      const first = await post('?partition=1', key);

      t.has(first, { status: 200, body: { partition: 1, offset: 0, duplicate: false } });
      t.hasStrict(await post('?partition=0', JSON.stringify(key)), {
        status: 200,
        body: { ...first.body, duplicate: true },
      });
      t.has(await client.producer().send(topic, { idempotencyKey: key }), { duplicate: true });
      t.strictSame(await valuesIn(client, topic), ['?partition=1']);
    },
  );

  await story(
    'the header covers each record of a Publish by its place, but for one that has its own key',
    { name: 'several' },
    async (t, topic, path) => {
      const key = 'k'.repeat(254);
      const records = [
        { value: btoa('a') },
        { value: btoa('b') },
        { value: btoa('c'), idempotencyKey: 'own' },
      ];
      const publish = async (header) =>
        (await call('BrokerService/Publish', { topic, records }, keyed(header))).body.results.map(
          ({ published: { offset, duplicate } }) => `${offset} ${duplicate}`,
        );

      t.strictSame(await publish(key), ['0 false', '1 false', '2 false']);
      t.strictSame(await publish(key), ['0 true', '1 true', '2 true']);
      t.strictSame(await publish('other'), ['3 false', '4 false', '2 true']);
      t.has((await send(path, { headers: keyed(key) })).body, { offset: 0, duplicate: true });
      t.has((await send(path, { headers: keyed(`${key}#2`) })).body, { offset: 1, duplicate: true });
      t.match(await call('BrokerService/Publish', { topic, records }, keyed(`${key}k`)), {
        status: 400,
        body: { message: /With "#2" after it/ },
      });
    },
  );

  await story(
    'a message with deliverAt waits, and its answer has that in place of an offset',
    { name: 'later' },
    async (t, topic, path) => {
      const dueMs = Date.now() + HOUR_MS;
      const deliverAt = new Date(dueMs).toISOString();
      const local = new Date(dueMs + 2 * HOUR_MS).toISOString().slice(0, -1);

      for (const time of [dueMs, deliverAt, `${local}+02:00`, `${local}%2B02:00`, `${local}+0200`]) {
        const { id, ...answer } = (await send(`${path}?deliverAt=${time}`, { body: 'later' })).body;

        t.strictSame(answer, { partition: 0, duplicate: false, deliverAt }, String(time));
        t.equal((await listed(client.admin.listScheduled(topic))).at(-1).id, id);
      }

      const { results } = (await call('BrokerService/Publish', { topic, records: [{ deliverAtMs: dueMs }] }))
        .body;
      const cancel = () => call('AdminService/CancelScheduled', { topic, id: results[0].published.id });

      t.has(results[0].published, { offset: undefined, deliverAtMs: String(dueMs) });
      t.strictSame([(await cancel()).status, (await cancel()).status], [200, 404]);
      t.has((await send(`${path}?deliverAt=2020-01-01T00:00Z`, { body: 'past' })).body, { offset: 0 });
      t.strictSame(await valuesIn(client, topic), ['past']);
    },
  );

  await story(
    'a tombstone has no value, and an empty body has an empty one',
    { name: 'prices', cleanup: 'compact' },
    async (t, topic, path) => {
      for (const query of ['key=a', 'key=b&tombstone=false', 'key=c&tombstone=true', 'key=d&tombstone']) {
        await send(`${path}?${query}`);
      }

      t.strictSame(await valuesIn(client, topic), ['', '', 'undefined', 'undefined']);
    },
  );

  await story(
    'each refusal names its cause, and writes nothing',
    { name: 'refusing', cleanup: 'compact' },
    async (t, topic, path) => {
      for (const [query, options, message] of [
        ['', {}, /compacted by key/],
        ['key=k', { headers: keyed('') }, /has 0 bytes/],
        ['key=k', { headers: keyed('""') }, /has 0 bytes/],
        ['key=k', { headers: keyed('k'.repeat(257)) }, /has 257 bytes/],
        ['key=k', { headers: keyed('"a", "b"') }, /not one quoted string/],
        ['key=k', { headers: keyed(['a', 'b']) }, /given twice/],
        ['key=k', { headers: keyed('\xff') }, /not UTF-8/],
        ['key=k&deliverAt=', {}, /is not a time/],
        ['key=k&deliverAt=2030-01-01T09:00:00', {}, /with its zone/],
        ['key=k&deliverAt=2030-02-30T09:00:00Z', {}, /is not a time/],
        ['key=k&deliverAt=1900000000', {}, /looks like seconds/],
        ['key=k&deliverAt=60000', {}, /or a duration/],
        [`key=k&deliverAt=${Date.now() + 400 * DAY_MS}`, {}, /a year ahead/],
        ['key=k&tombstone=yes', {}, /true or false/],
        ['key=k&tombstone=true', { body: 'x' }, /no value/],
        ['tombstone=true', {}, /has a key/],
      ] as const) {
        t.match(
          await send(`${path}?${query}`, options),
          { status: 400, body: { message, outcome: 'not-written' } },
          String(message),
        );
      }

      for (const deliverAtMs of [1_900_000_000, 60_000, -1]) {
        const { body } = await call('BrokerService/Publish', {
          topic,
          records: [{ key: btoa('k'), deliverAtMs }],
        });

        t.match(
          body,
          { reason: 'INVALID_ARGUMENT', message: /looks like seconds or a duration/ },
          String(deliverAtMs),
        );
      }

      t.match((await client.admin.describeTopic(topic)).partitions, [{ endOffset: 0, scheduledCount: 0 }]);
    },
  );

  await t.test('a producer that is fenced gets 409', async (t) => {
    const init = (producerId, resumes) =>
      call('BrokerService/InitTransactions', { transactionalId: 'outbox', producerId, resumes });

    await init('1', false);
    await init('2', false);
    t.match(await init('1', true), { status: 409, body: { reason: 'PRODUCER_FENCED' } });
  });
});
