// Quotas over real sockets: connections, HTTP, the command line, the metrics, the audit log and a backup.

import { join } from 'node:path';
import { test } from 'tap';
import { guardedCluster } from '../access/guarded.js';
import { ADMIN_PASSWORD, guardedBrokerWith } from '../cli/broker.js';
import { folderWith } from '../cli/cli-process.js';
import { eventually } from '../e2e/process-cluster.js';
import { connect } from '../../src/client/index.js';
import { kafkaAt } from '../kafka/socket.js';

const TOO_MANY = /Application "shop" has a connections quota of 2, and uses them all/;

test('connections are counted over all nodes and protocols, and free their place when they close', async (t) => {
  const { cluster } = await guardedCluster(t);
  const { access } = await cluster.connect();
  const { token } = await access.createApplication({ name: 'shop' });
  const connectTo = (node) => connect({ servers: [cluster.address(node)], token });
  const overHttp = () =>
    fetch(`http://${cluster.httpAddress(3)}/towpath.v1.AccessService/GetCaller`, {
      method: 'POST',
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json', connection: 'close' },
      body: '{}',
    });
  const signIn = (node) => kafkaAt(t, cluster.address(node)).signIn(token);

  await access.setQuota({ name: 'shop', connections: 2 });

  const first = await connectTo(1);

  t.equal((await signIn(2)).errorCode, 0);
  await eventually(async () => (await overHttp()).status === 429);
  await t.rejects(connectTo(3), { reason: 'QUOTA_EXCEEDED', message: TOO_MANY });
  t.match((await signIn(3)).errorMessage, TOO_MANY);
  t.match(await first.access.listQuotas(), [{ connections: 2, usage: { connections: 2 } }]);

  await first.close();
  await (await eventually(() => connectTo(3))).close();
});

test('a post that is past the rate gets 429 with Retry-After, and is not written', async (t) => {
  const { broker, client, storedValues } = await guardedBrokerWith(t);
  const { token } = await client.access.createApplication({ name: 'shop' });
  const post = (body) =>
    fetch(`http://${broker.httpAddress}/v1/topics/orders/messages`, {
      method: 'POST',
      headers: { authorization: `Bearer ${token}` },
      body,
    });

  await client.admin.createTopic({ name: 'orders', application: 'shop' });
  await client.access.setQuota({ name: 'shop', publishRate: 1024 });
  t.equal((await post('x'.repeat(1024 * 1000))).status, 200);

  const refused = await post('more');

  t.equal(refused.status, 429);
  t.match(refused.headers.get('retry-after'), /^9\d\d$/);
  t.match(await refused.json(), {
    reason: 'THROTTLED',
    outcome: 'not-written',
    message: /publish-rate quota of 1KiB/,
  });
  t.equal((await storedValues('orders')).length, 1);
});

test('the command line sets, lists and removes quotas, which the metrics, the audit log and a backup have', async (t) => {
  const { broker, client, towpath } = await guardedBrokerWith(t);
  const backup = join(folderWith(t), 'backup');

  await client.access.createApplication({ name: 'shop' });
  await client.admin.createTopic({ name: 'orders', application: 'shop', partitions: 3 });
  t.match(
    (await towpath('quota set default --partitions 2')).stderr,
    /"shop" is already past its partitions quota, with 3/,
  );
  t.notMatch((await towpath('quota set default --partitions 10')).stderr, 'warning');
  t.match(await towpath('quota set shop --publish-rate 10MiB/s --storage 100GB'), { code: 0 });
  t.match(
    (await towpath('quota list')).stdout,
    /^shop +0 B\/s of 10MiB\/s +0 B\/s +\S+ \S+ of 100GB +3 of 10 +0$/m,
  );
  t.match(await towpath('quota set shop --read-rate 10MiB'), { code: 2, stderr: /such as 500KB\/s/ });
  t.match(await towpath('quota set shop'), { code: 2, stderr: /Give a limit/ });
  t.match((await client.access.listAuditEntries()).entries[0], {
    action: 'SetQuota',
    detail: /"storage":"100000000000"/,
  });

  const scrape = await fetch(`http://${broker.httpAddress}/metrics`, {
    headers: { authorization: `Bearer admin:${ADMIN_PASSWORD}` },
  }).then((response) => response.text());

  t.match(scrape, 'towpath_quota_limit{application="shop",quota="partitions"} 10');
  t.match(scrape, 'towpath_quota_used{application="shop",quota="partitions"} 3');
  t.notMatch(scrape, 'towpath_quota_limit{application="shop",quota="read-rate"}');

  const restored = await guardedBrokerWith(t);

  await towpath(`backup create ${backup}`);
  await towpath('quota remove shop');
  await restored.towpath(`backup restore ${backup}`);
  t.match(JSON.parse((await towpath('quota list --json')).stdout), { length: 1, 0: { name: 'default' } });
  t.match(await restored.client.access.listQuotas(), [{ partitions: 10 }, { name: 'shop', storage: 1e11 }]);
});
