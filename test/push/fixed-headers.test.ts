// The headers that a subscription adds to its posts. Only the receiver that they were given for learns their values.

import { test } from 'tap';
import { guardedCluster } from '../access/guarded.js';
import { brokerWith } from '../cli/broker.js';
import { run } from '../cli/cli-process.js';
import { eventually } from '../e2e/process-cluster.js';
import { startReceiver } from '../host/receivers.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { URL } from './receiver.js';

const HOOK = { topic: 'orders', name: 'hook' };

test('a value is in no answer, log or audit entry', async (t) => {
  const { cluster, admin: call } = await guardedCluster(t, { nodes: 1 });
  const client = await cluster.connect();
  const { admin } = client;
  const { url, requests } = await startReceiver(t, (response) => response.writeHead(500).end());
  const headers = { 'X-Api-Key': 'hush-key', authorization: 'Bearer hush-token' };
  const alter = (settings) => admin.alterSubscription({ ...HOOK, ...settings }).catch(String);

  await admin.createTopic({ name: 'orders', logging: true });

  const created = await admin.createSubscription({ ...HOOK, url, headers, retry: [60_000] });

  await client.producer().send('orders', { value: 'a', headers: { 'x-api-key': 'forged' } });
  await eventually(async () => (await admin.listAttempts('orders', 'hook')).attempts.length === 1);

  const shown = [
    created,
    await admin.createSubscription({ ...HOOK, url, headers: { a: 'hush' }, ifNotExists: true }),
    await alter({ headers }),
    await alter({ headers: { a: 'hush\nline' } }),
    await alter({ headers: { a: 'hush', b: 1 } }),
    await alter({ headers: 'a=hush' }),
    await admin.describeSubscription('orders', 'hook'),
    await admin.listSubscriptions(),
    await admin.testSubscription('orders', 'hook'),
    await admin.listAttempts('orders', 'hook'),
    await client.access.listAuditEntries(),
    (await call('getSubscription', HOOK)).subscription.settings,
    cluster.log(1),
  ];

  t.strictSame(created.headers, { authorization: '***', 'x-api-key': '***' });
  t.match(JSON.stringify(await client.access.listAuditEntries()), 'x-api-key');
  t.notMatch(JSON.stringify(shown), 'hush');
  t.equal(requests.length, 2);
  requests.forEach((request) =>
    t.has(request.headers, { 'x-api-key': 'hush-key', authorization: 'Bearer hush-token' }),
  );
});

