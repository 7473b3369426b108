// Changes that name what their caller read, and tags that could never match.

import { test } from 'tap';
import { DAY_MS } from '../../src/base/units.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { ADMIN_PASSWORD, granteeOf, MANAGE, PUBLISH, Scene, scene, SUBSCRIBE } from './scenes.js';

const CONFLICT = { reason: 'CONFLICT' };

scene('of two admins who save the roles that both read, only one succeeds', async (t, s) => {
  await s.admin('createRole', { name: 'support' });
  await s.user('tom', ['admin']);

  const requests = [[], ['admin', 'support']].map((names, place) => ({
    name: 'tom',
    roles: { names },
    expectedRoles: { names: ['admin'] },
    requestId: `save ${place}`,
  }));
  const outcomes = await Promise.allSettled(
    requests.map((request, place) => s.as(s.cluster.adminToken, place + 1)('updateUser', request)),
  );
  const winner = requests[outcomes.findIndex(({ status }) => status === 'fulfilled')];

  t.match(
    outcomes.filter(({ status }) => status === 'rejected'),
    [{ reason: CONFLICT }],
  );
  t.strictSame(
    (await s.admin('updateUser', winner)).user.roles,
    winner.roles.names,
    'a retry is no conflict',
  );
});

scene('a grant is set only while the nearest one is as it was read', async (t, s) => {
  const set = (expected) =>
    s.admin('setGrant', {
      grant: { topic: 'orders.eu', grantee: granteeOf('shop'), rights: PUBLISH },
      expected,
    });

  await s.app('shop', { orders: SUBSCRIBE });
  await t.rejects(set({}), CONFLICT, 'there is one above');
  await t.rejects(set({ topic: 'orders', rights: MANAGE }), CONFLICT);
  await t.rejects(set({ topic: 'orders.eu', rights: SUBSCRIBE }), CONFLICT);
  await set({ topic: 'orders', rights: SUBSCRIBE });

  await s.revoke('orders', 'shop');
  await s.revoke('orders.eu', 'shop');
  await t.rejects(set({ topic: 'orders.eu', rights: PUBLISH }), CONFLICT, 'it has been removed');
  await set({});
});

scene('a topic is changed only while all that the request names is as it was read', async (t, s) => {
  const { topic } = await s.admin('createTopic', {
    name: 'cards',
    settings: { sensitiveFields: { names: ['pan'] } },
  });
  const update = (expected) =>
    s.admin('updateTopic', { name: 'cards', settings: { description: 'New' }, expected });

  for (const stale of [
    { id: topic.id + 1 },
    { application: 'shop' },
    { ownerRights: PUBLISH },
    { settings: { retentionMs: -1n } },
    { settings: { syncFlush: false } },
    { settings: { sensitiveFields: {} } },
  ]) {
    await t.rejects(update(stale), CONFLICT);
  }

  await update(topic);
  await t.rejects(update(topic), CONFLICT, 'the description has changed');
  await update({ id: topic.id, settings: { sensitiveFields: { names: ['pan'] } } });
});

scene('a renewal is made only while the expiry is as it was read', async (t, s) => {
  const names = { topic: 'orders', name: 'billing' };

  await s.topics('orders');

  const { createTimeMs } = (await s.admin('createSubscription', names)).subscription;
  const renew = (days, expectedExpireTimeMs) =>
    s.admin('renewSubscription', {
      ...names,
      expireTimeMs: createTimeMs + BigInt(days * DAY_MS),
      expectedExpireTimeMs,
    });
  const outcomes = await Promise.allSettled([renew(365, 0n), renew(30, 0n)]);

  t.match(
    outcomes.filter(({ status }) => status === 'rejected'),
    [{ reason: CONFLICT }],
  );
  await renew(7, (await s.admin('getSubscription', names)).subscription.expireTimeMs);
});

test('an expectation is refused while a leader of the older release could ignore it', (t) =>
  SimCluster.run({ adminPassword: ADMIN_PASSWORD, supportedLevel: 1 }, async (cluster) => {
    const s = new Scene(cluster);
    const pending = { reason: 'UPGRADE_PENDING' };

    await s.user('tom', ['admin']);
    await t.rejects(s.admin('updateUser', { name: 'tom', roles: {}, expectedRoles: {} }), pending);
    await t.rejects(
      s.admin('setGrant', { grant: { topic: '/', grantee: granteeOf('default') }, expected: {} }),
      pending,
    );
    await s.topics('orders');
    await t.rejects(s.admin('updateTopic', { name: 'orders', expected: {} }), pending);
    t.strictSame((await s.admin('updateUser', { name: 'tom', roles: {} })).user.roles, []);
  }));

scene('a filter or a grant cannot name a tag with white space at either end', async (t, s) => {
  const names = { topic: 'orders', name: 'billing' };
  const refusal = { reason: 'INVALID_SETTING', message: /would not match "eu"/ };

  await s.topics('orders');
  await s.admin('createSubscription', { ...names, settings: { filterTag: 'north east' } });

  for (const tag of ['eu ', ' eu', 'eu\n', 'eu\u00a0']) {
    const settings = { filterTag: tag };

    await t.rejects(s.admin('createSubscription', { ...names, name: 'other', settings }), refusal);
    await t.rejects(s.admin('updateSubscription', { ...names, settings }), refusal);
    await t.rejects(s.grant('orders', 'default', { ...SUBSCRIBE, subscribeTags: [tag] }), refusal);
    await t.rejects(
      s.admin('updateTopic', { name: 'orders', ownership: { publishTags: { names: [tag] } } }),
      refusal,
    );
  }
});
