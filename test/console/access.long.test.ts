import { test } from 'tap';
import { connect } from '../../src/client/index.js';
import { eventually } from '../e2e/process-cluster.js';
import { controlsOf } from './controls.js';
import { BROWSER, PASSWORD, Rig } from './rig.js';

const NEW_PASSWORD = 'a longer towline';

test('applications, users, roles and the audit log in the console', BROWSER, async (t) => {
  const rig = await Rig.start(t);
  const { admin, access } = rig.client;

  /** Who a token stands for, or else why it is refused. */
  const callerOf = async (token) => {
    let client;

    try {
      client = await connect({ servers: [rig.cluster.address(1)], token });

      return (await client.access.describeCaller()).name;
    } catch (error) {
      return error.reason;
    } finally {
      await client?.close();
    }
  };

  await rig.test(t, 'an application is created, given a new secret and deleted', async (t, visit) => {
    const { page } = visit;
    const { fill, click, follow, see, secret, rows } = controlsOf(page);

    const takeToken = async () => {
      const token = await secret('Token');

      await click('Done');

      return token;
    };

    const rotate = async (overlap) => {
      await click('Rotate secret');
      await fill('Overlap', overlap);
      await click('Rotate');

      return takeToken();
    };

    await page.goto('/applications');
    await click('Create application');
    await page.keyboard.type('default');
    visit.expectRefusal('CreateApplication', 409);
    await page.keyboard.press('Enter');
    t.match(await visit.errorAt('Name'), /already uses the name/);
    await fill('Name', 'shop');
    await click('Create');

    const first = await takeToken();

    await see('No grants');
    t.notMatch(await page.content(), first.split(':')[1], 'the secret is shown once');

    const second = await rotate('1h');

    await see('Works until');
    t.strictSame([await callerOf(first), await callerOf(second)], ['shop', 'shop']);

    const third = await rotate('0s');

    t.strictSame([await callerOf(second), await callerOf(third)], ['UNAUTHENTICATED', 'shop']);

    await admin.createTopic({ name: 'orders', application: 'shop' });
    await follow('Applications');
    await follow('shop');
    t.match(await rows('Topics').innerText(), /orders/);
    t.match(await rows('Grants').innerText(), /orders\s+Publish\s+Subscribe/);
    t.equal(await page.getByRole('button', { name: 'Delete' }).getAttribute('title'), 'It owns 1 topic');

    await admin.alterTopic({ name: 'orders', application: 'default' });
    await page.reload();
    await click('Delete');
    await click('Delete');
    await page.waitForURL('/applications');
    t.strictSame(
      (await access.listApplications()).map(({ name }) => name),
      ['default'],
    );
  });

  await rig.test(t, 'a role is created, and its grants are added, edited and removed', async (t, visit) => {
    const { fill, field, click, see, rows } = controlsOf(visit.page);
    const grants = () => access.listGrants({ role: 'support' });

    await visit.page.goto('/roles');
    await click('Create role');
    await fill('Name', 'support');
    await click('Create');
    await click('Add grant');
    await fill('Topic', 'no such');
    await click('Save');
    t.match(await visit.errorAt('Topic'), /is not a topic name/);
    await fill('Topic', '/');
    await field('Subscribe').check();
    await fill('Subscribe tags', '<i>eu</i>');
    await visit.page.keyboard.press('Enter');
    await click('Save');
    await see('Subscribe only <i>eu</i>');
    t.has(await grants(), [{ topic: '/', publish: false, subscribe: true, subscribeTags: ['<i>eu</i>'] }]);

    await click('Edit the grant on /');
    await field('Publish').check();
    await click('Save');
    await rows('Grants').getByText('Publish').waitFor();
    t.has(await grants(), [{ publish: true, subscribeTags: ['<i>eu</i>'] }]);

    await click('Remove the grant on /');
    await click('Remove');
    await see('No grants');
    t.strictSame(await grants(), []);
  });

  await rig.test(t, 'a user is created, and given a role and a password', async (t, visit) => {
    const { fill, click, see } = controlsOf(visit.page);

    const fillPassword = async (password) => {
      await fill('New password', password);
      await fill('Repeat it', password);
    };

    await visit.page.goto('/users');
    await click('Create user');
    await fill('Name', 'tom@example.com');
    await fill('New password', 'short');
    await click('Create');
    t.match(await visit.errorAt('Repeat it'), /differ/);
    await fillPassword('short');
    visit.expectRefusal('CreateUser', 400);
    await click('Create');
    t.match(await visit.errorAt('New password'), /must have 8/);
    await fillPassword(NEW_PASSWORD);
    await click('Create');

    await click('Edit roles');
    await fill('Roles', 'nobody,support');
    await visit.page.keyboard.press('Enter');
    visit.expectRefusal('UpdateUser', 404);
    await click('Save');
    t.match(await visit.errorAt('Roles'), /"nobody"/);
    await click('Remove nobody');
    await click('Save');
    await see('Saved the roles');
    t.strictSame((await access.describeUser('tom@example.com')).roles, ['support']);

    await click('Change password');
    await fillPassword(PASSWORD);
    await click('Change password');
    await see('Changed the password');
    t.equal(await callerOf(`tom@example.com:${PASSWORD}`), 'tom@example.com');
  });

  await rig.test(
    t,
    'a user who is no admin sees only its own page, and changes its password there',
    async (t, visit) => {
      const { page } = visit;
      const { fill, click, see } = controlsOf(page);

      for (const path of ['/applications', '/users', '/roles', '/audit']) {
        await page.goto(path);
        await see('You may not see this');
      }

      await page.getByTitle('Your account').click();
      await click('Change password');
      await fill('Current password', '<b>wrong</b>');
      await fill('New password', NEW_PASSWORD);
      await fill('Repeat it', NEW_PASSWORD);
      visit.expectRefusal('UpdateUser', 401);
      await click('Change password');
      t.ok(await visit.errorAt('Current password'));
      await fill('Current password', PASSWORD);
      await click('Change password');
      await page.getByLabel('User name').waitFor();
      t.equal(await callerOf(`tom@example.com:${NEW_PASSWORD}`), 'tom@example.com');
    },
    { user: 'tom@example.com' },
  );

  await rig.test(t, 'a role and a user are deleted', async (t, { page }) => {
    const { click } = controlsOf(page);

    for (const [list, name] of [
      ['/roles', 'support'],
      ['/users', 'tom@example.com'],
    ]) {
      await page.goto(`${list}/${name}`);
      await click('Delete');
      await click('Delete');
      await page.waitForURL(list);
    }

    t.strictSame(
      [...(await access.listRoles()), ...(await access.listUsers())].map(({ name }) => name),
      ['admin', 'admin'],
    );
  });

  await rig.test(t, 'the audit log is paged and filtered', async (t, { page }) => {
    const { fill, click, follow, see, rows } = controlsOf(page);
    const entries = (text) => rows('Audit log').filter({ hasText: text });

    await Promise.all(Array.from({ length: 50 }, (_, number) => access.createRole({ name: `r${number}` })));
    await admin.alterTopic({ name: 'orders', description: '<script>alert(1)</script>' });
    await eventually(async () => (await access.listAuditEntries()).entries[0].action === 'UpdateTopic');

    await page.goto('/audit');
    await click(/^Details of UpdateTopic/);
    t.match(await rows('Audit log').nth(1).innerText(), '<script>alert(1)</script>');
    await follow('Next');
    await entries('CreateApplication').waitFor();

    await click('Denied');
    await entries('Done').first().waitFor({ state: 'detached' });
    await click('1 h');
    await fill('Find by caller', 'tom@example.com');
    await entries('shop').first().waitFor({ state: 'detached' });
    t.match(await rows('Audit log').allInnerTexts(), [/tom@example.com\s+UpdateUser\s+Denied/]);
    await page.waitForURL(/outcome=denied&within=1h&principal=tom/);

    await fill('Find by caller', 'nobody');
    await see('No entries found');
  });

  await rig.test(t, 'the grants of a role and of a user are read a page at a time', async (t, { page }) => {
    const { follow, rows } = controlsOf(page);
    const pageSizes: number[] = [];

    await access.createUser({ name: 'una', password: PASSWORD, roles: ['r0'] });
    await Promise.all(
      Array.from({ length: 30 }, (_, number) =>
        access.setGrant({ topic: `g${10 + number}`, role: 'r0', publish: true }),
      ),
    );
    page.on(
      'request',
      (sent) => sent.url().endsWith('/ListGrants') && pageSizes.push(sent.postDataJSON().pageSize),
    );

    for (const path of ['/roles/r0', '/users/una']) {
      await page.goto(path);
      await rows('Grants').getByText('g10').waitFor();
      t.equal(await rows('Grants').count(), 25);
      await follow('Next');
      await rows('Grants').getByText('g39').waitFor();
      t.equal(await rows('Grants').count(), 5);
    }

    t.strictSame(pageSizes, [25, 25, 25, 25], 'one call for each page');
  });
});
