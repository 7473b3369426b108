// What a Kafka client writes is filtered, pushed, dead-lettered and traced as any other message is.

import { test } from 'tap';
import { NULL_HEADER_VALUE } from '../../src/client/index.js';
import { brokerWith } from '../cli/broker.js';
import { eventually } from '../e2e/process-cluster.js';
import { kafkaAt } from '../kafka/socket.js';
import { atLeader } from '../kafka/stories.js';
import { failOn, story } from '../subscription/stories.js';
import { receive, triesOf, URL } from './receiver.js';

const TIME_MS = 1_600_000_000_000;

function tagged(value, tag) {
  return {
    key: `key of ${value}`,
    value,
    headers: [
      ['note', null],
      ['towpath-tag', tag],
    ],
    timestamp: TIME_MS,
  };
}

story(
  'records with the tag are pushed, and one that fails is a whole dead letter that can be redriven',
  {},
  async (t, s) => {
    let isBroken = true;
    const calls = receive(s, ({ value }) =>
      value === 'bad' && isBroken ? { status: 500, error: 'It is broken.' } : undefined,
    );
    const kafka = await atLeader(s.cluster, s.client);

    await s.subscribe({ url: URL, filterTag: 'red', retry: [100] });
    await kafka.produce([tagged('a', 'red'), tagged('b', 'blue'), tagged('bad', 'red'), 'c'], {
      compression: 'zstd',
    });
    await kafka.produce([tagged('d', 'blue'), tagged(null, 'red'), tagged('e', 'red')]);
    await s.whenCaughtUp();

    const [letter, ...others] = await s.deadLetters();

    t.strictSame(others, []);
    t.hasStrict(letter, {
      offset: 2,
      key: Buffer.from('key of bad'),
      value: Buffer.from('bad'),
      tags: ['red'],
      timestamp: new Date(TIME_MS),
      attempts: 2,
    });
    t.equal(letter.headers[0][1], NULL_HEADER_VALUE);

    isBroken = false;
    await s.admin.redriveDeadLetters('orders', 'billing');
    await s.whenCaughtUp();
    t.strictSame(triesOf(calls), ['a/1', 'bad/1', 'bad/2', '/1', 'e/1', 'bad/1']);
  },
);

test('a trace finds a record inside a compressed batch by its key, with who wrote it and what became of it', async (t) => {
  const { address, client } = await brokerWith(t, { name: 'orders', logging: true });
  const trace = async (key) => (await client.admin.traceMessage('orders', { key })).messages;

  await client.admin.createSubscription({ topic: 'orders', name: 'billing', retry: [] });
  await kafkaAt(t, address).produce([tagged('a', 'red'), tagged('bad', 'red')], { compression: 'snappy' });
  await client.subscribe('orders', 'billing', { stopAtEnd: true }).run({ eachMessage: failOn('bad') });
  await eventually(
    async () => (await trace('key of bad'))[0].events.at(-1).outcome === 'dead-lettered',
    10_000,
  );

  const published = { event: 'publish', principal: 'anonymous', clientAddress: /^127\.0\.0\.1:\d+$/ };

  t.match(await trace('key of a'), {
    length: 1,
    0: { offset: 0, events: [published, { outcome: 'delivered' }] },
  });
  t.match(await trace('key of bad'), {
    length: 1,
    0: { offset: 1, events: [published, { outcome: 'failed', error: /Cannot handle bad/ }] },
  });
});
