// What needs real files and logs: the audit log, traces, and the search for what must never be stored.

import { test } from 'tap';
import { AccessService, AuditOutcome } from '../../src/gen/towpath/v1/access_pb.js';
import { BrokerService, Scope } from '../../src/gen/towpath/v1/broker_pb.js';
import { eventually } from '../e2e/process-cluster.js';
import { startReceiver } from '../host/receivers.js';
import { guardedCluster } from './guarded.js';
import { ADMIN_PASSWORD, DENIED, granteeOf, SUBSCRIBE } from './scenes.js';
import { overGrpc, overHttp } from './transports.js';

async function valuesIn(client, topic) {
  const values = [];

  for await (const { value } of client.read(topic, { stopAtEnd: true })) {
    values.push(String(value));
  }

  return values;
}

test('on three real nodes', async (t) => {
  const { cluster, admin, adminToken, callerOf, findAnywhere } = await guardedCluster(t);
  const client = await cluster.connect();

  async function app(name, grants) {
    const { token } = await admin('createApplication', { name });

    for (const [topic, rights] of Object.entries(grants)) {
      await admin('setGrant', { grant: { topic, grantee: granteeOf(name), rights } });
    }

    return callerOf(token, 2);
  }

  await t.test('a masked value is on no disk and in no log, whichever way it came', async (t) => {
    const secrets = Array.from({ length: 9 }, (_, order) => `4111-${order}-1111`);
    const receiver = await startReceiver(t, (response) => response.writeHead(500).end());
    const producer = client.producer();
    const text = (order) => Buffer.from(`card=${secrets[order]}&keep=visible-${order}`);

    await admin('createTopic', { name: 'events' });
    await admin('createTopic', {
      name: 'pay',
      settings: { logTopic: 'events', sensitiveFields: { names: ['card'] } },
    });
    await client.admin.createSubscription({ topic: 'pay', name: 'hook', url: receiver.url, retry: [] });

    await producer.send('pay', {
      value: `{"Card": "${secrets[0]}", "n": 1.10}`,
      headers: { CARD: secrets[1] },
    });
    await client.producer({ acks: 1 }).send('pay', { value: `<o><card>${secrets[2]}</card></o>` });
    await t.rejects(producer.send('pay', { value: `{"card": "${secrets[3]}\0` }), {
      reason: 'UNINSPECTABLE_VALUE',
    });

    for (const node of cluster.ids) {
      await overGrpc(
        cluster.address(node),
        BrokerService.method.publish,
        { topic: 'pay', records: [{ value: text(4) }] },
        adminToken,
      );
    }

    await overHttp(
      cluster.httpAddress(2),
      BrokerService.method.publish,
      { topic: 'pay', records: [{ value: text(5) }] },
      adminToken,
      'json',
    );

    // An earlier repeat of the value, and a field that no schema has.
    const field = (tag, content) => Buffer.concat([Buffer.of(tag, content.length), content]);

    await admin('publish', {
      topic: 'pay',
      records: [Buffer.concat([field(0x12, text(6)), field(0x7a, text(7)), field(0x12, text(8))])],
    });

    await eventually(
      async () => (await admin('listDeadLetters', { topic: 'pay', name: 'hook' })).deadLetters.length === 7,
    );
    t.strictSame(await valuesIn(client, 'pay'), [
      '{"Card": "***", "n": 1.10}',
      '<o><card>***</card></o>',
      ...[4, 4, 4, 5, 8].map((order) => `card=***&keep=visible-${order}`),
    ]);
    t.notMatch(receiver.requests.map(({ body, headers }) => body + JSON.stringify(headers)).join(), '4111');
    t.strictSame(findAnywhere([...secrets, 'visible-8']), ['visible-8']);
  });

  await t.test(
    'a forwarded record is masked, and one that cannot be is a dead letter by itself',
    async (t) => {
      await admin('createTopic', { name: 'raw' });
      await admin('createTopic', { name: 'clean' });
      await admin('updateTopic', { name: 'clean', settings: { sensitiveFields: { names: [' PIN '] } } });
      await client.admin.createSubscription({ topic: 'raw', name: 'copy', toTopic: 'clean', retry: [] });
      await client
        .producer()
        .sendBatch('raw', [{ value: 'pin: 1' }, { value: Buffer.of(0, 255, 0) }, { value: '{"pin":2}' }]);

      await eventually(async () => (await valuesIn(client, 'clean')).length === 2);
      t.strictSame(await valuesIn(client, 'clean'), ['pin: ***', '{"pin":"***"}']);
      t.match((await admin('listDeadLetters', { topic: 'raw', name: 'copy' })).deadLetters, [{ offset: 1n }]);
    },
  );

  await t.test("a trace and a list of attempts show nothing beyond the caller's grants", async (t) => {
    const receiver = await startReceiver(t);

    for (const name of ['orders', 'orders.hr']) {
      await admin('createTopic', { name, settings: { logging: true } });
    }

    const [shop, rival] = [
      await app('shop', { orders: SUBSCRIBE }),
      await app('rival', { orders: SUBSCRIBE }),
    ];
    const tagged = await app('tagged', { orders: { subscribe: true, subscribeTags: ['eu'] } });

    await shop('createSubscription', {
      topic: 'orders',
      name: 'shops',
      settings: { url: receiver.url, scope: Scope.TREE },
    });

    const [order, salary] = [
      await client.producer().send('orders', { value: 'v' }),
      await client.producer().send('orders.hr', { value: 'v' }),
    ];
    const trace = (call, { id }) => call('traceMessage', { topic: 'orders', by: { case: 'id', value: id } });
    const kindsFor = async (call) =>
      (await trace(call, order)).messages[0].events.map(({ kind }) => kind.case);
    const attempts = async () =>
      (await shop('listAttempts', { topic: 'orders', name: 'shops' })).attempts.map(({ topic }) => topic);

    await eventually(async () => (await attempts()).length === 2);
    await admin('setGrant', { grant: { topic: 'orders.hr', grantee: granteeOf('shop') } });

    t.strictSame(
      [await kindsFor(shop), await kindsFor(rival), await attempts()],
      [['publish', 'delivery'], ['publish'], ['orders']],
    );
    t.notMatch((await trace(shop, salary).catch((error) => error)).message, 'orders.hr');
    await t.rejects(trace(tagged, order), DENIED);
  });

  await t.test(
    'the audit log says who did what from where, outlives a node, and holds no secret',
    async (t) => {
      const since = { sinceTimeMs: BigInt(Date.now()) };
      const third = await callerOf(adminToken, 3);
      const { secret, token } = await third('createApplication', { name: 'billing' });

      await third('createUser', { name: 'ann', password: 'a password of hers' });
      await third('createSubscription', {
        topic: 'orders',
        name: 'partner',
        settings: { url: 'http://partner:hunter2@127.0.0.1:1/?id=7&api_key=hunter2', paused: true },
      });

      await third('createTopic', { name: 'orders', ifNotExists: true });
      await third('signOut');

      const session = await (await callerOf('ann:a password of hers', 3))('signIn');

      await t.rejects((await callerOf(token, 3))('deleteTopic', { name: 'orders' }), DENIED);

      for (const wrong of ['ann:not her password', 'her password as a name:x']) {
        await overGrpc(cluster.address(3), AccessService.method.getCaller, {}, wrong);
      }

      const { entries } = await eventually(async () => {
        const page = await admin('listAuditEntries', since);

        return page.entries.length === 7 && page;
      });
      const { DONE, DENIED: REFUSED } = AuditOutcome;

      t.match(entries.toReversed(), [
        {
          principal: 'admin',
          action: 'CreateApplication',
          outcome: DONE,
          detail: '{"name":"billing"}',
          node: 3,
          clientAddress: /^127\.0\.0\.1:\d+$/,
        },
        { principal: 'admin', action: 'CreateUser', detail: '{"name":"ann","password":"***"}' },
        { principal: 'admin', action: 'CreateSubscription', detail: /"url":"http:..127.0.0.1:1"/ },
        { principal: 'ann', action: 'SignIn', outcome: DONE },
        {
          principal: 'billing',
          action: 'DeleteTopic',
          outcome: REFUSED,
          detail: /no manage grant on "orders"/,
        },
        { principal: 'ann', outcome: REFUSED },
        { principal: 'anonymous', outcome: REFUSED },
      ]);
      t.notMatch(cluster.log(3), 'hunter2');
      t.equal(
        (await client.admin.describeSubscription('orders', 'partner')).url,
        'http://***@127.0.0.1:1/***',
      );
      t.strictSame(
        findAnywhere([
          secret,
          session.token,
          ADMIN_PASSWORD,
          'a password of hers',
          'her password',
          'billing',
        ]),
        ['billing'],
      );

      await cluster.stop(3);

      const first = await admin('listAuditEntries', { ...since, outcome: DONE, pageSize: 3 });
      const second = await admin('listAuditEntries', {
        ...since,
        outcome: DONE,
        pageToken: first.nextPageToken,
      });

      t.strictSame([...first.entries, ...second.entries], entries.slice(3));
      t.strictSame([first.missingNodes, second.nextPageToken], [[3], '']);
    },
  );
});
