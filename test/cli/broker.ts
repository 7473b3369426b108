// A broker in the test's process, with the SDK to set things up and to see what a command did.

import { connect } from '../../src/client/index.js';
import { startBroker } from '../../src/testing/index.js';
import { clientOf } from './cli-process.js';

export const ADMIN_PASSWORD = 'correct horse';

export function brokerWith(t, ...topics) {
  return setUp(t, undefined, topics);
}

/** With access control on. `client` and `towpath` are the admin's. */
export function guardedBrokerWith(t, ...topics) {
  return setUp(t, ADMIN_PASSWORD, topics);
}

async function setUp(t, adminPassword, topics) {
  const broker = await startBroker({ adminPassword });
  const token = adminPassword && `admin:${adminPassword}`;
  const client = await connect({ servers: [broker.address], token });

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
    broker,
    address: broker.address,
    client,
    towpath: clientOf(t, broker.address, token),
    connectAs: async (otherToken) => {
      const other = await connect({ servers: [broker.address], token: otherToken });

      t.teardown(() => other.close());

      return other;
    },
    stored,
    storedValues: async (topic) => (await stored(topic)).map(({ value }) => String(value)),
  };
}
