// Subscriptions and access through a backup and a restore. A delivery may be repeated, and none is skipped.

import { createHmac } from 'node:crypto';
import { test } from 'tap';
import { ADMIN_PASSWORD, DENIED, PUBLISH, Scene, UNKNOWN } from '../access/scenes.js';
import { failOn, numbers, sorted } from '../subscription/stories.js';
import { before, inCluster, inSource } from './rig.js';

const URL = 'https://partner.test/hook';

const isCursors = (name) => name === 'exportCursors';
const isSecondCatalog = (name, { earlierCatalog }) => name === 'exportCatalog' && earlierCatalog;
const valuesOf = (letters) => letters.map(({ value }) => String(value));

async function consume(s, options = {}) {
  const member = await s.member(options);

  await s.whenCaughtUp();
  await member.client.close();

  return member;
}

test('a group resumes where it was, with its attempts and the gaps that it had settled', async (t) => {
  const folder = await inSource({ nodes: 3 }, async (s) => {
    await s.subscribe({ order: 'none', retry: [30_000] });
    await s.subscribe({ name: 'passing', durable: false });
    await s.send(['a', 'bad', 'b', { value: 'mail', onlyFor: 'mail' }]);

    // Each member raises the epoch of the partition's claim.
    for (let round = 0; round < 3; round += 1) {
      const member = await s.member({ handle: failOn('bad') });

      await s.cluster.sleep(500);
      await member.client.close();
    }

    await s.send(['c', { value: 'more mail', onlyFor: 'mail' }]);

    return s.backUp();
  });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(folder);
    t.match(await s.admin.listSubscriptions(), { length: 1 });

    const { seen } = await consume(s);

    t.strictSame(sorted(seen.map(({ value, message }) => `${value}/${message.attempt}`)), ['bad/2', 'c/1']);
  });
});

test('dead letters are kept, with what was purged and what waits to be redriven', async (t) => {
  const folder = await inSource({ nodes: 1 }, async (s) => {
    await s.subscribe({ retry: [] });
    await s.send(['kept', 'purged', 'redriven', 'late'].map((value) => ({ key: value, value })));
    await consume(s, { handle: failOn('kept', 'purged', 'redriven', 'late') });
    await s.admin.purgeDeadLetters('orders', 'billing', { key: 'purged' });
    await s.admin.redriveDeadLetters('orders', 'billing', { key: 'redriven' });

    return s.backUp(
      before(isCursors, () => s.admin.redriveDeadLetters('orders', 'billing', { key: 'late' })),
    );
  });

  await inCluster({ nodes: 3 }, async (s) => {
    await s.restore(folder);
    t.match(await s.deadLetters(), { length: 1, 0: { id: /_1-0-0$/, attempts: 1 } });
    t.strictSame((await consume(s)).handled, ['redriven', 'late']);

    await s.admin.redriveDeadLetters('orders', 'billing');
    t.strictSame((await consume(s)).handled, ['kept']);
  });
});

for (const { moment, isDue, delivered } of [
  { moment: 'before', isDue: isCursors, delivered: [] },
  { moment: 'after', isDue: isSecondCatalog, delivered: ['bad', 'good'] },
]) {
  test(`a first dead letter that is made just ${moment} the cursors are read is not lost`, async (t) => {
    const folder = await inSource({ nodes: 1 }, async (s) => {
      await s.subscribe({ retry: [] });
      await s.send(['bad', 'good']);

      return s.backUp(before(isDue, () => consume(s, { handle: failOn('bad') })));
    });

    await inCluster({ nodes: 1 }, async (s) => {
      await s.restore(folder);
      t.strictSame(
        { letters: valuesOf(await s.deadLetters()), delivered: (await consume(s)).handled },
        { letters: ['bad'], delivered },
      );
    });
  });
}

test('what is forwarded during a backup, even to new partitions, is there, and forwarding goes on', async (t) => {
  const keyed = (values) => values.map((value) => ({ key: value, value }));
  const folder = await inSource({ nodes: 3 }, async (s) => {
    await s.admin.createTopic({ name: 'queue' });
    await s.subscribe({ toTopic: 'queue' });

    // The marks in the target now carry a higher term than the restored log will have.
    for (const id of s.cluster.ids) {
      await s.cluster.stop(id);
      await s.cluster.start(id);
      await s.cluster.whenHealthy();
    }

    return s.backUp(
      before(isCursors, async () => {
        await s.admin.alterTopic({ name: 'queue', partitions: 3 });
        await s.send(keyed(numbers(20)));
        await s.whenCaughtUp();
      }),
    );
  });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(folder);
    await s.send(keyed(numbers(20, 20)));
    await s.whenCaughtUp();
    t.strictSame(sorted(await s.cluster.valuesOn(1, 'queue')), sorted(numbers(40)));
  });
});

