// Creating, changing, moving and deleting subscriptions, and what they do to the topic tree.

import { test } from 'tap';
import { SimCluster } from '../sim/sim-cluster.js';
import { failOn, numbers, sorted, story } from './stories.js';

const namesOf = (list) => list.map(({ topic, name }) => (topic ? `${topic}:${name}` : name));

story('a subscription begins at the end, or where it is told to', {}, async (t, s) => {
  await s.send(['old']);
  await s.cluster.sleep(1000);

  const between = new Date(s.cluster.clock.wallMs());

  await s.send(['recent']);
  await s.subscribe();
  await s.subscribe({ name: 'all', from: 'start' });
  await s.subscribe({ name: 'since', from: between });
  await s.send(['new']);

  for (const [name, expected] of [
    ['billing', ['new']],
    ['all', ['old', 'recent', 'new']],
    ['since', ['recent', 'new']],
  ]) {
    const member = await s.member({ name, stopAtEnd: true });

    await member.ended;
    t.strictSame(member.handled, expected);
  }
});

story('bad requests are refused by name, and change nothing', {}, async (t, s) => {
  await s.subscribe();

  for (const name of ['', '1st', 'has_underscore', 'a.b', 'x'.repeat(256), 'ok\n']) {
    await t.rejects(s.subscribe({ name }), { reason: 'INVALID_NAME' });
  }

  await t.rejects(s.subscribe(), { reason: 'SUBSCRIPTION_EXISTS' });
  await t.rejects(s.subscribe({ topic: 'nothing' }), { reason: 'TOPIC_NOT_FOUND' });
  await t.rejects(s.subscribe({ name: 'a', ackDeadlineMs: 5 }), { reason: 'INVALID_SETTING' });
  await t.rejects(s.subscribe({ name: 'a', retry: numbers(201).map(Number) }), { reason: 'INVALID_SETTING' });
  await t.rejects(s.subscribe({ name: 'a', expireTime: new Date(5) }), { message: /time to come/ });
  await t.rejects(s.subscribe({ name: 'a', from: 9 }), { reason: 'OFFSET_OUT_OF_RANGE' });
  await t.rejects(s.subscribe({ name: 'a', scoop: 'tree' }), { message: /"scoop" is not an option/ });
  await t.rejects(s.describe('other'), { reason: 'SUBSCRIPTION_NOT_FOUND' });
  await t.rejects(s.admin.alterSubscription({ topic: 'orders', name: 'billing', durable: false }), {
    reason: 'INVALID_SETTING',
  });
  t.match(await s.subscribe({ ifNotExists: true, order: 'key' }), { created: false, order: 'partition' });
  t.match(await s.subscribe({ name: 'X'.repeat(255), retry: 'EXPONENTIAL_DECAY_RETRY' }), { retry: 'decay' });
  t.equal((await s.admin.listSubscriptions()).length, 2);
});

story('subscriptions are listed by prefix, and for a topic with its descendants', {}, async (t, s) => {
  for (const topic of ['orders.eu.de', 'orders-old']) {
    await s.admin.createTopic({ name: topic });
    await s.subscribe({ topic });
  }

  await s.subscribe();
  await s.subscribe({ name: 'audit' });

  t.strictSame(namesOf(await s.admin.listSubscriptions({ topic: 'orders' })), [
    'orders:audit',
    'orders:billing',
    'orders.eu.de:billing',
  ]);
  t.strictSame(namesOf(await s.admin.listSubscriptions({ topic: 'orders/eu' })), ['orders.eu.de:billing']);
  t.strictSame(namesOf(await s.admin.listSubscriptions({ prefix: 'au' })), ['orders:audit']);
});

story(
  'each scope takes its part of the tree, later topics and partitions from their first message',
  {},
  async (t, s) => {
    await s.admin.createTopic({ name: 'orders.eu' });

    for (const scope of ['topic', 'children', 'tree']) {
      await s.subscribe({ name: scope, scope });
    }

    const early = await s.member({ name: 'tree' });

    for (const name of ['orders.us', 'orders.eu.de', 'orders-old']) {
      await s.admin.createTopic({ name });
    }

    await s.admin.alterTopic({ name: 'orders', partitions: 2 });
    await s.send(['orders'], 'orders', { partition: 1 });

    for (const name of ['orders.eu', 'orders.us', 'orders.eu.de', 'orders-old']) {
      await s.send([name], name);
    }

    const members = [await s.member({ name: 'topic' }), await s.member({ name: 'children' }), early];

    for (const scope of ['topic', 'children', 'tree']) {
      await s.whenCaughtUp(scope);
    }

    t.strictSame(
      members.map(({ handled }) => handled.sort()),
      [['orders'], ['orders.eu', 'orders.us'], ['orders', 'orders.eu', 'orders.eu.de', 'orders.us']],
    );
    t.ok(early.seen.every(({ value, message }) => message.topic === value));
  },
);

