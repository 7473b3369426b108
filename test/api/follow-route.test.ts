// Server-sent events from a real broker.

import { test } from 'tap';
import { NULL_HEADER_VALUE } from '../../src/client/index.js';
import { messageToJson } from '../../src/protocol/message-json.js';
import { eventually } from '../e2e/process-cluster.js';
import { openStream } from './event-client.js';
import { httpBroker } from './http-client.js';

const valuesOf = (messages) => messages.map(({ value }) => value);

async function brokerWith(t, options?) {
  const { broker, client, send } = await httpBroker(t, options);
  const producer = client.producer();

  return {
    broker,
    client,
    send,
    producer,
    open: (topic, query = '', headers = {}) =>
      openStream(t, broker.httpAddress, `/v1/topics/${topic}/messages?${query}`, headers),
    put: async (topic, partition, ...values) => {
      await producer.sendBatch(
        topic,
        values.map((value) => ({ value, tags: [value[0]] })),
        { partition },
      );
    },
  };
}

test('following a topic', async (t) => {
  const { broker, client, send, producer, open, put } = await brokerWith(t);
  const create = (name, settings = {}) => client.admin.createTopic({ name, partitions: 2, ...settings });
  const resume = (topic, id, query = '') => open(topic, query, { 'last-event-id': id });

  await t.test('a message is the line that consume --json prints, however large or odd', async (t) => {
    const headers = [
      ['text', 'é\n'],
      ['bytes', Buffer.from([0xff, 1])],
      ['none', NULL_HEADER_VALUE],
      ['', ''],
    ];
    const odd = { headers, tags: ['a', '"key":null'], timestamp: new Date(5), onlyFor: 'pull' };
    const records = [
      { ...odd, key: 'k', value: 'a\n\ndata: b\r\nid: c' },
      { key: Buffer.from([0xfe]) },
      { ...odd, key: Buffer.alloc(100, 0xff), value: `x${'😀\0"'.repeat(30_000)}` },
      { ...odd, value: Buffer.alloc(100_001, 0xfe) },
      {
        key: 'k',
        headers: [...Array(9000).fill(headers).flat(), ['é'.repeat(100), Buffer.alloc(50_000, 0xff)]],
      },
    ];
    const expected = [];

    await create('odd', { partitions: 1 });
    await producer.sendBatch('odd', records);

    for await (const message of client.read('odd', { stopAtEnd: true })) {
      expected.push(messageToJson(message));
    }

    const stream = await open('odd');
    const lines = (await stream.messages(records.length)).map(({ line }) => line);

    t.strictSame(
      lines.map((line, place) => line === expected[place]),
      records.map(() => true),
    );
    t.has(stream.headers, {
      'content-type': 'text/event-stream; charset=utf-8',
      'cache-control': 'no-cache, no-store, no-transform',
      'x-accel-buffering': 'no',
      'x-content-type-options': 'nosniff',
    });

    await producer.send('odd', { value: 'a\u2028b\u0085' });
    t.match(await stream.messages(1), [{ value: 'a\u2028b\u0085', line: /"a\\u2028b\\u0085"/ }]);
  });

  await t.test('it resumes from the id of any event, with no gap or repeat', async (t) => {
    await put('orders', 0, 'a0', 'a1', 'a2');
    await put('orders', 1, 'b0', 'b1');
    await put('orders', 0, 'a3');

    const stream = await open('orders', 'from=start');
    const { id: first } = await stream.next();
    const all = await stream.messages(6);

    await put('orders', 0, 'y');
    await put('orders', 1, 'z');

    for (const [count, id] of [first, ...all.map(({ eventId }) => eventId)].entries()) {
      const rest = await (await resume('orders', id, 'from=end')).messages(8 - count);
      const joined = [...all.slice(0, count), ...rest].sort(
        (left, right) => left.partition - right.partition,
      );

      t.strictSame(valuesOf(joined), ['a0', 'a1', 'a2', 'a3', 'y', 'b0', 'b1', 'z']);
    }

    const byQuery = await open('orders', `lastEventId=${all[5].eventId}`);
    const byBoth = await resume('orders', all[5].eventId, `lastEventId=${first}`);

    t.strictSame(valuesOf(await byQuery.messages(2)).sort(), ['y', 'z']);
    t.strictSame(valuesOf(await byBoth.messages(2)).sort(), ['y', 'z']);
  });

  await t.test('a stream from the end has an id at once, which takes in added partitions', async (t) => {
    await create('grows');
    await put('grows', 0, 'old');

    const stream = await open('grows', 'from=end');
    const { id } = await stream.next();

    await client.admin.alterTopic({ name: 'grows', partitions: 3 });
    await send('/v1/topics/grows/messages?partition=2', { body: 'added' });

    const [live] = await stream.messages(1);

    t.equal(live.value, 'added');
    t.strictSame(valuesOf(await (await resume('grows', id, 'from=end')).messages(1)), ['added']);
    await send('/v1/topics/grows/messages?partition=2', { body: 'later' });
    t.strictSame(valuesOf(await (await resume('grows', live.eventId)).messages(1)), ['later']);
  });

  await t.test('it begins at an offset or a time, in one partition or with some tags', async (t) => {
    await create('some');
    await put('some', 1, 'a0', 'b1');
    await broker.clock.advance('1h');

    const time = broker.clock.now();
    const zoned = new Date(time.getTime() + 3_600_000).toISOString().replace('Z', '+01:00');

    await put('some', 1, 'c2', 'a3', 'b4');
    await put('some', 0, 'x0');

    for (const [query, expected] of [
      ['partition=1&from=3', ['a3', 'b4']],
      [`partition=1&from=@${time.toISOString()}`, ['c2']],
      [`partition=1&from=${zoned}`, ['c2']],
      [`partition=1&from=@${time.getTime()}`, ['c2']],
      ['partition=1&from=@-15m', ['a0']],
      ['partition=1&from=@+30m', ['c2']],
      ['tag=a&tag=c', ['a0', 'c2', 'a3']],
    ]) {
      t.strictSame(valuesOf(await (await open('some', query)).messages(expected.length)), expected, query);
    }

    const tagged = await open('some', 'partition=1&tag=c');

    await tagged.messages(1);

    const passed = await tagged.next();

    await put('some', 1, 'd5');
    t.strictSame(Object.keys(passed), ['id'], 'the id moves past what the tags leave out');
    t.strictSame(valuesOf(await (await resume('some', passed.id, 'partition=1')).messages(1)), ['d5']);
  });

  await t.test(
    "a deleted topic ends its stream, and its id is never applied to its name's next topic",
    async (t) => {
      await create('gone');
      await put('gone', 0, 'first');

      const stream = await open('gone');
      const [{ eventId }] = await stream.messages(1);

      await client.admin.deleteTopic('gone');
      t.match(await stream.next(), { event: 'error', data: /"reason":"TOPIC_NOT_FOUND"/ });
      t.equal(await stream.next(), undefined);

      await create('gone');
      await put('gone', 0, 'new', 'newer');
      t.match(await resume('gone', eventId), { status: 404, body: { message: /was deleted/ } });
    },
  );

  await t.test('retention that passes an id is an error, unless nothing had been sent', async (t) => {
    await create('brief', { retentionMs: 3_600_000 });
    await put('brief', 0, 'seen', 'missed');

    const stream = await open('brief');
    const { id: first } = await stream.next();
    const [seen, last] = await stream.messages(2);

    await broker.clock.advance('2h');
    await put('brief', 0, 'kept');
    t.match(await resume('brief', seen.eventId), { status: 400, body: { reason: 'OFFSET_OUT_OF_RANGE' } });
    t.strictSame(valuesOf(await (await resume('brief', last.eventId)).messages(1)), ['kept']);
    t.strictSame(valuesOf(await (await resume('brief', first)).messages(1)), ['kept']);
  });

  await t.test('a bad request gets a status, and an error that names its cause', async (t) => {
    const [{ id, eventId }] = await (await open('orders', 'partition=0')).messages(1);

    for (const [topic, query, headers, status, message] of [
      ['orders', '', { accept: '*/*' }, 406, /Accept: text\/event-stream/],
      ['none', '', {}, 404, /"none"/],
      ['orders', 'partition=2', {}, 404, /partition/],
      ['orders', 'from=99', {}, 400, /99/],
      ['orders', 'from=soon', {}, 400, /from cannot be "soon"/],
      ['orders', 'from=@2027-03-01T09:30', {}, 400, /with its zone/],
      ['orders', 'from=@-1parsec', {}, 400, /not a duration/],
      ['orders', 'token=a:b', {}, 400, /"token" is not a query parameter/],
      ['orders', 'tag=', {}, 400, /0 bytes/],
      ['orders', '', { 'last-event-id': id }, 400, /not an event id/],
      ['orders', 'partition=1', { 'last-event-id': eventId }, 400, /another topic or partition/],
      ['some', 'partition=0', { 'last-event-id': eventId }, 400, /another topic or partition/],
      ['orders', 'partition=0', { 'last-event-id': eventId.replace(/-\w+$/, '-zz') }, 409, /lost/],
    ]) {
      t.match(
        await open(topic, query, headers),
        { status, body: { message } },
        JSON.stringify([topic, query]),
      );
    }
  });
});

