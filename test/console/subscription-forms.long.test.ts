import { Webhook } from 'standardwebhooks';
import { test } from 'tap';
import { startReceiver, startRelay } from '../host/receivers.js';
import { controlsOf } from './controls.js';
import { BROWSER, PASSWORD, Rig } from './rig.js';

const DAY_MS = 86_400_000;

function isSignedBy(secret, { body, headers }) {
  try {
    new Webhook(secret).verify(body, headers, { jsonParse: false });

    return true;
  } catch {
    return false;
  }
}

test('creating and editing subscriptions in the console', BROWSER, async (t) => {
  const relay = await startRelay(t, { disabledCommands: ['STARTTLS'] });
  const receiver = await startReceiver(t, (response, { path }) =>
    response.writeHead(path === '/down' ? 503 : 204).end(),
  );
  const rig = await Rig.start(t, {
    serveArguments: ['--smtp-url', relay.url, '--mail-from', 'broker@example.com'],
  });
  const { admin, access } = rig.client;

  await Promise.all(['orders', 'archive'].map((name) => admin.createTopic({ name })));
  await rig.client.producer().send('orders', { value: 'early', tags: ['eu'] });

  await rig.test(
    t,
    'one that is pulled gets every setting, and errors come at their fields',
    async (t, visit) => {
      const { fill, choose, click, follow, see, field } = controlsOf(visit.page);

      await visit.page.goto('/subscriptions');
      await see('No subscriptions yet');
      await admin.createSubscription({ topic: 'orders', name: 'taken' });
      await follow('Create subscription');
      await fill('Name', '1st');
      await fill('Expires in', 'soon');
      await click('Create subscription');
      t.match(await visit.errorAt('Topic'), /Fill this in/);
      t.match(await visit.errorAt('Name'), /is not a subscription name/);
      t.match(await visit.errorAt('Expires in'), /is not a duration/);

      await fill('Topic', 'orders');
      await fill('Name', 'billing');
      await fill('Expires in', '2d');
      await choose('Retries', 'Delays of your own');
      [400, 404, 409].forEach((status) => visit.expectRefusal('CreateSubscription', status));

      for (const [label, wrong, error, right] of [
        ['Topic', 'nothing', /"nothing"/, 'orders'],
        ['Name', 'taken', /already has/, 'billing'],
        ['Filter tag', 'x'.repeat(256), /at most 255 bytes/, ''],
        ['Ack deadline', '13h', /from 100ms to 12h/, '30s'],
        ['Delays', '8d', /at most 7d/, '1s, 2m'],
      ] as const) {
        await fill(label, wrong);
        await click('Create subscription');
        t.match(await visit.errorAt(label), error);
        await fill(label, right);
      }

      await choose('Scope', 'The topic and all below it');
      await choose('Begin at', 'The start: all that are kept');
      await choose('Order', 'By key');
      await field('Begin paused').check();
      await field('Durable').uncheck();
      await fill('Filter tag', 'eu');
      await visit.page.keyboard.press('Enter');
      await see('After 1s, 2m');

      const created = await admin.describeSubscription('orders', 'billing');

      t.has(created, {
        type: 'pull',
        scope: 'tree',
        order: 'key',
        filterTag: 'eu',
        retry: [1000, 120_000],
        ackDeadlineMs: 30_000,
        durable: false,
        paused: true,
        lag: 1,
      });
      t.equal(Math.round((created.expireTime.getTime() - created.createTime.getTime()) / DAY_MS), 2);

      await follow('Edit');
      await fill('Filter tag', '');
      await choose('Retries', 'None');
      await admin.alterSubscription({ topic: 'orders', name: 'billing', ackDeadlineMs: 9000 });
      await click('Save');
      await see('Saved billing.');

      const { filterTag, retry, ackDeadlineMs } = await admin.describeSubscription('orders', 'billing');

      t.strictSame(
        [filterTag, retry, ackDeadlineMs],
        [null, [], 9000],
        'what another changed meanwhile stays',
      );
    },
  );

  await rig.test(
    t,
    'one that posts shows its secret once, is tested, and has its secret rotated',
    async (t, visit) => {
      const { fill, choose, click, follow, see, secret } = controlsOf(visit.page);

      const sendTest = async () => {
        const count = receiver.requests.length;

        await click('Send a test');
        await receiver.until(() => receiver.requests.length > count);

        return receiver.requests.at(-1);
      };

      await visit.page.goto('/subscriptions/new?topic=orders');
      await fill('Name', 'partner');
      await choose('Type', 'Push to a URL');
      await fill('URL', 'nowhere');
      visit.expectRefusal('CreateSubscription', 400);
      await click('Create subscription');
      t.match(await visit.errorAt('URL'), /not a URL/);

      await fill('URL', `${receiver.url}/hook?token=sesame`);
      await choose('Format', 'JSON');
      await fill('Timeout', '9s');
      await fill('Rate limit', '2.5');
      await fill('Passed headers', 'X-Tenant');
      await click('Add a header');
      await fill('Header 1: name', 'X-Api-Key');
      await fill('Header 1: value', 'sesame, key==');
      await click('Create subscription');

      const first = await secret('Signing secret');

      await click('Copy the signing secret');
      t.equal(await visit.clipboard(), first);
      await click('Done');
      t.ok(isSignedBy(first, await sendTest()));
      await see(/The test was delivered .* status 204/);
      t.notMatch(await visit.page.content(), /whsec_|sesame/);
      t.has(await admin.describeSubscription('orders', 'partner'), {
        type: 'http',
        format: 'json',
        pushTimeoutMs: 9000,
        passHeaders: ['x-tenant'],
        headers: { 'x-api-key': '***' },
        ratePerSecond: 2.5,
      });

      await follow('Edit');
      await fill('Rate limit', '');
      await click('Add a header');
      await fill('Header 2: name', 'x-region');
      await fill('Header 2: value', 'eu');
      await click('Save');
      await click('Rotate secret');
      await fill('Overlap', '31d');
      await click('Rotate');
      t.match(await visit.errorAt('Overlap'), /at most 30d/);
      await fill('Overlap', '1h');
      await click('Rotate');

      const second = await secret('Signing secret');

      await click('Done');

      const post = await sendTest();

      t.not(second, first);
      t.ok(isSignedBy(first, post) && isSignedBy(second, post), 'both sign during the overlap');
      t.equal(post.path, '/hook?token=sesame', 'an edit keeps the hidden part of the URL');
      t.has(post.headers, { 'x-api-key': 'sesame, key==', 'x-region': 'eu' });
      t.equal((await admin.describeSubscription('orders', 'partner')).ratePerSecond, null);

      await follow('Edit');
      await fill('URL', `${receiver.url}/down`);
      visit.expectRefusal('UpdateSubscription', 400);
      await click('Save');
      await see(/With a new URL, give the value of "x-api-key" again/);
      await fill('Header 1: value', 'another');
      await click('Remove header 2');
      await click('Save');
      await click('Send a test');
      await see(/The test was not delivered.*503/);
    },
  );

  await rig.test(t, 'one forwards to a topic, and one mails', async (t, visit) => {
    const { fill, choose, click, see } = controlsOf(visit.page);

    await visit.page.goto('/subscriptions/new?topic=orders');
    await fill('Name', 'to-archive');
    await choose('Order', 'None');
    await choose('Type', 'Push to another topic');
    [400, 404].forEach((status) => visit.expectRefusal('CreateSubscription', status));

    for (const [target, error] of [
      ['nothing', /"nothing"/],
      ['orders', /go round/],
    ] as const) {
      await fill('Target topic', target);
      await click('Create subscription');
      t.match(await visit.errorAt('Target topic'), error);
    }

    await fill('Target topic', 'archive');
    await click('Create subscription');
    await click('Send a test');
    await click('Send');
    await see('The test was delivered');
    t.has(await admin.describeSubscription('orders', 'to-archive'), {
      toTopic: 'archive',
      order: 'partition',
    });

    await visit.page.goto('/subscriptions/new?topic=orders');
    await fill('Name', 'alerts');
    await choose('Type', 'Push by mail');
    await fill('Mail address', 'ops');
    await click('Create subscription');
    t.match(await visit.errorAt('Mail address'), /not a mail address/);
    await fill('Mail address', 'ops@example.com');
    await click('Create subscription');
    await click('Send a test');
    await see('The test was delivered');
    t.has(relay.mails, [{ to: ['ops@example.com'] }]);
  });

  await access.createRole({ name: 'readers' });
  await access.setGrant({ topic: 'orders', role: 'readers', subscribe: true });
  await access.createUser({ name: 'rita', password: PASSWORD, roles: ['readers'] });

  await rig.test(
    t,
    "a subscriber changes its own, and not another's",
    async (t, { page }) => {
      const { fill, click, see } = controlsOf(page);

      await page.goto('/subscriptions/orders/taken');
      await see('No members');
      t.equal(await page.getByRole('main').getByRole('button').count(), 0);

      await page.goto('/subscriptions/new?topic=orders');
      await fill('Name', 'mine');
      await click('Create subscription');
      await click('Pause');
      await see('Paused mine.');
      t.has(await admin.describeSubscription('orders', 'mine'), { creator: 'rita', paused: true });
    },
    { user: 'rita' },
  );

  await rig.test(t, 'a manager takes one over', async (t, { page }) => {
    const { field, click, see } = controlsOf(page);

    await page.goto('/subscriptions/orders/mine/edit');
    await field('Take over').check();
    await click('Save');
    await see('Saved mine.');
    t.has(await admin.describeSubscription('orders', 'mine'), { creator: 'admin', paused: true });
  });
});
