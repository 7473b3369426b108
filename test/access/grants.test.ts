// How grants pass down the tree, what tags do, and how soon a revocation holds.

import { Permission } from '../../src/gen/towpath/v1/admin_pb.js';
import { DENIED, granteeOf, MANAGE, PUBLISH, scene, SUBSCRIBE, UNKNOWN } from './scenes.js';

const namesOf = (items) => items.map(({ name }) => name);

scene('a grant passes down the tree, the nearest wins, and a denial names what is missing', async (t, s) => {
  await s.topics('orders', 'orders.eu.de', 'orders.hr', 'orders.hr.pay', 'ordersx');

  const shop = await s.app('shop', { orders: PUBLISH, 'orders.hr': {}, 'orders.hr.pay': SUBSCRIBE });

  await shop.send('orders');
  await shop.send('orders/eu/de');
  await shop.read('orders.hr.pay');
  await t.rejects(shop.send('orders.hr.pay'), {
    ...DENIED,
    message: /"shop" has no publish grant on "orders.hr.pay"/,
  });
  await t.rejects(shop.send('orders.hr'), DENIED);
  await t.rejects(shop.send('ordersx'), DENIED);
  await t.rejects(shop.read('orders'), {
    ...DENIED,
    message: /towpath grant set orders --app shop --publish --subscribe$/,
  });
  await t.rejects(shop.call('getTopic', { name: 'absent' }), DENIED, 'a denial does not tell what exists');
  t.strictSame(namesOf((await shop.call('listTopics')).topics), ['orders', 'orders.eu.de', 'orders.hr.pay']);

  t.match(await shop.call('explainGrants', { topic: 'orders.eu.de' }), {
    publishReason: 'Allowed by the grant on "orders" to application "shop".',
    subscribeReason: /^Denied: only the nearest grant counts/,
  });
  t.match(await shop.call('explainGrants', { topic: 'ordersx' }), {
    publishReason: /no grant on "ordersx" or above/,
  });

  await s.revoke('orders.hr', 'shop');
  await shop.send('orders.hr');
  await t.rejects(s.revoke('orders.hr', 'shop'), {
    reason: 'GRANT_NOT_FOUND',
    message: /come from "orders"/,
  });
});

scene('the command in a denial keeps the rights and tags that its grantee has', async (t, s) => {
  await s.topics('orders.eu');
  await s.admin('createRole', { name: 'idle' });
  await s.admin('createRole', { name: 'support' });
  await s.admin('createRole', { name: 'writers' });
  await s.grant('orders', '@support', SUBSCRIBE);
  await s.grant('orders', '@writers', PUBLISH);

  const tagged = (subscribeTags) => ({ orders: { ...SUBSCRIBE, subscribeTags } });
  const cases = [
    [
      await s.app('billing', {
        orders: { ...PUBLISH, ...SUBSCRIBE, publishTags: ['eu'], subscribeTags: ['us', 'ca'] },
      }),
      'set orders.eu --app billing --publish --subscribe --manage --publish-tag eu --subscribe-tag us --subscribe-tag ca',
    ],
    [await s.app('fresh', {}), 'set orders.eu --app fresh --manage'],
    [
      await s.user('ann', ['idle', 'support', 'writers']),
      'set orders.eu --role support --subscribe --manage',
    ],
    [await s.user('bob', ['idle']), 'set orders.eu --role ROLE --manage'],
    [await s.app('odd', tagged(["it's $5"])), 'explain orders.eu --app odd'],
    [await s.app('wordy', tagged(['a'.repeat(100), 'b'.repeat(100)])), 'explain orders.eu --app wordy'],
  ];

  for (const [caller, command] of cases) {
    const { message } = await caller.call('deleteTopic', { name: 'orders.eu' }).catch((error) => error);

    t.equal(message.split(': towpath grant ')[1], command);
  }
});

scene('a user has what any of its roles has, each by its own nearest grant', async (t, s) => {
  await s.topics('orders', 'orders.hr');
  await s.admin('createRole', { name: 'all' });
  await s.admin('createRole', { name: 'hr' });
  await s.grant('/', '@all', SUBSCRIBE);
  await s.grant('orders.hr', '@all');
  await s.grant('orders', '@hr', { subscribe: true, subscribeTags: ['hr'] });

  const ann = await s.user('ann', ['all', 'hr']);

  await ann.read('orders');
  await ann.read('orders.hr', { tags: ['hr'] });
  await t.rejects(ann.read('orders.hr'), DENIED);
  await s.admin('deleteRole', { name: 'hr' });
  await s.admin('createRole', { name: 'hr' });
  await s.grant('orders', '@hr', SUBSCRIBE);
  await t.rejects(ann.read('orders.hr', { tags: ['hr'] }), DENIED, 'a new role of the same name is not hers');
});

