import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { test } from 'tap';
import { BIN, run } from '../e2e/outside-programs.js';
import { ProcessCluster } from '../e2e/process-cluster.js';
import { Visit } from './browser.js';
import { BROWSER, PASSWORD, Rig } from './rig.js';

const exact = true;

test("the console's shell", BROWSER, async (t) => {
  const rig = await Rig.start(t);
  const { admin, access } = rig.client;

  await admin.createTopic({ name: 'orders.eu.html' });

  await rig.test(
    t,
    'signing in leads to the view that was asked for, and signing out ends the session',
    async (t, visit) => {
      const { page } = visit;

      await page.goto('/topics/orders.eu.html');
      await page.locator('[name="name"]:focus').waitFor();
      t.strictSame(visit.faults, [], 'a first visit is refused nothing');
      t.strictSame((await access.listAuditEntries({ outcome: 'denied' })).entries, []);

      visit.expectRefusal('sign-in', 401);
      await page.keyboard.type('admin');
      await page.keyboard.press('Tab');
      await page.keyboard.type('wrong password\n');
      t.match(await visit.errorAt('Password'), /is wrong/);
      await visit.signIn('admin', PASSWORD);
      await page.getByRole('table', { name: 'Partitions' }).waitFor();

      const [cookie] = await page.context().cookies();
      const holder = await rig.cluster.connect([1], { token: cookie.value });

      t.has(cookie, {
        name: `towpath-session-${new URL(visit.origin).port}`,
        httpOnly: true,
        sameSite: 'Strict',
      });
      t.strictSame(await page.evaluate('[document.cookie, localStorage.length, sessionStorage.length]'), [
        '',
        0,
        0,
      ]);
      t.has(await holder.access.describeCaller(), { name: 'admin' });

      await page.getByRole('button', { name: 'Sign out' }).click();
      await page.getByRole('heading', { name: 'Sign in' }).waitFor();
      t.strictSame(await page.context().cookies(), []);
      t.equal(await page.getByRole('button', { name: 'Go on without signing in' }).count(), 0);
      await t.rejects(holder.access.describeCaller(), { reason: 'UNAUTHENTICATED' });
    },
    { user: null },
  );

  await access.createUser({ name: 'zoe', password: PASSWORD });

  await rig.test(
    t,
    'a session that ends leads back to the sign-in page',
    async (t, visit) => {
      await visit.page.goto('/');
      await visit.page.getByText('No topics for you yet').waitFor();
      await access.alterUser({ name: 'zoe', password: 'another password' });
      visit.expectRefusal('(ListBranches|ListTopics)', 401);
      await visit.page.getByRole('link', { name: 'Topics', exact }).dispatchEvent('click');
      await visit.page.getByText('Your session has ended.').waitFor();
      await visit.signIn('zoe', 'another password');
      t.match(visit.page.url(), /\/topics$/);
    },
    { user: 'zoe' },
  );

  await rig.test(
    t,
    'the theme follows the system until it is switched, and a narrow page has a menu',
    async (t, { page }) => {
      const theme = () => page.locator('html').getAttribute('data-theme');

      await page.goto('/');
      await page.getByText('The cluster is healthy.').waitFor();
      t.equal(await theme(), 'dark');
      t.equal(await page.evaluate('document.documentElement.scrollWidth'), 400);
      await page.getByRole('button', { name: 'Menu' }).click();
      await page.getByRole('button', { name: 'Switch to light' }).click();
      await page.getByRole('link', { name: 'Topics' }).click();
      await page.reload();
      await page.getByRole('table', { name: 'Topics' }).waitFor();
      t.equal(await theme(), 'light');
      t.equal(await page.title(), 'Topics · Towpath');
    },
    { colorScheme: 'dark', viewport: { width: 400, height: 800 } },
  );

  await rig.test(t, 'the policy stops markup and inline style', async (t, visit) => {
    const { page } = visit;

    await page.goto('/topics');
    visit.expectError(/TrustedHTML|require-trusted-types-for/);
    visit.expectError(/style-src/);
    await t.rejects(page.evaluate(`document.body.innerHTML = '<b>bold</b>'`), /TrustedHTML/);
    await page.evaluate(`document.body.setAttribute('style', 'display: none')`);
    await page.getByRole('table', { name: 'Topics' }).waitFor();
  });

  await rig.test(
    t,
    'a page on another port of the host can neither use the session nor frame the console',
    async (t, visit) => {
      const { page, origin } = visit;
      const other = createServer((_, response) =>
        response.setHeader('content-type', 'text/html').end('<p>Other</p>'),
      );
      const url = `${origin}/v1/topics/orders.eu.html/messages`;

      await once(other.listen(0, '127.0.0.1'), 'listening');
      t.teardown(() => other.close().closeAllConnections());
      visit.expectError(/^A request to another origin/);
      visit.expectError(/frame-ancestors/);
      visit.expectRefusal('messages', 403);
      await page.goto(`http://127.0.0.1:${(other.address() as AddressInfo).port}/`);
      await page.evaluate(
        `fetch('${url}', { method: 'POST', mode: 'no-cors', credentials: 'include', body: 'x' })`,
      );
      await page.evaluate(
        `new Promise((onload) => document.body.append(Object.assign(document.createElement('iframe'), { src: '${origin}', onload })))`,
      );
      t.equal((await admin.describeTopic('orders.eu.html')).partitions[0].endOffset, 0);
    },
  );

  await t.test('without access control there is no sign-in, and the console says so', async (t) => {
    const cluster = await ProcessCluster.start(t, { nodes: 1 });
    const visit = await Visit.open(rig.browser, `http://${cluster.httpAddress(1)}`);

    await visit.page.goto('/');
    await visit.page.getByText('Access control is off: anyone').waitFor();
    t.equal(await visit.page.getByRole('button', { name: 'Sign out' }).count(), 0);
    await visit.close();
    t.strictSame(visit.faults, []);
  });

  await rig.test(
    t,
    'with two of three nodes down, the console and "cluster health" say what is wrong',
    async (t, visit) => {
      const { page } = visit;
      const problems = page.getByRole('region', { name: 'What is wrong now' });

      await page.goto('/');
      await page.getByText('The cluster is healthy.').waitFor();
      await page.getByText('Nothing waits').waitFor();
      await Promise.all([rig.cluster.stop(2), rig.cluster.stop(3)]);
      await page.getByText('The cluster has no quorum.').waitFor();

      // The session from before cannot be ended now, and a new one must be had all the same.
      await page.getByRole('button', { name: 'Sign out' }).click();
      await page.getByText('the cluster could not end it').waitFor();
      await visit.signIn('admin', PASSWORD);
      await problems.getByText(/orders\.eu\.html.* has no leader/).waitFor();
      t.match(await problems.innerText(), /Node 2 does not answer.*Node 3 does not answer/s);
      t.match(await page.getByRole('table', { name: 'Nodes' }).innerText(), /Up.*Down.*Down/s);
      await page.getByText('nodes 2 and 3 did not answer').waitFor();
      await page.getByText('Some partitions may not report').waitFor();
      t.match(await page.getByRole('main').innerText(), /Lag\s+Unknown/i);

      await problems.getByRole('link', { name: 'Open the topic' }).click();
      await page.getByText('this may be out of date').waitFor();
      await page.getByRole('cell', { name: 'No leader' }).waitFor();

      const health = await run(process.execPath, [BIN, 'cluster', 'health'], {
        variables: { TOWPATH_SERVER: rig.cluster.address(1), TOWPATH_TOKEN: `admin:${PASSWORD}` },
      });

      t.equal(health.code, 1);
      t.match(
        health.stdout + health.stderr,
        /Node 2 does not answer.*Node 3 does not answer.*has no leader/s,
      );

      visit.expectError(/ERR_CONNECTION_(REFUSED|RESET)|ERR_EMPTY_RESPONSE/);
      await rig.cluster.stop(1);
      await page.getByRole('link', { name: 'Topics' }).first().click();
      await page
        .getByRole('alert')
        .getByText(/The node at .* does not answer/)
        .waitFor();
    },
  );
});
