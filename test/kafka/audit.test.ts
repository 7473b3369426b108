// What the audit log says of the changes and the denials of Kafka's clients.

import { test } from 'tap';
import { ADMIN_PASSWORD, guardedBrokerWith } from '../cli/broker.js';
import { eventually } from '../e2e/process-cluster.js';
import { kafkaAt } from './socket.js';

const TOPIC_RESOURCE = 2;
const LOOPBACK = /^127\.0\.0\.1:\d+$/;

async function signedIn(t, address, token) {
  const kafka = kafkaAt(t, address);

  await kafka.signIn(token);

  return kafka;
}

async function entriesOf({ access }, query) {
  return (await access.listAuditEntries(query)).entries.toReversed();
}

test('each change has one entry, with who made it and from where, and a dry run or a write has none', async (t) => {
  const { address, client } = await guardedBrokerWith(t);
  const kafka = await signedIn(t, address, `admin:${ADMIN_PASSWORD}`);
  const resources = (value) => [
    { type: TOPIC_RESOURCE, name: 'orders', configs: [{ name: 'retention.ms', value }] },
  ];
  const commit = () => kafka.ask('OffsetCommit', { offset: 1 }, { groupId: 'billing' });

  await kafka.call('CreateTopics', { topics: [{ name: 'trial' }], validateOnly: true });
  await kafka.call('CreateTopics', { topics: [{ name: 'orders' }] });
  await kafka.call('Metadata', { topics: [{ name: 'asked-for' }] });
  await kafka.call('CreatePartitions', { topics: [{ name: 'orders', count: 7 }] });
  await kafka.call('AlterConfigs', { resources: resources('3600000') });
  await kafka.call('IncrementalAlterConfigs', { resources: resources('7200000') });
  await kafka.call('IncrementalAlterConfigs', { resources: resources('9900000'), validateOnly: true });
  await eventually(async () => (await kafka.produce(['a', 'b'])).error === 'NONE');
  await kafka.ask('DeleteRecords', { offset: 1 });
  await kafka.call('FindCoordinator', { coordinatorKeys: ['billing'] });
  await eventually(async () => (await commit()).error === 'NONE');
  await kafka.ask('OffsetCommit', { index: 1, offset: 0 }, { groupId: 'billing' });
  await kafka.ask('OffsetDelete', {}, { groupId: 'billing' });
  await kafka.call('DeleteGroups', { groups: ['billing', 'absent'] });
  await kafka.call('DeleteTopics', { topics: [{ name: 'orders' }] });

  const entries = await entriesOf(client);
  const expected = [
    ['CreateTopic', /"orders"/],
    ['CreateTopic', /"asked-for"/],
    ['UpdateTopic', /"orders".*"partitions":7/],
    ['UpdateTopic', /"orders".*3600000/],
    ['UpdateTopic', /"orders".*7200000/],
    ['DeleteRecords', /"orders".*"partition":0.*"offset":1/],
    ['DeleteOffsets', /"billing".*"orders"/],
    ['DeleteGroup', /"billing"/],
    ['DeleteTopic', /"orders"/],
  ];

  t.strictSame(
    entries.map(({ action }) => action),
    expected.map(([action]) => action),
  );
  t.match(
    entries,
    expected.map(([, detail]) => ({ detail, principal: 'admin', outcome: 'done', clientAddress: LOOPBACK })),
  );
});

test('each denial has an entry, and so has a failed sign-in, without its secret', async (t) => {
  const { address, client } = await guardedBrokerWith(t, { name: 'orders' });
  const { token } = await client.access.createApplication({ name: 'shop' });
  const kafka = await signedIn(t, address, token);
  const attempts = {
    Produce: () => kafka.produce(['a']),
    Fetch: () => kafka.fetch(),
    DeleteRecords: () => kafka.ask('DeleteRecords', { offset: 0 }),
    CreatePartitions: () => kafka.call('CreatePartitions', { topics: [{ name: 'orders', count: 2 }] }),
    DeleteTopics: () => kafka.call('DeleteTopics', { topics: [{ name: 'orders' }] }),
    CreateTopics: () => kafka.call('CreateTopics', { topics: [{ name: 'orders.more' }] }),
  };
  const denials = (count, principal?) =>
    eventually(async () => {
      const entries = await entriesOf(client, { outcome: 'denied', principal });

      return entries.length >= count && entries;
    }, 5000);

  for (const [place, [name, attempt]] of Object.entries(attempts).entries()) {
    await attempt();
    t.match(
      await denials(place + 1, 'shop'),
      { length: place + 1, [place]: { detail: /orders/, clientAddress: LOOPBACK } },
      name,
    );
  }

  await signedIn(t, address, 'admin:a wrong guess');

  const last = (await denials(Object.keys(attempts).length + 1)).at(-1);

  t.match(last, { clientAddress: LOOPBACK });
  t.notMatch(JSON.stringify(last), 'a wrong guess');
});
