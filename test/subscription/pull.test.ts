// Pull, Ack and Nack, on a simulated cluster: order, attempts, deadlines, and callers beside members and through faults.

import { test } from 'tap';
import { callsOf } from '../../src/cli/backup/job.js';
import { decodeMessages } from '../../src/client/message.js';
import { leaderOf, SimCluster, watch } from '../sim/sim-cluster.js';
import { numbers, sorted, Story, story } from './stories.js';

const NAMES = { topic: 'orders', subscription: 'billing' };

function callerAt({ client }, node = 1) {
  const call = (name, request) => callsOf(client)(name, request, node);
  const settle =
    (name) =>
    (messages, more = {}) =>
      call(name, { ...NAMES, receipts: messages.map(({ receipt }) => receipt), ...more });

  return {
    ack: settle('ack'),
    nack: settle('nack'),

    async pull(request = {}) {
      const { deliveries } = await call('pull', { ...NAMES, max: 100, ...request });

      return deliveries.flatMap(({ batches, receipts, attempt }) =>
        batches
          .flatMap((batch) => decodeMessages(batch))
          .map(({ key, value }, place) => ({
            key: String(key),
            value: String(value),
            attempt,
            receipt: receipts[place],
          })),
      );
    },
  };
}

const valuesOf = (messages) => messages.map(({ value }) => value);
const attemptsOf = (messages) => messages.map(({ value, attempt }) => `${value}:${attempt}`);
const keyed = (...values) => values.map((value) => ({ key: value[0], value }));

story(
  'one pull takes from every partition, any node takes the ack, and the metadata does not change',
  { partitions: 6 },
  async (t, s) => {
    await s.subscribe();

    for (const partition of [0, 1, 2, 3, 4, 5]) {
      await s.send([partition], 'orders', { partition });
    }

    const stored = () => [...s.cluster.states[0].subscriptionsById.values()][0];
    const before = stored();
    const messages = await callerAt(s, 1).pull();

    t.strictSame(sorted(valuesOf(messages)), numbers(6));
    await callerAt(s, 2).ack(messages);
    await t.resolves(callerAt(s, 3).ack(messages), 'an ack can be repeated');
    t.equal((await s.describe()).lag, 0);
    t.equal(stored(), before);
  },
);

story('in partition order, nothing passes a message that is out or has failed', {}, async (t, s) => {
  const [one, other] = [callerAt(s, 1), callerAt(s, 2)];

  await s.subscribe({ retry: [5000] });
  await s.send(['a', 'b', 'c', 'd']);

  const [a, ...rest] = await one.pull({ max: 3 });

  t.strictSame(await other.pull(), []);
  t.notMatch((await s.describe()).partitions[0].obstacle ?? '', /No member/);
  await one.ack([a]);
  await one.nack(rest);
  t.strictSame(await other.pull(), []);

  const retried = await other.pull({ waitMs: 10_000 });

  t.strictSame(attemptsOf(retried), ['b:2']);
  await other.ack(retried);
  t.strictSame(attemptsOf(await one.pull()), ['c:1', 'd:1'], 'what was nacked behind it was not charged');
});

story(
  'in key order, callers share a partition, and a nack charges the first of each key',
  {},
  async (t, s) => {
    const caller = callerAt(s);

    await s.subscribe({ order: 'key', retry: [] });
    await s.send(keyed('a1', 'b1', 'a2', 'a3', 'c1'));

    const first = await caller.pull({ max: 3 });

    t.strictSame(valuesOf(await caller.pull()), ['c1']);
    await caller.nack(first, { error: 'No stock.' });
    await s.cluster.until(async () => (await s.deadLetters()).length === 2);
    t.strictSame(
      (await s.deadLetters()).map(({ value, lastError }) => `${value} ${lastError}`),
      ['a1 No stock.', 'b1 No stock.'],
    );
    await caller.nack(await caller.pull({ waitMs: 1000 }), { untried: true });
    t.strictSame(attemptsOf(await caller.pull()), ['a2:1', 'a3:1']);
  },
);

story(
  'a message that kills its callers becomes a dead letter, and takes no other with it',
  { partitions: 3 },
  async (t, s) => {
    const caller = callerAt(s);
    const handled = [];

    await s.subscribe({ order: 'none', retry: [100], ackDeadlineMs: 1000 });
    await s.send(keyed(...numbers(9), 'poison'));

    while ((await s.describe()).lag > 0) {
      const messages = await caller.pull({ waitMs: 2000 });

      if (!valuesOf(messages).includes('poison')) {
        handled.push(...attemptsOf(messages));
        await caller.ack(messages);
      }
    }

    t.strictSame(
      sorted(handled),
      numbers(9).map((value) => `${value}:1`),
    );
    t.match(await s.deadLetters(), [
      { value: Buffer.from('poison'), attempts: 2, lastError: /deadline of 1s/ },
    ]);
    await s.admin.redriveDeadLetters('orders', 'billing');

    const redriven = await caller.pull({ waitMs: 2000 });

    t.strictSame(attemptsOf(redriven), ['poison:1']);
    await caller.ack(redriven);
    t.strictSame(await s.deadLetters(), []);
  },
);