story('a wider scope brings topics in from their end', {}, async (t, s) => {
  await s.admin.createTopic({ name: 'orders.eu' });
  await s.subscribe();
  await s.send(['own']);
  await s.send(['before'], 'orders.eu');
  await s.admin.alterSubscription({ topic: 'orders', name: 'billing', scope: 'tree' });
  await s.send(['after'], 'orders.eu');

  const member = await s.member({ stopAtEnd: true });

  await member.ended;
  t.strictSame(member.handled.sort(), ['after', 'own']);
});

for (const order of ['partition', 'key', 'none']) {
  story(`a filter passes only its tag, and the cursor passes the rest (${order})`, {}, async (t, s) => {
    const tagsOf = (value) => (value % 100 === 7 ? ['other', 'paid'] : [['paid-not'], []][value % 2]);

    await s.subscribe({ filterTag: 'paid', order });
    await s.send(numbers(300).map((value) => ({ value, key: 'k', tags: tagsOf(Number(value)) })));

    const member = await s.member({ stopAtEnd: true });

    await member.ended;
    t.strictSame(
      member.seen.map(({ message }) => message.offset),
      [7, 107, 207],
    );
    t.strictSame(member.handled, ['7', '107', '207']);
    t.match(await s.describe(), { lag: 0, partitions: [{ cursor: 300 }] });
  });
}

story('a topic is not deleted while it or a descendant has a subscription', {}, async (t, s) => {
  for (const name of ['orders.eu', 'orders.eu.de']) {
    await s.admin.createTopic({ name });
  }

  await s.subscribe({ scope: 'tree' });
  await s.subscribe({ topic: 'orders.eu.de', name: 'tax' });

  const member = await s.member();

  await t.rejects(s.admin.deleteTopic('orders'), {
    reason: 'TOPIC_IN_USE',
    message: /"billing" on "orders", "tax" on "orders.eu.de"/,
  });
  await t.rejects(s.admin.deleteTopic('orders.eu', { recursive: true }), { reason: 'TOPIC_IN_USE' });
  t.equal((await s.admin.listTopics()).length, 3);

  await s.admin.deleteTopic('orders.eu', { recursive: true, force: true });
  t.strictSame(namesOf(await s.admin.listTopics()), ['orders']);
  t.strictSame(namesOf(await s.admin.listSubscriptions()), ['orders:billing'], "an ancestor's stays");

  await s.send(['still']);
  await s.whenCaughtUp();
  t.strictSame(member.handled, ['still']);

  await s.admin.deleteTopic('orders', { force: true });
  await member.ended;
  t.match(member.failure, { reason: 'SUBSCRIPTION_NOT_FOUND' });
});

story('a create and a delete that race leave no subscription without its topic', {}, async (t, s) => {
  const outcomes = new Set();

  for (let delayMs = 0; delayMs < 30; delayMs += 2) {
    await s.admin.createTopic({ name: 'race' });

    const [created, deleted] = await Promise.allSettled([
      s.subscribe({ topic: 'race' }),
      s.cluster.sleep(delayMs).then(() => s.admin.deleteTopic('race')),
    ]);

    outcomes.add(`${created.status} ${deleted.status}`);
    await s.admin.deleteTopic('race', { force: true }).catch(() => {});
  }

  t.strictSame(sorted([...outcomes]), ['fulfilled rejected', 'rejected fulfilled']);
});

