// Past a size an application is refused, with the quota named. Also how limits are set, and who sees them.

import { test } from 'tap';
import { FeatureLevel } from '../../src/base/feature-level.js';
import { atLeader } from '../kafka/stories.js';
import { leaderOf } from '../sim/sim-cluster.js';
import { records, withTenants } from './tenants.js';

const FULL = {
  reason: 'QUOTA_EXCEEDED',
  outcome: 'not-written',
  message: /"shop" has a storage quota of 100KB/,
};

test("writes to an application's topics are refused once they fill its storage, until it frees some", (t) =>
  withTenants(async ({ cluster, admin, shop, blog }) => {
    const producer = shop.client.producer();

    await admin.access.setQuota({ name: 'shop', storage: 100_000 });
    await admin.admin.createTopic({ name: 'shop.old', application: 'shop' });
    await producer.sendBatch('shop.old', records(7));
    await Promise.all([0, 1, 2].map((partition) => producer.sendBatch('shop', records(1), { partition })));
    await cluster.sleep(2500);

    for (const partition of [0, 1, 2]) {
      await t.rejects(producer.send('shop', { value: 'more' }, { partition }), FULL);
    }

    await t.rejects(admin.producer().send('shop', { value: 'by anyone' }), FULL);
    await t.rejects(
      producer.send('shop', { value: 'later', deliverAt: cluster.clock.wallMs() + 60_000 }),
      FULL,
    );
    t.match(await (await atLeader(cluster, admin, shop.token, 'shop')).produce(['more'], { topic: 'shop' }), {
      error: 'POLICY_VIOLATION',
      errorMessage: FULL.message,
    });
    await t.resolves(blog.client.producer().sendBatch('blog', records(20)));

    await admin.admin.deleteTopic('shop.old');
    await cluster.sleep(1100);
    await t.resolves(producer.send('shop', { value: 'more' }, { partition: 0 }));
  }));

test('sizes from before a time without quotas do not count', (t) =>
  withTenants(async ({ cluster, admin, shop }) => {
    const producer = shop.client.producer();

    await admin.admin.alterTopic({ name: 'shop', retentionMs: 5000 });
    await admin.access.setQuota({ name: 'shop', storage: 1e9 });
    await Promise.all([0, 1, 2].map((partition) => producer.sendBatch('shop', records(20), { partition })));
    await cluster.sleep(2500);
    await admin.access.removeQuota('shop');
    await cluster.sleep(30_000);
    await admin.access.setQuota({ name: 'shop', storage: 100_000 });
    await t.resolves(
      Promise.all([0, 1, 2].map((partition) => producer.send('shop', { value: '' }, { partition }))),
    );
  }));

test('a leader stops at the batch that fills the quota', (t) =>
  withTenants(
    async ({ admin, shop }) => {
      const producer = shop.client.producer();

      await admin.access.setQuota({ name: 'shop', storage: 100_000 });
      await producer.sendBatch('shop', records(9));
      await producer.sendBatch('shop', records(2));
      await t.rejects(producer.send('shop', { value: 'more' }), FULL);
    },
    { nodes: 1 },
  ));

test('a partition counts once through a change of leader and a move, and still counts without a leader', (t) =>
  withTenants(
    async ({ cluster, admin, shop }) => {
      const producer = shop.client.producer();
      const keepWriting = async (untilMs) => {
        for (const endMs = cluster.clock.monotonicMs() + untilMs; cluster.clock.monotonicMs() < endMs;) {
          await producer.send('shop', { value: '' }, { partition: 1 });
          await cluster.sleep(200);
        }
      };

      await admin.access.setQuota({ name: 'shop', storage: 100_000 });
      await admin.admin.createTopic({ name: 'lone', application: 'shop', replicas: 1 });
      await producer.sendBatch('lone', records(7));
      await cluster.sleep(1500);

      const first = await leaderOf(admin, 'lone');

      await t.resolves(Promise.all([admin.admin.drainNode(first), keepWriting(5000)]));
      await cluster.whenHealthy();
      cluster.kill(await leaderOf(admin, 'lone'));
      await producer.sendBatch('shop', records(3), { partition: 1 });
      await cluster.sleep(5000);
      await t.rejects(producer.send('shop', { value: 'more' }), FULL);
    },
    { nodes: 4 },
  ));

