// `towpath export` and `towpath apply` against real brokers. Pushes go to a server of the test's own.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { test } from 'tap';
import { parse } from 'yaml';
import { SCHEMA_FILE } from '../docs/definitions-schema.js';
import { ROOT } from '../e2e/outside-programs.js';
import { brokerWith, guardedBrokerWith } from './broker.js';
import { clientOf, holdPort, run } from './cli-process.js';

const EMPTY = { applications: [], roles: [], topics: [], subscriptions: [], grants: [], quotas: [] };
const UNCHANGED = { code: 0, stdout: /^$/, stderr: /nothing to change/ };

function whole(sections) {
  return JSON.stringify({ ...EMPTY, ...sections });
}

function applyWith(t, address, input, variables, flags = '') {
  return run(t, `apply -${flags}`, { input, variables: { TOWPATH_SERVER: address, ...variables } });
}

async function topicNames({ admin }) {
  return (await admin.listTopics()).map(({ name }) => name);
}

test('an export changes nothing on its own cluster, and makes an equal one of an empty one', async (t) => {
  const [source, copy] = await Promise.all([brokerWith(t), brokerWith(t)]);
  const { admin, access } = source.client;
  const url = `http://${(await holdPort(t)).address}/hunter2`;

  await Promise.all(['shop', 'no'].map((name) => access.createApplication({ name })));
  await access.createRole({ name: 'ops' });
  await admin.createTopic({ name: 'early', application: 'shop', permission: 'publish', publishTags: ['eu'] });
  await access.setGrant({ topic: '/', application: 'shop', manage: true });
  await admin.createTopic({ name: 'z-log', application: 'shop', cleanup: 'compact', retentionMs: null });
  await admin.createTopic({
    name: '007',
    partitions: 2,
    logTopic: 'z-log',
    logging: false,
    description: 'a\r\n“b”',
  });
  await admin.createTopic({ name: 'cards', sensitiveFields: ['pan'], exemptSubtopics: ['cards.test'] });
  await admin.createTopic({ name: 'cards.eu', application: 'no', sensitiveFields: ['cvv'] });
  await access.setGrant({ topic: 'cards', role: 'ops', subscribe: true, subscribeTags: ['b', 'a'] });
  await access.setGrant({ topic: 'cards.eu', role: 'ops' });
  await access.setQuota({ name: 'default', storage: 10 ** 10, partitions: 50 });
  await access.setQuota({ name: 'shop', storage: null, publishRate: 2 ** 20 });
  await admin.createSubscription({
    topic: '007',
    name: 'hook',
    url,
    ratePerSecond: 0.5,
    retry: [1000, 5000],
  });
  await admin.createSubscription({
    topic: '007',
    name: 'strict',
    url: new URL(url).origin,
    order: 'partition',
  });
  await admin.createSubscription({
    topic: 'cards',
    name: 'on',
    scope: 'tree',
    toTopic: 'early',
    paused: true,
  });
  await admin.createSubscription({ topic: 'cards', name: 'passing', durable: false });

  const { stdout: file } = await source.towpath('export');

  t.notMatch(file, /hunter2|passing|replicas|name: (default|admin)/);
  t.match(await source.towpath('apply - --prune', file), {
    ...UNCHANGED,
    stderr: /HOOK\.\n.*nothing to change/,
  });
  t.match(await copy.towpath('apply -', file), {
    code: 1,
    stderr: /^stdin:\d+: .* PUSH_URL_007__HOOK is not set/,
  });
  t.strictSame(await topicNames(copy.client), []);

  const variables = { PUSH_URL_007__HOOK: url };
  const applied = await applyWith(t, copy.address, file, variables);

  t.match(applied, {
    code: 0,
    stderr: /Created 17, altered 0, deleted 0.*app rotate-secret no.*sub rotate-secret 007 hook/s,
  });
  t.notMatch(applied.stdout + applied.stderr, /hunter2|tpk_|whsec_/);
  t.match(await applyWith(t, copy.address, file, variables, ' --prune'), UNCHANGED);
  t.equal((await copy.towpath('export')).stdout, file);

  const stateOf = async ({ client }) => [
    [...(await client.admin.listTopics()), ...(await client.admin.listSubscriptions())]
      .filter(({ durable }) => durable !== false)
      .map((each) => ({ ...each, id: 0, createTime: 0 })),
    (await client.access.listGrants()).map((grant) => ({
      ...grant,
      subscribeTags: grant.subscribeTags.toSorted(),
    })),
    (await client.access.listQuotas()).map(({ name, own }) => ({ name, own })),
  ];

  t.strictSame(await stateOf(copy), await stateOf(source));

  const moved = await applyWith(t, copy.address, file, { PUSH_URL_007__HOOK: `${url}3` });
  const probe = { topic: '007', name: 'hook', url: `${url}3`, ifNotExists: true };

  t.match(
    moved.stdout,
    /^~ subscription "hook".*\n {4}url: \S+\*\*\* -> \S+\*\*\* \(its hidden part differs\)\n$/,
  );
  t.strictSame((await copy.client.admin.createSubscription(probe)).differences, []);

  const isValid = new Ajv().compile(JSON.parse(readFileSync(SCHEMA_FILE, 'utf8')));
  const wrong = [
    { topics: [{ name: 'a', retension: '1h' }] },
    { topics: [{ name: 'a', cleanup: 'shred' }] },
    { grants: [{ topic: 'a' }] },
    { subscriptions: [{ topic: 'a', name: 'b', url }] },
  ];

  t.ok(isValid(parse(file)), 'the schema accepts an export');
  t.strictSame(
    wrong.filter((each) => isValid(each)),
    [],
    'and refuses mistakes',
  );
});

