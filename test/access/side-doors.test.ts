// The ways in which the broker moves or shows messages for someone. None gives more than that one's grants.

import { test } from 'tap';
import { Scope } from '../../src/gen/towpath/v1/broker_pb.js';
import { RetrySchedule } from '../../src/gen/towpath/v1/subscription_pb.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { ADMIN_PASSWORD, DENIED, MANAGE, PUBLISH, Scene, scene, SUBSCRIBE } from './scenes.js';

const NO_RETRY = { schedule: RetrySchedule.LIST };
const OWN = { topic: 'orders', name: 'own' };

const subscribe = (caller, settings = {}, name = 'own') =>
  caller.call('createSubscription', { topic: 'orders', name, settings });
const lettersOf = async (call) => (await call('listDeadLetters', OWN)).deadLetters;

scene(
  'forwarding takes a publish grant on the target: to set up, to redirect, to test, and to go on',
  async (t, s) => {
    await s.topics('orders', 'archive', 'payments');

    const shop = await s.app('shop', { orders: SUBSCRIBE, archive: PUBLISH });

    await t.rejects(subscribe(shop, { toTopic: 'payments' }), {
      ...DENIED,
      message: /no publish grant on "payments"/,
    });
    await subscribe(shop, { toTopic: 'archive' });
    await t.rejects(shop.call('updateSubscription', { ...OWN, settings: { toTopic: 'payments' } }), DENIED);
    await s.send('orders', 'first');
    await s.cluster.until(async () => (await s.stored('archive')).length === 1);

    await s.revoke('archive', 'shop');
    await t.rejects(shop.call('testSubscription', OWN), DENIED);
    await s.send('orders', 'second');
    await s.cluster.sleep(120_000);
    t.strictSame(await s.stored('archive'), ['first']);

    await s.grant('archive', 'shop', PUBLISH);
    await s.cluster.until(async () => (await s.stored('archive')).length === 2);
  },
);

scene(
  'a forwarded record with a tag outside the grant becomes a dead letter, and its neighbours pass',
  async (t, s) => {
    await s.topics('orders', 'archive');

    const shop = await s.app('shop', { orders: SUBSCRIBE, archive: { publish: true, publishTags: ['eu'] } });

    await subscribe(shop, { toTopic: 'archive', retry: NO_RETRY });
    await s.send(
      'orders',
      { value: '1', tags: ['eu'] },
      { value: '2', tags: ['us'] },
      { value: '3', tags: ['eu'] },
    );
    await s.cluster.until(async () => (await s.stored('archive')).length === 2);
    t.strictSame(await s.stored('archive'), ['1', '3']);
    t.match(await lettersOf(shop.call), [{ offset: 1n, lastError: /not with "us"/ }]);
  },
);

scene(
  'a log topic takes a publish grant, and gets events only while whoever named it has both grants',
  async (t, s) => {
    await s.topics('orders', 'logs', 'payments');

    const lead = await s.app('lead', { orders: MANAGE, logs: PUBLISH });
    const eventsAfterSend = async () => {
      await s.send('orders', 'v');
      await s.cluster.sleep(2000);

      return (await s.stored('logs')).length;
    };

    await t.rejects(lead.call('updateTopic', { name: 'orders', settings: { logTopic: 'payments' } }), DENIED);
    await t.rejects(
      lead.call('createTopic', { name: 'orders.eu', settings: { logTopic: 'payments' } }),
      DENIED,
    );
    await lead.call('updateTopic', { name: 'orders', settings: { logTopic: 'logs' } });
    t.equal(await eventsAfterSend(), 1);

    await s.revoke('logs', 'lead');
    await s.admin('updateTopic', {
      name: 'orders',
      settings: { description: 'An unrelated change takes nothing over.' },
    });
    t.equal(await eventsAfterSend(), 1);

    await s.grant('logs', 'lead', PUBLISH);
    await s.revoke('orders', 'lead');
    t.equal(await eventsAfterSend(), 1);

    await s.admin('updateTopic', { name: 'orders', settings: { logTopic: 'logs' } });
    t.equal(await eventsAfterSend(), 2);
  },
);