story(
  'an expired subscription gets nothing, blocks no delete, and on renewal skips its lapse',
  {},
  async (t, s) => {
    const expireTime = new Date(s.cluster.clock.wallMs() + 5000);
    const { id } = await s.subscribe({ expireTime });

    await s.admin.createTopic({ name: 'other' });
    await s.subscribe({ topic: 'other', expireTime });
    await s.send(['before']);
    await s.cluster.sleep(6000);
    await s.send(['during']);

    const member = await s.member();

    await s.cluster.sleep(3000);
    t.strictSame(member.seen, []);
    t.match(await s.describe(), { state: 'expired', partitions: [{ obstacle: /expired/ }] });

    await s.admin.deleteTopic('other');
    t.match(await s.admin.renewSubscription('orders', 'billing', null), {
      id,
      state: 'active',
      expireTime: null,
    });
    await s.send(['after']);
    await s.whenCaughtUp();
    t.strictSame(member.handled, ['before', 'after']);
    t.strictSame(namesOf(await s.admin.listSubscriptions()), ['orders:billing']);
  },
);

story('a pause holds messages back, and a resume lets them go', { partitions: 3 }, async (t, s) => {
  await s.subscribe();

  const member = await s.member();

  await s.admin.pauseSubscription('orders', 'billing');
  await s.send(numbers(9).map((key) => ({ key, value: key })));
  await s.cluster.sleep(5000);
  t.strictSame(member.seen, []);
  t.match(await s.describe(), { state: 'paused', lag: 9 });

  await s.admin.resumeSubscription('orders', 'billing');
  await s.whenCaughtUp();
  t.strictSame(member.handled.sort(), numbers(9));
});

story('a subscription that is not durable goes with its last member', {}, async (t, s) => {
  await s.subscribe({ durable: false });

  const [first, second] = [await s.member(), await s.member()];

  await first.client.close();
  t.match(await s.admin.listSubscriptions(), [{ durable: false, memberCount: 1 }]);
  await second.client.close();
  t.strictSame(await s.admin.listSubscriptions(), []);

  await s.subscribe({ durable: false });
  s.cluster.clock.jumpWall(11 * 60_000);
  await s.cluster.until(async () => (await s.admin.listSubscriptions()).length === 0);
});

story('a seek moves a live subscription, and a dry run only says how', { partitions: 2 }, async (t, s) => {
  await s.subscribe();
  await s.send(numbers(5), 'orders', { partition: 1 });

  const member = await s.member({ handle: failOn('4') });
  const seek = (options) => s.admin.seekSubscription('orders', 'billing', options);

  await s.cluster.until(async () => (await s.describe()).partitions[1].retrying === 1);
  t.strictSame(await seek({ to: 2, partition: 1, dryRun: true }), [
    { topic: 'orders', partition: 1, fromOffset: 4, toOffset: 2 },
  ]);
  await t.rejects(seek({ to: 2 }), { reason: 'OFFSET_OUT_OF_RANGE' });
  await t.rejects(seek({ to: 'end', partition: 7 }), { reason: 'PARTITION_NOT_FOUND' });
  t.equal(member.seen.length, 5);

  await seek({ to: 2, partition: 1 });
  await s.cluster.until(() => member.seen.length === 8);
  t.strictSame(
    member.seen.slice(5).map(({ value, message }) => `${value}/${message.attempt}`),
    ['2/1', '3/1', '4/1'],
  );

  await seek({ to: 'end' });
  t.match(await s.describe(), { lag: 0, partitions: [{ cursor: 0 }, { cursor: 5, retrying: 0 }] });
});

story('a seek whose node dies half way is finished for it', { partitions: 3 }, async (t, s) => {
  await s.subscribe();

  for (const partition of [0, 1, 2]) {
    await s.send(numbers(3), 'orders', { partition });
  }

  const { metadataLeader } = await s.admin.describeCluster();
  const { state } = s.cluster.machine(metadataLeader).process.node.foundations.metadata;
  const caller = await s.cluster.connect([metadataLeader]);
  const apply = state.apply.bind(state);

  state.apply = (entry) => {
    apply(entry);
    s.cluster.kill(metadataLeader);
    caller.router.close();
  };

  await t.rejects(caller.admin.seekSubscription('orders', 'billing', { to: 'end' }));

  const survivor = s.cluster.machine(s.cluster.others(metadataLeader)[0]).process.node.foundations.metadata;

  await s.cluster.until(() => {
    const { seekNumber, pendingSeek } = survivor.state.subscriptionsById.get(1).stored;

    return seekNumber === 2 && pendingSeek === undefined;
  });
  t.strictSame(
    (await s.describe()).partitions.map(({ cursor }) => cursor),
    [3, 3, 3],
  );
});

