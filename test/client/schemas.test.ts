// Typed JSON values: what a schema does to a send, a read and a subscriber.

import { inspect } from 'node:util';
import { test } from 'tap';
import { z } from 'zod';
import { Deferred } from '../../src/base/deferred.js';
import { checkJson } from '../../src/client/schema/check-json.js';
import { never, story } from '../subscription/stories.js';
import { listed, valuesIn } from './stories.js';

const Order = z.object({ id: z.number(), total: z.number().transform((cents) => cents / 100) });
const SlowOrder = Order.refine(async () => true);

function schemaOf(validate) {
  return { '~standard': { version: 1, vendor: 'test', validate } };
}

/** Those with the ids 2 and 3 are bad. */
const MIXED = ['{"id":1,"total":150}', '{"id":2,"total":"free"}', '{"id":3', '{"id":4,"total":50}'];
const GOOD = [
  { id: 1, total: 1.5 },
  { id: 4, total: 0.5 },
];

story('a value goes as the JSON that was given, and is transformed once, by its reader', {}, async (t, s) => {
  const value = { id: 1, total: 150 };
  const typed = s.client.producer({ schema: Order });

  await typed.send('orders', { value });
  await typed.sendBatch('orders', [{ value }], { schema: SlowOrder });
  await typed.transaction((tx) => void tx.send('orders', { value }, { schema: SlowOrder }));
  await s.client.producer().transaction((tx) => tx.sendBatch('orders', [{ value }], { schema: Order }));
  await typed.send('orders', { key: 'gone' }, { schema: Order.optional() });

  const read = await listed(s.client.read('orders', { schema: Order.optional(), stopAtEnd: true }));

  t.strictSame(await valuesIn(s.client), [...Array(4).fill(MIXED[0]), 'undefined']);
  t.strictSame(
    read.map((message) => message.value),
    [...Array(4).fill(GOOD[0]), undefined],
  );
});

story('a typed value has the content type of JSON, unless its sender gave one', {}, async (t, s) => {
  const producer = s.client.producer({ schema: z.number().optional() });
  const json = ['content-type', 'application/json'];

  await producer.sendBatch('orders', [
    { value: 1 },
    { value: 2, headers: Object.freeze({ shop: 'eu' }) },
    { value: 3, headers: [['Content-Type', 'application/ld+json']] },
    { key: 'gone' },
  ]);
  await producer.transaction((tx) => tx.send('orders', { value: 4 }));
  await t.rejects(producer.send('orders', { value: 5, headers: new Map() }), { message: /headers must be/ });

  const read = await listed(s.client.read('orders', { stopAtEnd: true }));

  t.strictSame(
    read.map(({ headers }) => headers.map(([name, value]) => [name, String(value)])),
    [[json], [['shop', 'eu'], json], [['Content-Type', 'application/ld+json']], [], [json]],
  );
});

story('a send that no reader could parse is refused, with its batch or transaction', {}, async (t, s) => {
  const good = { value: { id: 1, total: 150 } };

  for (const schema of [Order, SlowOrder]) {
    const producer = s.client.producer({ schema });
    const cases = [
      [{ id: 1 }, /total is missing \(invalid_type, expected number\)/],
      [{ id: 1, total: NaN }, /total is null/],
      [{ id: 1n }, /cannot be written as JSON/],
      [() => {}, /is a function/],
      [Buffer.from(MIXED[0]), /is bytes/],
      [undefined, /it is missing/],
    ];

    for (const [value, message] of cases) {
      const refusal = { reason: 'INVALID_VALUE', outcome: 'not-written', message };

      await t.rejects(producer.send('orders', { value }), refusal);
      await t.rejects(producer.sendBatch('orders', [good, { value }]), { ...refusal, message: /record 1/ });
      await t.rejects(
        producer.transaction((tx) => [good, { value }].forEach((record) => void tx.send('orders', record))),
        refusal,
      );
    }

    await t.rejects(producer.send('orders', { ...good, header: {} }), { message: /"header" is not a field/ });
  }

  await t.rejects(s.client.producer().send('orders', good, { schema: {} }), { message: /Standard Schema/ });
  t.strictSame(await valuesIn(s.client), []);
});

story('sends keep their order behind a slow schema, and a close waits for them', {}, async (t, s) => {
  const producer = s.client.producer({ timeoutMs: 5000 });
  const checked = new Deferred();
  const slow = schemaOf((value) => checked.promise.then(() => ({ value })));

  await producer.send('orders', { value: '0' });
  await t.rejects(producer.send('orders', { value: 9 }, { schema: schemaOf(never) }), {
    reason: 'TIMED_OUT',
    message: /schema/,
  });

  const sends = [
    producer.send('orders', { value: 1 }, { schema: slow }),
    producer.send('orders', { value: 2 }, { schema: z.number() }),
    producer.send('orders', { value: '3' }),
  ];
  const closed = producer.close();

  t.strictSame(await valuesIn(s.client), ['0']);
  checked.resolve();
  await Promise.all([closed, ...sends]);
  t.strictSame(await valuesIn(s.client), ['0', '1', '2', '3']);
});

