// Kafka's requests about versions, topics and their settings.

import { test } from 'tap';
import { KIB } from '../../src/base/units.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { CONNECTION_LOST, decodeResponse, encodeRequest, nameOfCode } from './connection.js';
import { Kafka, withOrders } from './stories.js';

const pairsOf = (configs) => Object.entries(configs).map(([name, value]) => ({ name, value }));

async function create(kafka, topic, request = {}) {
  const [answer] = (await kafka.call('CreateTopics', { topics: [{ name: 'orders', ...topic }], ...request }))
    .topics;

  return { ...answer, error: nameOfCode(answer.errorCode) };
}

async function configsOf(kafka, resource = { type: 2, name: 'orders' }) {
  const [{ configs }] = (await kafka.call('DescribeConfigs', { resources: [resource] })).results;

  return Object.fromEntries(configs.map(({ name, value }) => [name, value]));
}

test('a newer ApiVersions is answered with error 35 in version 0, and the connection goes on', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster) => {
    const kafka = new Kafka(cluster, 1);
    const refusal = decodeResponse(
      'ApiVersions',
      await kafka.exchange(encodeRequest('ApiVersions', {}, 9)),
      0,
    );

    t.equal(refusal.errorCode, 35);
    t.same(refusal.apiKeys, (await kafka.call('ApiVersions')).apiKeys);
    t.same(refusal.apiKeys[0], { apiKey: 0, minVersion: 0, maxVersion: 12 });
    await t.rejects(kafka.call('Fetch', {}, { version: 14 }), CONNECTION_LOST);
    t.match(kafka.warnings, [/Fetch is served in versions 4 to 13, and not 14/]);
  }));

test("Kafka's names for settings map to ours, and back", (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const kafka = new Kafka(cluster, 2);
    const configs = {
      'retention.ms': '-1',
      'retention.bytes': '1048576',
      'segment.bytes': '4096',
      'max.message.bytes': '2048',
      'min.insync.replicas': '3',
      'flush.messages': '9223372036854775807',
    };
    const harmless = {
      'segment.ms': '600000',
      'cleanup.policy': 'delete',
      'message.timestamp.type': 'CreateTime',
    };
    const alter = (name, given) =>
      kafka.call(name, { resources: [{ type: 2, name: 'orders', configs: given }] });

    t.match(await create(kafka, { numPartitions: 2, configs: pairsOf({ ...configs, ...harmless }) }), {
      error: 'NONE',
      replicationFactor: 3,
    });
    t.has(await client.admin.describeTopic('orders'), {
      retentionMs: null,
      retentionBytes: 1024 * KIB,
      segmentBytes: 4 * KIB,
      maxMessageBytes: 2 * KIB,
      syncReplication: true,
      syncFlush: false,
    });
    t.has(await configsOf(kafka), configs);

    await alter('IncrementalAlterConfigs', [
      { name: 'min.insync.replicas', value: '1' },
      { name: 'flush.messages', operation: 1 },
    ]);
    t.has(await configsOf(kafka), { ...configs, 'min.insync.replicas': '2', 'flush.messages': '1' });

    await alter('AlterConfigs', pairsOf({ 'retention.ms': '5000' }));
    t.has(await configsOf(kafka), {
      'retention.ms': '5000',
      'retention.bytes': '-1',
      'max.message.bytes': '1048576',
    });
    t.has(await configsOf(kafka, { type: 4, name: '2' }), { 'default.replication.factor': '3' });
  }));

test('what cannot be honoured is refused by name, and makes nothing', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const kafka = new Kafka(cluster, 1);
    const cases = [
      [
        { configs: pairsOf({ 'message.timestamp.type': 'LogAppendTime' }) },
        'INVALID_CONFIG',
        /message.timestamp.type/,
      ],
      [{ configs: pairsOf({ 'retension.ms': '1' }) }, 'INVALID_CONFIG', /"retension.ms"/],
      [{ configs: pairsOf({ 'retention.ms': '1h' }) }, 'INVALID_CONFIG', /retention.ms/],
      [{ configs: pairsOf({ 'max.message.bytes': '99999999' }) }, 'INVALID_CONFIG', /max.message.bytes/],
      [{ configs: pairsOf({ 'min.insync.replicas': '4' }) }, 'INVALID_CONFIG', /min.insync.replicas/],
      [{ numPartitions: 0 }, 'INVALID_PARTITIONS', /partitions/],
      [{ replicationFactor: 4 }, 'INVALID_REPLICATION_FACTOR', /1 to 3/],
      [
        { assignments: [{ index: 0, brokerIds: [1] }] },
        'INVALID_REPLICA_ASSIGNMENT',
        /places replicas itself/,
      ],
      [{ name: 'a/b' }, 'INVALID_TOPIC_EXCEPTION', /"a\/b"/],
    ];

    for (const [topic, error, errorMessage] of cases) {
      t.match(await create(kafka, topic), { error, errorMessage });
    }

    t.equal((await create(kafka, {}, { validateOnly: true })).error, 'NONE');
    t.same(await client.admin.listTopics(), []);
  }));

