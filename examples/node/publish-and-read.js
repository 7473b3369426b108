// Publishes three messages to a topic and reads the topic back, with the SDK.
//
// Usage: node publish-and-read.js HOST:PORT TOPIC
// With access control on, set TOWPATH_TOKEN.

import { connect, TowpathError } from 'towpath';

const [server = '127.0.0.1:7400', topic = 'orders'] = process.argv.slice(2);
let client;

try {
  client = await connect({ servers: [server], token: process.env.TOWPATH_TOKEN || undefined });
  await client.admin.createTopic({ name: topic, ifNotExists: true });

  // Sends that are under way together share a batch, and keep their order.
  const producer = client.producer();
  const sends = ['placed', 'paid', 'shipped'].map((value) => producer.send(topic, { key: 'o-17', value }));

  for (const { partition, offset } of await Promise.all(sends)) {
    console.log(`published partition=${partition} offset=${offset}`);
  }

  for await (const { partition, offset, key, value } of client.read(topic, { stopAtEnd: true })) {
    console.log(`read partition=${partition} offset=${offset} key=${String(key)} value=${String(value)}`);
  }
} catch (error) {
  if (!(error instanceof TowpathError)) {
    throw error;
  }

  console.error(`${error.reason}: ${error.message}`);
  process.exitCode = 1;
} finally {
  await client?.close();
}