test('a seek or a subscription that comes after the catalog does not confuse later ones', async (t) => {
  const folder = await inSource({ nodes: 1 }, async (s) => {
    await s.subscribe();
    await s.send(numbers(4));

    return s.backUp(
      before(isCursors, async () => {
        await s.admin.seekSubscription('orders', 'billing', { to: 3 });
        await s.subscribe({ name: 'newer' });
      }),
    );
  });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(folder);
    t.match(await s.admin.listSubscriptions(), { length: 1 });
    t.match(await s.describe(), { lag: 1 });

    await s.admin.seekSubscription('orders', 'billing', { to: 1 });
    t.strictSame((await consume(s)).handled, ['1', '2', '3']);
  });
});

test('a seek that has not reached its partition is finished in the restored cluster', async (t) => {
  const folder = await inSource({ nodes: 1 }, async (s) => {
    await s.send(numbers(4));
    await s.subscribe();

    // The seek is in the metadata at once, and takes long to be committed in the partition.
    s.cluster.machine(1).disk.latencyMs = ({ kind, path }) =>
      kind.startsWith('sync') && /^(partitions|journal)\//.test(path) ? 5000 : 0.125;
    void s.admin.seekSubscription('orders', 'billing', { to: 2 }).catch(() => {});
    await s.cluster.until(() => s.cluster.states[0].subscriptionsById.get(1).stored.pendingSeek);

    const taken = await s.backUp();

    t.ok(s.cluster.states[0].subscriptionsById.get(1).stored.pendingSeek);

    return taken;
  });

  await inCluster({ nodes: 1 }, async (s) => {
    await s.restore(folder);
    t.strictSame((await consume(s)).handled, ['2', '3']);
  });
});

test('tokens, passwords, grants and signing secrets go on, and sessions do not', async (t) => {
  const saved = await inSource({ nodes: 1, adminPassword: ADMIN_PASSWORD }, async (s) => {
    const scene = new Scene(s.cluster);
    const { token } = await scene.admin('createApplication', { name: 'shop' });
    const { secret } = await s.subscribe({ url: URL, headers: { 'x-api-key': 'kept' } });

    await scene.grant('orders', 'shop', PUBLISH);
    await scene.admin('createRole', { name: 'support' });
    await scene.grant('orders', '@support', { subscribe: true });
    await scene.admin('createUser', { name: 'ada', password: 'long enough', roles: ['support'] });

    const session = (await scene.as('ada:long enough')('signIn')).token;

    return { folder: await s.backUp(), token, secret, session };
  });

  await inCluster({ nodes: 3, adminPassword: 'another password' }, async (s) => {
    const scene = new Scene(s.cluster);
    const ownSession = (await scene.admin('signIn')).token;
    const posts = [];
    const audited = [];

    s.cluster.onLog = (_, line) => audited.push(JSON.stringify(line));
    s.cluster.outbound.receivers.set(URL, (post) => void posts.push(post));
    await s.restore(saved.folder);
    await s.backUp();

    t.strictSame(
      audited.flatMap((line) => /"action":"(\w+)"/.exec(line)?.[1] ?? []),
      ['BeginRestore', 'FinishRestore', 'ExportCatalog', 'ExportCatalog'],
    );
    t.notMatch(audited.join(), /\\"(catalog|earlierCatalog|extents)/);

    const shop = await s.cluster.connect([1], { token: saved.token });

    await shop.producer().send('orders', { value: 'paid' });
    await t.rejects(scene.as(saved.token)('fetch', { topic: 'orders' }), DENIED);
    await t.resolves(scene.as('ada:long enough')('fetch', { topic: 'orders' }));
    await t.rejects(scene.as(saved.session)('getCaller'), UNKNOWN);
    await t.resolves(scene.as(ownSession)('listUsers'));
    await s.cluster.until(() => posts.length > 0);

    const [{ headers }] = posts;
    const signature = createHmac('sha256', Buffer.from(saved.secret.replace('whsec_', ''), 'base64'))
      .update(`${headers['webhook-id']}.${headers['webhook-timestamp']}.paid`)
      .digest('base64');

    t.equal(headers['webhook-signature'], `v1,${signature}`);
    t.equal(headers['x-api-key'], 'kept');
  });
});