test('a compacted topic does not age out unless it also says delete', (t) =>
  SimCluster.run({ nodes: 1 }, async (cluster, client) => {
    const kafka = new Kafka(cluster, 1);
    const edit = async (operation, value, name = 'cleanup.policy') => {
      const resources = [{ type: 2, name: 'orders', configs: [{ name, operation, value }] }];
      const { results } = await kafka.call('IncrementalAlterConfigs', { resources });

      return results[0].errorMessage ?? (await configsOf(kafka))[name];
    };

    await create(kafka, { configs: pairsOf({ 'cleanup.policy': 'compact', 'retention.ms': '1000' }) });
    await cluster.whenHealthy();
    await kafka.produce([{ key: 'a', value: 'kept' }]);
    await cluster.sleep(60_000);
    t.same((await kafka.fetch()).values, ['kept']);
    t.equal((await client.admin.describeTopic('orders')).cleanup, 'compact');

    t.match(await edit(2, 'compress'), /cleanup.policy is refused.*compact,compress/);
    t.match(await edit(2, '5', 'retention.ms'), /"retention.ms" is not a list/);
    t.equal(await edit(2, 'delete'), 'compact,delete');
    await cluster.sleep(60_000);
    t.equal((await kafka.fetch()).error, 'OFFSET_OUT_OF_RANGE');
    t.equal(await edit(3, 'compact'), 'delete');
  }));

test('a topic grows, and is deleted by name or by id unless it has subscriptions', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const kafka = await withOrders(cluster, client);
    const errorOf = async (name, request) =>
      nameOfCode((await kafka.call(name, request)).results[0].errorCode);
    const describe = async (topic) => (await kafka.call('Metadata', { topics: [topic] })).topics[0];

    t.equal((await create(kafka, {})).error, 'TOPIC_ALREADY_EXISTS');
    t.equal(await errorOf('CreatePartitions', { topics: [{ name: 'orders', count: 3 }] }), 'NONE');
    t.equal(
      await errorOf('CreatePartitions', { topics: [{ name: 'orders', count: 3 }] }),
      'INVALID_PARTITIONS',
    );

    const { topicId, partitions } = await describe({ name: 'orders' });

    t.same([partitions.length, (await describe({ topicId })).name], [3, 'orders']);
    await client.admin.createSubscription({ topic: 'orders', name: 'billing' });
    t.equal(await errorOf('DeleteTopics', { topics: [{ name: 'orders' }] }), 'POLICY_VIOLATION');
    await client.admin.deleteSubscription('orders', 'billing');
    t.equal(await errorOf('DeleteTopics', { topics: [{ topicId }] }), 'NONE');
    t.not((await create(kafka, {})).topicId, topicId);
    t.equal(nameOfCode((await describe({ topicId })).errorCode), 'UNKNOWN_TOPIC_ID');
  }));

test('a topic is made by asking only where the node and the client both want that', (t) =>
  SimCluster.run({}, async (cluster) => {
    const willing = new Kafka(cluster, 1, { autoCreateTopics: true, defaultPartitions: 2 });
    const ask = async (kafka, allowAutoTopicCreation) =>
      (await kafka.call('Metadata', { topics: [{ name: 'orders' }], allowAutoTopicCreation })).topics[0];

    t.match(
      [await ask(new Kafka(cluster, 1), true), await ask(willing, false)],
      [{ errorCode: 3 }, { errorCode: 3 }],
    );
    t.match(await ask(willing, true), { errorCode: 0, partitions: [{ errorCode: 0 }, { errorCode: 0 }] });
  }));
