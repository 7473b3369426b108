// A bad day for an order pipeline, from start to end. See README.md.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startCluster } from './cluster.js';
import { connectWith } from './connect.js';
import { startPartner } from './partner.js';
import { PACKAGE, run, say, start, until } from './stage.js';

const here = (file) => fileURLToPath(new URL(file, import.meta.url));
const readJson = (file) => JSON.parse(readFileSync(file, 'utf8'));
const chapter = (title) => console.log(`\n${title}`);

// First, so that a missing program is found at once.
await generatePythonStubs();

chapter('1. Three nodes start, with TLS and access control.');

const cluster = await startCluster();
const asAdmin = cluster.variablesFor(cluster.adminToken);

await towpath('cluster health --wait 60s');

chapter('2. An administrator sets up two applications, a topic and three subscriptions.');

const partner = await startPartner(({ id, card }) => say('partner', `verified ${id}, paid by card ${card}`));

await run('setup', ['sh', here('setup.sh'), partner.url], asAdmin);

const asShop = cluster.variablesFor(readJson('shop.json').token);
const asBackOffice = cluster.variablesFor(readJson('back-office.json').token);
const observer = await connectWith(asAdmin);
const describe = (subscription) => observer.admin.describeSubscription('orders', subscription);

await tryToReadAsShop();

chapter('3. The shop takes orders, and two billing members share them. They have no rate for CHF.');

const members = ['billing 1', 'billing 2'].map((name) => startBilling(name, 'EUR=1', 'USD=0.9'));

await until('both members have joined', async () => (await describe('invoices')).members.length === 2);
await placeOrders('o-1:10:EUR', 'o-2:20:USD', 'o-3:30:CHF', 'o-4:40:EUR', 'o-5:50:USD');
await untilCaughtUp('invoices');

chapter("4. The partner's webhook has been down all this time. It comes back, and the retries reach it.");

await until('a post has failed', async () => (await failedPosts()).length > 0);
say('partner', `was answering ${(await failedPosts())[0].status}`);
partner.open(readJson('partner.json').secret);
await untilCaughtUp('partner');

chapter('5. Where is the invoice for o-3?');

await towpath('trace orders --key o-3');
await towpath('dlq list orders invoices');

chapter('6. Node 3 is killed. The shop, billing and the partner go on.');

await cluster.nodes[2].stop('SIGKILL');
await placeOrders('o-6:60:EUR', 'o-7:70:USD');
await untilCaughtUp('invoices');
await untilCaughtUp('partner');

chapter('7. Billing is restarted with the missing rate, and the dead letter is redriven.');

await Promise.all(members.map((member) => member.stop()));

const mended = startBilling('billing 3', 'EUR=1', 'USD=0.9', 'CHF=1.1');

await towpath('dlq redrive orders invoices');
await untilCaughtUp('invoices');
await towpath('dlq list orders invoices');

chapter('8. The warehouse, in Python, connects for the first time. Every order has waited for it.');

await run('warehouse', [process.env.PYTHON ?? '/usr/bin/python3', here('warehouse.py'), '7'], {
  ...asBackOffice,
  PYTHONPATH: '.',
});
await untilCaughtUp('packing');

await mended.stop();
await observer.close();
await Promise.all(cluster.nodes.map((node) => node.stop()));

chapter('Every order was invoiced, sent to the partner and packed.');

function towpath(command) {
  say('admin', `$ towpath ${command}`);

  return run('', ['towpath', ...command.split(' ')], asAdmin);
}

async function tryToReadAsShop() {
  const shop = await connectWith(asShop);

  try {
    for await (const { key } of shop.read('orders', { stopAtEnd: true })) {
      say('shop', `read ${String(key)}`);
    }
  } catch (error) {
    say('shop', `tries to read the orders: ${error.reason}`);
  }

  await shop.close();
}

function placeOrders(...orders) {
  return run('shop', ['node', here('shop.js'), ...orders], asShop);
}

function startBilling(name, ...rates) {
  return start(name, ['node', here('billing.js'), ...rates], asBackOffice);
}

function untilCaughtUp(subscription) {
  return until(`"${subscription}" has caught up`, async () => (await describe(subscription)).lag === 0);
}

async function failedPosts() {
  const { attempts } = await observer.admin.listAttempts('orders', 'partner', { failedOnly: true });

  return attempts;
}

function generatePythonStubs() {
  const script = `protoc --proto_path="$PROTO" --python_out=. --grpc_out=. \\
    --plugin=protoc-gen-grpc="$(command -v grpc_python_plugin)" "$PROTO"/towpath/v1/*.proto`;

  return run('protoc', ['sh', '-c', script], { PROTO: join(PACKAGE, 'proto') });
}