test("the manual's file is applied, however it is saved", async (t) => {
  const { address, client } = await brokerWith(t);
  const [, file] = /```yaml\n(.*?)```/s.exec(readFileSync(join(ROOT, 'docs/definitions.md'), 'utf8'));
  const variables = { ORDERS_HOOK_URL: `http://${(await holdPort(t)).address}/hook` };
  const saved = `\ufeff${file.replaceAll('\n', '\r\n')}`;

  t.match(await applyWith(t, address, Buffer.from(saved, 'utf16le'), variables), {
    code: 0,
    stderr: /Created 8,/,
  });

  const { entries } = await client.access.listAuditEntries();
  const another = file.replace('name: hook', 'name: another');

  t.match(await applyWith(t, address, saved, variables, ' --prune'), UNCHANGED);
  t.match(await applyWith(t, address, another, variables, ' --dry-run'), { code: 0, stdout: /"another"/ });
  t.strictSame(
    (await client.access.listAuditEntries()).entries,
    entries,
    'asking about a URL changes nothing',
  );
  t.match(await client.admin.listSubscriptions(), { length: 1 });
});

test('every mistake is told at once with its line, and nothing is changed', async (t) => {
  const { client, towpath } = await brokerWith(t, { name: 'wide', partitions: 2 });
  const lines = [
    ['applications:'],
    ['- name: shop'],
    ['- name: admin', /A user already uses the name/],
    ['topics:'],
    ['- name: fine'],
    ['- {name: a, retension: 1h}', /Did you mean "retention"/],
    ['- {name: b, retention: 5}', /retention: /],
    ['- name: fine', /also on line 5/],
    ['- name: wide', /can only get more/],
    ['- {name: c, replicas: 2}', /2 replicas need as many nodes/],
    ['- {name: d, app: shpo}', /no application "shpo".*Did you mean "shop"/],
    ['- {name: e, app: shop, partitions: 3}', /partitions quota of 2/],
    ['- {name: f, log-topic: fine, description: “a”}', /curly/],
    ['- {name: g, permission: none}', /"grants" says otherwise/],
    ['subscriptions:'],
    ['- {topic: c, name: follows-from-line-10}'],
    ['- {topic: fine, name: back, to-topic: f}', /round for ever/],
    ['- {topic: fine, name: hook, url: "http://localhost/hunter2"}', /do not belong in the file/],
    ['- {topic: fine, name: unset, url: "${NOT_SET}"}', /NOT_SET is not set/],
    ['- {topic: fine, name: mail, mail: a@example.com}', /SMTP/i],
    ['grants:'],
    ['- {topic: g, app: default, publish: true}'],
    ['- {topic: g}', /either "app" or "role"/],
    ['quotas: [{app: shop, partitions: 2}, {app: default}]', /at least one limit/],
    ['users: []', /not a section/],
  ];
  const expected = lines.flatMap(([, pattern], index) =>
    pattern ? [new RegExp(`^stdin:${index + 1}: .*${pattern.source}`, pattern.flags)] : [],
  );
  const { code, stderr } = await towpath('apply -', lines.map(([line]) => line).join('\n'));

  t.equal(code, 1);
  t.match(stderr.split('\n'), [...expected, `has ${expected.length} mistakes, so nothing was changed`]);
  t.notMatch(stderr, /hunter2/);
  t.strictSame(await topicNames(client), ['wide']);
  t.strictSame(await client.admin.listSubscriptions(), []);
  t.equal((await client.access.listApplications()).length, 1);
  t.match(await towpath('apply -', 'topics:\n\t- name: a\n'), { code: 1, stderr: /^stdin:2: .*Tabs/ });
});

