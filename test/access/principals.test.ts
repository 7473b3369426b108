// Applications, users and sessions: who a token is, and for how long.

import { DAY_MS, HOUR_MS } from '../../src/base/units.js';
import { ADMIN_PASSWORD, DENIED, MANAGE, scene, SUBSCRIBE, UNKNOWN } from './scenes.js';

const POLL_MS = 1010;

/** Takes a second, in which the nodes hear of it from each other. */
async function moveClocks(s, byMs) {
  s.cluster.machines.forEach((machine) => (machine.skewMs += byMs - POLL_MS));
  await s.cluster.sleep(POLL_MS);
}

scene('a new token works at once on every node, and a wrong one on none', async (t, s) => {
  const { token, application } = await s.admin('createApplication', { name: 'shop' });

  for (const node of s.cluster.ids) {
    t.match(await s.as(token, node)('getCaller'), { name: 'shop', admin: false, accessControl: true });
  }

  for (const wrong of [
    '',
    `${application.key}:`,
    `${token}x`,
    application.key,
    'shop:',
    'default:',
    ':',
    'admin:',
    'tpu_2_',
  ]) {
    await t.rejects(s.as(wrong)('getCaller'), UNKNOWN, wrong);
  }
});

scene('the secret before a rotation works until the overlap ends, also on an open stream', async (t, s) => {
  await s.topics('orders');

  const old = await s.app('shop', { orders: SUBSCRIBE });
  const stream = old.follow('orders');
  const { token } = await s.admin('rotateApplicationSecret', { name: 'shop', overlapMs: HOUR_MS });

  await s.send('orders', 'during');
  await s.cluster.until(() => stream.values.length === 1);
  await moveClocks(s, HOUR_MS);

  t.ok((await s.cluster.until(() => stream.failure)) <= 1000);
  t.match(stream.failure, UNKNOWN);
  await t.rejects(old.call('getCaller'), UNKNOWN);
  t.match(await s.as(token)('getCaller'), { name: 'shop' });
});

scene('a retry of a create or a rotation shows a secret that works, and keeps the overlap', async (t, s) => {
  const create = () => s.admin('createApplication', { name: 'shop', requestId: 'a' });
  const rotate = () => s.admin('rotateApplicationSecret', { name: 'shop', requestId: 'b' });
  const [lost, created, lostToo, rotated] = [await create(), await create(), await rotate(), await rotate()];

  await t.rejects(s.as(lost.token)('getCaller'), UNKNOWN);
  await t.rejects(s.as(lostToo.token)('getCaller'), UNKNOWN);
  await t.resolves(s.as(created.token)('getCaller'));
  await t.resolves(s.as(rotated.token)('getCaller'));
  await t.rejects(s.admin('createApplication', { name: 'shop' }), { reason: 'NAME_TAKEN' });
});

scene(
  'an application that owns a topic stays, and one that is deleted leaves nothing to its namesake',
  async (t, s) => {
    const shop = await s.app('shop', { '/': MANAGE });

    await t.rejects(s.admin('createTopic', { name: 'orders', ownership: { application: 'shpo' } }), {
      reason: 'APPLICATION_NOT_FOUND',
    });
    await s.admin('createTopic', { name: 'orders', ownership: { application: 'shop' } });
    await t.rejects(s.admin('deleteApplication', { name: 'shop' }), {
      reason: 'APPLICATION_IN_USE',
      message: /"orders"/,
    });
    await s.admin('updateTopic', { name: 'orders', ownership: { application: 'default' } });
    await s.admin('deleteApplication', { name: 'shop' });

    const namesake = await s.app('shop');

    await t.rejects(shop.call('getCaller'), UNKNOWN);
    t.strictSame((await namesake.call('listGrants')).grants, []);
  },
);

scene('what is built in cannot be deleted or changed, and names are checked', async (t, s) => {
  await t.rejects(s.admin('deleteApplication', { name: 'default' }), /built in/);
  await t.rejects(s.admin('deleteUser', { name: 'admin' }), /built in/);
  await t.rejects(s.admin('deleteRole', { name: 'admin' }), /built in/);
  await t.rejects(s.admin('updateUser', { name: 'admin', roles: {} }), /--admin-password-file/);
  await t.rejects(s.admin('createUser', { name: 'ann', password: 'short' }), /8 to 1024/);
  await t.rejects(s.user('ann', ['nobody']), { reason: 'ROLE_NOT_FOUND' });

  for (const name of ['', 'a:b', 'a b', '-a', 'tpk_1', 'x'.repeat(65)]) {
    await t.rejects(s.admin('createApplication', { name }), { reason: 'INVALID_NAME' });
  }

  for (const name of ['anonymous', 'admin', 'default']) {
    await t.rejects(s.user(name), { reason: 'NAME_TAKEN' });
  }
});