scene('a subtree is read, pulled and pushed topic by topic, later topics too', async (t, s) => {
  await s.topics('orders', 'orders.eu', 'orders.hr');

  const shop = await s.app('shop', { orders: SUBSCRIBE, 'orders.hr': {} });
  const hook = s.endpoint('http://hook/');

  await subscribe(shop, { scope: Scope.TREE });
  await subscribe(shop, { scope: Scope.TREE, url: 'http://hook/' }, 'hook');

  const [reader, member] = [shop.follow('orders', { scope: 'tree' }), shop.join('orders', 'own')];

  await s.cluster.sleep(1000);
  await s.topics('orders.hr.pay', 'orders.uk');

  for (const topic of ['orders.hr', 'orders.hr.pay', 'orders', 'orders.eu', 'orders.uk']) {
    await s.send(topic, topic);
  }

  await s.cluster.sleep(10_000);

  for (const { values } of [reader, member, hook]) {
    t.strictSame(values.sort(), ['orders', 'orders.eu', 'orders.uk']);
  }

  const shown = [
    await shop.call('getSubscription', OWN),
    await shop.call('seekSubscription', { ...OWN, to: { at: { case: 'edge', value: 1 } }, dryRun: true }),
  ];

  t.notMatch(
    JSON.stringify(shown, (_, value) => (typeof value === 'bigint' ? 0 : value)),
    'orders.hr',
  );
  await shop.client.subscribe('orders', 'own', { stopAtEnd: true }).run({ eachMessage: async () => {} });

  await s.grant('orders.eu', 'shop');
  await s.cluster.until(() => reader.failure, 1000);
  t.match(reader.failure, { ...DENIED, message: /"orders.eu"/ });
  t.equal(member.failure, undefined, 'the member goes on with the other topics');
});

scene('a cursor does not open a topic that a read would pass over', async (t, s) => {
  await s.topics('orders');

  const { topic } = await s.admin('createTopic', { name: 'orders.hr' });
  const { token } = await s.app('shop', { orders: SUBSCRIBE, 'orders.hr': {} });
  const request = {
    topic: 'orders',
    scope: Scope.TREE,
    resume: true,
    tags: [],
    partitions: [],
    cursors: [{ topicId: topic.id, partition: 0 }],
  };
  const call = { token, signal: new AbortController().signal };

  await t.rejects(
    s.cluster.machine(1).process.node.api.read(call, request, { send: () => t.fail('a response') }),
    DENIED,
  );
});

scene("a member of another's subscription must be allowed all that it delivers", async (t, s) => {
  await s.topics('orders', 'orders.hr');
  await s.admin('createSubscription', { ...OWN, settings: { scope: Scope.TREE } });
  await s.send('orders.hr', 'salary');

  const narrow = (await s.app('narrow', { orders: SUBSCRIBE, 'orders.hr': {} })).join('orders', 'own');
  const tagged = (await s.app('tagged', { orders: { subscribe: true, subscribeTags: ['eu'] } })).join(
    'orders',
    'own',
  );

  await s.cluster.until(() => narrow.failure && tagged.failure);
  t.match([narrow.failure, tagged.failure], [{ ...DENIED, message: /"orders.hr"/ }, DENIED]);

  const wide = (await s.app('wide', { orders: SUBSCRIBE })).join('orders', 'own');

  await s.cluster.until(() => wide.values.length === 1);
  await s.grant('orders.new', 'wide');
  await s.topics('orders.new');
  await s.send('orders.new', 'not for it');
  await s.cluster.until(() => wide.failure);
  t.strictSame([narrow.values, tagged.values, wide.values], [[], [], ['salary']]);
});