test('what cannot be undone needs a yes, and only --prune deletes', async (t) => {
  const { client, towpath } = await brokerWith(
    t,
    { name: 'old' },
    { name: 'orders', retentionMs: null, sensitiveFields: ['pan'] },
  );
  const file = whole({
    topics: [{ name: 'orders' }],
    subscriptions: [{ topic: 'orders', name: 'bill', 'filter-tag': 'eu' }],
  });

  await client.admin.createSubscription({ topic: 'orders', name: 'bill' });
  await client.producer().send('orders', { value: '{}' });

  const { stdout: before } = await towpath('export');
  const [dry, unconfirmed, empty, cutOff] = await Promise.all([
    towpath('apply - --dry-run --prune --json', file),
    towpath('apply -', file),
    towpath('apply - --prune --yes', '# nothing\n'),
    towpath('apply - --prune --yes', before.slice(0, before.indexOf('  - name: orders'))),
  ]);
  const { changes, losses } = JSON.parse(dry.stdout);

  t.strictSame(changes.slice(0, 2), [
    { action: 'delete', kind: 'topic', name: 'old', settings: [] },
    {
      action: 'alter',
      kind: 'topic',
      name: 'orders',
      settings: [
        { key: 'retention', from: 'forever', to: '3d', isDefault: true },
        { key: 'sensitive-field', from: ['pan'], to: [], isDefault: true },
      ],
    },
  ]);
  t.match(losses, [/delete the topic "old"/, /older than 3d/, /pass over the unread/, /"pan" unmasked/]);
  t.match(unconfirmed, { code: 2, stderr: /those 3 changes for good. Pass --yes/ });
  t.match(empty, { code: 1, stderr: /The file is empty/ });
  t.match(cutOff, { code: 1, stderr: /may be cut off/ });
  t.equal((await towpath('export')).stdout, before);

  t.match(await towpath('apply - --yes', file), { code: 0, stderr: /altered 2, deleted 0/ });
  t.match(await towpath('apply - --prune', file), { code: 2 });
  t.strictSame(await topicNames(client), ['old', 'orders']);
  t.match(await towpath('apply - --prune --yes', file), { code: 0 });
  t.strictSame(await topicNames(client), ['orders']);
});

