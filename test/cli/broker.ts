// A broker in the test's process, with the SDK to set things up and to see what a command did.

import { connect } from '../../src/client/index.js';
import { startBroker } from '../../src/server/testing.js';
import { clientOf } from './cli-process.js';

export async function brokerWith(t, ...topics) {
  const broker = await startBroker();
  const client = await connect({ servers: [broker.address] });

  t.teardown(async () => {
    await client.close();
    await broker.close();
  });

  for (const topic of topics) {
    await client.admin.createTopic(topic);
  }

  async function stored(topic) {
    const messages = [];

    for await (const message of client.read(topic, { stopAtEnd: true })) {
      messages.push(message);
    }

    return messages;
  }

  return {
    address: broker.address,
    client,
    towpath: clientOf(t, broker.address),
    stored,
    storedValues: async (topic) => (await stored(topic)).map(({ value }) => String(value)),
  };
}
