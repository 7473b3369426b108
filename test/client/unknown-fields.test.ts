// A field that would be passed over is refused, in the SDK and in `produce --input json`.

import { test } from 'tap';
import { recordFromJson } from '../../src/cli/produce/record-json.js';
import { failOn, story } from '../subscription/stories.js';

story(
  'a record with a field that is not one is refused, and nothing is sent',
  {},
  async (t, { client, cluster }) => {
    const producer = client.producer();
    const cases = [
      [{ value: 'a', header: { trace: '1' } }, /"header" is not a field. Use key, value, headers/],
      [{ value: 'a', partition: 7 }, /"partition" is not a field. Give it as an option/],
      [{ key: 'k', vaule: 'a' }, /"vaule"/],
      [{ value: 'a', topic: 'other' }, /"topic"/],
      [{ value: 'a', id: 'mine', offset: 3 }, /"id"/],
      [Object.assign(Object.create({ tag: 'urgent' }), { value: 'a' }), /"tag"/],
    ];

    for (const [record, message] of cases) {
      const refusal = { reason: 'INVALID_ARGUMENT', outcome: 'not-written', message };

      await t.rejects(producer.send('orders', record), refusal);
      await t.rejects(producer.sendBatch('orders', [{ value: 'sound' }, record]), refusal);
    }

    t.same(await cluster.valuesOn(1, 'orders'), []);
  },
);

story(
  'a message that was read, delivered or dead-lettered is sent as it is, or changed',
  {},
  async (t, s) => {
    await s.subscribe({ retry: [] });
    await s.send([{ key: 'k', value: 'a', headers: { trace: '1' }, tags: ['urgent'], onlyFor: 'pull' }]);

    const { seen } = await s.member({ handle: failOn('a') });

    await s.whenCaughtUp();

    const { value: read } = await s.client.read('orders')[Symbol.asyncIterator]().next();
    const messages = [read, read.toJSON(), seen[0].message, ...(await s.deadLetters())];

    t.equal(messages.length, 4);

    for (const message of messages) {
      await t.resolves(s.send([message, { ...message, value: 'b' }]));
      await t.rejects(s.send([{ ...message, header: {} }]), { message: /"header" is not a field/ });
    }
  },
);

test('a line of JSON may name a place only if it is a message that was read', async (t) => {
  const parse = (fields) => recordFromJson(Buffer.from(JSON.stringify({ value: 'a', ...fields })));

  t.throws(() => parse({ partition: 7 }), /use --partition/);
  t.throws(() => parse({ topic: 'other' }), /"topic" is not a field/);
  t.has(parse({ partition: 7, offset: 0, appendTime: '2025-06-30T12:00:00Z' }), { value: 'a' });
});
