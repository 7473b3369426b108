// Tokens and `client.access`, against a broker with access control on.

import { inspect } from 'node:util';
import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { openClient } from '../../src/client/client.js';
import { connect } from '../../src/client/index.js';
import { guardedBrokerWith } from '../cli/broker.js';
import { holdPort } from '../cli/cli-process.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { requestsTo } from './stories.js';

const printed = (value) => inspect(value, { depth: Infinity, showHidden: true });

test('a missing, wrong or malformed token fails the connect, and is not shown', async (t) => {
  const { address } = await guardedBrokerWith(t);
  const servers = [(await holdPort(t)).address, address];
  const cases = [
    [undefined, 'UNAUTHENTICATED', /no token was given.*--token/],
    ['admin:hunter22', 'UNAUTHENTICATED', /wrong/],
    ['hunter22', 'UNAUTHENTICATED', /not valid/],
    ['hunter22 ü', 'INVALID_ARGUMENT', /malformed/],
    [['hunter22'], 'INVALID_ARGUMENT', /token must be a string/],
  ];

  for (const [token, reason, message] of cases) {
    const error = await connect({ servers, token, timeoutMs: Infinity }).catch((thrown) => thrown);

    t.match(error, { reason, message });
    t.notMatch(printed(error), /hunter22/);
  }
});

test('a wrong password is tried on one node only', (t) =>
  SimCluster.run({ nodes: 3, adminPassword: 'correct horse' }, async (cluster) => {
    const { clock, random, ids } = cluster;
    const greetings = requestsTo(cluster, 'locate');
    const open = (token) =>
      openClient(
        { clock, random, transport: (address) => cluster.openChannel(address, true, token) },
        { servers: ids.map((id) => cluster.machine(id).address), token },
      );

    await t.rejects(open('admin:hunter22'), { reason: 'UNAUTHENTICATED' });
    t.equal(greetings.length, 1);

    await (await open(cluster.adminToken)).close();
    t.equal(greetings.length, 4, 'the right one goes to all');
  }));

test('an application needs only the right for what it does, and a client does not show its token', async (t) => {
  const { client, connectAs } = await guardedBrokerWith(t, { name: 'orders', partitions: 2 });
  const till = await client.access.createApplication({ name: 'till' });
  const billing = await client.access.createApplication({ name: 'billing' });

  await client.access.setGrant({ topic: 'orders', application: 'till', publish: true });
  await client.access.setGrant({ topic: 'orders', application: 'billing', subscribe: true });

  const writer = await connectAs(`\uFEFF${till.token}\r\n`);
  const reader = await connectAs(billing.token);
  const producer = writer.producer();
  const values = [];

  await producer.send('orders', { value: 'paid' });

  for (const source of [
    reader.read('orders', { stopAtEnd: true }),
    reader.subscribe('orders', 'billing', { stopAtEnd: true }),
  ]) {
    for await (const { value } of source) {
      values.push(String(value));
    }
  }

  t.strictSame(values, ['paid', 'paid']);
  t.strictSame((await client.access.listAuditEntries({ outcome: 'denied' })).entries, []);

  for (const secret of [till.secret, Buffer.from(till.token).toString('base64')]) {
    t.notOk(printed([writer, producer]).includes(secret));
    t.notOk(
      JSON.stringify(writer.access, (_, value) => (typeof value === 'bigint' ? 0 : value)).includes(secret),
    );
  }

  await t.rejects(reader.producer().send('orders', {}), {
    reason: 'PERMISSION_DENIED',
    outcome: 'not-written',
  });
  await t.rejects(writer.read('orders').batches().next(), { reason: 'PERMISSION_DENIED' });
});

