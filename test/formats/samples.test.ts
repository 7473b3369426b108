// What each release stored opens whole. A sample is opened at the time that it was made, since much of it would have expired.

import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { Webhook } from 'standardwebhooks';
import { test } from 'tap';
import { systemClock } from '../../src/base/system.js';
import { connect } from '../../src/client/index.js';
import { shownUrl } from '../../src/metadata/subscriptions/push-url.js';
import { LOOPBACK_RANGES } from '../../src/server/config/push.js';
import { startDaemon } from '../../src/server/daemon.js';
import { StockClient } from '../api/stock-client.js';
import { clientOf, folderWith, run } from '../cli/cli-process.js';
import { ROOT } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';
import { startReceiver } from '../host/receivers.js';
import { ADMIN_PASSWORD, produceOnce, sendOnce, USER_PASSWORD } from './fill.js';
import { listOf, observeContents, observeFigures, observeHistory } from './observe.js';

const SAMPLES = join(ROOT, 'test/formats/samples');
const TOKEN = `admin:${ADMIN_PASSWORD}`;

/** A later release may show more fields, but never other values or other items. */
function narrowed(found, wanted) {
  if (Array.isArray(found) && Array.isArray(wanted)) {
    return found.map((item, place) => narrowed(item, wanted[place]));
  }

  if (found instanceof Object && wanted instanceof Object) {
    return Object.fromEntries(Object.keys(wanted).map((name) => [name, narrowed(found[name], wanted[name])]));
  }

  return found;
}

function shows(t, found, wanted, what) {
  t.strictSame(narrowed(found, wanted), wanted, what);
}

async function startAt(t, timeMs, dataDir) {
  const behindMs = Date.now() - timeMs;
  const complaints = [];
  const daemon = await startDaemon({
    dataDir,
    nodeId: 1,
    listen: '127.0.0.1:0',
    httpListen: '127.0.0.1:0',
    peerListen: '127.0.0.1:0',
    pushAllow: LOOPBACK_RANGES,
    adminPassword: ADMIN_PASSWORD,
    logger: pino({ level: 'warn' }, { write: (line) => complaints.push(line) }),
    clock: { ...systemClock, wallMs: () => Date.now() - behindMs },
  });

  async function connectAs(token) {
    const client = await connect({ servers: [daemon.address], token });

    t.teardown(() => client.close());

    return client;
  }

  t.teardown(() => daemon.close());
  await daemon.joined;

  const client = await connectAs(TOKEN);

  await eventually(async () => (await client.admin.describeCluster()).healthy);

  return { ...daemon, client, connectAs, complaints };
}

/** What no call shows, but the node must act on. */
async function checkUse(t, { client, connectAs }, root, { applicationTokens, signingSecrets }) {
  const { admin } = client;
  const nameOf = async (token) => (await (await connectAs(token)).access.describeCaller()).name;
  const archived = async () => (await admin.describeTopic(`${root}-archive`)).partitions[0].endOffset;

  t.strictSame(await Promise.all(applicationTokens.map(nameOf)), [`${root}-shop`, `${root}-shop`]);
  t.equal(await nameOf(`${root}-clerk:${USER_PASSWORD}`), `${root}-clerk`);

  if ((await admin.listTopics()).some(({ name }) => name === `${root}-stock`)) {
    t.has(await sendOnce(client, root), { duplicate: true, offset: 0 }, 'an idempotency key is remembered');
  }

  const receiver = await startReceiver(t);

  const stored = { topic: root, name: 'partner', url: 'https://partner.invalid/hook', ifNotExists: true };

  t.strictSame((await admin.createSubscription(stored)).differences, [], 'the hidden part of a URL is kept');
  await admin.alterSubscription({ topic: root, name: 'partner', url: receiver.url });
  await admin.testSubscription(root, 'partner');

  for (const secret of signingSecrets) {
    t.doesNotThrow(() => new Webhook(secret).verify(receiver.requests[0].body, receiver.requests[0].headers));
  }

  const before = await archived();
  const { partition, offset } = await client.producer().send(root, { key: 'new', value: '{"card":1}' });
  const written = await listOf(client.read(root, { partition, from: offset, stopAtEnd: true }));

  t.strictSame(
    written.map(({ value }) => String(value)),
    ['{"card":"***"}'],
    'a new message is masked',
  );

  await eventually(async () => (await admin.describeSubscription(root, 'to-archive')).lag === 0);
  t.equal(await archived(), before + 1, 'and it alone is forwarded');

  const keys = [];
  const unhandled = Array.from({ length: 12 }, (_, place) => `o-${place + 6}`);

  await client
    .subscribe(root, 'billing')
    .run({ stopAtEnd: true, eachMessage: ({ key }) => void keys.push(String(key)) });
  t.strictSame(new Set(keys), new Set(['new', 'o-2', ...unhandled]), 'the group goes on, with its redrive');
}

for (const name of readdirSync(SAMPLES)) {
  const sample = join(SAMPLES, name);
  const expected = JSON.parse(readFileSync(join(sample, 'expected.json'), 'utf8'), (name, value) =>
    name === 'url' && value ? shownUrl(value) : value,
  );
  const roots = Object.keys(expected.secrets);

  test(`the data directory of ${name} opens whole, and goes on`, async (t) => {
    const dataDir = folderWith(t);

    cpSync(join(sample, 'data'), dataDir, { recursive: true });
    t.match(await run(t, ['log', 'verify', dataDir]), { code: 0 });

    const node = await startAt(t, expected.timeMs, dataDir);
    const stock = new StockClient(node.address, TOKEN);

    t.teardown(() => stock.close());
    shows(t, await observeContents(node.client), expected.contents, 'topics, subscriptions and access');
    shows(t, await observeHistory(node.client, roots), expected.history, 'traces and the audit log');
    t.equal(await observeFigures(node.httpAddress, TOKEN), expected.figures, "the charts' figures");

    for (const root of roots) {
      const session = await node.connectAs(expected.secrets[root].sessionToken);

      t.has(await session.access.describeCaller(), { name: `${root}-clerk` }, 'a session lasts');
      t.equal(await produceOnce(stock, root), 3, 'a retry gets its first offset');
      await checkUse(t, node, root, expected.secrets[root]);
    }

    t.strictSame(node.complaints, []);
  });

  test(`the backup of ${name} is restored whole, and goes on`, async (t) => {
    const node = await startAt(t, expected.timeMs, folderWith(t));

    t.match(await clientOf(t, node.address, TOKEN)(['backup', 'restore', join(sample, 'backup')]), {
      code: 0,
    });
    shows(t, await observeContents(node.client), expected.contents, 'topics, subscriptions and access');

    for (const root of roots) {
      await checkUse(t, node, root, expected.secrets[root]);
    }
  });
}