scene('the owner gets what the creation says, and the grant moves with the topic', async (t, s) => {
  const [shop, next] = [await s.app('shop'), await s.app('next')];
  const ownership = { application: 'shop', permission: Permission.PUBLISH, publishTags: { names: ['eu'] } };
  const { topic } = await s.admin('createTopic', { name: 'orders', ownership });

  t.match(topic, {
    application: 'shop',
    ownerRights: { publish: true, subscribe: false, manage: false, publishTags: ['eu'] },
  });
  await shop.send('orders', 'v', ['eu']);
  await t.rejects(shop.read('orders'), DENIED);

  await s.admin('updateTopic', { name: 'orders', ownership: { application: 'next' } });
  await next.send('orders', 'v', ['eu']);
  await t.rejects(next.send('orders'), DENIED);
  await t.rejects(shop.send('orders', 'v', ['eu']), DENIED);

  await s.admin('updateTopic', { name: 'orders', ownership: { permission: Permission.SUBSCRIBE } });
  t.strictSame(await next.read('orders'), ['v', 'v']);

  await s.admin('updateTopic', { name: 'orders', ownership: { permission: Permission.NONE } });
  await t.rejects(next.read('orders'), DENIED);
  await t.rejects(next.send('orders'), DENIED);
});

scene('a deleted topic takes its grants along, unless a subtopic lives under them', async (t, s) => {
  await s.topics('orders', 'orders.eu', 'stock');

  const shop = await s.app('shop', { orders: PUBLISH, stock: PUBLISH });

  await s.admin('deleteTopic', { name: 'orders' });
  await s.admin('deleteTopic', { name: 'stock' });
  await s.topics('stock');
  await shop.send('orders.eu');
  await t.rejects(shop.send('stock'), DENIED);
});

scene('a publisher may add subtopics, and gains nothing by it', async (t, s) => {
  await s.topics('orders', 'orders.eu.secret', 'logs');
  await s.app('other');

  const shop = await s.app('shop', { orders: { publish: true, publishTags: ['a'] }, logs: PUBLISH });
  const add = (name, fields = {}) => shop.call('createTopic', { name, ...fields });

  await t.rejects(add('stock'), DENIED);
  await t.rejects(add('orders.eu', { ownership: { application: 'other' } }), DENIED);
  await t.rejects(
    add('orders.eu', { ownership: { application: 'shop', permission: Permission.BOTH } }),
    DENIED,
  );
  await t.rejects(add('orders.eu', { ownership: { application: 'shop', publishTags: {} } }), DENIED);
  await t.rejects(add('orders.eu', { settings: { logTopic: 'logs' } }), DENIED);

  await t.rejects(add('orders.eu', { ownership: { application: 'shop' } }), DENIED);

  await add('orders.eu');
  await shop.send('orders.eu', 'v', ['a']);
  await t.rejects(shop.send('orders.eu'), DENIED);
  await t.rejects(shop.read('orders.eu.secret'), DENIED);
  await t.rejects(shop.call('deleteTopic', { name: 'orders.eu' }), DENIED);
  t.match(await add('orders', { ifNotExists: true }), { created: false });

  await s.revoke('orders', 'shop');
  await t.rejects(shop.send('orders.eu', 'v', ['a']), DENIED, 'nothing outlasts the grant above');
});

scene('a manager keeps its subtree, and reaches no part that it is shut out of', async (t, s) => {
  await s.topics('orders', 'orders.hr');
  await s.app('friend');

  const lead = await s.app('lead', { orders: MANAGE });
  const give = (topic) =>
    lead.call('setGrant', { grant: { topic, grantee: granteeOf('friend'), rights: SUBSCRIBE } });

  await t.rejects(lead.read('orders'), DENIED, 'to manage is not to read');
  await lead.call('createTopic', { name: 'orders.eu', ownership: { application: 'lead' } });
  await give('orders.eu');
  await t.rejects(give('/'), DENIED);

  await s.grant('orders.hr', 'lead');
  await t.rejects(give('orders'), { ...DENIED, message: /no manage grant on "orders.hr"/ });
  await t.rejects(lead.call('removeGrant', { topic: 'orders.hr', grantee: granteeOf('lead') }), DENIED);
  await t.rejects(lead.call('deleteTopic', { name: 'orders', recursive: true }), DENIED);
  await t.rejects(lead.call('updateTopic', { name: 'orders', ownership: { application: 'friend' } }), DENIED);
  t.strictSame(
    (await lead.call('listGrants')).grants
      .filter(({ topic }) => topic === 'orders.hr')
      .map(({ grantee }) => grantee.kind.value),
    ['lead'],
  );
});

