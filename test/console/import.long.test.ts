import { test } from 'tap';
import { controlsOf } from './controls.js';
import { BROWSER, PASSWORD, Rig } from './rig.js';

test('an import in the console', BROWSER, async (t) => {
  const rig = await Rig.start(t, { nodes: 1 });

  const call = async (method, request) => {
    const response = await fetch(`${rig.origin()}/towpath.v1.ImportService/${method}`, {
      method: 'POST',
      headers: {
        authorization: `Basic ${Buffer.from(`admin:${PASSWORD}`).toString('base64')}`,
        'content-type': 'application/json',
      },
      body: JSON.stringify(request),
    });

    t.equal(response.status, 200, method);
  };

  await rig.test(t, 'a topic is marked as closed to writers until it is opened', async (t, { page }) => {
    const { click, see } = controlsOf(page);
    const notice = page.getByText('This topic is being imported.');

    await call('BeginImport', { name: 'orders', sourceClusterId: 'old-kafka' });
    await page.goto('/topics/orders');
    await notice.waitFor();
    t.ok(await page.getByRole('button', { name: 'Publish' }).isDisabled());

    await call('FinishImport', { name: 'orders' });
    await notice.waitFor({ state: 'detached' });
    await see('The cluster old-kafka');
    await click('Publish');
    await page.getByRole('dialog').waitFor();
  });
});
