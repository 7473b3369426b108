// A button is pressed again after the node has done what it asked, and the answer was lost on the way back.

import { Webhook } from 'standardwebhooks';
import { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';
import { startReceiver } from '../host/receivers.js';
import { controlsOf, pressInVain } from './controls.js';
import { BROWSER, Rig } from './rig.js';

test('repeats after a lost answer in the console', BROWSER, async (t) => {
  const rig = await Rig.start(t, { nodes: 1 });
  const { admin, access } = rig.client;
  const producer = rig.client.producer();
  const receiver = await startReceiver(t, (response, { path }) =>
    response.writeHead(path === '/down' ? 503 : 204).end(),
  );

  const works = async (token) => {
    const { ok } = await fetch(`${rig.origin()}/towpath.v1.AccessService/GetCaller`, {
      method: 'POST',
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      body: '{}',
    });

    return ok;
  };

  const checkSignedBy = async (t, name, secrets) => {
    await admin.testSubscription('hooks', name);

    const { body, headers } = receiver.requests.at(-1);

    secrets.forEach((secret) =>
      t.doesNotThrow(() => new Webhook(secret).verify(body, headers, { jsonParse: false })),
    );
  };

  await admin.createTopic({ name: 'hooks' });

  await rig.test(
    t,
    "an application's secret in use outlives a repeat, also after a reload",
    async (t, visit) => {
      const { click, secret } = controlsOf(visit.page);
      const { token } = await access.createApplication({ name: 'shop' });

      await visit.page.goto('/applications/shop');
      await click('Rotate secret');
      await pressInVain(visit, 'Rotate', 'RotateApplicationSecret');
      await pressInVain(visit, 'Rotate', 'RotateApplicationSecret');
      await visit.page.reload();
      await click('Rotate secret');
      await click('Rotate');
      t.strictSame([await works(await secret('Token')), await works(token)], [true, true]);
    },
  );

  await rig.test(
    t,
    'a rotation asks before it ends an overlap, and one with none ends all',
    async (t, visit) => {
      const { page } = visit;
      const { fill, click, see, secret } = controlsOf(page);
      const oldest = (await access.createApplication({ name: 'till' })).token;
      const current = (await access.rotateApplicationSecret('till')).token;

      await page.goto('/applications/till');
      await click('Rotate secret');
      await page.keyboard.press('Enter');
      await see('End the oldest secret now?');
      await controlsOf(page).pressEnterAgain();
      await page.getByText('End the oldest secret now?').waitFor({ state: 'detached' });
      t.ok(await works(oldest), 'a second Enter is a no');

      await click('Rotate');
      await pressInVain(visit, 'End it', 'RotateApplicationSecret');
      t.strictSame([await works(oldest), await works(current)], [false, true]);

      await fill('Overlap', '0s');
      await click('Rotate');
      t.strictSame([await works(await secret('Token')), await works(current)], [true, false]);
    },
  );

  await rig.test(t, "a subscription's secret in use outlives a repeat", async (t, visit) => {
    const { click, see, secret } = controlsOf(visit.page);
    const inUse = (await admin.createSubscription({ topic: 'hooks', name: 'erp', url: receiver.url })).secret;

    await visit.page.goto('/subscriptions/hooks/erp');
    await click('Rotate secret');
    await pressInVain(visit, 'Rotate', 'RotateSubscriptionSecret');
    await click('Rotate');
    await checkSignedBy(t, 'erp', [inUse, await secret('Signing secret')]);

    await click('Done');
    await click('Rotate secret');
    await click('Rotate');
    await see('End the oldest secret now?');
  });

  await rig.test(t, 'a repeated create succeeds, and shows a secret that works', async (t, visit) => {
    const { fill, choose, click, see, secret } = controlsOf(visit.page);

    await visit.page.goto('/applications');
    await click('Create application');
    await fill('Name', 'stock');
    await pressInVain(visit, 'Create', 'CreateApplication');
    await click('Create');
    t.ok(await works(await secret('Token')));
    await click('Done');

    await visit.page.goto('/subscriptions/new?topic=hooks');
    await fill('Name', 'crm');
    await choose('Type', 'Push to a URL');
    await fill('URL', receiver.url);
    await pressInVain(visit, 'Create subscription', 'CreateSubscription');
    await click('Create subscription');
    await checkSignedBy(t, 'crm', [await secret('Signing secret')]);
    await click('Done');

    await visit.page.goto('/new-topic');
    await fill('Name', 'fresh');
    await pressInVain(visit, 'Create topic', 'CreateTopic');
    await click('Create topic');
    await see('Created fresh.');
  });

  await rig.test(t, 'a repeated publish appends one message', async (t, visit) => {
    const { fill, click, see } = controlsOf(visit.page);

    await admin.createTopic({ name: 'notes', partitions: 4 });
    await visit.page.goto('/topics/notes');
    await click('Publish');
    await fill('Value', 'once');
    await pressInVain(visit, 'Publish', 'Publish');
    await click('Publish');
    await see('Published to partition');
    t.strictSame(
      (await admin.describeTopic('notes')).partitions
        .map(({ endOffset }) => endOffset)
        .toSorted((a, b) => a - b),
      [0, 0, 0, 1],
    );
  });

  await rig.test(t, 'a repeated seek or delete spares what has come since', async (t, visit) => {
    const { choose, click, see } = controlsOf(visit.page);
    const names = { topic: 'orders', name: 'billing' };

    await admin.createTopic({ name: 'orders' });
    await admin.createSubscription(names);
    await producer.send('orders', { value: 'skipped' });
    await visit.page.goto('/subscriptions/orders/billing');
    await click('Seek');
    await choose('Move to', 'The end: new messages only');
    await click('Preview');
    await see('Skips 1');
    await pressInVain(visit, 'Seek', 'SeekSubscription');
    await producer.send('orders', { value: 'wanted' });
    await click('Seek');
    await see('Moved billing');
    t.equal((await admin.describeSubscription('orders', 'billing')).lag, 1);

    await visit.page.goto('/topics/orders/subscriptions');
    await click('Unsubscribe billing from orders');
    await pressInVain(visit, 'Unsubscribe', 'DeleteSubscription');
    await admin.createSubscription(names);
    await click('Unsubscribe');
    await see('Deleted billing.');
    t.equal((await admin.listSubscriptions({ topic: 'orders' })).length, 1);
  });

  await rig.test(
    t,
    'a repeated redrive or purge spares the letters that have come since',
    async (t, visit) => {
      const { click, see, rows } = controlsOf(visit.page);

      const whenDead = (count) =>
        eventually(
          async () =>
            (await admin.describeSubscription('jobs', 'down')).partitions.reduce(
              (sum, { deadLettered }) => sum + deadLettered,
              0,
            ) === count,
        );

      await admin.createTopic({ name: 'jobs' });
      await admin.createSubscription({ topic: 'jobs', name: 'down', url: `${receiver.url}/down`, retry: [] });
      await producer.send('jobs', { value: 'first' });
      await whenDead(1);
      await visit.page.goto('/subscriptions/jobs/down/dead-letters');
      await rows('Dead letters').first().waitFor();

      await click('Redrive all');
      await pressInVain(visit, 'Redrive', 'RedriveDeadLetters');
      await whenDead(2);
      await click('Redrive');
      t.match(await visit.page.getByText(/^Queued/).innerText(), 'Queued 0 dead letters');

      await click('Purge all');
      await pressInVain(visit, 'Purge', 'PurgeDeadLetters');
      await producer.send('jobs', { value: 'second' });
      await whenDead(3);
      await click('Purge');
      await see(/^Purged/);
      t.equal((await admin.purgeDeadLetters('jobs', 'down')).count, 1);
    },
  );
});
