import { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';
import { controlsOf, pressInVain } from './controls.js';
import { BROWSER, PASSWORD, Rig } from './rig.js';

const NARROW = { viewport: { width: 400, height: 800 } };

/** One limit of the application whose page is open. */
function limitOn(page, title) {
  return page.getByRole('region', { name: 'Quota' }).locator('dl > div').filter({ hasText: title });
}

test('quotas in the console', BROWSER, async (t) => {
  const rig = await Rig.start(t);
  const { admin, access } = rig.client;
  const ownLimits = async (name) => (await access.listQuotas({ prefix: name, all: true }))[0].own;
  const { token } = await access.createApplication({ name: 'shop' });

  await access.createApplication({ name: 'shop-eu' });
  await access.setQuota({ name: 'default', partitions: 5 });
  await admin.createTopic({ name: 'orders', application: 'shop', partitions: 4 });

  await rig.test(t, 'use is shown beside each limit, and follows what happens', async (t, { page }) => {
    const { follow, see } = controlsOf(page);
    const partitions = limitOn(page, 'Partitions');
    const bar = page.getByRole('progressbar', { name: 'Partitions in use by shop' });

    await access.setQuota({ name: 'shop', publishRate: 20_000, connections: 50 });
    await page.goto('/applications/shop');
    await partitions.getByText('Near the limit').waitFor();
    t.match(await partitions.innerText(), /Default\s+4 of 5\s+80%/);
    t.equal(await bar.getAttribute('value'), '0.8');
    t.match(await limitOn(page, 'Publish rate').innerText(), /Own\s+0 B\/s of 20KB\/s\s+0%$/);
    t.match(await limitOn(page, 'Read rate').innerText(), /Default\s+0 B\/s\s+No limit$/);

    await admin.createTopic({ name: 'returns', application: 'shop' });
    await partitions.getByText('Limit reached').waitFor();

    const shop = await rig.cluster.connect([1], { token });
    const producer = shop.producer();
    const reached = limitOn(page, 'Publish rate').getByText('Limit reached');

    for (let count = 0; count < 300 && !(await reached.isVisible()); count += 1) {
      await producer.send('orders', { value: crypto.getRandomValues(new Uint8Array(2000)) });
    }

    t.ok(await reached.isVisible(), 'a client that is being slowed is marked');
    t.match(await limitOn(page, 'Connections').innerText(), /Own\s+[1-3] of 50/);
    await shop.close();

    await follow('default');
    await see('These limits are the default for all applications.');
  });

  await rig.test(t, "an edit changes only what was typed, and keeps another's change", async (t, visit) => {
    const { page } = visit;
    const { click, field, fill } = controlsOf(page);

    const save = async () => {
      await click('Save');
      await page.getByRole('dialog').waitFor({ state: 'detached' });
    };

    await page.goto('/applications/shop');
    await click('Edit quota');
    await field('Partitions').and(page.getByPlaceholder('Default: 5')).waitFor();
    t.equal(await field('Publish rate').inputValue(), '20KB/s');

    await fill('Read rate', '10MB');
    await click('Save');
    t.match(await visit.errorAt('Read rate'), /for each second/);
    await fill('Read rate', '10B/s');
    visit.expectRefusal('SetQuota', 400);
    await click('Save');
    await page.getByText('cannot be 10B/s').waitFor();
    t.match(await visit.errorAt('Read rate'), /at least 1KiB\/s/);

    await access.setQuota({ name: 'shop', connections: 60 });
    await limitOn(page, 'Connections').getByText('of 60').waitFor();
    await fill('Read rate', ' ');
    await fill('Partitions', ' unlimited ');
    await save();
    t.strictSame(await ownLimits('shop'), { publishRate: 20_000, partitions: null, connections: 60 });
    t.match(await limitOn(page, 'Partitions').innerText(), /Own\s+5\s+No limit$/);

    await click('Edit quota');
    t.equal(await field('Partitions').inputValue(), 'unlimited');
    await fill('Publish rate', '');
    await fill('Storage', '0');
    await access.setQuota({ name: 'shop', connections: 70 });
    await pressInVain(visit, 'Save', 'SetQuota');
    await access.setQuota({ name: 'shop', storage: 1e9 });
    await save();
    t.strictSame(await ownLimits('shop'), { storage: 1e9, partitions: null, connections: 70 });

    await click('Edit quota');

    for (const label of ['Storage', 'Partitions', 'Connections']) {
      await fill(label, '');
    }

    await save();
    t.strictSame(await ownLimits('shop'), {}, 'emptying every field removes the quota');
    t.equal(await page.getByRole('button', { name: 'Remove quota' }).count(), 0);
  });

  await rig.test(t, 'a quota is removed after a question', async (t, { page }) => {
    const { click, see } = controlsOf(page);

    await access.setQuota({ name: 'shop-eu', partitions: 0 });
    await page.goto('/applications/shop-eu');
    await limitOn(page, 'Partitions').getByText('Limit reached').waitFor();
    await click('Remove quota');
    await click('Remove');
    await see('Removed the quota of shop-eu.');
    t.strictSame(await ownLimits('shop-eu'), {});
    t.match(await limitOn(page, 'Partitions').innerText(), /Default\s+0 of 5/);
  });

  await access.createRole({ name: 'leads' });
  await access.setGrant({ topic: 'orders', role: 'leads', manage: true });
  await access.createUser({ name: 'zoe', password: PASSWORD, roles: ['leads'] });

  await rig.test(
    t,
    'a user who is no admin is offered no quotas',
    async (t, { page }) => {
      await page.goto('/applications/shop');
      await page.getByRole('region', { name: 'Credentials' }).waitFor();
      t.notMatch(await page.locator('body').innerText(), /quota/i);
      await page.goto('/quotas');
      await page.getByText('This takes the role admin.').waitFor();
    },
    { user: 'zoe' },
  );

  await rig.test(
    t,
    "the list has every application, also on a narrow screen, and says when a node's share is missing",
    async (t, { page }) => {
      const { follow, rows, see } = controlsOf(page);

      await page.goto('/quotas');
      await rows('Quotas').first().waitFor();
      t.strictSame(await rows('Quotas').getByRole('link').allInnerTexts(), ['default', 'shop', 'shop-eu']);
      t.match(await rows('Quotas').nth(1).innerText(), /Partitions\s+5 of 5\s+100%\s+Limit reached/);
      t.equal(await page.evaluate('document.documentElement.scrollWidth'), 400);

      await page.setViewportSize({ width: 1360, height: 900 });
      await eventually(async () =>
        (await rows('Quotas').nth(1).getByRole('cell').nth(4).innerText()).startsWith('5 of 5'),
      );

      await rig.cluster.stop(3);
      await see('The share of node 3 is missing');
      await follow('shop');
      await limitOn(page, 'Storage').getByText('≥').waitFor();
      await see('The share of node 3 is missing');
    },
    NARROW,
  );
});