for (const [reason, revoke] of Object.entries({
  PERMISSION_DENIED: (access) => access.setGrant({ topic: 'orders', application: 'shop' }),
  UNAUTHENTICATED: (access) => access.deleteApplication('shop'),
})) {
  test(`${reason} ends open streams, however long they would keep trying`, async (t) => {
    const { address, client } = await guardedBrokerWith(t, { name: 'orders' });
    const { token } = await client.access.createApplication({ name: 'shop' });

    await client.access.setGrant({ topic: 'orders', application: 'shop', publish: true, subscribe: true });

    const shop = await connect({ servers: [address], token, timeoutMs: Infinity });
    const producer = shop.producer();
    const [opened, joined] = [new Deferred(), new Deferred()];

    t.teardown(() => shop.close());
    await producer.send('orders', { value: 'paid' });

    const ends = Promise.allSettled([
      shop.read('orders', { from: 'end', onOpen: opened.resolve }).batches().next(),
      shop.subscribe('orders', 'shop').run({ eachMessage() {}, onAssignment: joined.resolve }),
    ]);

    await Promise.all([opened.promise, joined.promise]);
    await revoke(client.access);

    t.match(await ends, [{ reason: { reason } }, { reason: { reason } }]);
    await t.rejects(producer.send('orders', { value: 'late' }), { reason });
  });
}

test('a user signs in, is explained, changes password and is throttled', async (t) => {
  const { address, client, connectAs } = await guardedBrokerWith(t);
  const { access } = client;

  await access.createRole({ name: 'ops' });
  await access.createUser({ name: 'ada', password: 'pâss: wörd', roles: ['ops'] });

  const grant = await access.setGrant({ topic: '/', role: 'ops', subscribe: true, subscribeTags: ['eu'] });
  const ada = await connectAs('ada:pâss: wörd');
  const { token, expireTime } = await ada.access.signIn();
  const session = await connectAs(token);

  t.type(expireTime, Date);
  t.strictSame(await session.access.describeCaller(), {
    name: 'ada',
    kind: 'user',
    roles: ['ops'],
    admin: false,
    accessControl: true,
  });
  t.has(await session.access.explainGrants('shop/orders'), {
    publish: false,
    subscribeTags: ['eu'],
    grants: [grant],
  });

  await session.access.signOut();
  await t.rejects(session.access.describeCaller(), { reason: 'UNAUTHENTICATED' });
  t.has(await ada.access.alterUser({ name: 'ada', password: 'another one' }), { roles: ['ops'] });

  let reason = 'UNAUTHENTICATED';

  for (let guess = 0; reason === 'UNAUTHENTICATED' && guess < 100; guess += 1) {
    ({ reason } = await connect({
      servers: [address],
      token: `ada:guess-${guess}`,
      timeoutMs: Infinity,
    }).catch((error) => error));
  }

  t.equal(reason, 'SIGN_IN_THROTTLED');
});

test('lists run over pages, and wrong arguments are refused without showing a password', async (t) => {
  const { client } = await guardedBrokerWith(t);
  const { access } = client;
  const topics = Array.from({ length: 201 }, (_, n) => `t${n}`);

  await access.createRole({ name: 'ops' });
  await Promise.all(topics.map((topic) => access.setGrant({ topic, role: 'ops', manage: true })));

  t.equal((await access.listGrants({ role: 'ops' })).length, 201);
  t.match(await access.listGrants({ topic: 't7.below' }), [{ topic: 't7', role: 'ops', application: null }]);
  t.equal((await access.listAuditEntries()).entries.length, 100);
  t.equal((await access.listAuditEntries({ limit: Infinity })).entries.length, 202);

  await t.rejects(access.setGrant({ topic: 'a', publish: true }), /needs a grantee/);
  await t.rejects(access.removeGrant({ topic: 'a', role: 'r', application: 'a' }), /only one of/);
  await t.rejects(access.setGrant({ topic: 'a', role: 'ops', read: true }), /"read" is not an option/);
  await t.rejects(access.createUser({ name: 'ada', password: 12345678 }), {
    message: /^password must be a string\D*$/,
  });
  await t.rejects(client.admin.createTopic({ name: 'a', permission: 'all' }), /permission must be/);
});