test('fixed headers', async (t) => {
  const { client, address, towpath } = await brokerWith(t, { name: 'orders' });
  const { admin } = client;
  const { url, requests } = await startReceiver(t);

  async function posted(name) {
    await admin.testSubscription('orders', name);

    const { path, headers } = requests.at(-1);

    return [path, headers.a, headers.b];
  }

  await t.test('a hidden value is kept, but never for another URL', async (t) => {
    const alter = (settings) => admin.alterSubscription({ ...HOOK, ...settings });
    const needsValue = { reason: 'INVALID_SETTING', message: /With a new URL, give the value of "a" again/ };

    await admin.createSubscription({ ...HOOK, url: `${url}/ours`, headers: { a: 'one' } });
    await alter({ retry: 'decay' });
    await alter({ url: `${url}/ours`, headers: { a: '***', b: 'two' } });
    await t.rejects(alter({ url: `${url}/theirs` }), needsValue);
    await t.rejects(
      alter({ url: `${url}/theirs`, takeOver: true, headers: { a: '***', b: 'x' } }),
      needsValue,
    );
    await t.rejects(alter({ headers: { c: '***' } }), { message: /value of "c" was hidden/ });
    t.strictSame(await posted('hook'), ['/ours', 'one', 'two']);

    await alter({ url: `${url}/new`, headers: { b: 'three' } });
    t.strictSame(await posted('hook'), ['/new', undefined, 'three']);

    await alter({ url: `${url}/last`, headers: {} });
    t.strictSame(await posted('hook'), ['/last', undefined, undefined]);
    await admin.deleteSubscription('orders', 'hook');
  });

  await t.test('what could break a post, or pass for the broker, is refused', async (t) => {
    const refuses = (settings, message) =>
      t.rejects(admin.createSubscription({ ...HOOK, url, ...settings }), {
        reason: 'INVALID_SETTING',
        message,
      });
    const names = Array.from({ length: 17 }, (_, place) => `h${place}`);
    const reserved =
      'Host Content-Length content-type Transfer-Encoding connection keep-alive TE upgrade expect user-agent ' +
      'proxy-authorization webhook-signature webhook_id towpath-attempt traceparent baggage';

    for (const [list, message] of [
      ...reserved.split(' ').map((name) => [[name], /cannot include/]),
      ...['', 'a b', 'a\r\nb', ':path', '__proto__', 'é', 'a'.repeat(65)].map((name) => [
        [name],
        /need names/,
      ]),
      [names, /at most 16/],
    ]) {
      await refuses({ passHeaders: list }, message);
      await refuses({ headers: Object.fromEntries(list.map((name) => [name, 'v'])) }, message);
    }

    for (const value of ['', ' ', 'a\r\nb: c', 'a\0', 'é']) {
      await refuses({ headers: { a: value } }, /printable ASCII/);
    }

    await refuses({ headers: { a: 'v'.repeat(4096) } }, /at most 4KiB/);
    await refuses({ headers: { a: '1', A: '2' } }, /"a" twice/);
    await refuses({ headers: { a: '***' } }, /Give the real one/);
    await refuses({ headers: { a: '1' }, passHeaders: ['A'] }, /cannot be passed on too/);
    await refuses(
      { url: url.replace('//', '//u:p@'), headers: { Authorization: 'x' } },
      /URL has credentials/,
    );
    await refuses({ url: undefined, passHeaders: ['a'] }, /only for a subscription with a URL/);
    t.strictSame(await admin.listSubscriptions(), []);
  });

  await t.test(
    'the command line sets them, and a definitions file takes them from the environment',
    async (t) => {
      const flags = [
        '--url',
        `${url}/hush`,
        '-H',
        'a=hush==',
        '--header',
        'B: hush, too',
        '--pass-header',
        'X-Tenant',
      ];
      const outputs = [await towpath(['sub', 'create', 'orders', 'crm', ...flags])];

      async function apply(input, variables = {}) {
        outputs.push(
          await run(t, 'apply -', { input, variables: { TOWPATH_SERVER: address, ...variables } }),
        );

        return outputs.at(-1);
      }

      const [{ stdout: file }, described] = await Promise.all([
        towpath('export'),
        towpath('sub describe orders crm'),
      ]);
      const A = 'PUSH_HEADER_ORDERS__CRM__A';
      const B = 'PUSH_HEADER_ORDERS__CRM__B';
      const moved = { PUSH_URL_ORDERS__CRM: `${url}/moved`, [A]: 'hush-2' };

      t.match(described.stdout, /Pass headers\W+x-tenant\nHeaders\W+a=\*\*\*\W+b=\*\*\*/);
      t.match(file, `- a=\${${A}}`);
      t.strictSame(await posted('crm'), ['/hush', 'hush==', 'hush, too']);
      t.match(await apply(file, { [A]: 'hush==\n' }), { code: 0, stderr: /CRM__B\.\n.*nothing to change/ });
      t.match(await apply(file, { [A]: 'hush-2' }), { code: 0, stdout: /header: .*its hidden part differs/ });
      t.strictSame(await posted('crm'), ['/hush', 'hush-2', 'hush, too']);
      t.match(await apply(file, moved), { code: 1, stderr: /give the value of "b" again/ });
      t.match(await apply(file, { ...moved, [B]: 'hush, too' }), { code: 0 });
      t.strictSame(await posted('crm'), ['/moved', 'hush-2', 'hush, too']);
      t.match(await apply(file.replace(`\${${A}}`, 'hush')), {
        code: 1,
        stderr: /does not belong in the file/,
      });
      t.match(await apply(file.replace(A, 'UNSET')), { code: 1, stderr: /UNSET is not set/ });
      t.notMatch(
        [file, ...[described, ...outputs].map(({ stdout, stderr }) => stdout + stderr)].join(),
        'hush',
      );

      await towpath('sub alter orders crm --no-header --no-pass-header');

      const { headers, passHeaders } = await admin.describeSubscription('orders', 'crm');

      t.strictSame([headers, passHeaders], [{}, []]);
    },
  );
});

test('headers need feature level 2', (t) =>
  SimCluster.run({ nodes: 1, supportedLevel: 1 }, async (_cluster, { admin }) => {
    const pending = { reason: 'UPGRADE_PENDING' };

    await admin.createTopic({ name: 'orders' });
    await t.rejects(admin.createSubscription({ ...HOOK, url: URL, headers: { a: 'b' } }), pending);
    await admin.createSubscription({ ...HOOK, url: URL, headers: {}, passHeaders: [] });
    await t.rejects(admin.alterSubscription({ ...HOOK, passHeaders: ['a'] }), pending);
  }));
