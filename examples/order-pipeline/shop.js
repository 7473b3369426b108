// The shop publishes orders. It sends the card number as it is, and the broker masks it.
//
// Usage: node shop.js ID:AMOUNT:CURRENCY...

import { connectWith } from './connect.js';

const client = await connectWith(process.env);
const producer = client.producer();

for (const argument of process.argv.slice(2)) {
  const [id, amount, currency] = argument.split(':');
  const order = { id, amount: Number(amount), currency, card: '4111 1111 1111 1111' };

  // This resolves once two of the three nodes have the order on disk. It rides out a failover by itself.
  const { partition, offset } = await producer.send('orders', { key: id, value: JSON.stringify(order) });

  console.log(`placed ${id} in partition ${partition} at offset ${offset}`);
}

await client.close();