test("dead letters count for their subscription's creator, and are never refused", (t) =>
  withTenants(async ({ cluster, admin, shop, blog }) => {
    await admin.access.setGrant({ topic: 'blog', application: 'shop', subscribe: true });
    await admin.access.setQuota({ name: 'shop', storage: 100_000 });
    await blog.client.producer().sendBatch('blog', records(20));

    for await (const message of shop.client.subscribe('blog', 'fussy', {
      create: { retry: [] },
      stopAtEnd: true,
    })) {
      await message.nack('no');
    }

    await cluster.until(async () => {
      const { partitions } = await admin.admin.describeSubscription('blog', 'fussy');

      return partitions.reduce((total, { deadLettered }) => total + deadLettered, 0) === 20;
    });
    await cluster.sleep(2500);
    await t.rejects(shop.client.producer().send('shop', { value: 'more' }), FULL);
  }));

test('partitions are counted when a topic is created, grown or given away', (t) =>
  withTenants(async ({ admin, shop }) => {
    const refused = (more) => ({
      reason: 'QUOTA_EXCEEDED',
      message: new RegExp(`"shop" has a partitions quota of 5, and uses 4, so it cannot have ${more} more`),
    });

    await admin.access.setQuota({ name: 'default', partitions: 5 });
    await admin.access.setGrant({ topic: 'own', application: 'shop', manage: true });
    await shop.client.admin.createTopic({ name: 'own' });
    await t.rejects(shop.client.admin.createTopic({ name: 'own.more', partitions: 2 }), refused(2));
    await t.rejects(shop.client.admin.createTopic({ name: 'shop.eu', partitions: 2 }), refused(2));
    await t.rejects(admin.admin.alterTopic({ name: 'shop', partitions: 5 }), refused(2));
    await t.rejects(admin.admin.alterTopic({ name: 'blog', application: 'shop' }), refused(3));
    await t.resolves(admin.admin.alterTopic({ name: 'shop', partitions: 4 }));

    await admin.access.setQuota({ name: 'shop', partitions: 1 });
    await t.resolves(admin.admin.alterTopic({ name: 'shop', description: 'over its quota' }));
    t.match(await admin.access.listQuotas({ prefix: 'shop' }), [{ usage: { partitions: 5 } }]);
  }));

test("a limit that is not an application's own is the default's, and each sees only its own", (t) =>
  withTenants(async ({ admin, shop }) => {
    const { access } = admin;
    const names = async (client, options?) =>
      (await client.access.listQuotas(options)).map(({ name }) => name);

    await access.setQuota({ name: 'default', storage: 1e9, partitions: 10 });
    await access.setQuota({ name: 'shop', storage: null });
    await access.rotateApplicationSecret('shop');
    t.strictSame(await access.setQuota({ name: 'shop', connections: 7 }), {
      name: 'shop',
      publishRate: null,
      readRate: null,
      storage: null,
      partitions: 10,
      connections: 7,
      own: { storage: null, connections: 7 },
    });
    t.match(await access.setQuota({ name: 'shop', readRate: 2048, replace: true }), {
      storage: 1e9,
      connections: null,
    });

    t.same(await names(admin), ['default', 'shop']);
    t.same(await names(admin, { all: true }), ['blog', 'default', 'shop']);
    t.same(await names(shop.client, { all: true }), ['shop']);
    await t.rejects(shop.client.access.removeQuota('shop'), { reason: 'PERMISSION_DENIED' });
    await access.setQuota({ name: 'blog', storage: 1 });
    await access.setQuota({ name: 'blog', replace: true });
    await t.rejects(access.removeQuota('blog'), { reason: 'QUOTA_NOT_FOUND' });
    await t.rejects(access.setQuota({ name: 'admin', storage: 1 }), { reason: 'APPLICATION_NOT_FOUND' });
    await t.rejects(access.setQuota({ name: 'shop' }), { message: /has no limit/ });
    await t.rejects(access.setQuota({ name: 'shop', readRate: 10 }), {
      message: /read-rate cannot be 10B\/s/,
    });
  }));

test('a quota needs feature level 2', (t) =>
  withTenants(
    async ({ admin }) => {
      await t.rejects(admin.access.setQuota({ name: 'shop', storage: 1 }), { reason: 'UPGRADE_PENDING' });
      t.same(await admin.access.listQuotas(), []);
    },
    { supportedLevel: FeatureLevel.one },
  ));
