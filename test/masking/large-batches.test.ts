// Batches that take long to mask: they leave the event loop free, and keep their place among a partition's writes.

import { test } from 'tap';
import { Maskers } from '../../src/broker/replicas/maskers.js';
import { systemClock } from '../../src/base/system.js';
import { MIB } from '../../src/base/units.js';
import { WriteLine } from '../../src/partition/write-line.js';
import { scanBatch } from '../../src/record/scan.js';
import { batchThreads } from '../../src/server/batch-thread.js';
import { brokerWith } from '../cli/broker.js';
import { encodeWithOurs } from '../record/wire-samples.js';
import { SimCluster } from '../sim/sim-cluster.js';

const CARDS = { name: 'cards', sensitiveFields: ['card'], maxMessageBytes: 8 * MIB };

const batchOf = (value) => scanBatch(encodeWithOurs([{ value }]));

function nested(card, count) {
  const inner = JSON.stringify(Array.from({ length: count }, () => JSON.stringify({ card })));

  return JSON.stringify({ body: inner });
}

test('a node answers small writes while it masks a large message of JSON within JSON', async (t) => {
  const { client, storedValues } = await brokerWith(t, CARDS);
  const producer = client.producer();
  let turns = 0;
  let isDone = false;

  await client.admin.createTopic({ ...CARDS, name: 'others' });

  const large = producer.send('cards', { value: nested('4111', 100_000) }).finally(() => (isDone = true));

  while (!isDone) {
    await producer.send('others', { value: 'card=4111' });
    turns += 1;
  }

  await large;
  t.ok(turns > 10, `${turns} were answered meanwhile`);
  t.ok((await storedValues('cards'))[0] === nested('***', 100_000));
});

test('the thread refuses records as the event loop does', async (t) => {
  const batch = encodeWithOurs([{ value: 'fine' }, { value: '\0' }]);

  await t.rejects(batchThreads().mask(['card'], { bytes: batch }), {
    reason: 'UNINSPECTABLE_VALUE',
    refusedRecords: [1],
  });
});

test('a write may be retried when the thread cannot start', async (t) => {
  const thread = batchThreads(new URL('missing.js', import.meta.url));

  await t.rejects(thread.mask(['card'], batchOf('card=4111')), {
    retryable: true,
    message: /thread for batches/,
  });
});

test('many small batches are spread over turns of the event loop', async (t) => {
  const maskers = new Maskers(systemClock, undefined);
  const results = Array.from({ length: 100 }, () =>
    maskers.mask(['card'], batchOf('card=4111'.padEnd(4000))),
  );

  t.ok(results.filter((result) => !(result instanceof Promise)).length <= 5);
  t.equal((await Promise.all(results.map(async (result) => result))).length, 100);
});

test('writes that wait for the masker are bounded', async (t) => {
  const line = new WriteLine({ waitingBytes: 0, mask: () => new Promise(() => {}) });
  const reasons = [];
  const reject = ({ reason }) => reasons.push(reason);
  const write = { batch: batchOf(Buffer.alloc(8 * MIB)), fields: () => ['card'], propose: undefined, reject };

  Array.from({ length: 5 }, () => line.pass(write));
  t.strictSame(reasons, ['BUSY']);
});

test('large and small messages are stored once and in order, through a change of fields and a failover', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    await client.admin.createTopic(CARDS);

    const producer = client.producer();
    const sent = Array.from({ length: 12 }, (_, n) =>
      producer.send('cards', {
        value: JSON.stringify({ n, card: 1, pin: 2, pad: ' '.repeat(n % 2 ? 0 : MIB) }),
      }),
    );

    await sent[1];
    await client.admin.alterTopic({ name: 'cards', sensitiveFields: ['card', 'pin'] });

    const [{ leader, endOffset }] = (await client.admin.describeTopic('cards')).partitions;

    await sent[5];
    cluster.kill(leader);
    await Promise.all(sent);

    const stored = [];

    for await (const { value } of client.read('cards', { from: 0, stopAtEnd: true })) {
      stored.push(JSON.parse(value));
    }

    t.ok(endOffset < 5, 'the fields changed while writes waited');
    t.strictSame(
      stored.map(({ n, card }) => [n, card]),
      sent.map((_, n) => [n, '***']),
    );
    t.ok(stored.slice(endOffset).every(({ pin }) => pin === '***'));
  }));