scene("one application can neither see, join nor change another's subscription", async (t, s) => {
  await s.topics('orders');

  const [shop, rival, lead] = [
    await s.app('shop', { orders: SUBSCRIBE }),
    await s.app('rival', { orders: SUBSCRIBE }),
    await s.app('lead', { orders: MANAGE }),
  ];

  await subscribe(shop);

  const intruder = rival.join('orders', 'own');

  for (const name of [
    'getSubscription',
    'listAttempts',
    'listDeadLetters',
    'updateSubscription',
    'renewSubscription',
    'seekSubscription',
    'retrySubscription',
    'rotateSubscriptionSecret',
    'testSubscription',
    'redriveDeadLetters',
    'purgeDeadLetters',
    'deleteSubscription',
  ]) {
    await t.rejects(rival.call(name, OWN), DENIED, name);
  }

  await t.rejects(rival.call('createSubscription', { ...OWN, ifNotExists: true }), DENIED);
  await s.cluster.until(() => intruder.failure);
  t.match(intruder.failure, { ...DENIED, message: /belongs to "shop"/ });
  t.strictSame((await rival.call('listSubscriptions')).subscriptions, []);
  t.match((await lead.call('listSubscriptions')).subscriptions, [{ creator: 'shop' }]);
  await t.rejects(lead.call('listDeadLetters', OWN), DENIED, 'a manager reads no messages');
  await lead.call('deleteSubscription', OWN);
});

scene(
  "an admin's change keeps the creator's grants, and a deleted creator's subscription waits to be taken over",
  async (t, s) => {
    await s.topics('orders', 'orders.hr');

    const hook = s.endpoint('http://new/');

    await subscribe(await s.app('shop', { orders: SUBSCRIBE, 'orders.hr': {} }), { url: 'http://old/' });
    await s.admin('updateSubscription', { ...OWN, settings: { url: 'http://new/', scope: Scope.TREE } });
    await s.send('orders.hr', 'salary');
    await s.admin('deleteApplication', { name: 'shop' });
    await s.app('shop', { orders: SUBSCRIBE });
    await s.send('orders', 'order');
    await s.cluster.sleep(10_000);
    t.strictSame(hook.values, []);

    t.match(await s.admin('updateSubscription', { ...OWN, takeOver: true }), {
      subscription: { creator: 'admin' },
    });
    await s.cluster.until(() => hook.values.length === 2);
  },
);

scene('dead letters are listed and redriven by the grants on the topic that they came from', async (t, s) => {
  await s.topics('orders', 'orders.hr');

  const shop = await s.app('shop', { orders: SUBSCRIBE });
  const hook = s.endpoint('http://hook/');
  const { subscription } = await subscribe(shop, { scope: Scope.TREE, url: 'http://hook/', retry: NO_RETRY });

  hook.isDown = true;
  await s.send('orders.hr', 'salary');
  await s.send('orders', 'order');
  await s.cluster.until(async () => (await lettersOf(shop.call)).length === 2);
  hook.isDown = false;

  await s.grant('orders.hr', 'shop');
  t.strictSame(
    (await lettersOf(shop.call)).map(({ topic }) => topic),
    ['orders'],
  );
  await shop.call('redriveDeadLetters', OWN);
  await s.cluster.sleep(10_000);
  t.strictSame(hook.values, ['order']);
  t.match(
    await lettersOf(s.as(s.cluster.adminToken)),
    [{ topic: 'orders.hr', lastError: /no subscribe grant/ }],
    'the other is kept',
  );

  await s.grant('/', 'shop', SUBSCRIBE);
  await t.rejects(shop.call('fetch', { topic: `__dlq.${subscription.id}` }), { reason: 'INVALID_NAME' });
});