test('one apply finds an order for changes that wait for each other', async (t) => {
  const { client, towpath } = await brokerWith(t);
  const common = { quotas: [{ app: 'new', partitions: 2 }] };
  const first = whole({
    ...common,
    applications: [{ name: 'old' }, { name: 'new' }, { name: 'gone' }],
    topics: [
      { name: 'a', 'log-topic': 'b' },
      { name: 'b' },
      { name: 'full', app: 'new', partitions: 2 },
      { name: 'moves', app: 'old' },
      { name: 'x', app: 'gone' },
    ],
    subscriptions: [{ topic: 'full', name: 's' }],
  });
  const second = {
    ...common,
    applications: [{ name: 'new' }, { name: 'old' }],
    topics: [{ name: 'a' }, { name: 'b', 'log-topic': 'a' }, { name: 'moves', app: 'new' }],
    grants: [{ topic: 'moves', app: 'old', subscribe: true }],
  };

  t.match(await towpath('apply -', first), { code: 0 });
  t.match(await towpath('apply - --prune --yes', whole({ ...second, applications: [{ name: 'new' }] })), {
    code: 1,
    stderr: /"old" is not in the file/,
  });
  t.match(await towpath('apply - --prune --yes', whole(second)), { code: 0 });
  t.strictSame(JSON.parse((await towpath('export --json')).stdout), { ...EMPTY, ...second });
  t.match(await client.access.explainGrants('moves', { application: 'old' }), {
    subscribe: true,
    publish: false,
  });
});

test('a field that moves to a subtopic is masked there before its parent lets it go', async (t) => {
  const { client, towpath } = await brokerWith(
    t,
    { name: 'cards', sensitiveFields: ['pan'] },
    { name: 'cards.eu' },
  );

  t.match(await towpath('apply - --yes', 'topics: [{name: cards}, {name: cards.eu, sensitive-field: pan}]'), {
    code: 0,
  });

  const { entries } = await client.access.listAuditEntries({ limit: 2 });

  t.match(
    entries.map(({ detail }) => detail),
    [/"cards"/, /"cards\.eu"/],
    'the latest first',
  );
});

test('fields that a deleted topic has left to its subtopics are exported with those', async (t) => {
  const { client, towpath } = await brokerWith(
    t,
    { name: 'cards', sensitiveFields: ['pan'] },
    { name: 'cards.eu' },
  );

  await client.admin.deleteTopic('cards');

  const { stdout: file } = await towpath('export');

  t.strictSame(parse(file).topics, [{ name: 'cards.eu', 'sensitive-field': ['pan'] }]);
  t.match(await towpath('apply - --prune', file), UNCHANGED);
});

test("a subtree's manager applies with its own rights, and a second run finishes what failed", async (t) => {
  const { address, client } = await guardedBrokerWith(t);
  const { token } = await client.access.createApplication({ name: 'team' });
  const team = clientOf(t, address, token);
  const file = 'topics: [{name: mine, app: team}, {name: theirs, app: team}]';

  await client.access.setGrant({ topic: 'mine', application: 'team', manage: true });

  t.match(await team('apply -', 'roles: [{name: a}]'), { code: 1, stderr: /^stdin:1: .*Only an admin/ });
  t.match(await team('apply -', file), {
    code: 1,
    stderr: /done: create the topic "mine"\nerror: Could not create the topic "theirs".*\nMade 1 of 2/,
  });

  await client.access.setGrant({ topic: 'theirs', application: 'team', manage: true });

  t.match(await team('apply -', file), { code: 0, stderr: /Created 1,/ });
  t.match(await team('apply -', file), UNCHANGED);
  t.strictSame(await topicNames(client), ['mine', 'theirs']);
});

test('a file that leaves out what a compacted topic keeps longer is asked about', async (t) => {
  const kept = { name: 'prices', cleanup: 'compact', tombstoneRetentionMs: 2e9, minCompactionLagMs: 60_000 };
  const { client, towpath } = await brokerWith(t, kept);

  t.match(await towpath('apply -', 'topics: [{name: prices, cleanup: compact}]'), {
    code: 2,
    stderr: /tombstones older than 1d and replaced messages older than/,
  });
  t.has(await client.admin.describeTopic('prices'), kept);
});
