// Asking for a subscription that is there already, with other settings.

import { test } from 'tap';
import { brokerWith } from '../cli/broker.js';

test('the settings that differ are named, and are no error', async (t) => {
  const { client, towpath } = await brokerWith(t, { name: 'orders', sensitiveFields: ['card'] });
  const names = { topic: 'orders', name: 'billing' };
  const same = { retry: 'DECAY_RETRY', scope: 'topic', filterTag: null, expireTime: null };
  const other = { ...same, order: 'key', retry: [1000], filterTag: 'eu', expireTime: new Date(2 ** 42) };
  const ensure = (settings) => client.admin.createSubscription({ ...names, ...settings, ifNotExists: true });

  async function differencesOfMember(create) {
    const subscriber = client.subscribe('orders', 'billing', { create, stopAtEnd: true });

    await subscriber.run({ eachMessage() {} });

    return subscriber.differences.toSorted();
  }

  t.strictSame(await differencesOfMember(same), []);
  t.strictSame(await differencesOfMember(same), []);
  t.strictSame((await ensure(same)).differences, []);
  t.strictSame(await differencesOfMember(other), ['expireTime', 'filterTag', 'order', 'retry']);
  t.strictSame((await ensure(other)).differences.toSorted(), ['expireTime', 'filterTag', 'order', 'retry']);

  t.match(await towpath('sub create orders billing --order key --if-not-exists'), {
    code: 0,
    stderr: /differs from what was asked for in: order\./,
  });
  t.match(await towpath('topic create orders -p 3 --if-not-exists'), { code: 0, stderr: /in: partitions\./ });
  t.match(await towpath('topic create orders --sensitive-field pin --if-not-exists'), {
    code: 1,
    stderr: /lacks the sensitive fields "pin"/,
  });
});