story('lag and the time left are told with no member connected', { retentionMs: 100_000 }, async (t, s) => {
  await s.subscribe();
  await s.send(numbers(4));
  await s.cluster.sleep(30_000);

  const { lag, lagSeconds, retentionLeftSeconds, partitions } = await s.describe();

  t.strictSame([lag, Math.round(lagSeconds), Math.round(retentionLeftSeconds)], [4, 30, 70]);
  t.match(partitions, [{ member: null, obstacle: 'No member is connected.' }]);
});

for (const order of ['partition', 'key']) {
  story(
    `when retention overtakes a subscription, it moves on and counts the gap (${order})`,
    { retentionMs: 5000 },
    async (t, s) => {
      await s.subscribe({ order, retry: [60_000] });
      await s.send(numbers(3).map((value) => ({ key: 'k', value })));

      const member = await s.member({ handle: failOn('0') });

      await s.cluster.sleep(20_000);
      await s.send([{ key: 'k', value: 'fresh' }]);
      await s.cluster.until(() => member.handled.length > 0, 4000);
      await s.whenCaughtUp();
      t.strictSame(member.handled, ['fresh']);
      t.match((await s.describe()).partitions, [{ missed: 3, retrying: 0, cursor: 4 }]);
    },
  );
}

story(
  'a deleted subscription stays deleted when the cluster restarts, and leaves nothing behind',
  {},
  async (t, s) => {
    const { cluster } = s;

    await s.subscribe({ retry: [] });
    await s.send(['bad', 'good']);

    const member = await s.member({ handle: failOn('bad') });

    await s.whenCaughtUp();
    await s.admin.deleteSubscription('orders', 'billing');
    await member.ended;
    t.match(member.failure, { reason: 'SUBSCRIPTION_NOT_FOUND' });

    cluster.ids.forEach((id) => cluster.kill(id));
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await cluster.whenHealthy();
    await cluster.sleep(2000);
    t.strictSame(await s.admin.listSubscriptions(), []);
    t.strictSame(
      cluster.ids.map((id) =>
        cluster
          .machine(id)
          .process.node.parts.replicas.all()
          .map(({ state }) => state.subscriptions.size),
      ),
      [[0], [0], [0]],
    );

    await s.subscribe({ from: 'start' });
    t.match(await s.describe(), { lag: 2, partitions: [{ deadLettered: 0 }] });
    t.strictSame(await s.deadLetters(), []);
  },
);

story('an offset in a seek belongs to one topic', {}, async (t, s) => {
  const seek = (options) => s.admin.seekSubscription('orders', 'billing', { to: 1, ...options });

  await s.admin.createTopic({ name: 'orders.eu' });
  await s.subscribe({ scope: 'tree' });
  await s.send(['a']);
  await s.send(['b'], 'orders.eu');

  await t.rejects(seek({}), { message: /covers several topics/ });
  await t.rejects(seek({ sourceTopic: 'orders.us' }), { reason: 'PARTITION_NOT_FOUND' });
  t.strictSame(await seek({ sourceTopic: 'orders/eu' }), [
    { topic: 'orders.eu', partition: 0, fromOffset: 0, toOffset: 1 },
  ]);
  t.equal((await s.describe()).lag, 1);
});

story('two changes of scope at once move the new topics only once', {}, async (t, s) => {
  const widen = () => s.admin.alterSubscription({ topic: 'orders', name: 'billing', scope: 'tree' });

  await s.admin.createTopic({ name: 'orders.eu' });
  await s.subscribe();
  await Promise.all([widen(), widen()]);

  const { state } = s.cluster.machine(1).process.node.foundations.metadata;

  t.equal(state.subscriptionsById.get(1).stored.seekNumber, 2, 'one for the create, and one for the scope');
});

test('the lag is not known while a partition does not answer', (t) =>
  SimCluster.run({}, async (cluster, { admin }) => {
    await admin.createTopic({ name: 'thin', partitions: 3, replicas: 1 });
    await admin.createSubscription({ topic: 'thin', name: 'billing' });
    t.has(await admin.describeSubscription('thin', 'billing'), { lag: 0, lagSeconds: 0 });

    cluster.kill(3);
    await cluster.sleep(5000);

    const { lag, lagSeconds, stale } = await admin.describeSubscription('thin', 'billing');

    t.strictSame([lag, lagSeconds, stale], [null, null, true]);
  }));
