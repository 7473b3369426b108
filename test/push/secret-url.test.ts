// A push URL may be a secret in any part but its host, so no more than that is ever shown.

import { test } from 'tap';
import { guardedCluster } from '../access/guarded.js';
import { eventually } from '../e2e/process-cluster.js';
import { startReceiver } from '../host/receivers.js';

test('only the receiver learns the credentials, path and query of a URL', async (t) => {
  const { cluster, adminToken } = await guardedCluster(t, { nodes: 1 });
  const client = await cluster.connect();
  const { admin } = client;
  const receiver = await startReceiver(t, (response) => response.writeHead(500).end());
  const { host } = new URL(receiver.url);
  const hook = { topic: 'orders', name: 'slack' };
  const path = '/services/T01/hush-path?hush-query';
  const url = `http://hush-user:x@${host}${path}#hush-fragment`;

  await admin.createTopic({ name: 'orders', logging: true });

  const created = await admin.createSubscription({ ...hook, url, retry: [60_000] });
  const { id } = await client.producer().send('orders', { value: 'a' });

  await eventually(async () => (await admin.listAttempts('orders', 'slack')).attempts.length === 1);

  const metrics = await fetch(`http://${cluster.httpAddress(1)}/metrics`, {
    headers: { authorization: `Bearer ${adminToken}` },
  });
  const shown = [
    created,
    await admin.createSubscription({ ...hook, url: `${url}2`, ifNotExists: true }),
    await admin.alterSubscription({ ...hook, url }),
    await admin.alterSubscription({ ...hook, url: `${url} ` }).catch(String),
    await admin.describeSubscription('orders', 'slack'),
    await admin.listSubscriptions(),
    await admin.testSubscription('orders', 'slack'),
    await admin.listAttempts('orders', 'slack'),
    await admin.traceMessage('orders', { id }),
    await client.access.listAuditEntries(),
    await metrics.text(),
    cluster.log(1),
  ];

  t.equal(created.url, `http://***@${host}/***`);
  t.notMatch(JSON.stringify(shown), 'hush');

  for (const hidden of [created.url, `http://${host}/***`, `http://${host}/***?more`]) {
    await t.rejects(admin.alterSubscription({ ...hook, url: hidden }), /Give the real one/);
  }

  t.strictSame(new Set(receiver.requests.map((request) => request.path)), new Set([path]));
});
