import { test } from 'tap';
import { controlsOf } from './controls.js';
import { BROWSER, Rig } from './rig.js';

test('zones in the console', BROWSER, async (t) => {
  const rig = await Rig.start(t, { zones: ['eu-1a', 'eu-1a', 'eu-1b'] });

  await rig.client.admin.createTopic({ name: 'orders' });

  await rig.test(t, 'a shared zone is a warning, and the cluster is still healthy', async (t, { page }) => {
    const { rows, see } = controlsOf(page);
    const warnings = page.getByRole('region', { name: 'Warnings' });

    await page.goto('/');
    await see('The cluster is healthy.');
    t.match(await rows('Nodes').allInnerTexts(), [/eu-1a\s+host-1/, /eu-1a\s+host-2/, /eu-1b\s+host-3/]);
    t.match(await warnings.innerText(), /Shared zone.*in zone "eu-1a". Add a node in another zone/s);
    t.equal(await page.getByRole('region', { name: 'What is wrong now' }).count(), 0);

    await warnings.getByRole('link', { name: 'Open the topic' }).click();
    await page.getByRole('heading', { name: 'orders' }).waitFor();
  });

  await rig.test(t, 'a thousand warnings take a few lines', async (t, { page }) => {
    const warnings = page.getByRole('region', { name: 'Warnings' });

    // A thousand real partitions would take too long to make.
    await page.route('**/GetCluster', async (route) => {
      const cluster = await (await route.fetch()).json();

      await route.fulfill({ json: { ...cluster, warnings: Array(1000).fill(cluster.warnings.at(-1)) } });
    });
    await page.goto('/');
    await warnings.getByText('These are the first 1,000.').waitFor();
    t.equal(await warnings.getByRole('listitem').count(), 3);
    t.match(await warnings.innerText(), /997 more/);
    await page.unrouteAll({ behavior: 'wait' });
  });
});
