// Subscriptions on partitions with transactions and compaction.

import { Deferred } from '../../src/base/deferred.js';
import { LagSurvey } from '../../src/broker/monitor/lag-survey.js';
import { abort, begin, commit, COMPACTED, keyed } from '../broker/gap-stories.js';
import { leaderOf } from '../sim/sim-cluster.js';
import { failOn, numbers, story } from './stories.js';

const { signal } = new AbortController();

async function surveyedLag(s) {
  const surveys = s.cluster.ids.map((id, place) =>
    new LagSurvey(
      s.cluster.clock,
      s.cluster.states[place],
      s.cluster.machine(id).process.node.core.replicas,
    ).take(signal),
  );

  return (await Promise.all(surveys)).flat().find(({ subscription }) => subscription.name === 'billing')
    .messages;
}

story(
  'in every order, members and forwards get only what has committed, and end with no lag',
  {},
  async (t, s) => {
    const names = ['billing', 'key', 'none'];

    await s.admin.createTopic({ name: 'copy' });
    await s.subscribe({ name: 'copy', toTopic: 'copy' });
    await s.subscribe();
    await s.subscribe({ name: 'key', order: 'key' });
    await s.subscribe({ name: 'none', order: 'none' });
    await commit(s, ['a1', 'b1']);
    await abort(
      s,
      numbers(30).map((value) => value.padEnd(5000)),
    );
    t.same([(await s.describe()).lag, await surveyedLag(s)], [2, 2]);

    const open = await begin(s, ['c1']);
    const members = await Promise.all(names.map((name) => s.member({ name, batchSize: 1 })));
    const delivered = async () => {
      await s.cluster.sleep(2000);

      return [...members.map(({ handled }) => handled.join()), (await s.cluster.valuesOn(1, 'copy')).join()];
    };

    await s.send(keyed('d1'));
    t.same(await delivered(), Array(4).fill('a1,b1'));
    t.same([(await s.describe()).lag, await surveyedLag(s)], [0, 0]);

    await open.commit();
    await abort(s, ['e1']);
    t.same(await delivered(), Array(4).fill('a1,b1,c1,d1'));

    for (const name of [...names, 'copy']) {
      t.match(await s.describe(name), { lag: 0, partitions: [{ cursor: 39, missed: 0 }] });
    }
  },
);

story(
  'a seek to the end stops at an open transaction, and a member that stops at the end passes gaps',
  {},
  async (t, s) => {
    await s.subscribe();
    await s.send(['skipped']);

    const open = await begin(s, ['a1']);

    await s.admin.seekSubscription('orders', 'billing', { to: 'end' });
    await open.commit();
    await abort(s, ['b1']);

    const member = await s.member({ stopAtEnd: true });

    await member.ended;
    t.same([member.handled, member.failure], [['a1'], undefined]);
  },
);

for (const [order, expected] of [
  ['partition', ['a1', 'b1', 'a3']],
  ['key', ['a1', 'b1', 'a3']],
  ['none', ['a1', 'a2', 'b1', 'a3']],
] as const) {
  story(
    `with order ${order}, a message that is compacted away before its retry gets none`,
    COMPACTED,
    async (t, s) => {
      await s.subscribe({ order, retry: [20_000] });
      await s.send(keyed('a1', 'a2', 'b1'));

      const member = await s.member({ handle: failOn('a1') });

      await s.cluster.until(async () => (await s.describe()).partitions[0].retrying === 1);
      await s.send(keyed('a3'));
      await s.admin.compactTopic('orders');
      await s.cluster.sleep(21_000);

      t.same(
        member.seen.map(({ value }) => value),
        expected,
      );
      t.match((await s.describe()).partitions, [{ cursor: 4, retrying: 0, missed: 0, deadLettered: 0 }]);

      const { windows } = s.cluster.machine(await leaderOf(s.client, 'orders')).process.node.subscriptions;

      t.same(
        windows.all.map(({ hasWork }) => hasWork),
        [false],
        'the window does not go on offering the gap',
      );
    },
  );
}

story(
  'a message that is compacted away in its last attempt is neither a dead letter nor missed',
  COMPACTED,
  async (t, s) => {
    const compacted = new Deferred();
    let hasFailed = false;

    // The retry of b1 reads the gap where a1 was, while the member still has that.
    const handle = async (message) => {
      if (String(message.value) === 'a1' && message.attempt === 2) {
        await compacted.promise;
      }

      if (String(message.value) === 'a1' || (String(message.value) === 'b1' && !hasFailed)) {
        hasFailed ||= String(message.value) === 'b1';
        message.nack('No.', { delayMs: String(message.value) === 'b1' ? 10_000 : 0 });
      }
    };

    await s.subscribe({ order: 'none', retry: [1000] });
    await s.send(keyed('b1', 'a1'));

    const member = await s.member({ handle, concurrency: 2 });

    await s.cluster.until(() => member.seen.length === 3);
    await s.send(keyed('a2'));
    await s.admin.compactTopic('orders');
    await s.cluster.until(() => member.seen.length === 5);
    compacted.resolve();
    await s.whenCaughtUp();
    await s.cluster.sleep(1000);

    t.same(
      member.seen.map(({ value }) => value),
      ['b1', 'a1', 'a1', 'a2', 'b1'],
    );
    t.match((await s.describe()).partitions, [{ cursor: 3, inFlight: 0, missed: 0, deadLettered: 0 }]);
    t.same(await s.deadLetters(), []);
  },
);

story(
  "a member's node whose replica is compacted before the leader's delivers no gap",
  COMPACTED,
  async (t, s) => {
    const [follower] = s.cluster.others(await leaderOf(s.client, 'orders'));
    const { replicas } = s.cluster.machine(follower).process.node.core;
    const replica = replicas.all().find(({ topic }) => topic().name === 'orders');

    await s.subscribe();
    await s.send(keyed('a1', 'b1', 'c1', 'b2'));
    await replica.upkeep.compactNow(signal);
    t.equal(replica.reader.archive.endOffset, 4);

    const member = await s.member({ nodes: [follower] });

    await s.whenCaughtUp();
    t.same(
      member.seen.map(({ value, message }) => `${message.offset}:${value}`),
      ['0:a1', '1:b1', '2:c1', '3:b2'],
    );
  },
);

story(
  'a forward into a compacted topic makes a dead letter only of the record without a key',
  {},
  async (t, s) => {
    await s.admin.createTopic({ name: 'latest', ...COMPACTED });
    await s.subscribe({ toTopic: 'latest', retry: [100] });
    await s.send([...keyed('a1'), 'keyless', ...keyed('b1')]);
    await s.whenCaughtUp();

    t.same(await s.cluster.valuesOn(1, 'latest'), ['a1', 'b1']);
    t.match(await s.deadLetters(), {
      length: 1,
      0: { offset: 1, attempts: 2, lastError: /compacted by key/ },
    });
  },
);
