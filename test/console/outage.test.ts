// What the console shows as the nodes of a cluster with TLS and access control go down.

import { test } from 'tap';
import { guarded, PASSWORD } from '../e2e/guarded-cluster.js';
import { eventually, ProcessCluster } from '../e2e/process-cluster.js';
import { BROWSER, launchBrowser, Visit } from './browser.js';
import { controlsOf } from './controls.js';
import { CLIENTS, PARTITIONS, testSnippets, topicOf } from './snippet-runner.js';

/** Each language's snippet must quote it. */
const TAG = String.raw`it's "é" & $HOME\n`;

test('the console during an outage', BROWSER, async (t) => {
  const cluster = await ProcessCluster.start(t, guarded(t));
  const client = await cluster.connect([2, 3]);
  const { token } = await client.access.createApplication({ name: 'shop' });
  const browser = await launchBrowser();

  t.teardown(() => browser.close());

  const visit = await Visit.open(browser, `https://${cluster.httpAddress(2)}`, { ignoreHTTPSErrors: true });
  const { page } = visit;
  const { rows, see } = controlsOf(page);
  const topics = Object.keys(CLIENTS).map(topicOf);
  const tags = { publishTags: ['unread', TAG], subscribeTags: ['unsent', TAG] };

  await Promise.all(
    topics.map(async (name) => {
      await client.admin.createTopic({ name, partitions: PARTITIONS, application: 'shop' });
      await client.access.setGrant({
        topic: name,
        application: 'shop',
        publish: true,
        subscribe: true,
        ...tags,
      });
    }),
  );
  await cluster.stop(1, 'SIGTERM');
  await page.goto('/');
  await visit.signIn('admin', PASSWORD);

  await t.test('charts say which node did not answer', async (t) => {
    await page.goto(`/topics/${topics[0]}/charts`);
    t.match(await page.getByText('These figures').innerText(), 'because node 1 did not answer.');
  });

  await t.test('the snippets work with TLS, with an owner that has tags, and with node 1 down', async (t) => {
    for (const topic of topics) {
      await eventually(async () =>
        (await client.admin.describeTopic(topic)).partitions.every(({ leader }) => leader > 1),
      );
    }

    await testSnippets(t, page, client, token);
    t.match(await rows('Internal endpoints').allInnerTexts(), [/^1\s+Down/, /^2\s+gRPC/, /^3\s+gRPC/]);
  });

  await t.test('once the node that serves the console is killed, no node is shown as up', async (t) => {
    await page.goto('/');
    await see('2 of 3');
    visit.expectError(/ERR_CONNECTION_(REFUSED|RESET|CLOSED)|ERR_EMPTY_RESPONSE/);
    await cluster.stop(2);
    await rows('Nodes').getByText('Unknown').first().waitFor();

    const text = await page.getByRole('main').innerText();

    t.match(text, /no longer up to date.*Nodes up\s+Unknown/s);
    t.notMatch(text, /\bUp\b|of 3|quorum|leader\n/);
    t.equal(await page.locator('main .good').count(), 0);
  });

  t.strictSame(visit.faults, []);
});