test('following a topic with access control on', async (t) => {
  const { broker, client, producer, open, put } = await brokerWith(t, { adminPassword: 'correct horse' });
  const readerOf = async (name, grant = {}) => {
    const { key, secret } = await client.access.createApplication({ name });

    await client.access.setGrant({ topic: 'orders', application: name, subscribe: true, ...grant });

    return { authorization: `Bearer ${key}:${secret}` };
  };

  await put('orders', 0, 'a0', 'b1', 'a2');

  await t.test('a grant with tags holds a stream to them, and ends it when it is withdrawn', async (t) => {
    const narrow = await readerOf('narrow', { subscribeTags: ['a'] });

    t.equal((await open('orders')).status, 401);
    t.equal((await open('orders', '', narrow)).status, 403);
    t.equal((await open('orders', 'tag=a&tag=b', narrow)).status, 403);

    const stream = await open('orders', 'tag=a', narrow);
    const messages = await stream.messages(2);

    t.strictSame(valuesOf(messages), ['a0', 'a2']);
    await client.access.setGrant({
      topic: 'orders',
      application: 'narrow',
      subscribe: true,
      subscribeTags: ['b'],
    });
    t.match(await stream.next(), { event: 'error', data: /"reason":"PERMISSION_DENIED"/ });
    t.equal(await stream.next(), undefined);
    t.equal((await open('orders', 'tag=a', { ...narrow, 'last-event-id': messages[0].eventId })).status, 403);
  });

  await t.test("a stream counts against its application's quotas", async (t) => {
    const limited = await readerOf('limited');

    await client.access.setQuota({ name: 'limited', connections: 1, readRate: 1_000_000 });
    await producer.sendBatch('orders', Array(8).fill({ value: 'x'.repeat(65_536) }), { partition: 1 });

    const stream = await open('orders', 'partition=1', limited);

    t.match(await open('orders', '', limited), { status: 429, body: { reason: 'QUOTA_EXCEEDED' } });
    await stream.messages(8);

    const metrics = await fetch(`http://${broker.httpAddress}/metrics`, {
      headers: { authorization: 'Bearer admin:correct horse' },
    });

    t.match(await metrics.text(), /^towpath_quota_hits_total\{.*limited.*read.*\} [1-9]/m);
    stream.close();
    await eventually(async () => (await open('orders', '', limited)).status === 200);
  });

  await t.test('a shutdown ends a stream in good order, and tells its client to come back', async (t) => {
    const stream = await open('orders', 'from=end', await readerOf('last'));

    await stream.next();
    await client.close();
    await broker.close();
    t.match(await stream.next(), { comment: /^UNAVAILABLE .*shutting down/, retry: '1000', data: undefined });
    t.equal(await stream.next(), undefined);
  });
});
