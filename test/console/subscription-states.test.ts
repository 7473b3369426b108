// What the console says of a subscription is what then happens, and one gesture is one action.

import { test } from 'tap';
import { HOUR_MS } from '../../src/base/units.js';
import { eventually } from '../e2e/process-cluster.js';
import { startReceiver } from '../host/receivers.js';
import { startBrokerRig } from './broker-rig.js';
import { BROWSER } from './browser.js';
import { controlsOf } from './controls.js';

/** The requests that the page makes of one call, as they are sent. */
function callsTo(page, call: string) {
  const requests = [];

  page.on(
    'request',
    (request) => request.url().endsWith(`/${call}`) && requests.push(request.postDataJSON()),
  );

  return requests;
}

test("a subscription's page", BROWSER, async (t) => {
  const { client, broker, visit } = await startBrokerRig(
    t,
    ...['orders', 'tagged', 'keyed', 'hooks', 'busy', 'lapsed'].map((name) => ({ name })),
    { name: 'shop', logging: true },
    { name: 'shop.returns', logging: false },
  );
  const { admin, access } = client;
  const producer = client.producer();
  const receiver = await startReceiver(t, (response, { body, headers }) =>
    response.writeHead(String(body) === 'bad' && headers['towpath-attempt'] === '1' ? 500 : 204).end(),
  );
  const push = (topic, settings = {}) =>
    admin.createSubscription({ topic, name: 'erp', url: receiver.url, retry: [HOUR_MS], ...settings });
  const pushed = (topic) =>
    receiver.requests
      .filter(({ headers }) => headers['towpath-topic'] === topic)
      .map(({ body, headers }) => `${body}/${headers['towpath-attempt']}`);
  const whenIt = (topic, holds) =>
    eventually(async () => holds(await admin.describeSubscription(topic, 'erp')));
  const isRetrying = ({ partitions }) => partitions.some(({ retrying }) => retrying > 0);

  await visit(
    t,
    'attempts name the topics that are not logged, and do not deny their failures',
    async (t, { page }) => {
      const { see, follow } = controlsOf(page);

      await push('shop', { scope: 'tree' });
      await producer.send('shop.returns', { value: 'bad' });
      await whenIt('shop', isRetrying);
      await page.goto('/subscriptions/shop/erp/attempts?only=failed');
      await see('Logging is off for shop.returns, so attempts there are not recorded');
      t.equal(await page.getByText('No failures').count(), 0);
      await follow('shop.returns');
      await page.waitForURL('/topics/shop.returns/edit');

      await admin.alterTopic({ name: 'shop.returns', logging: true });
      await page.goBack();
      await see('No failures');
      t.equal(await page.getByText('Logging is off').count(), 0);
    },
  );

  await visit(t, 'a seek under a filter gives its count as an upper bound', async (t, { page }) => {
    const { click, see } = controlsOf(page);

    await push('tagged', { filterTag: 'eu' });
    await producer.sendBatch(
      'tagged',
      ['us', 'eu', 'us', 'us'].map((tag) => ({ value: tag, tags: [tag] })),
    );
    await whenIt('tagged', ({ lag }) => lag === 0);
    await page.goto('/subscriptions/tagged/erp');
    await click('Seek');
    await click('Preview');
    await see('Repeats up to 4');
    await click('Seek');
    await see('It repeats up to 4 messages.');
    await whenIt('tagged', ({ lag }) => lag === 0);
    t.strictSame(pushed('tagged'), ['eu/1', 'eu/1']);
  });

  await visit(t, 'a seek counts what was settled past a stuck message', async (t, { page }) => {
    const { choose, click, see, rows } = controlsOf(page);

    await push('keyed', { order: 'key' });
    await producer.sendBatch(
      'keyed',
      ['bad', 'b', 'c', 'd'].map((key) => ({ key, value: key })),
    );
    await whenIt('keyed', (one) => one.lag === 1 && isRetrying(one));
    await page.goto('/subscriptions/keyed/erp');
    await click('Seek');
    await click('Preview');
    t.match(await rows('Moves').innerText(), /\sRepeats 3\s*$/);
    await choose('Move to', 'The end: new messages only');
    await click('Preview');
    await click('Seek');
    await see('It skips 1 message.');
  });

  await visit(
    t,
    'a message that waits an hour is retried now, ahead of those behind it',
    async (t, { page }) => {
      const { fill, click, follow, see } = controlsOf(page);

      await push('hooks');
      await producer.sendBatch('hooks', [{ value: 'bad' }, { value: 'next' }]);
      await whenIt('hooks', isRetrying);
      await page.goto('/subscriptions/hooks/erp');
      await follow('Edit');
      await fill('Delays', '1s');
      await click('Save');
      await see('keep their delay, unless you press Retry now');
      await click('Retry now');
      await click('Retry now');
      await see('Ended the wait of 1 message.');
      await whenIt('hooks', ({ lag }) => lag === 0);
      t.strictSame(pushed('hooks'), ['bad/1', 'bad/2', 'next/1']);
      t.match((await access.listAuditEntries()).entries[0], {
        action: 'RetrySubscription',
        outcome: 'done',
        detail: /"erp"/,
      });
    },
  );

  await visit(
    t,
    "a receiver's wait can be ended although no message waits for a retry",
    async (t, { page }) => {
      const { click, see } = controlsOf(page);
      const busy = await startReceiver(t, (response, { body }) =>
        response.writeHead(String(body) === 'bad' ? 429 : 204, { 'retry-after': '3600' }).end(),
      );

      await push('busy', { url: busy.url, retry: [] });
      await producer.sendBatch('busy', [{ value: 'bad' }, { value: 'next' }]);
      await whenIt('busy', (one) => one.lag === 1 && !isRetrying(one));
      await page.goto('/subscriptions/busy/erp');
      await click('Retry now');
      await click('Retry now');
      await see('Any wait for the receiver has ended.');
      await whenIt('busy', ({ lag }) => lag === 0);
      t.strictSame(
        busy.requests.map(({ body }) => String(body)),
        ['bad', 'next'],
      );
    },
  );

  await admin.createSubscription({ topic: 'orders', name: 'erp' });
  await producer.send('orders', { value: 'unread' });

  await visit(t, 'Preview only previews, however often Enter is pressed', async (t, { page }) => {
    const { choose, click, see, pressEnterAgain } = controlsOf(page);
    const seeks = callsTo(page, 'SeekSubscription');
    const preview = page.getByRole('button', { name: 'Preview' });

    await page.goto('/subscriptions/orders/erp');
    await click('Seek');
    await choose('Move to', 'The end: new messages only');
    await preview.press('Enter');
    await see('Skips 1');
    await Promise.all([page.waitForResponse('**/SeekSubscription'), pressEnterAgain()]);
    await click('Cancel');
    t.strictSame(
      seeks.map(({ dryRun }) => dryRun),
      [true, true],
    );
    t.equal((await admin.describeSubscription('orders', 'erp')).lag, 1);
  });

  await visit(
    t,
    'a click as Pause turns into Resume does nothing, nor does the end of a slow double click',
    async (t, { page }) => {
      const { see } = controlsOf(page);
      const updates = callsTo(page, 'UpdateSubscription');
      const button = page.getByRole('button', { name: /^(Pause|Resume)$/ });

      await page.goto('/subscriptions/orders/erp');

      // The page itself clicks, once the button has been drawn anew and its call has ended.
      await button.evaluate((element) => {
        new globalThis.MutationObserver((_, observer) => {
          observer.disconnect();
          setTimeout(() =>
            element.dispatchEvent(new globalThis.MouseEvent('click', { detail: 1, bubbles: true })),
          );
        }).observe(element, { characterData: true, subtree: true });
      });
      await button.click();
      await see('Paused erp.');
      await button.click({ trial: true });
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });
      await button.click({ trial: true });
      t.match(updates, [{ settings: { paused: true } }]);
      t.equal(updates.length, 1);

      await button.click();
      await see('Resumed erp.');
    },
  );

  await visit(
    t,
    'Enter that is repeated or held does not submit the dialog that it opened',
    async (t, { page }) => {
      const { click, see, pressEnterAgain } = controlsOf(page);
      const renewals = callsTo(page, 'RenewSubscription');

      await page.goto('/subscriptions/orders/erp');
      await page.getByRole('button', { name: 'Renew' }).focus();
      await page.keyboard.down('Enter');
      await see('As it is, it never expires.');
      await page.keyboard.down('Enter');
      await page.keyboard.up('Enter');
      await click('Cancel');

      // The browser stamps each key as it is sent, so a busy machine cannot pull the two presses apart.
      const session = await page.context().newCDPSession(page);
      const timestamp = Date.now() / 1000;
      const pressAt = (seconds) =>
        session.send('Input.dispatchKeyEvent', {
          type: 'keyDown',
          key: 'Enter',
          text: '\r',
          windowsVirtualKeyCode: 13,
          timestamp: timestamp + seconds,
        });

      await page.keyboard.press('Shift');
      await pressAt(0);
      await see('As it is, it never expires.');
      await pressAt(0.2);
      t.ok(await page.getByRole('dialog').isVisible());
      t.strictSame(renewals, []);

      await pressEnterAgain();
      await see('Renewed erp.');
      t.equal(renewals.length, 1);
    },
  );

  await visit(t, 'what is published after the expiry is said to be skipped, and is', async (t, { page }) => {
    const { click, see } = controlsOf(page);

    await admin.createSubscription({
      topic: 'lapsed',
      name: 'erp',
      expireTime: new Date(Date.now() + 60_000),
    });
    await producer.send('lapsed', { value: 'in time' });
    await broker.clock.advance('2m');
    await producer.send('lapsed', { value: 'late' });
    await page.goto('/subscriptions/lapsed/erp');
    await see('Messages published since then will be skipped');
    t.equal(await page.getByText('Messages wait').count(), 0);
    await click('Renew');
    await click('Renew');
    await see('Messages wait in lapsed 0.');
    t.match((await admin.describeSubscription('lapsed', 'erp')).partitions, [{ cursor: 0, lag: 1 }]);
  });
});
