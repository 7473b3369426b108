// A nack that says how long its messages wait.

import { test } from 'tap';
import { DAY_MS } from '../../src/base/units.js';
import { leaderOf, SimCluster } from '../sim/sim-cluster.js';
import { numbers, Story, story } from './stories.js';

story(
  "the delay replaces the subscription's, outlasts its leader, and uses up an attempt",
  {},
  async (t, s) => {
    const leader = await leaderOf(s.client, 'orders');
    const delays = [20_000.5, 0, 5000];
    const handle = (message) => message.nack('Not yet.', { delayMs: delays[message.attempt - 1] });

    await s.subscribe({ retry: [1000, DAY_MS] });
    await s.send(['a']);

    const { seen } = await s.member({ handle, nodes: s.cluster.others(leader) });

    await s.cluster.until(async () => (await s.describe()).partitions[0].retrying === 1);
    s.cluster.kill(leader);
    await s.whenCaughtUp();

    t.same(
      seen.map(({ atMs }) => Math.floor((atMs - seen[0].atMs) / 1000)),
      [0, 20, 20],
    );
    t.match(await s.deadLetters(), [{ attempts: 3, lastError: 'Not yet.' }]);
  },
);

story(
  'the SDK refuses a delay that is none, or too long, and the message stays with its handler',
  {},
  async (t, s) => {
    await s.subscribe();
    await s.send(['a']);

    const handle = (message) => {
      for (const options of [
        { delayMs: -1 },
        { delayMs: 7 * DAY_MS + 1 },
        { delayMs: NaN },
        { delayMs: '1m' },
      ]) {
        t.throws(() => message.nack('No.', options), {
          reason: 'INVALID_ARGUMENT',
          message: /delayMs.*7 days/,
        });
      }

      t.throws(() => message.nack({ delayMs: 5, error: 'No.' }), /"error" is not an option of nack/);
      t.throws(() => message.nack('No.', { delay: 5 }), { reason: 'INVALID_ARGUMENT' });
    };
    const member = await s.member({ handle });

    await s.whenCaughtUp();
    t.same(member.handled, ['a']);
  },
);

story('a stub can put off a thousand records for a week, and no more or longer', {}, async (t, s) => {
  await s.subscribe({ order: 'none' });
  await s.send(numbers(1001));

  const member = await s.thinMember({ maxRecords: 2000 });
  const nack = async (settlement) => {
    await member.say('nack', { deliveryId: 1n, confirmationId: 1n, ...settlement });
    await s.cluster.until(() => member.confirmation.length > 0);

    return member.confirmation.pop().error;
  };
  const records = [{ start: 0, end: 1000 }];

  await s.cluster.until(() => member.delivery.length > 0);
  t.match(await nack({ delayMs: 1000 }), { message: /at most 1000 messages, not 1001/ });
  t.match(await nack({ records, delayMs: 7 * DAY_MS + 1 }), { message: /at most 7d/ });
  t.equal(await nack({ records, delayMs: 7 * DAY_MS }), undefined);

  const [{ retrying, inFlight, stuck }] = (await s.describe()).partitions;

  t.same([retrying, inFlight, stuck[0].attempts], [1000, 1, 1]);
  t.equal(Math.round((stuck[0].retryTime - s.cluster.clock.wallMs()) / DAY_MS), 7);
});

test('below feature level 2, a delay ends the subscriber with the reason', (t) =>
  SimCluster.run({ nodes: 1, supportedLevel: 1 }, async (cluster, client) => {
    const s = new Story(cluster, client);

    await s.admin.createTopic({ name: 'orders' });
    await s.subscribe();
    await s.send(['a']);

    const member = await s.member({ handle: (message) => message.nack('No.', { delayMs: 1000 }) });

    await cluster.until(() => member.failure);
    t.match(member.failure, {
      reason: 'UPGRADE_PENDING',
      message: /nack with a delay needs feature level 2/,
    });
  }));

story('a delay needs no error, and an error that has a delayMs is not one', {}, async (t, s) => {
  const reasons = [{ delayMs: 20_000 }, Object.assign(new Error('Throttled.'), { delayMs: 60_000 })];
  const handle = (message) => message.attempt <= reasons.length && message.nack(reasons[message.attempt - 1]);

  await s.subscribe({ retry: [1000, 1000] });
  await s.send(['a']);

  const { seen } = await s.member({ handle });

  await s.whenCaughtUp();
  t.same(
    seen.map(({ atMs }) => Math.round((atMs - seen[0].atMs) / 1000)),
    [0, 20, 21],
  );
});
