import { test } from 'tap';
import { controlsOf } from './controls.js';
import { BROWSER, PASSWORD, Rig } from './rig.js';

test('the console while access control is optional', BROWSER, async (t) => {
  const rig = await Rig.start(t, { nodes: 1, serveArguments: ['--phase-in', 'access-control=optional'] });

  await rig.client.admin.createTopic({ name: 'orders' });
  await rig.client.access.createUser({ name: 'zoe', password: PASSWORD });

  await rig.test(
    t,
    'a visitor is told so, and may sign in and out',
    async (t, visit) => {
      const { page } = visit;
      const { click, see } = controlsOf(page);

      for (const path of ['/', '/applications', '/topics/orders/permissions']) {
        await page.goto(path);
        await see('Access control is still optional');
        t.notMatch(await page.locator('body').innerText(), /is off|admin-password-file/, path);
      }

      await page.goto('/users');
      await click('Sign in');
      await visit.signIn('zoe', PASSWORD);
      await see('This takes the role admin.');

      await click('Sign out');
      await click('Go on without signing in');
      await page.getByRole('table', { name: 'Users' }).waitFor();
      await see('Not signed in');
    },
    { user: null },
  );

  await rig.test(t, 'an admin who has signed in is told so too', async (_, { page }) => {
    await page.goto('/');
    await controlsOf(page).see('a call without credentials may do anything');
  });
});