scene('with a list of tags, each record and each reader must name tags, and only those', async (t, s) => {
  await s.topics('orders');

  const tags = ['eu', 'uk'];
  const shop = await s.app('shop', {
    orders: { publish: true, subscribe: true, publishTags: tags, subscribeTags: tags },
  });
  const subscribe = (filterTag) =>
    shop.call('createSubscription', {
      topic: 'orders',
      name: 'own',
      settings: { filterTag },
      from: { at: { case: 'edge', value: 1 } },
    });

  await s.send('orders', 'bare', { value: 'us', tags: ['us'] }, { value: 'uk', tags: ['uk'] });
  await shop.send('orders', 'eu', ['eu']);
  await t.rejects(shop.send('orders'), {
    ...DENIED,
    message: /only with the tags "eu", "uk", and not without a tag/,
  });
  await t.rejects(shop.send('orders', 'v', ['eu', 'us']), { ...DENIED, message: /not with "us"/ });

  t.strictSame(await shop.read('orders', { tags: ['eu'] }), ['eu']);
  await t.rejects(shop.read('orders'), DENIED);
  await t.rejects(shop.read('orders', { tags: ['eu', 'us'] }), DENIED);
  await t.rejects(shop.call('fetch', { topic: 'orders' }), DENIED);
  await t.rejects(subscribe(''), DENIED);
  await t.rejects(subscribe('us'), DENIED);
  await subscribe('uk');
  await t.rejects(
    shop.call('updateSubscription', { topic: 'orders', name: 'own', settings: { filterTag: '' } }),
    DENIED,
  );

  const member = shop.join('orders', 'own');

  await s.cluster.sleep(3000);
  t.strictSame(member.values, ['uk']);
  await t.rejects(s.grant('orders', 'shop', { publishTags: ['eu'] }), { reason: 'INVALID_SETTING' });
});

scene(
  'a revocation ends open streams and pushes within a second, and a new grant loses nothing',
  async (t, s) => {
    await s.admin('createTopic', { name: 'orders', settings: { partitions: 3 } });

    const shop = await s.app('shop', { orders: { publish: true, subscribe: true } });
    const hook = s.endpoint('http://hook/');

    await shop.call('createSubscription', { topic: 'orders', name: 'group' });
    await shop.call('createSubscription', {
      topic: 'orders',
      name: 'hook',
      settings: { url: 'http://hook/' },
    });

    const [reader, member] = [shop.follow('orders'), shop.join('orders', 'group')];

    await shop.send('orders', 'before');
    await s.cluster.until(() => [reader, member, hook].every(({ values }) => values.length === 1));

    const poll = shop
      .call('fetch', { topic: 'orders', from: { at: { case: 'edge', value: 2 } }, maxWaitMs: 2000 })
      .catch((error) => error);

    await s.cluster.sleep(100);
    await s.revoke('orders', 'shop');
    await s.send('orders', ...['a', 'b', 'c', 'd'].map((key) => ({ key, value: 'after' })));
    t.ok((await s.cluster.until(() => reader.failure && member.failure)) <= 1000);
    t.match([reader.failure, member.failure, await poll], [DENIED, DENIED, DENIED]);
    await t.rejects(shop.send('orders'), DENIED);

    await s.cluster.sleep(120_000);
    t.strictSame([reader.values, member.values, hook.values], [['before'], ['before'], ['before']]);
    t.match(
      (await s.admin('getSubscription', { topic: 'orders', name: 'hook' })).partitions
        .map(({ obstacle }) => obstacle)
        .join(),
      /delivers as its creator.*"shop" has no subscribe grant on "orders"/,
    );

    await s.grant('orders', 'shop', SUBSCRIBE);
    await s.cluster.until(() => hook.values.length === 5);
  },
);

scene('a revocation stops a push in the middle of its backlog', async (t, s) => {
  await s.topics('orders');

  const shop = await s.app('shop', { orders: SUBSCRIBE });
  const hook = s.endpoint('http://hook/');

  await shop.call('createSubscription', {
    topic: 'orders',
    name: 'hook',
    settings: { url: 'http://hook/', ratePerSecond: 50 },
  });
  await s.send('orders', ...Array.from({ length: 500 }, () => 'v'));
  await s.cluster.until(() => hook.values.length > 20);
  await s.revoke('orders', 'shop');

  const { length } = hook.values;

  await s.cluster.sleep(20_000);
  t.equal(hook.values.length, length);
});

