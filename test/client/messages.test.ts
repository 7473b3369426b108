// What a program expects of a message, a read and the things that it must close.

import { inspect } from 'node:util';
import { test } from 'tap';
import { connect } from '../../src/client/index.js';
import { MessageIds } from '../../src/client/message-ids.js';
import { startBroker } from '../../src/testing/index.js';
import { numbers, story } from '../subscription/stories.js';
import { freeze, listed } from './stories.js';

story('a message shows its id, and gives a header by name as text', {}, async (t, s) => {
  const headers = [
    ['Source', 'wéb'],
    ['source', 'till'],
    ['source', 'later'],
    ['empty', ''],
    ['null', null],
  ];
  const result = await s.client.producer().send('orders', { value: 'paid', headers });
  const [read] = await listed(s.client.read('orders', { stopAtEnd: true }));
  const [delivered] = await listed(s.client.subscribe('orders', 'billing', { stopAtEnd: true }));

  for (const item of [result, read, delivered]) {
    t.match({ ...item }.id, /-0-0$/);
    t.ok(inspect(item).includes(`id: '${result.id}'`));
  }

  for (const { header } of [read, delivered]) {
    t.strictSame(
      ['Source', 'source', 'SOURCE', 'empty', 'null', 'other'].map((name) => header(name)),
      ['wéb', 'till', 'wéb', '', undefined, undefined],
    );
  }
});

story('a copy of a message is sent with all that the message had', {}, async (t, s) => {
  const producer = s.client.producer();
  const read = () => listed(s.client.read('orders', { stopAtEnd: true }));

  await producer.sendBatch('orders', [{ value: 'paid', tags: ['eu'], onlyFor: 'http' }, { value: 'plain' }]);

  const [restricted, plain] = await read();
  const { topic: _topic, partition: _partition, offset: _offset, appendTime: _time, ...content } = restricted;

  await producer.sendBatch('orders', [restricted, { ...restricted, value: 'changed' }, content]);

  t.strictSame(
    (await read()).slice(2).map(({ value, tags, onlyFor }) => [String(value), tags, onlyFor]),
    ['paid', 'changed', 'paid'].map((value) => [value, ['eu'], 'http']),
  );
  t.notOk('onlyFor' in plain || 'origin' in plain);
  await t.rejects(producer.send('orders', { id: 'o-17', value: 'paid' }), { message: /"id" is not a field/ });
  await t.rejects(producer.send('orders', { ...content, partition: 0 }), { message: /as an option/ });
});

test('an id is its prefix and its offset, in whatever order they are asked for', async (t) => {
  const ids = new MessageIds('1-0-');
  const offsets = [0, 7, 999, 1000, 1007, 1999, 2000, 1050, 5, 1e6, 2 ** 32 + 1, Number.MAX_SAFE_INTEGER];

  t.strictSame(
    offsets.map((offset) => ids.at(offset)),
    offsets.map((offset) => `1-0-${offset}`),
  );
});

story("ack, nack and extend work when destructured, and retry: 'none' retries nothing", {}, async (t, s) => {
  const acks = [];

  await s.send(['good', 'bad']);
  await s.client.subscribe('orders', 'billing', { stopAtEnd: true, create: { retry: 'none' } }).run({
    async eachMessage({ value, ack, nack, extend }) {
      extend(60_000);
      acks.push(String(value) === 'good' ? await ack() : nack('Declined.'));
    },
  });

  for await (const { ack, extend } of s.client
    .subscribe('orders', 'batched', { stopAtEnd: true })
    .batches()) {
    extend();
    acks.push(await ack(1), await ack());
  }

  t.strictSame(acks, [true, undefined, true, true]);
  t.match(await s.deadLetters(), [{ offset: 1, attempts: 1, lastError: 'Declined.' }]);
  t.strictSame((await s.describe()).retry, []);
});

story('a read begins at a position of its own in each partition', { partitions: 3 }, async (t, s) => {
  const placeOf = ({ partition, offset }) => `${partition}:${offset}`;
  const placesFrom = async (from, options = {}) =>
    (await listed(s.client.read('orders', { from, stopAtEnd: true, ...options }))).map(placeOf).toSorted();

  for (const partition of [0, 1, 2]) {
    await s.send(numbers(3), 'orders', { partition });
  }

  t.strictSame(await placesFrom({ 0: 2, 1: 'end' }), ['0:2', '2:0', '2:1', '2:2']);
  t.strictSame(await placesFrom({ 0: 2, 1: 1, 2: undefined }, { partition: 1 }), ['1:1', '1:2']);
  await t.rejects(placesFrom({ 7: 0 }), { reason: 'PARTITION_NOT_FOUND' });
  await t.rejects(placesFrom({ 1: 9 }), { reason: 'OFFSET_OUT_OF_RANGE', validRange: { partition: 1 } });
  await t.rejects(placesFrom({ 0: 1 }, { scope: 'tree' }), { message: /cannot go with the scope 'tree'/ });

  for (const from of [{ offset: 1 }, { 0: -1 }, { '': 1 }, { 1.5: 1 }, [1, 2], new Map([[0, 1]])]) {
    await t.rejects(placesFrom(from), { reason: 'INVALID_ARGUMENT', message: /for each partition/ });
  }

  // On another node it goes on from where it has come, and not from where it began.
  const following = s.client.read('orders', { from: { 0: 2, 1: 3, 2: 'end' } })[Symbol.asyncIterator]();

  t.equal(placeOf((await following.next()).value), '0:2');
  freeze(s.cluster, (await s.admin.describeTopic('orders')).partitions[0].leader);
  await s.send(['later'], 'orders', { partition: 2 });
  t.equal(placeOf((await following.next()).value), '2:3');
  await following.return();
});

test('`await using` closes a broker, a client, a producer, a reader and a subscriber', async (t) => {
  let address;
  let escaped;

  {
    await using broker = await startBroker();

    {
      await using client = await connect({ servers: [broker.address] });
      let sent, following, cutShort;
      let running: Promise<void>;

      await client.admin.createTopic({ name: 'orders' });

      {
        await using producer = client.producer();

        void producer.send('orders', { value: 'paid' }).then((result) => (sent = result));
      }

      t.match(sent, { offset: 0 });

      {
        await using reader = client.read('orders', { from: 'end' });
        await using bounded = client.read('orders', { stopAtEnd: true });
        await using subscriber = client.subscribe('orders', 'billing');

        following = listed(reader);
        cutShort = bounded[Symbol.asyncIterator]();
        await cutShort.next();
        await new Promise((eachMessage) => (running = subscriber.run({ eachMessage })));
      }

      t.strictSame(await Promise.all([following, running]), [[], undefined]);
      await t.rejects(cutShort.next(), { reason: 'CLOSED' });
      t.match(await client.admin.describeSubscription('orders', 'billing'), { memberCount: 0, lag: 0 });
      escaped = client;
    }

    await t.rejects(escaped.admin.listTopics(), { reason: 'CLOSED' });
    address = broker.address;
  }

  await t.rejects(connect({ servers: [address] }), { reason: 'UNAVAILABLE' });
});
