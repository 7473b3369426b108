// The snippets of a topic's Endpoints on a plain node. `outage.test.ts` runs them on a guarded cluster.

import { test } from 'tap';
import { ProcessCluster } from '../e2e/process-cluster.js';
import { BROWSER, launchBrowser, Visit } from './browser.js';
import { CLIENTS, PARTITIONS, testSnippets, topicOf } from './snippet-runner.js';

test("each client's Read shows what its Publish sent to a topic of three partitions", BROWSER, async (t) => {
  const cluster = await ProcessCluster.start(t, { nodes: 1 });
  const client = await cluster.connect();
  const browser = await launchBrowser();

  t.teardown(() => browser.close());

  const visit = await Visit.open(browser, `http://${cluster.httpAddress(1)}`);

  await Promise.all(
    Object.keys(CLIENTS).map((name) =>
      client.admin.createTopic({ name: topicOf(name), partitions: PARTITIONS }),
    ),
  );
  await testSnippets(t, visit.page, client);
  t.strictSame(visit.faults, []);
});