story('a read gives onInvalid each invalid message in its turn, and goes on', {}, async (t, s) => {
  await s.send(MIXED);

  for (const schema of [Order, SlowOrder]) {
    const seen = [];
    const onInvalid = async (error, { value }) => seen.push(`${error.reason} ${value}`);

    for await (const { value } of s.client.read('orders', { schema, onInvalid, stopAtEnd: true })) {
      seen.push(value);
    }

    t.strictSame(seen, [GOOD[0], `INVALID_VALUE ${MIXED[1]}`, `INVALID_VALUE ${MIXED[2]}`, GOOD[1]]);
  }

  const onInvalid = (error) => Promise.reject(error);

  await t.rejects(listed(s.client.read('orders', { schema: Order, onInvalid })), { reason: 'INVALID_VALUE' });
});

story('a read without onInvalid ends at an invalid message, and skips nothing', {}, async (t, s) => {
  const seen = [];
  const read = async () => {
    for await (const { value } of s.client.read('orders', { schema: Order, stopAtEnd: true })) {
      seen.push(value);
    }
  };

  await s.send(MIXED);
  await t.rejects(read, {
    reason: 'INVALID_VALUE',
    message: /message \S+-0-1 .* total is a string .* onInvalid/,
    issues: [{ path: ['total'] }],
  });
  t.strictSame(seen, [GOOD[0]]);
});

story('an invalid message fails alone, in every order and with every kind of handler', {}, async (t, s) => {
  await s.send(MIXED.map((value) => ({ key: 'same', value })));

  const ways = {
    eachMessage: (subscriber, seen) => subscriber.run({ eachMessage: ({ value }) => seen.push(value) }),
    eachBatch: (subscriber, seen) =>
      subscriber.run({ eachBatch: ({ messages }) => seen.push(...messages.map(({ value }) => value)) }),
    loop: async (subscriber, seen) => seen.push(...(await listed(subscriber)).map(({ value }) => value)),
  };

  for (const order of ['partition', 'key', 'none']) {
    for (const [way, consume] of Object.entries(ways)) {
      for (const [speed, schema] of Object.entries({ quick: Order, slow: SlowOrder })) {
        const name = `${order}-${way}-${speed}`;
        const options = { schema, stopAtEnd: true, create: { order, retry: [100] } };
        const seen = [];

        await consume(s.client.subscribe('orders', name, options), seen);

        const letters = await listed(s.admin.listDeadLetters('orders', name));

        t.strictSame(seen, GOOD, name);
        t.strictSame(
          letters
            .map(({ offset, attempts, lastError }) => [
              offset,
              attempts,
              lastError.split(' ').slice(5).join(' '),
            ])
            .toSorted(([a], [b]) => a - b),
          [
            [1, 2, 'does not fit the schema: total is a string (invalid_type, expected number).'],
            [2, 2, 'is not JSON in UTF-8.'],
          ],
          name,
        );
      }
    }
  }
});

story('a value stays parsed while other handlers go on to later messages', {}, async (t, s) => {
  const seen = [];

  for (const id of [0, 1, 2]) {
    await s.send([JSON.stringify({ id, total: 100, padding: 'x'.repeat(300_000) })]);
  }

  await s.client.subscribe('orders', 'billing', { create: { order: 'none' } }).run({
    schema: SlowOrder,
    concurrency: 3,
    stopAtEnd: true,
    eachMessage: ({ value }) => seen.push(value.id),
  });

  t.strictSame(new Set(seen), new Set([0, 1, 2]));
});

test('an error says where the fault is, and never quotes the value', async (t) => {
  const secret = '4111111111111111';
  const json = JSON.stringify({ cards: [{ number: secret }], [secret]: true });
  const issues = [
    { message: `Got ${secret}`, path: ['cards', { key: 0 }, 'number'], type: 'length', expected: '4' },
    { message: `Unknown key ${secret}`, path: [secret] },
  ];
  const error = await checkJson(
    schemaOf(() => ({ issues })),
    json,
    'It',
  );
  const many = await checkJson(z.array(z.string()), '[1,2,3,4,5,6,7]', 'It');
  const broken = await checkJson(Order, `card ${secret}`, 'It');
  const thrown = await checkJson(
    schemaOf(() => Promise.reject(new RangeError(secret))),
    json,
    'It',
  );

  t.equal(
    error.message,
    'It does not fit the schema: cards[0].number is a string (length, expected 4); * is a boolean.',
  );
  t.equal(error.issues, issues);
  t.notMatch(inspect([error, broken], { depth: 9 }) + JSON.stringify([error, broken]), /4111/);
  t.match(many.message, /\[4\] is a number \(invalid_type, expected string\); and 2 more\.$/);
  t.equal(thrown.message, 'It made the schema throw (RangeError).');
  t.match(await checkJson(z.string(), Buffer.from('"caf\xe9"', 'latin1'), 'It'), {
    message: /not JSON in UTF-8/,
  });
  t.match(await checkJson(z.string(), Buffer.from('\ufeff"café"\r\n'), 'It'), { value: 'café' });
});

test('an error names the format that a string lacks', async (t) => {
  const Payer = z.object({ card: z.string().regex(/^\d{16}$/), mail: z.email() });
  const { message } = await checkJson(Payer, '{"card":"4111","mail":"ada"}', 'It');

  t.equal(
    message,
    'It does not fit the schema: card is a string (invalid_format, expected regex); mail is a string (invalid_format, expected email).',
  );
});
