// One member of the billing group. It invoices orders until SIGTERM, and fails on a currency that it has no rate for.
//
// Usage: node billing.js CURRENCY=RATE...

import { connectWith } from './connect.js';

const eurosPerUnit = new Map(process.argv.slice(2).map((argument) => argument.split('=')));
const client = await connectWith(process.env);

// Returning acknowledges the order. A throw is a failed attempt, which the broker counts and retries.
// An order can come twice, so a real invoice would be stored under `message.id`.
function invoice(message) {
  const { id, amount, currency } = JSON.parse(message.value);

  if (!eurosPerUnit.has(currency)) {
    console.log(`failed ${id} on attempt ${message.attempt}`);
    throw new Error(`no exchange rate for ${currency}`);
  }

  console.log(`invoiced ${id} for ${(amount * eurosPerUnit.get(currency)).toFixed(2)} EUR`);
}

// Closing waits for the order in hand, and leaves the group without costing any order an attempt.
process.once('SIGTERM', () => void client.close());

await client.subscribe('orders', 'invoices').run({ create: false, eachMessage: invoice });
