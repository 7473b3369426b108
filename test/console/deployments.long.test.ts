// The console as it is deployed: over HTTPS, behind a proxy that ends TLS, with a node down, and for longer than a session.

import { once } from 'node:events';
import { request as forward } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';
import { test } from 'tap';
import { makeCertificate } from '../../bench/certificate.js';
import type { Client } from '../../src/client/index.js';
import { ADMIN_PASSWORD } from '../cli/broker.js';
import { guarded, PASSWORD } from '../e2e/guarded-cluster.js';
import { ProcessCluster } from '../e2e/process-cluster.js';
import { startBrokerRig, visitsTo } from './broker-rig.js';
import { BROWSER, Visit } from './browser.js';
import { controlsOf } from './controls.js';

/** It ends TLS, and passes each request on in the clear. `headers` replace the request's own. */
async function startProxy(t, target: string, headers = {}): Promise<string> {
  const proxy = createServer(makeCertificate('proxy'), (request, response) => {
    const options = {
      method: request.method,
      headers: { ...request.headers, 'x-forwarded-proto': 'https', ...headers },
    };
    const onward = forward(`http://${target}${request.url}`, options, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      pipeline(answer, response, () => {});
    });

    onward.on('error', () => response.destroy());
    response.on('close', () => onward.destroy());
    request.pipe(onward);
  });

  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => proxy.close().closeAllConnections());

  return `https://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}

/** Makes a change, follows a topic live, and signs out. */
async function workOverHttps(t, { page, origin }: Visit, client: Client): Promise<void> {
  const { click, see } = controlsOf(page);

  t.match(await page.context().cookies(), [
    { name: `__Host-towpath-session-${new URL(origin).port}`, secure: true, httpOnly: true },
  ]);

  await page.goto('/subscriptions/orders/billing');
  await click('Pause');
  await see('Paused billing.');
  t.equal((await client.admin.describeSubscription('orders', 'billing')).state, 'paused');

  await page.goto('/topics/orders/messages');

  // Without its stream the tail would still show messages, by listing them again and again.
  const [stream] = await Promise.all([
    page.waitForResponse(/\/v1\/topics\/orders\/messages/),
    click('Live tail'),
  ]);

  t.match([stream.status(), stream.headers()['content-type']], [200, /^text\/event-stream/]);

  for (const value of ['the first live one', 'the second live one']) {
    await client.producer().send('orders', { value });
    await see(value);
  }

  await click('Sign out');
  await page.getByRole('heading', { name: 'Sign in' }).waitFor();
  t.strictSame(await page.context().cookies(), []);
}

test('the console in a deployment', BROWSER, async (t) => {
  const { client, broker, browser, visit } = await startBrokerRig(t, { name: 'orders' });

  await client.admin.createSubscription({ topic: 'orders', name: 'billing' });

  const viaProxy = visitsTo(browser, await startProxy(t, broker.httpAddress), ADMIN_PASSWORD);

  await viaProxy(t, 'behind a proxy that ends TLS, sign-in, a change and the live tail work', (t, proxied) =>
    workOverHttps(t, proxied, client),
  );

  await t.test('behind a proxy that replaces Host, the page says what to change', async (t) => {
    const origin = await startProxy(t, broker.httpAddress, { host: broker.httpAddress });
    const proxied = await Visit.open(browser, origin, { ignoreHTTPSErrors: true });

    t.teardown(() => proxied.close());
    await proxied.page.goto('/');
    t.match(await proxied.page.getByRole('main').getByRole('alert').innerText(), /proxy.*Host/);
  });

  await visit(
    t,
    'a session ends after 7 days, makes no more changes, and a new one goes on there',
    async (t, session) => {
      const { page } = session;
      const { click, see } = controlsOf(page);
      const state = async () => (await client.admin.describeSubscription('orders', 'billing')).state;

      await client.admin.resumeSubscription('orders', 'billing');
      await broker.clock.advance('167h');
      await page.goto('/subscriptions/orders/billing');
      await page.getByRole('button', { name: 'Pause' }).waitFor();

      // The session must end between the click and its call, or a refresh could notice first.
      await page.route(
        '**/UpdateSubscription',
        (route) => broker.clock.advance('2h').then(() => route.continue()),
        { times: 1 },
      );
      session.expectRefusal('\\w+', 401);
      await click('Pause');
      await see('Your session has ended.');
      t.equal(await state(), 'active');
      await see('That was refused, because you were no longer signed in.');
      t.notMatch(await page.locator('body').innerText(), /towpath login|token/);

      await session.signIn('admin', ADMIN_PASSWORD);
      await click('Pause');
      await see('Paused billing.');
      t.equal(await state(), 'paused');
    },
  );

  await t.test('three nodes with TLS', async (t) => {
    const cluster = await ProcessCluster.start(t, guarded(t));
    const secure = await cluster.connect();
    const { admin } = secure;

    await admin.createTopic({ name: 'orders' });
    await admin.createSubscription({ topic: 'orders', name: 'billing' });

    const { leader } = (await admin.describeTopic('orders')).partitions[0];
    const other = cluster.ids.find((id) => id !== leader);
    const overTls = visitsTo(browser, `https://${cluster.httpAddress(other)}`, PASSWORD);

    await overTls(t, 'over HTTPS, sign-in, a change and the live tail work', (t, direct) =>
      workOverHttps(t, direct, secure),
    );

    await overTls(
      t,
      "when a topic's leader goes down, the tail goes on, changes are made, and the node is named",
      async (t, { page }) => {
        const { click, see, rows } = controlsOf(page);

        await page.goto('/topics/orders/messages?live=1');
        await see('the second live one');
        await cluster.stop(leader);
        await secure.producer().send('orders', { value: 'after the failover' });
        await see('after the failover');

        await page.goto('/subscriptions/orders/billing');
        await click('Resume');
        await see('Resumed billing.');
        t.hasStrict(await admin.describeSubscription('orders', 'billing'), { state: 'active', lag: 3 });

        await page.goto('/subscriptions/orders/billing/attempts');
        await see(new RegExp(`node ${leader} did not answer`, 'i'));
        await page.goto('/');
        await see(`Node ${leader} does not answer`);
        t.match(
          await rows('Nodes')
            .nth(leader - 1)
            .innerText(),
          /Down/,
        );
      },
    );
  });
});
