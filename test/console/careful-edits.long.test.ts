// A save neither undoes another admin's change, nor takes away what the user did not mean to.

import { test } from 'tap';
import { DAY_MS } from '../../src/base/units.js';
import { controlsOf } from './controls.js';
import { BROWSER, PASSWORD, Rig } from './rig.js';

const REFUSED = 'Nothing was saved';

/** Another admin acts at the last moment, when the page has done all its reading and its call has left. */
function overtake(visit, call, change) {
  visit.expectRefusal(call, 409);

  return visit.page.route(`**/${call}`, (route) => change().then(() => route.continue()), { times: 1 });
}

test('careful edits in the console', BROWSER, async (t) => {
  const rig = await Rig.start(t, { nodes: 1 });
  const { admin, access } = rig.client;
  const producer = rig.client.producer();
  const support = { topic: 'orders', role: 'support' };
  const grant = async (topic = 'orders') => (await access.listGrants({ topic, role: 'support' }))[0];

  await admin.createTopic({ name: 'orders' });
  await access.createRole({ name: 'support' });

  await rig.test(t, 'Edit roles does not restore a role that another admin has removed', async (t, visit) => {
    const { fill, click, see } = controlsOf(visit.page);
    const roles = async () => (await access.describeUser('tom')).roles;

    await access.createUser({ name: 'tom', password: PASSWORD, roles: ['admin'] });
    await visit.page.goto('/users/tom');
    await click('Edit roles');
    await fill('Roles', 'support');
    await overtake(visit, 'UpdateUser', () => access.alterUser({ name: 'tom', roles: [] }));
    await click('Save');
    await see(new RegExp(`${REFUSED}|Saved the roles`));
    t.strictSame(await roles(), []);

    await click('Save');
    await see('Saved the roles');
    t.strictSame(await roles(), ['support']);
  });

  await rig.test(
    t,
    'Edit grant does not restore a right that another admin has removed',
    async (t, visit) => {
      const { field, click, see } = controlsOf(visit.page);

      await access.setGrant({ ...support, subscribe: true, manage: true, subscribeTags: ['eu', 'us'] });
      await visit.page.goto('/roles/support');
      await click('Edit the grant on orders');
      await field('Publish').check();
      await click('Remove us');
      await overtake(visit, 'SetGrant', () =>
        access.setGrant({ ...support, subscribe: true, subscribeTags: ['us'] }),
      );
      await click('Save');
      await see(new RegExp(`${REFUSED}|Saved the grant`));
      t.hasStrict(await grant(), { publish: false, manage: false });

      await click('Save');
      await see('Saved the grant');
      t.hasStrict(await grant(), { publish: true, manage: false, subscribeTags: ['us'] });
    },
  );

  await rig.test(t, 'nor does a box of the grid', async (t, visit) => {
    const { field, see } = controlsOf(visit.page);

    await access.setGrant({ ...support, manage: true });
    await visit.page.goto('/topics/orders/permissions');
    await overtake(visit, 'SetGrant', () => access.removeGrant(support));
    await field('The role support may publish').click();
    await see(new RegExp(`${REFUSED}|may now publish`));
    t.equal(await grant(), undefined);
  });

  await rig.test(
    t,
    'Add grant takes no right away, here or inherited, on one Enter or two',
    async (t, visit) => {
      const { page } = visit;
      const { fill, field, click, see } = controlsOf(page);
      const rights = { publish: false, subscribe: true, manage: true, subscribeTags: ['eu'] };

      await access.setGrant({ ...support, ...rights });
      visit.expectRefusal('SetGrant', 409);

      for (const topic of ['orders', 'orders.paid']) {
        await page.goto('/roles/support');
        await click('Add grant');
        await fill('Topic', topic);
        await page.keyboard.press('Enter');
        await see(new RegExp(`${REFUSED}|Saved the grant`));
        t.hasStrict(await grant(topic), { topic: 'orders', ...rights });
        t.ok(await field('Manage').isChecked());

        await controlsOf(page).pressEnterAgain();
        await see('Saved the grant');
        t.hasStrict(await grant(topic), { topic, ...rights });
      }
    },
  );

  await rig.test(t, 'a tag is trimmed, in a filter and in a search', async (t, { page }) => {
    const { fill, click, follow, see } = controlsOf(page);
    const filterTag = async () => (await admin.describeSubscription('orders', 'tagged')).filterTag;

    await producer.send('orders', { value: 'from Ghent', tags: ['eu'] });
    await page.goto('/subscriptions/new?topic=orders');
    await fill('Name', 'tagged');
    await fill('Filter tag', 'eu ');
    await click('Create subscription');
    await see('Created tagged.');
    t.equal(await filterTag(), 'eu');

    await follow('Edit');
    await fill('Filter tag', ' us ');
    await click('Save');
    await see('Saved tagged.');
    t.equal(await filterTag(), 'us');

    await page.goto('/topics/orders/messages');
    await fill('Tag', 'eu ');
    await click('Search');
    await page.waitForURL(/tag=/);
    t.equal(new URL(page.url()).searchParams.get('tag'), 'eu');
  });

  await rig.test(t, 'an edit asks before a subscription passes over unread messages', async (t, { page }) => {
    const { fill, choose, click, see } = controlsOf(page);
    const describe = () => admin.describeSubscription('orders', 'wide');

    await admin.createTopic({ name: 'orders.eu' });
    await admin.createSubscription({ topic: 'orders', name: 'wide', scope: 'tree' });
    await producer.send('orders.eu', { value: 'unread' });
    await page.goto('/subscriptions/orders/wide/edit');
    await fill('Filter tag', 'eu');
    await click('Save');
    await see(/passes over those without the tag eu|Saved wide/);
    t.equal((await describe()).filterTag, null);

    await click('Cancel');
    await page.getByRole('dialog').waitFor({ state: 'detached' });
    await fill('Filter tag', '');
    await choose('Scope', 'The topic alone');
    await click('Save');
    await see('1 message left to read in topics that the new scope leaves out');
    await click('Pass over them');
    await see('Saved wide.');
    t.equal((await describe()).scope, 'topic');
  });

  await rig.test(
    t,
    "Renew cuts no expiry short: neither a long one, nor another admin's",
    async (t, visit) => {
      const { page } = visit;
      const { fill, click, see } = controlsOf(page);
      const renew = (days) =>
        admin.renewSubscription('orders', 'yearly', new Date(Date.now() + days * DAY_MS));
      const daysLeft = async () =>
        Math.round(
          ((await admin.describeSubscription('orders', 'yearly')).expireTime.getTime() - Date.now()) / DAY_MS,
        );

      await admin.createSubscription({ topic: 'orders', name: 'yearly' });
      await renew(365);
      await page.goto('/subscriptions/orders/yearly');
      await click('Renew');
      await page.keyboard.press('Enter');
      await see('Renewed yearly.');
      t.equal(await daysLeft(), 365);

      await renew(2);
      await page.reload();
      await click('Renew');
      await overtake(visit, 'RenewSubscription', () => renew(500));
      await click('Renew');
      await see(new RegExp(`${REFUSED}|Renewed yearly`));
      t.equal(await daysLeft(), 500);

      await fill('Expires in', '7d');
      await see('That makes it expire sooner than it does now.');
      await click('Renew');
      await see('Renewed yearly.');
      t.equal(await daysLeft(), 7);
    },
  );

  await rig.test(
    t,
    'a shorter retention, by time or by size, is saved only on a yes',
    async (t, { page }) => {
      const { fill, click, see } = controlsOf(page);

      await admin.createTopic({ name: 'ledger', retentionMs: null });

      for (const [label, text, setting, value] of [
        ['Retention time', '30d', 'retentionMs', 30 * DAY_MS],
        ['Retention time', '1h', 'retentionMs', 3_600_000],
        ['Size limit', '1GB', 'retentionBytes', 1e9],
      ] as const) {
        const before = (await admin.describeTopic('ledger'))[setting];

        await page.goto('/topics/ledger/edit');
        await fill(label, text);
        await page.keyboard.press('Enter');
        await see(/Delete the older messages|Saved ledger/);
        await controlsOf(page).pressEnterAgain();
        await page.getByRole('dialog').waitFor({ state: 'detached' });
        t.equal((await admin.describeTopic('ledger'))[setting], before);

        await click('Save');
        await click('Shorten and delete');
        await see('Saved ledger.');
        t.equal((await admin.describeTopic('ledger'))[setting], value);
      }
    },
  );

  await rig.test(t, "a topic's edit undoes nothing that another admin has saved", async (t, visit) => {
    const { fill, choose, click, see } = controlsOf(visit.page);

    await access.createApplication({ name: 'shop' });
    await admin.createTopic({ name: 'cards', application: 'shop', sensitiveFields: ['pan'] });

    const edit = async (type, change) => {
      await visit.page.goto('/topics/cards/edit');
      await type();
      await overtake(visit, 'UpdateTopic', () => admin.alterTopic({ name: 'cards', ...change }));
      await click('Save');
      await see(new RegExp(`${REFUSED}|Saved cards`));
      t.hasStrict(await admin.describeTopic('cards'), change);
    };

    await edit(() => fill('Retention time', '7d'), { retentionMs: 365 * DAY_MS });
    t.match(await visit.errorAt('Retention time'), REFUSED);
    await edit(() => choose('Permission', 'Subscribe'), { subscribeTags: ['eu'] });
    await edit(() => fill('Sensitive fields', 'pin'), { sensitiveFields: ['pan', 'cvv'] });
    await click('Save');
    await see('Saved cards.');
    t.strictSame((await admin.describeTopic('cards')).sensitiveFields, ['pan', 'cvv', 'pin']);
  });

  await rig.test(
    t,
    "an owner's prefilled permission does not replace a grant that it has",
    async (t, { page }) => {
      const { fill, click, see } = controlsOf(page);
      const ahead = { publish: false, subscribe: true, subscribeTags: ['eu'] };

      await access.createApplication({ name: 'audit' });
      await access.setGrant({ topic: 'planned', application: 'audit', ...ahead });
      await page.goto('/new-topic');
      await fill('Name', 'planned');
      await fill('Application', 'audit');
      await click('Create topic');
      await see('Created planned.');
      t.hasStrict(await access.explainGrants('planned', { application: 'audit' }), ahead);

      await admin.createTopic({ name: 'feed', permission: 'publish' });
      await access.setGrant({ topic: 'feed', application: 'audit', ...ahead });
      await page.goto('/topics/feed/edit');
      await fill('Application', 'audit');
      await click('Save');
      await see('Saved feed.');
      t.hasStrict(await access.explainGrants('feed', { application: 'audit' }), { ...ahead, publish: true });
    },
  );
});
