// `/metrics` on a real node, and the alert rules that rest on it.

import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { test } from 'tap';
import { parse } from 'yaml';
import { needs } from '../e2e/outside-programs.js';
import { eventually, ProcessCluster } from '../e2e/process-cluster.js';
import { startReceiver } from '../host/receivers.js';

const pathOf = (name) => fileURLToPath(new URL(`../../../${name}`, import.meta.url));
const RULES = pathOf('deploy/prometheus/alerts.yaml');
const RULE_TESTS = pathOf('deploy/prometheus/alerts.test.yaml');
const MANUAL = readFileSync(pathOf('docs/monitoring.md'), 'utf8');
const METRICS_PAGE = readFileSync(pathOf('docs/metrics.md'), 'utf8');
const { rules } = parse(readFileSync(RULES, 'utf8')).groups[0];

const ADMIN = 'admin:correct horse';
const SCRAPER = 'a-token-for-the-scraper';
const promtool = needs('promtool', 'promtool --version');

test('/metrics', async (t) => {
  const folder = t.testdir({ password: 'correct horse', token: `${SCRAPER}\r\n` });
  const cluster = await ProcessCluster.start(t, {
    nodes: 1,
    credentials: { token: ADMIN },
    serveArguments: [
      `--admin-password-file=${join(folder, 'password')}`,
      `--metrics-token-file=${join(folder, 'token')}`,
      '--push-allow=127.0.0.0/8',
      '--advertise-public=broker.example.com:7400',
      '--advertise-public-http=https://broker.example.com:443/',
    ],
  });
  const client = await cluster.connect();
  const get = (path, token, options = {}) =>
    fetch(`http://${cluster.httpAddress(1)}${path}`, {
      ...options,
      headers: {
        'content-type': 'application/json',
        ...(token && { authorization: `Basic ${btoa(token)}` }),
      },
    });
  const scrape = async () => (await get('/metrics', SCRAPER)).text();
  const receiver = await startReceiver(t, (response, { body }) =>
    response.writeHead(String(body) === 'bad' ? 500 : 200).end(),
  );

  await client.admin.createTopic({ name: 'orders' });
  await client.admin.createSubscription({ topic: 'orders', name: 'idle' });
  await client.admin.createSubscription({ topic: 'orders', name: 'hook', url: receiver.url, retry: [] });
  await client.producer().sendBatch('orders', [{ value: 'good' }, { value: 'bad' }, { value: 'good' }]);

  const text = await eventually(async () => {
    const latest = await scrape();

    return (
      /push_successes_total\S*"hook"\} 2/.test(latest) &&
      /waiting_dead_letters\S*"hook"\} 1/.test(latest) &&
      latest
    );
  });
  const names = [...text.matchAll(/^# TYPE towpath_(\w+)/gm)].map(([, name]) => name);

  await t.test('counts what has happened', async (t) => {
    const lines = text.split('\n');

    for (const line of [
      'towpath_messages_in_total{topic="orders"} 3',
      'towpath_push_failures_total{topic="orders",subscription="hook"} 1',
      'towpath_dead_letters_total{topic="orders",subscription="hook"} 1',
      'towpath_lag_messages{topic="orders",subscription="idle"} 3',
      'towpath_end_offset{topic="orders",partition="0"} 3',
      'towpath_leaderless_partitions 0',
      'towpath_has_quorum 1',
    ]) {
      t.ok(lines.includes(line), line);
    }

    for (const name of [
      'fsync_seconds_count',
      'write_seconds_count',
      'elections_won_total',
      'disk_free_bytes',
    ]) {
      t.match(text, new RegExp(`^towpath_${name} [1-9]`, 'm'));
    }
  });

  await t.test('has all that the alerts use, and the manual has all that it does', async (t) => {
    const used = rules.flatMap(({ expr }) =>
      [...expr.matchAll(/towpath_(\w+?)(?:_bucket)?\b/g)].map(([, name]) => name),
    );

    t.strictSame(
      used.filter((name) => !names.includes(name)),
      [],
    );
    t.strictSame(
      names.filter((name) => !METRICS_PAGE.includes(`\`${name}\``)),
      [],
    );
  });

  await t.test('passes promtool', promtool, async (t) => {
    t.doesNotThrow(() => execFileSync('promtool', ['check', 'metrics'], { input: text }));
  });

  await t.test('is for admins and the scraper, whose token opens nothing else', async (t) => {
    const { token } = await client.access.createApplication({ name: 'shop' });
    const statuses = await Promise.all(
      [undefined, `${SCRAPER}x`, token, ADMIN].map(async (one) => (await get('/metrics', one)).status),
    );

    t.strictSame(statuses, [401, 401, 403, 200]);
    t.equal(
      (await get('/towpath.v1.AdminService/ListTopics', SCRAPER, { method: 'POST', body: '{}' })).status,
      401,
    );
  });

  await t.test('a topic names its internal and public endpoints', async (t) => {
    const response = await get('/towpath.v1.AdminService/GetTopic', ADMIN, {
      method: 'POST',
      body: '{"name":"orders"}',
    });

    t.match((await response.json()).endpoints, [
      { node: 1, address: cluster.address(1), url: `http://${cluster.httpAddress(1)}` },
      { node: 1, public: true, address: 'broker.example.com:7400', url: 'https://broker.example.com:443' },
    ]);
  });

  await t.test('forgets what is deleted', async (t) => {
    await client.admin.deleteTopic('orders', { force: true });
    t.ok(await eventually(async () => !(await scrape()).includes('topic=')));
  });
});

test('lag is still reported while its partition has no leader', async (t) => {
  const cluster = await ProcessCluster.start(t);
  const client = await cluster.connect();
  const scrape = async (id) => (await fetch(`http://${cluster.httpAddress(id)}/metrics`)).text();

  await client.admin.createTopic({ name: 'orders' });
  await client.admin.createSubscription({ topic: 'orders', name: 'idle' });
  await client.producer().sendBatch('orders', [{ value: 'one' }, { value: 'two' }]);
  await eventually(async () => /^towpath_end_offset{topic="orders".* 2$/m.test(await scrape(3)));
  await Promise.all([cluster.stop(1), cluster.stop(2)]);
  await eventually(async () =>
    /^towpath_led_partitions 0$.*^towpath_leaderless_partitions [1-9]/ms.test(await scrape(3)),
  );

  t.match(await scrape(3), /^towpath_lag_messages{topic="orders",subscription="idle"} 2$/m);
});

test('each alert has a test and an entry in the runbook', async (t) => {
  const tested = parse(readFileSync(RULE_TESTS, 'utf8')).tests.map(
    ({ alert_rule_test: [{ alertname }] }) => alertname,
  );

  t.strictSame(
    [...new Set(tested)],
    rules.map(({ alert }) => alert),
  );

  for (const { alert, annotations } of rules) {
    t.ok(MANUAL.includes(`### ${alert}\n`) && annotations.runbook.endsWith(`#${alert.toLowerCase()}`), alert);
  }
});

test('promtool accepts the rules, and they fire when they should', promtool, async (t) => {
  t.match(execFileSync('promtool', ['check', 'rules', RULES]).toString(), /SUCCESS: 19 rules/);
  t.match(execFileSync('promtool', ['test', 'rules', RULE_TESTS]).toString(), /SUCCESS/);
});
