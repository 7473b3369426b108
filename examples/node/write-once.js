// Turns each message of `orders` into one of `invoices`, exactly once, although it may be killed at any moment.
//
// Usage: node write-once.js HOST:PORT [--crash]
// With --crash it kills itself at the worst moment: after its first send, and before that order is acknowledged.
// With access control on, set TOWPATH_TOKEN.

import { connect } from 'towpath';

const DAY_MS = 24 * 60 * 60 * 1000;

const [server = '127.0.0.1:7400', flag] = process.argv.slice(2);
const client = await connect({ servers: [server], token: process.env.TOWPATH_TOKEN || undefined });
const producer = client.producer();

async function invoice(order) {
  // An order has the same id each time that it is delivered, so the broker knows a second invoice for it.
  const { offset, duplicate } = await producer.send('invoices', {
    key: order.key,
    value: `invoice for ${String(order.value)}`,
    idempotencyKey: order.id,
  });

  console.log(`order=${order.offset} invoice=${offset} duplicate=${duplicate}`);

  if (flag === '--crash') {
    process.kill(process.pid, 'SIGKILL');
  }
}

try {
  // The window must outlast the longest time for which this program may be down, with the order's retries.
  await client.admin.createTopic({ name: 'invoices', dedupeWindowMs: DAY_MS, ifNotExists: true });

  await client
    .subscribe('orders', 'invoicing', { create: { retry: [100, 1000, 10_000] } })
    .run({ eachMessage: invoice, stopAtEnd: true });
} finally {
  await client.close();
}