story(
  'a receipt is void after its deadline, a nack or a seek, and the others in its call count',
  {},
  async (t, s) => {
    const caller = callerAt(s);
    const recalled = (refusedRecords) => ({ reason: 'DELIVERY_RECALLED', refusedRecords });

    await s.subscribe({ order: 'none', retry: [0, 0], ackDeadlineMs: 1000 });
    await s.send(['a']);

    const [late] = await caller.pull();
    const [again] = await caller.pull({ waitMs: 5000 });

    await s.send(['b']);
    t.equal(again.attempt, 2);
    await t.rejects(caller.ack([...(await caller.pull()), late]), recalled([1]));
    t.equal((await s.describe()).lag, 1);

    await caller.nack([again], { delayMs: 20_000 });
    await t.rejects(caller.nack([again]), recalled([0]));
    t.strictSame(await caller.pull({ waitMs: 19_000 }), []);

    const last = await caller.pull({ waitMs: 2000 });

    t.strictSame(attemptsOf(last), ['a:3']);
    await s.admin.seekSubscription('orders', 'billing', { to: 'start' });
    await t.rejects(caller.ack(last), recalled([0]));
    t.strictSame(attemptsOf(await caller.pull()), ['a:1', 'b:1']);
  },
);

story(
  'a message ends one wait at once, and a pull that does not wait is not held up by the others',
  {},
  async (t, s) => {
    await s.subscribe({ order: 'none' });

    const waits = [1, 1, 1, 2, 3].map((node) => watch(callerAt(s, node).pull({ waitMs: 20_000 })));
    const ended = () => waits.filter(({ isSettled }) => isSettled).length;

    await s.cluster.sleep(1100);
    t.strictSame(await callerAt(s).pull(), []);
    await s.send(['a']);
    await s.cluster.sleep(100);
    t.equal(ended(), 1);
    t.strictSame(valuesOf((await Promise.all(waits.map(({ promise }) => promise))).flat()), ['a']);
  },
);

story(
  'a pull gets past what a filter leaves out, and nothing while the subscription is paused',
  {},
  async (t, s) => {
    await s.subscribe({ filterTag: 'eu', paused: true });
    await s.send([...numbers(5000), { value: 'wanted', tags: ['eu'] }]);
    t.strictSame(await callerAt(s).pull({ waitMs: 1000 }), []);
    await s.admin.alterSubscription({ topic: 'orders', name: 'billing', paused: false });
    t.strictSame(valuesOf(await callerAt(s).pull({ max: 1 })), ['wanted']);
  },
);

story('an ack is refused once its message has become a dead letter', {}, async (t, s) => {
  await s.subscribe({ retry: [], ackDeadlineMs: 1000 });
  await s.send(['a']);

  const messages = await callerAt(s).pull();

  await s.whenCaughtUp();
  await t.rejects(callerAt(s).ack(messages), { reason: 'DELIVERY_RECALLED' });
});

story('a pull finds a ready key behind thousands of one that is held', {}, async (t, s) => {
  await s.subscribe({ order: 'key' });

  for (const hundred of numbers(100)) {
    await s.send(numbers(100).map(() => ({ key: 'hot', value: hundred.padEnd(1000) })));
  }

  await s.send(keyed('b1'));
  await callerAt(s).pull({ max: 1 });

  const startMs = s.cluster.clock.monotonicMs();

  t.strictSame(valuesOf(await callerAt(s).pull({ max: 1 })), ['b1']);
  t.ok(s.cluster.clock.monotonicMs() - startMs < 100, 'in few reads, by the simulated clock');
});

story('a partition without a leader is not taken for an empty one', { replicas: 1 }, async (t, s) => {
  const leader = await leaderOf(s.client, 'orders');

  await s.subscribe();
  await s.send(['a']);
  s.cluster.kill(leader);
  await t.rejects(s.cluster.call(s.cluster.others(leader)[0], 'pull', { ...NAMES, waitMs: 0 }), {
    reason: 'NO_LEADER',
    message: /partition of subscription "billing"/,
  });
});

for (const seed of [1, 2, 3]) {
  void test(`callers and a member keep each key's order through failovers, and no acked message returns (seed ${seed})`, (t) =>
    SimCluster.run({ nodes: 3, seed }, async (cluster, client) => {
      const s = new Story(cluster, client);
      const values = numbers(300).map((number) => `${'abcdefg'[number % 7]}${number}`);
      const [handled, acked, faults] = [new Set(), new Set(), []];
      const note = (value) => {
        const earlier = values[values.indexOf(value) - 7];

        faults.push(...(acked.has(value) || (earlier && !handled.has(earlier)) ? [value] : []));
        handled.add(value);
      };

      async function work(node) {
        const caller = callerAt(s, node);

        while (handled.size < values.length) {
          const messages = await caller
            .pull({ max: 2, waitMs: 1000 })
            .catch(() => cluster.sleep(100).then(() => []));

          valuesOf(messages).forEach(note);
          await cluster.sleep(500);
          await caller.ack(messages).then(
            () => messages.forEach(({ value }) => acked.add(value)),
            () => {},
          );
        }
      }

      await client.admin.createTopic({ name: 'orders', partitions: 3 });
      await s.subscribe({ order: 'key', retry: Array(20).fill(0), ackDeadlineMs: 2000 });
      await s.send(keyed(...values));

      const workers = Promise.all([1, 1, 2, 2, 3, 3].map(work));
      const member = await s.member({ handle: ({ value }) => (note(String(value)), cluster.sleep(1000)) });

      for (const partition of [0, 1]) {
        const leader = await leaderOf(client, 'orders', partition);

        await cluster.sleep(1700);
        cluster.kill(leader);
        await cluster.sleep(2000);
        await cluster.start(leader);
        await cluster.whenHealthy();
      }

      t.ok(handled.size < values.length, 'the faults came while there was work');
      await member.client.close();
      await workers;
      await s.whenCaughtUp();
      t.strictSame(faults, []);
      t.ok(acked.size > 30 && member.handled.length > 3, 'the callers and the member each had a share');
      t.strictSame(await s.deadLetters(), []);
    }));
}