scene('a redriven letter does not reach a member whose tags it lacks', async (t, s) => {
  await s.topics('orders');
  await s.admin('createSubscription', { ...OWN, settings: { retry: NO_RETRY } });

  const admin = await s.callerOf(s.cluster.adminToken);

  admin.join('orders', 'own', () => Promise.reject(new Error('No.')));
  await s.send('orders', { value: 'us', tags: ['us'] });
  await s.cluster.until(async () => (await lettersOf(admin.call)).length === 1);
  await admin.client.close();
  await s.admin('updateSubscription', { ...OWN, settings: { filterTag: 'eu' } });

  const shop = await s.app('shop', { orders: { subscribe: true, subscribeTags: ['eu'] } });
  const member = shop.join('orders', 'own');

  t.strictSame(await lettersOf(shop.call), []);
  await s.admin('redriveDeadLetters', OWN);
  await s.cluster.until(() => member.failure);
  t.match(member, { failure: DENIED, values: { length: 0 } });
});

void test('what was set up before access control was on goes on as the owner of its topic', (t) =>
  SimCluster.run({}, async (cluster) => {
    const s = new Scene(cluster);
    const hook = s.endpoint('http://hook/');

    await s.topics('orders', 'orders.hr');
    await s.grant('orders.hr', 'default');
    await s.admin('createSubscription', { ...OWN, settings: { scope: Scope.TREE, url: 'http://hook/' } });
    await Promise.all(cluster.ids.map((id) => cluster.stop(id)));
    cluster.adminPassword = ADMIN_PASSWORD;
    await Promise.all(cluster.ids.map((id) => cluster.start(id)));
    await s.send('orders.hr', 'salary');
    await s.send('orders', 'order');
    await cluster.sleep(10_000);
    t.strictSame(hook.values, ['order']);
  }));

scene("a manager cannot redirect another's forward past its own tags", async (t, s) => {
  await s.topics('orders', 'archive', 'payments');
  await s.admin('createSubscription', { ...OWN, settings: { toTopic: 'archive' } });

  const lead = await s.app('lead', { orders: MANAGE, payments: { publish: true, publishTags: ['eu'] } });

  await t.rejects(lead.call('updateSubscription', { ...OWN, settings: { toTopic: 'payments' } }), DENIED);
});

scene('no error names a topic that the caller may not see', async (t, s) => {
  await s.topics('orders', 'out', 'secret');

  const { topic } = await s.admin('createTopic', { name: 'orders.secret' });
  const shop = await s.app('shop', { orders: SUBSCRIBE, 'orders.secret': {}, out: PUBLISH });
  const far = { at: { case: 'offset', value: 999n } };
  const read = {
    topic: 'orders',
    scope: Scope.TREE,
    tags: [],
    partitions: [],
    cursors: [{ topicId: topic.id, partition: 7 }],
  };

  await s.admin('createSubscription', { topic: 'out', name: 'on', settings: { toTopic: 'secret' } });
  await s.admin('createSubscription', { topic: 'secret', name: 'back', settings: { toTopic: 'orders' } });
  await shop.call('createSubscription', { ...OWN, settings: { scope: Scope.CHILDREN }, from: far });

  t.strictSame((await shop.call('seekSubscription', { ...OWN, to: far })).moves, []);
  await t.rejects(shop.call('seekSubscription', { ...OWN, to: far, sourceTopic: 'orders.secret' }), {
    reason: 'PARTITION_NOT_FOUND',
  });
  await t.rejects(subscribe(shop, { toTopic: 'out' }, 'round'), {
    message: /^Messages would go round for ever: "out" leads back\./,
  });
  await t.rejects(s.cluster.machine(1).process.node.api.read({ token: shop.token }, read, {}), {
    ...DENIED,
    message: /^(?!.*secret)/,
  });
});

scene("an application's subscription stays its own once it is deleted", async (t, s) => {
  await s.topics('orders');
  await subscribe(await s.app('shop', { orders: SUBSCRIBE }));
  await s.admin('deleteApplication', { name: 'shop' });
  await t.rejects((await s.app('rival', { orders: SUBSCRIBE })).call('listDeadLetters', OWN), DENIED);
});