scene('a session ends with a sign-out, a new password, its user or its time', async (t, s) => {
  const signIn = async (token) => s.as((await s.as(token)('signIn')).token, 2);
  const ann = await s.user('ann');
  const [first, second] = [await signIn(ann.token), await signIn(ann.token)];

  await first('signOut');
  await t.rejects(first('getCaller'), UNKNOWN);
  t.match(await second('getCaller'), { name: 'ann' });
  await t.rejects(second('signIn'), { reason: 'INVALID_ARGUMENT' }, 'a session cannot prolong itself');
  await t.rejects(second('updateUser', { name: 'ann', password: 'taken over' }), DENIED);
  await t.rejects(ann.call('updateUser', { name: 'ann', roles: { names: ['admin'] } }), DENIED);

  await ann.call('updateUser', { name: 'ann', password: 'caf\u00e9 au lait' });
  await t.rejects(second('getCaller'), UNKNOWN);
  await t.rejects(ann.call('getCaller'), UNKNOWN);

  const third = await signIn('ann:cafe\u0301 au lait');
  const admins = await signIn(s.cluster.adminToken);

  await s.admin('deleteUser', { name: 'ann' });
  await t.rejects(third('getCaller'), UNKNOWN);
  await t.resolves(admins('getCaller'));
  await moveClocks(s, 7 * DAY_MS);
  await t.rejects(admins('getCaller'), UNKNOWN);
});

scene("a new password in the admin's file ends the admin's sessions", async (t, s) => {
  const { token } = await s.admin('signIn');

  await s.cluster.stop(1);
  await s.cluster.start(1, { adminPassword: 'another password' });
  await t.rejects(s.as(token)('getCaller'), UNKNOWN);
  await t.rejects(s.admin('getCaller'), UNKNOWN);
  await t.resolves(s.as('admin:another password')('getCaller'));
});

scene(
  'failed sign-ins bar the right password too, for a while, and leave sessions and others alone',
  async (t, s) => {
    const ann = await s.user('ann');
    const { token: session } = await ann.call('signIn');
    const guesses = await Promise.all(
      Array.from({ length: 25 }, (_, guess) =>
        s
          .as(`ann:guess ${guess}`)('getCaller')
          .catch(({ reason }) => reason),
      ),
    );

    t.equal(
      guesses.filter((reason) => reason === 'UNAUTHENTICATED').length,
      10,
      'guesses at once gain nothing',
    );
    await t.rejects(ann.call('getCaller'), { reason: 'SIGN_IN_THROTTLED', message: /Try again in 6s/ });
    await t.resolves(s.as(session)('getCaller'));
    await t.resolves(s.admin('getCaller'));
    await s.cluster.sleep(6000);
    await t.resolves(Promise.all(Array.from({ length: 200 }, () => ann.call('getCaller'))));
  },
);

scene('without a quorum, an admin can still sign in and ask what is wrong', async (t, s) => {
  const shop = await s.app('shop');

  s.cluster.kill(2);
  s.cluster.kill(3);
  await s.cluster.sleep(5000);

  const session = s.as((await s.as(`admin:${ADMIN_PASSWORD}`)('signIn')).token);

  t.match((await session('getCluster')).problems, [{ kind: 'NODE_DOWN' }, { kind: 'NODE_DOWN' }]);
  await t.rejects(shop.call('getCluster'), DENIED);
  await session('signOut');
  await t.rejects(session('getCaller'), UNKNOWN);
});

scene(
  'principals and grants outlast restarts and reach a node by snapshot, with no secret on any disk',
  async (t, s) => {
    await s.topics('orders');
    await s.send('orders', 'kept');
    await s.cluster.stop(3);
    await s.admin('createRole', { name: 'support' });
    await s.grant('orders', '@support', SUBSCRIBE);

    const [shop, ann, gone] = [
      await s.app('shop', { orders: SUBSCRIBE }),
      await s.user('ann', ['support']),
      await s.app('gone'),
    ];
    const { token: session } = await ann.call('signIn');
    const secrets = [shop.token.split(':')[1], "ann's password", session, ADMIN_PASSWORD];
    const tags = Array.from({ length: 32 }, (_, tag) => String(tag).padEnd(255, '.'));

    await s.admin('deleteApplication', { name: 'gone' });

    // Enough for the metadata log to roll and be compacted.
    for (let round = 0; round < 220; round += 1) {
      await s.grant('filler', 'shop', {
        publish: true,
        subscribe: true,
        publishTags: tags,
        subscribeTags: tags,
      });
    }

    await s.cluster.sleep(15_000);
    await s.cluster.start(3);
    await s.cluster.whenHealthy();
    s.cluster.ids.forEach((id) => s.cluster.powerLoss(id));
    await Promise.all(s.cluster.ids.map((id) => s.cluster.start(id)));
    await s.cluster.whenHealthy();

    for (const token of [shop.token, ann.token, session]) {
      t.equal((await s.as(token, 3)('fetch', { topic: 'orders' })).batches.length, 1);
    }

    await t.rejects(s.as(gone.token, 3)('getCaller'), UNKNOWN);
    t.ok(
      s.cluster.machine(3).process.node.foundations.metadata.group.log.firstIndex > 1,
      'node 3 began from a snapshot',
    );

    for (const { disk, logger } of s.cluster.machines.values()) {
      const text =
        disk
          .paths()
          .map((path) => disk.bytesOf(path).toString('latin1'))
          .join() + JSON.stringify(logger.lines);

      t.strictSame(
        ['support', ...secrets].filter((secret) => text.includes(secret)),
        ['support'],
      );
    }
  },
);
