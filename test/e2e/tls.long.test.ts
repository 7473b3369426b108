// Real processes with TLS on every port.

import { once } from 'node:events';
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { test } from 'tap';
import { parseAddress } from '../../src/base/address.js';
import { makeCertificate } from '../../bench/certificate.js';
import { AUTHORITY, CLUSTER_SECRET, guarded, PASSWORD } from './guarded-cluster.js';
import { eventually, ProcessCluster } from './process-cluster.js';

async function nameServedAt(address) {
  const socket = connect({ ...parseAddress(address), ca: AUTHORITY.cert, ALPNProtocols: ['h2', 'http/1.1'] });

  await once(socket, 'secureConnect');

  const { subject } = socket.getPeerCertificate();

  socket.destroy();

  return subject.CN;
}

async function post(address, path, body) {
  const options = { method: 'POST', ca: AUTHORITY.cert, auth: `admin:${PASSWORD}`, agent: false };
  const [response] = await once(request(`https://${address}${path}`, options).end(body), 'response');

  return json(response);
}

test('a cluster takes a new certificate on all three ports, and keeps its connections', async (t) => {
  const options = guarded(t);
  const cluster = await ProcessCluster.start(t, { ...options, nodes: 2 });
  const client = await cluster.connect();
  const ports = cluster.ids.flatMap((id) => [
    cluster.address(id),
    cluster.httpAddress(id),
    cluster.peerAddress(id),
  ]);
  const allServe = async (name) => (await Promise.all(ports.map(nameServedAt))).every((one) => one === name);
  const second = makeCertificate('second', { issuer: AUTHORITY });
  const path = (name) => join(options.folder, name);

  await client.admin.createTopic({ name: 'orders' });

  const reader = client.read('orders', { from: 'start' })[Symbol.asyncIterator]();

  t.has(await post(cluster.httpAddress(1), '/v1/topics/orders/messages', 'before'), { offset: 0 });
  t.equal(String((await reader.next()).value.value), 'before');

  writeFileSync(path('current/cert'), second.cert);
  cluster.signal(1, 'SIGHUP');
  await eventually(() => cluster.log(1).includes('the old certificate stays'));
  t.ok(await allServe('first'), 'half a pair changes nothing, and SIGHUP ends no node');

  mkdirSync(path('second'));
  writeFileSync(path('second/cert'), second.cert);
  writeFileSync(path('second/key'), second.key);
  symlinkSync('second', path('next'));
  renameSync(path('next'), path('current'));
  await t.resolves(
    eventually(() => allServe('second')),
    'a swapped symlink is followed',
  );

  t.has(await post(cluster.httpAddress(2), '/v1/topics/orders/messages', 'after'), { offset: 1 });
  t.equal(String((await reader.next()).value.value), 'after');
  await reader.return();

  for (const log of cluster.ids.map((id) => cluster.log(id))) {
    t.notMatch(log, 'Lost a peer');
    t.notOk([PASSWORD, CLUSTER_SECRET, 'PRIVATE KEY'].some((secret) => log.includes(secret)));
  }

  t.equal(await cluster.stop(1, 'SIGTERM'), 0);
  cluster.spawn(1);
  await t.resolves(cluster.whenHealthy(), 'a new link is made with the new certificate');
});
