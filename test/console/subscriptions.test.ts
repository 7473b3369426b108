import { test } from 'tap';
import { DAY_MS } from '../../src/base/units.js';
import { eventually } from '../e2e/process-cluster.js';
import { startReceiver } from '../host/receivers.js';
import { controlsOf } from './controls.js';
import { BROWSER, Rig } from './rig.js';

const MARKUP = '<script>alert(1)</script>';

test('operating subscriptions in the console', BROWSER, async (t) => {
  const rig = await Rig.start(t);
  const { admin } = rig.client;
  const producer = rig.client.producer();
  const names = async (topic) => (await admin.listSubscriptions({ topic })).map(({ name }) => name);
  const publish = (topic, keys) =>
    Promise.all(keys.map((key) => producer.send(topic, { key, value: `${MARKUP} of ${key}` })));

  const dead = async () => {
    const keys: string[] = [];

    for await (const { key } of admin.listDeadLetters('hooks', 'erp')) {
      keys.push(String(key));
    }

    return keys.toSorted();
  };

  await Promise.all(
    ['orders', 'orders.paid', 'many', 'hooks'].map((name) =>
      admin.createTopic({ name, logging: name === 'hooks' }),
    ),
  );
  await admin.createSubscription({ topic: 'orders', name: 'billing', scope: 'tree' });
  await admin.createSubscription({ topic: 'orders.paid', name: 'glance', durable: false });
  await Promise.all(
    Array.from({ length: 26 }, (_, number) =>
      admin.createSubscription({ topic: 'many', name: `n${10 + number}` }),
    ),
  );
  await publish('orders', ['a', 'b', 'c']);
  await publish('orders.paid', ['d']);

  await rig.test(
    t,
    "the list is paged and searched, and a topic's has renew and unsubscribe",
    async (t, visit) => {
      const { page } = visit;
      const { fill, click, follow, see, rows } = controlsOf(page);
      const row = (text) => rows('Subscriptions').filter({ hasText: text });

      await page.goto('/subscriptions');
      await row('n10').waitFor();
      t.equal(await rows('Subscriptions').count(), 25);
      await follow('Next');
      await row('n35').waitFor();
      await fill('Search by prefix', 'n1');
      await row('n10').waitFor();
      t.equal(await rows('Subscriptions').count(), 10);
      await fill('Search by prefix', 'zebra');
      await see('No subscriptions found');

      await page.goto('/topics/orders/subscriptions');
      await row('billing').getByRole('cell', { name: '4', exact: true }).waitFor();
      t.match(await rows('Subscriptions').allInnerTexts(), [
        /billing.*Pull.*Yes.*Never/s,
        /glance.*orders.paid.*No/s,
      ]);

      await click('Renew glance of orders.paid');
      await fill('Expires in', '3d');
      await click('Renew');
      await row('in 3 d').waitFor();
      t.ok((await admin.describeSubscription('orders.paid', 'glance')).expireTime > new Date());

      await click('Unsubscribe glance from orders.paid');
      await click('Unsubscribe');
      await row('glance').waitFor({ state: 'detached' });
      t.strictSame(await names('orders'), ['billing']);

      await page.goto('/topics/orders.paid/subscriptions');
      await see('No subscriptions of its own');
      await page.getByRole('region', { name: 'Also read by' }).getByText('on orders, 1 unread').waitFor();
      await click('Delete');
      await page.getByRole('dialog').getByText('on orders, 1 unread').waitFor();
    },
  );

  await rig.test(t, 'one is paused, resumed, moved, renewed and deleted', async (t, visit) => {
    const { page } = visit;
    const { fill, choose, click, see, rows } = controlsOf(page);
    const describe = () => admin.describeSubscription('orders', 'billing');

    await admin.renewSubscription('orders', 'billing', new Date(Date.now() + 3_600_000));
    await page.goto('/subscriptions/orders/billing');
    await click('Pause');
    await see('Paused billing.');
    t.equal((await describe()).state, 'paused');
    await click('Resume');
    await see('Resumed billing.');
    t.equal((await describe()).state, 'active');

    await click('Seek');
    await choose('Move to', 'The end: new messages only');
    await click('Preview');
    await see('Skips 3');
    t.equal((await describe()).lag, 4, 'a preview moves nothing');

    await choose('Move to', 'An offset');
    await fill('Offset', '99');
    await click('Preview');
    t.match(await visit.errorAt('Topic'), /belongs to one topic/);
    await choose('Topic', 'orders');
    visit.expectRefusal('SeekSubscription', 400);
    await click('Preview');
    t.match(await visit.errorAt('Offset'), /99/);
    await fill('Offset', '2');
    await click('Preview');
    await click('Seek');
    await see('Moved billing in 1 partition.');
    t.has((await describe()).partitions, [
      { topic: 'orders', cursor: 2 },
      { topic: 'orders.paid', cursor: 0 },
    ]);
    t.match(await rows('Partitions').first().innerText(), /orders 0\s+2\s+3\s+1\s/);

    await click('Seek');
    await choose('Move to', 'A time');
    await fill('Time', '2020-01-01T00:00');
    await click('Preview');
    await see('Repeats 2');
    await click('Seek');
    await see('Moved billing in 2 partitions. It repeats 2 messages.');
    t.equal((await describe()).lag, 4);

    await click('Seek');
    await choose('Move to', 'The end: new messages only');
    await click('Preview');
    await see('Skips 3');
    await publish('orders.paid', ['e']);
    await click('Seek');
    await see('It skips 5 messages, where the preview showed 4.');

    await click('Renew');
    await fill('Expires in', '');
    await click('Renew');
    await see('Renewed billing.');
    t.equal((await describe()).expireTime, null);

    await click('Delete');
    await click('Delete');
    await page.waitForURL('/subscriptions');
    t.strictSame(await names('orders'), []);

    visit.expectRefusal('GetSubscription', 404);
    await page.goBack();
    await see('Not found');
  });

  await rig.test(t, 'members and stuck keys are shown, as text', async (t, { page }) => {
    const { follow, see, rows } = controlsOf(page);
    const stopping = new AbortController();

    await admin.createSubscription({ topic: 'orders', name: 'fussy', from: 'start', retry: [600_000] });

    const running = rig.client.subscribe('orders', 'fussy', { memberName: MARKUP }).run({
      eachMessage: () => Promise.reject(new Error(`<b>No</b> ${MARKUP}`)),
      signal: stopping.signal,
    });

    t.teardown(() => {
      stopping.abort();

      return running;
    });
    await eventually(
      async () => (await admin.describeSubscription('orders', 'fussy')).partitions[0].stuck[0],
    );
    await page.goto('/subscriptions/orders/fussy');
    t.match(await rows('Members').innerText(), MARKUP);
    t.match(
      await rows('Stuck keys').innerText(),
      /^\s*a\s+orders 0:0\s+1\s+in 10 min\s.*<b>No<\/b> <script>/s,
    );
    await follow('Attempts');
    await see('Logging is off');
  });

  await rig.test(
    t,
    'attempts, dead letters and charts are shown, and letters are redriven and purged',
    async (t, { page }) => {
      const { fill, click, follow, see, rows } = controlsOf(page);
      const delivered: string[] = [];
      let isUp = false;
      const receiver = await startReceiver(t, (response, { headers }) => {
        if (isUp) {
          delivered.push(headers['towpath-key']);
        }

        // A 503 would slow the subscription down, and the six failures would take a minute.
        response.writeHead(isUp ? 204 : 500).end();
      });
      const letter = (key) =>
        rows('Dead letters').filter({ has: page.getByRole('cell', { name: key, exact: true }) });

      await admin.createSubscription({ topic: 'hooks', name: 'erp', url: receiver.url, retry: [] });
      await publish('hooks', ['k1', 'k2', 'k3', 'k3', 'k4', 'k5']);
      await eventually(async () => (await dead()).length === 6);
      isUp = true;

      // No test can wait for letters to grow old, so nine are put at the start of the day's history.
      await page.route('**/GetMetricHistory', (route) =>
        route.request().postDataJSON().durationMs === DAY_MS
          ? route.fulfill({ json: { stepMs: 240_000, points: [{ deadLettersPerSecond: 9 / 240 }, {}] } })
          : route.continue(),
      );
      await page.goto('/');
      await see('9 messages became dead letters in the last 24 hours.');
      await follow('See the subscriptions');
      await rows('Subscriptions')
        .filter({ hasText: 'erp' })
        .getByRole('link', { name: '6', exact: true })
        .click();
      await letter('k1')
        .getByRole('button', { name: /^Dead letter/ })
        .click();
      await see(`${MARKUP} of k1`);
      await letter('k1')
        .first()
        .getByRole('button', { name: /^Redrive/ })
        .click();
      await see('Queued 1 dead letter for delivery.');
      await letter('k2')
        .getByRole('button', { name: /^Purge/ })
        .click();
      await click('Purge');
      await see('Purged 1 dead letter.');
      t.strictSame(await dead(), ['k3', 'k3', 'k4', 'k5']);

      await fill('Find by key', 'k3');
      await click('Purge these');
      await click('Purge');
      await see('No dead letters found');
      t.strictSame(await dead(), ['k4', 'k5']);

      await fill('Find by key', '');
      await click('Redrive all');
      await click('Redrive');
      await see('A message whose retries run out');
      await receiver.until(() => delivered.length === 3);
      t.strictSame(delivered.toSorted(), ['k1', 'k4', 'k5']);

      await follow('Attempts');
      await rows('Attempts').filter({ hasText: 'Delivered' }).first().waitFor();
      await click('Failures');
      await rows('Attempts').filter({ hasText: 'Delivered' }).first().waitFor({ state: 'detached' });
      t.match(await rows('Attempts').first().innerText(), /\b500\b/);

      await follow('Charts');
      await Promise.all(['Oldest unsettled message', 'Pushes a second', 'Push delay'].map(see));
    },
  );
});