scene('to delete an application ends its open streams', async (t, s) => {
  await s.topics('orders');

  const shop = await s.app('shop', { orders: SUBSCRIBE });
  const reader = shop.follow('orders');

  await s.cluster.sleep(500);
  await s.admin('deleteApplication', { name: 'shop' });
  t.ok((await s.cluster.until(() => reader.failure)) <= 1000);
  t.match(reader.failure, UNKNOWN);
});

scene(
  'a node that was down during a revocation does not let the caller in on what it remembers',
  async (t, s) => {
    await s.topics('orders');

    const shop = await s.app('shop', { orders: SUBSCRIBE });

    await s.cluster.sleep(1000);
    await s.cluster.stop(3);
    await s.revoke('orders', 'shop');
    await s.cluster.start(3);
    await t.rejects(s.as(shop.token, 3)('fetch', { topic: 'orders' }), DENIED);
  },
);

scene('neither a new owner nor a delete opens what a grant held back', async (t, s) => {
  await s.topics('shop');

  const first = await s.app('first', { shop: { publish: true, subscribe: true } });
  const next = await s.app('next', { 'shop.hr': SUBSCRIBE });
  const rightsOf = async (caller, topic) => (await caller.call('explainGrants', { topic })).rights;

  await s.admin('createTopic', {
    name: 'shop.hr',
    ownership: { application: 'first', permission: Permission.PUBLISH },
  });
  await s.admin('createTopic', { name: 'shop.hr.pay', ownership: { application: 'first' } });
  await s.admin('updateTopic', { name: 'shop.hr', ownership: { application: 'next' } });
  t.match(await rightsOf(first, 'shop.hr'), { publish: true, subscribe: false });
  t.match(await rightsOf(next, 'shop.hr'), { publish: true, subscribe: true }, 'the new owner keeps its own');

  await s.admin('deleteTopic', { name: 'shop.hr', recursive: true });
  t.match(
    [await rightsOf(first, 'shop.hr'), await rightsOf(first, 'shop.hr.pay')],
    [{ subscribe: false }, { subscribe: false }],
  );
  t.strictSame((await next.call('listGrants')).grants, []);
});

scene('the reader of a topic that is deleted is told so, though its grant goes too', async (t, s) => {
  await s.topics('orders');

  const reader = (await s.app('shop', { orders: SUBSCRIBE })).follow('orders');

  await s.cluster.sleep(500);
  await s.admin('deleteTopic', { name: 'orders' });
  await s.cluster.until(() => reader.failure);
  t.match(reader.failure, { reason: 'TOPIC_NOT_FOUND' });
});

scene('cancelling a scheduled message takes manage, or publish without a limit of tags', async (t, s) => {
  await s.topics('orders');

  const shop = await s.app('shop', { orders: PUBLISH });
  const tagged = { publish: true, publishTags: ['eu'] };
  const later = { value: 'v', tags: ['us'], deliverAt: Math.round(s.cluster.clock.wallMs()) + 3_600_000 };
  const [first, second] = await shop.client.producer().sendBatch('orders', [later, later]);
  const cancel = ({ client }, { id }) => client.admin.cancelScheduled('orders', id);

  await t.rejects(cancel(await s.app('till', { orders: tagged }), first), {
    ...DENIED,
    message: /a publish grant without tags/,
  });
  await t.rejects(cancel(await s.app('billing', { orders: SUBSCRIBE }), first), {
    ...DENIED,
    message: /--app billing --publish --subscribe$/,
  });
  await t.resolves(cancel(shop, first));
  await t.resolves(cancel(await s.app('lead', { orders: { ...tagged, ...MANAGE } }), second));
});

scene('a transactional id is only for one who may publish somewhere', async (t, s) => {
  await s.topics('orders');

  const transact = ({ client }) => client.producer({ transactionalId: 'outbox' }).transaction(() => {});
  const denied = { ...DENIED, message: /no publish grant on any topic/ };

  await t.rejects(transact(await s.app('idle')), denied);
  await t.rejects(transact(await s.app('billing', { orders: { ...SUBSCRIBE, ...MANAGE } })), denied);
  await t.resolves(transact(await s.app('till', { orders: { publish: true, publishTags: ['eu'] } })));
});
