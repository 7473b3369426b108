// Ending the waits of a subscription's failed messages.

import { test } from 'tap';
import { DAY_MS, HOUR_MS } from '../../src/base/units.js';
import { receive, triesOf, URL } from '../push/receiver.js';
import { leaderOf, SimCluster } from '../sim/sim-cluster.js';
import { numbers, sorted, Story, story } from './stories.js';

const retryNow = (s) => s.admin.retrySubscription('orders', 'billing');
const whenRetrying = (s, count) =>
  s.cluster.until(
    async () => (await s.describe()).partitions.reduce((sum, one) => sum + one.retrying, 0) === count,
  );
const failFirst = (message) =>
  message.attempt === 1 && String(message.value).endsWith('0') && message.nack('No.');

for (const order of ['partition', 'key']) {
  story(
    `in ${order} order, each partition goes on at once, in order and with its attempts`,
    { partitions: 3 },
    async (t, s) => {
      await s.subscribe({ order, retry: [HOUR_MS] });

      for (const partition of [0, 1, 2]) {
        await s.send(
          numbers(2, 10 * partition).map((value) => ({ key: 'k', value })),
          'orders',
          { partition },
        );
      }

      const { seen } = await s.member({ handle: failFirst });

      await whenRetrying(s, 3);
      t.hasStrict(await retryNow(s), { name: 'billing', count: 3 });
      await s.whenCaughtUp('billing', 5000);

      for (const partition of [0, 1, 2]) {
        t.strictSame(
          seen
            .filter(({ message }) => message.partition === partition)
            .map(({ value, message }) => [value % 10, message.attempt]),
          [
            [0, 1],
            [0, 2],
            [1, 1],
          ],
        );
      }

      t.hasStrict(await retryNow(s), { count: 0 });
    },
  );
}

story('it outlasts the leader, and waits for a paused subscription', {}, async (t, s) => {
  const leader = await leaderOf(s.client, 'orders');

  await s.subscribe({ retry: [DAY_MS] });
  await s.send(['0']);

  const { seen } = await s.member({ handle: failFirst, nodes: s.cluster.others(leader) });

  await whenRetrying(s, 1);
  await s.admin.pauseSubscription('orders', 'billing');
  t.hasStrict(await retryNow(s), { state: 'paused', count: 1 });
  s.cluster.kill(leader);
  await s.cluster.sleep(10_000);
  t.equal(seen.length, 1);

  await s.admin.resumeSubscription('orders', 'billing');
  await s.whenCaughtUp('billing', 10_000);
  t.equal(seen[1].message.attempt, 2);
});

story('a call that meets a failover is carried out by the next leader', {}, async (t, s) => {
  const leader = await leaderOf(s.client, 'orders');

  await s.subscribe({ retry: [DAY_MS] });
  await s.send(['0']);

  const member = await s.member({ handle: failFirst, nodes: s.cluster.others(leader) });

  await whenRetrying(s, 1);
  s.cluster.kill(leader);
  t.hasStrict(await member.client.admin.retrySubscription('orders', 'billing'), { count: 1 });
  await s.whenCaughtUp('billing', 10_000);
});

story(
  'a last attempt that fails makes a dead letter, and a redriven letter is retried too',
  {},
  async (t, s) => {
    await s.subscribe({ retry: [DAY_MS] });
    await s.send(['a']);

    const { seen } = await s.member({ handle: (message) => message.nack('No.') });

    await whenRetrying(s, 1);
    await retryNow(s);
    await s.whenCaughtUp('billing', 5000);
    t.match(await s.deadLetters(), [{ attempts: 2 }]);

    await s.admin.redriveDeadLetters('orders', 'billing');
    await whenRetrying(s, 1);
    t.hasStrict(await retryNow(s), { count: 1 });
    await s.whenCaughtUp('billing', 5000);
    t.strictSame(
      seen.map(({ message }) => message.attempt),
      [1, 2, 1, 2],
    );
  },
);

story(
  "a push also stops waiting for its receiver's Retry-After, on every node",
  { partitions: 3 },
  async (t, s) => {
    let answer = { status: 429, error: 'It answered 429.', retryAfterMs: HOUR_MS };
    const calls = receive(s, () => answer);

    await s.subscribe({ url: URL });
    await s.send(['a'], 'orders', { partition: 0 });
    await whenRetrying(s, 1);
    await s.send(['b'], 'orders', { partition: 1 });
    await s.send(['c'], 'orders', { partition: 2 });
    await s.cluster.sleep(5000);
    t.strictSame(triesOf(calls), ['a/1']);

    answer = undefined;
    t.hasStrict(await retryNow(s), { count: 1 });
    await s.whenCaughtUp('billing', 5000);
    t.strictSame(sorted(triesOf(calls)), ['a/1', 'a/2', 'b/1', 'c/1']);
  },
);

story('a full window of failing messages is made due by one call', {}, async (t, s) => {
  await s.subscribe({ order: 'none' });
  await s.send(numbers(10_000));

  const member = await s.thinMember({ maxRecords: 1000 });

  for (let done = 0; done < 10; done += 1) {
    await s.cluster.until(() => member.delivery.length > done);
    await member.say('nack', { deliveryId: BigInt(done + 1), delayMs: DAY_MS });
  }

  await whenRetrying(s, 10_000);
  await s.admin.pauseSubscription('orders', 'billing');
  t.hasStrict(await retryNow(s), { count: 10_000 });
  t.hasStrict(await retryNow(s), { count: 0 });
});

test('below feature level 2, it is refused with the reason', (t) =>
  SimCluster.run({ nodes: 1, supportedLevel: 1 }, async (cluster, client) => {
    const s = new Story(cluster, client);

    await s.admin.createTopic({ name: 'orders' });
    await s.subscribe();
    await t.rejects(retryNow(s), {
      reason: 'UPGRADE_PENDING',
      message: /Retrying now needs feature level 2/,
    });
  }));
