// The search boxes, dialogs, forms, pagers and tables that every view is made of.

import type { Page } from 'playwright-core';
import { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';
import { controlsOf } from './controls.js';
import { BROWSER, PASSWORD, Rig } from './rig.js';

const LONG = 'customerinvoicesawaitingmanualreviewinnortherneurope2027';

/** Each cell that has something to show, but is hidden, outside its table or too narrow for it. */
function unreadableCells(page: Page): Promise<string[]> {
  return page.evaluate(`[...document.querySelectorAll('.table tr:not(.detail) > td')]
    .filter((cell) => {
      const { width, right } = cell.getBoundingClientRect();
      const edge = Math.min(cell.closest('.table').getBoundingClientRect().right, innerWidth);
      const { length } = cell.lastChild.textContent;

      return length > 0 && (right > edge + 1 || width < Math.min(length * 3, 120));
    })
    .map((cell) => cell.textContent)`);
}

test("the console's shared parts", BROWSER, async (t) => {
  const rig = await Rig.start(t, { nodes: 1 });
  const { admin, access } = rig.client;

  await admin.createTopic({ name: 'orders', maxMessageBytes: 1024 });

  await rig.test(
    t,
    'a search box keeps every letter at any pace, and still follows Back',
    async (t, { page }) => {
      const box = page.getByRole('searchbox');

      await page.clock.install();
      await page.goto('/subscriptions');
      await box.focus();
      await page.clock.pauseAt(Date.now() + 60_000);

      // A key that comes just as the search begins is the one at risk.
      for (const pauseMs of [100, 150, 155, 160, 300]) {
        await box.clear();

        for (const key of 'bill-12') {
          await page.keyboard.press(key);
          await page.clock.runFor(pauseMs);
        }

        await page.clock.runFor(300);
        t.equal(await box.inputValue(), 'bill-12', `at ${pauseMs} ms a key`);
        t.match(page.url(), /\?prefix=bill-12$/);
      }

      await page.goBack();
      await eventually(async () => (await box.inputValue()) === '');
    },
  );

  await rig.test(t, 'deleting a topic names the forwards and logs that would break', async (t, { page }) => {
    const { click, field } = controlsOf(page);
    const writers = page.getByRole('list', { name: 'Written to by' }).getByRole('listitem');

    await admin.createTopic({ name: 'archive' });
    await admin.createTopic({ name: 'archive.events' });
    await admin.createTopic({ name: 'archive.old', logTopic: 'archive' });
    await admin.createTopic({ name: 'billing', logTopic: 'archive.events' });
    await admin.createSubscription({ topic: 'orders', name: 'copy', toTopic: 'archive' });
    await page.goto('/topics/archive');
    await click('Delete');
    await writers.first().waitFor();
    t.strictSame(await writers.allInnerTexts(), [
      'copy on orders forwards to archive',
      'archive.old has archive as its log topic',
    ]);

    await field('Delete the 2 topics below it too').check();
    t.strictSame(await writers.allInnerTexts(), [
      'copy on orders forwards to archive',
      'billing has archive.events as its log topic',
    ]);
  });

  await rig.test(t, 'Escape and Back ask before a typed message is lost', async (t, { page }) => {
    const { click, field, fill, follow, see } = controlsOf(page);
    const closed = () => page.getByRole('dialog').first().waitFor({ state: 'detached' });

    await page.goto('/topics');
    await follow('orders');
    await click('Publish');
    await page.keyboard.press('Escape');
    await closed();

    await click('Publish');
    await fill('Value', 'a long letter');

    for (const leave of [() => page.keyboard.press('Escape'), () => page.goBack(), () => click('Close')]) {
      await leave();
      await see('Discard what you entered?');
      await page.keyboard.press('Escape');
      await page.getByText('Discard what you entered?').waitFor({ state: 'detached' });
      t.equal(await field('Value').inputValue(), 'a long letter');
      t.match(page.url(), /\/topics\/orders$/);
    }

    await page.goBack();
    await click('Discard');
    await closed();
    await page.goBack();
    await page.getByRole('table', { name: 'Topics' }).waitFor();
  });

  await rig.test(t, 'Back asks before a page loses what was entered in its form', async (t, { page }) => {
    const { click, field, fill, follow } = controlsOf(page);

    for (const [list, link, label] of [
      ['/topics', 'Create topic', 'Name'],
      ['/subscriptions', 'Create subscription', 'Name'],
      ['/topics/orders', 'Edit', 'Description'],
    ]) {
      await page.goto(list);
      await follow(link);
      await fill(label, 'draft');
      await page.goBack();
      await click('Keep editing');
      t.equal(await field(label).inputValue(), 'draft');

      await page.goBack();
      await click('Discard');
      await page.waitForURL(list);
      await page.getByRole('main').getByRole('link', { name: link, exact: true }).first().waitFor();
    }
  });

  await rig.test(
    t,
    'whoever keeps on pressing is heard again, and a script always is',
    async (t, { page }) => {
      const session = await page.context().newCDPSession(page);
      const add = page.getByRole('button', { name: 'Add a header' });
      const headers = page.getByRole('button', { name: /^Remove header/ });

      await page.goto('/subscriptions/new?topic=orders');
      await controlsOf(page).choose('Type', 'Push to a URL');
      await add.focus();

      // The browser stamps each key as it is told to, however busy the machine is.
      const start = Date.now() / 1000;

      for (const seconds of [0, 0.3, 0.6]) {
        const enter = { key: 'Enter', text: '\r', windowsVirtualKeyCode: 13, timestamp: start + seconds };

        await session.send('Input.dispatchKeyEvent', { type: 'keyDown', ...enter });
      }

      t.equal(await headers.count(), 2);

      await add.dispatchEvent('click');
      await add.dispatchEvent('click');
      t.equal(await headers.count(), 4);
    },
  );

  await rig.test(t, 'Escape, Back and a reload ask before a new secret is lost', async (t, visit) => {
    const { page } = visit;
    const { click, fill, secret } = controlsOf(page);

    await page.goto('/');
    await page.getByRole('link', { name: 'Applications' }).click();
    await click('Create application');
    await fill('Name', 'shop');
    await click('Create');

    const token = await secret('Token');

    for (const leave of [() => page.keyboard.press('Escape'), () => page.goBack()]) {
      await leave();
      await click('Keep it open');
      t.equal(await secret('Token'), token);
    }

    visit.expectError(/^A script opened a dialog/);
    await Promise.all([page.waitForEvent('dialog'), page.evaluate('location.reload()')]);
    t.equal(await secret('Token'), token);

    await click('Done');
    await page.getByRole('heading', { name: 'shop', exact: true }).waitFor();
    t.equal(await page.getByRole('dialog').count(), 0);
  });

  await rig.test(t, 'an open audit entry stays while 60 more arrive', async (t, { page }) => {
    const { rows } = controlsOf(page);
    const opener = page.getByRole('button', { name: /^Details of/, expanded: true });

    await page.clock.install();
    await page.goto('/audit?outcome=done');
    await rows('Audit log').first().getByRole('button').click();

    const shown = await rows('Audit log').allInnerTexts();

    await Promise.all(Array.from({ length: 60 }, (_, place) => access.createRole({ name: `role${place}` })));
    await eventually(async () => (await access.listAuditEntries()).entries.length > shown.length + 55);

    // The second refresh begins only once the first has been taken in.
    let refreshes = 0;

    page.on('request', (request) => (refreshes += Number(request.url().endsWith('/ListAuditEntries'))));
    await eventually(() => page.clock.fastForward(10_000).then(() => refreshes >= 2));
    t.strictSame(await rows('Audit log').allInnerTexts(), shown);

    await opener.click();
    await rows('Audit log').first().getByText('CreateRole').waitFor();
  });

  await rig.test(t, "a refusal is in the form's words, with no flag or command", async (t, visit) => {
    const { page } = visit;
    const { click, field, fill, see } = controlsOf(page);

    visit.expectRefusal('CreateTopic', 400);
    await page.goto('/new-topic');
    await fill('Name', 'refused');
    await fill('Largest message', '9MiB');
    await click('Create topic');
    t.match(await visit.errorAt('Largest message'), /^A topic's largest message cannot be 9MiB\./);

    await fill('Largest message', '1MiB');
    await field('Logging').check();
    await fill('Log topic', 'nothing');
    await click('Create topic');
    t.match(
      await visit.errorAt('Log topic'),
      /^The log topic "nothing" does not exist\. Create it first\.\n/,
    );

    visit.expectRefusal('Publish', 413);
    await page.goto('/topics/orders');
    await click('Publish');
    await fill('Value', 'x'.repeat(2000));
    await page.getByRole('dialog').getByRole('button', { name: 'Publish' }).click();
    t.match(await visit.errorAt('Value'), "Send less, or raise the topic's largest message.");
    await click('Cancel');

    // A subscription that comes after the dialog has looked is the broker's to refuse.
    visit.expectRefusal('DeleteTopic', 400);
    await page.route('**/ListSubscriptions', (route) => route.fulfill({ json: {} }));
    await click('Delete');
    await fill('Type the name to confirm', 'orders');
    await click('Delete for good');
    await see(/has subscriptions: "copy" on "orders"\. Delete those first\.$/);

    visit.expectRefusal('GetTopic', 404);
    await page.goto('/topics/nothing');
    await see(/^There is no topic "nothing"\. Check the name, or create it\.$/);
  });

  await rig.test(t, 'deleting the only row of page 2 leads to page 1', async (t, { page }) => {
    const { click, follow, rows } = controlsOf(page);

    await Promise.all(
      Array.from({ length: 26 }, (_, place) =>
        admin.createSubscription({ topic: 'billing', name: `s${place + 10}` }),
      ),
    );
    await page.goto('/subscriptions?prefix=s');
    await follow('Next');
    await click('Unsubscribe s35 from billing');
    await click('Unsubscribe');
    await rows('Subscriptions').getByText('s10').waitFor();
    t.equal(await rows('Subscriptions').count(), 25);
    t.match(page.url(), /\/subscriptions\?prefix=s$/);
  });

  await rig.test(t, 'a click counts although it clears an error above its button', async (t, visit) => {
    const { page } = visit;
    const { click, field, fill, see } = controlsOf(page);

    visit.expectRefusal('CreateUser', 404);
    await page.goto('/users');
    await click('Create user');
    await fill('Name', 'tom');
    await fill('New password', PASSWORD);
    await fill('Repeat it', PASSWORD);
    await fill('Roles', 'late');
    await page.keyboard.press('Enter');
    await page.keyboard.press('Enter');
    await visit.errorAt('Roles');

    // Leaving the field takes the name that is typed, which clears the error.
    await field('Roles').fill('role1');
    await access.createRole({ name: 'late' });

    const { x, y, width, height } = await page
      .getByRole('button', { name: 'Create', exact: true })
      .boundingBox();

    await page.mouse.move(x + width / 2, y + height - 2);
    await page.mouse.down();
    await page.mouse.up();
    await see('Created tom');
    t.strictSame((await access.describeUser('tom')).roles, ['late', 'role1']);
  });

  await rig.test(t, 'every column stays readable beside a long name, and on a phone', async (t, { page }) => {
    const subscription = `/subscriptions/${LONG}/${LONG}`;
    const producer = rig.client.producer();

    await access.createRole({ name: LONG });
    await access.createUser({ name: `u${LONG}`, password: PASSWORD, roles: [LONG] });
    await access.createApplication({ name: `a${LONG}` });
    await admin.createTopic({ name: LONG, application: `a${LONG}`, description: LONG, logging: true });
    await admin.createSubscription({ topic: LONG, name: LONG, retry: [] });
    await producer.send(LONG, { key: LONG, value: LONG, tags: [LONG] });
    await producer.send(LONG, { key: LONG, value: LONG, deliverAt: Date.now() + 3_600_000 });

    const stopping = new AbortController();
    const running = rig.client.subscribe(LONG, LONG).run({
      eachMessage: () => Promise.reject(new Error('The ledger is closed.')),
      signal: stopping.signal,
    });

    await eventually(async () => (await admin.listAttempts(LONG, LONG)).attempts.length > 0);
    await eventually(async () => (await admin.listDeadLetters(LONG, LONG).next()).value);

    for (const path of [
      '/',
      '/topics',
      ...['messages', 'scheduled', 'subscriptions', 'permissions', 'endpoints'].map(
        (tab) => `/topics/${LONG}/${tab}`,
      ),
      ...['', '/attempts', '/dead-letters'].map((tab) => subscription + tab),
      '/applications',
      `/applications/a${LONG}`,
      '/quotas',
      '/users',
      '/audit',
    ]) {
      await page.setViewportSize({ width: 1360, height: 900 });
      await page.goto(path);
      await page.locator('main:has(td):not(:has(.loading))').waitFor();
      t.equal(
        await page.locator('[data-layout="stacked"]').count(),
        0,
        `${path} has columns on a wide screen`,
      );

      for (const width of [1360, 900, 360]) {
        await page.setViewportSize({ width, height: 900 });
        await page.evaluate('new Promise(requestAnimationFrame)');
        t.strictSame(await unreadableCells(page), [], `${path} at ${width}`);
        t.equal(await page.evaluate('document.documentElement.scrollWidth'), width);
      }
    }

    stopping.abort();
    await running;
  });
});
