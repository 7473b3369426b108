// Kafka's clients pass the same doors as all others.

import { createHash, createHmac } from 'node:crypto';
import { test } from 'tap';
import { fakePasswords } from '../sim/fake-passwords.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { batchesIn } from './batches.js';
import { CONNECTION_LOST, nameOfCode } from './connection.js';
import { atCoordinator, atLeader, Consumer, Kafka, withOrders } from './stories.js';

const GUARDED = { adminPassword: 'mind the lock' };
const tagged = (value) => ({ value, headers: [['towpath-tag', value]] });

async function application(client, name, rights) {
  const { token } = await client.access.createApplication({ name });

  await client.access.setGrant({ topic: 'orders', application: name, ...rights });

  return token;
}

/** Resolves with whether each side has proven itself to the other. */
async function scram(kafka, bits, token, { isBare = false } = {}) {
  const [name, secret] = token.split(':');
  const hash = `sha${bits}`;
  const hmac = (key, text) => createHmac(hash, key).update(text).digest();
  const say = async (text) =>
    String(
      isBare
        ? await kafka.exchange(Buffer.from(text))
        : (await kafka.call('SaslAuthenticate', { authBytes: Buffer.from(text) })).authBytes,
    );

  await kafka.call('SaslHandshake', { mechanism: `SCRAM-SHA-${bits}` }, { version: isBare ? 0 : 1 });

  const challenge = await say(`n,,n=${name},r=abc`);
  const [, nonce, salt, iterations] = /^r=(abc.+),s=(.+),i=(\d+)$/.exec(challenge);
  const salted = await fakePasswords.stretch(secret, Buffer.from(salt, 'base64'), Number(iterations), hash);
  const signed = `n=${name},r=abc,${challenge},c=biws,r=${nonce}`;
  const clientKey = hmac(salted, 'Client Key');
  const mask = hmac(createHash(hash).update(clientKey).digest(), signed);
  const proof = Buffer.from(clientKey.map((byte, place) => byte ^ mask[place])).toString('base64');

  return (
    (await say(`c=biws,r=${nonce},p=${proof}`)) ===
    `v=${hmac(hmac(salted, 'Server Key'), signed).toString('base64')}`
  );
}

test('nothing but ApiVersions and SASL is served before a sign-in, which must come soon', (t) =>
  SimCluster.run({ ...GUARDED, nodes: 1 }, async (cluster) => {
    const [early, halfway, idle] = [1, 1, 1].map((id) => new Kafka(cluster, id));

    t.equal((await early.call('ApiVersions')).errorCode, 0);
    t.match(await early.call('SaslHandshake', { mechanism: 'GSSAPI' }), {
      errorCode: 33,
      mechanisms: { length: 3 },
    });
    t.match(await early.call('SaslAuthenticate'), { errorCode: 34 });
    await t.rejects(early.call('Metadata'), CONNECTION_LOST);
    t.match(early.warnings, [/Metadata came before a SASL sign-in/]);

    await halfway.call('SaslHandshake', { mechanism: 'SCRAM-SHA-256' });
    await halfway.call('SaslAuthenticate', { authBytes: Buffer.from('n,,n=admin,r=abc') });
    await t.rejects(halfway.call('Metadata'), CONNECTION_LOST);
    t.ok((await cluster.until(() => idle.isClosed)) > 29_000);
  }));

test('applications and users sign in by each mechanism, also with bare tokens', (t) =>
  SimCluster.run(GUARDED, async (cluster, client) => {
    const { token } = await client.access.createApplication({ name: 'shop' });

    await client.access.createUser({ name: 'ana', password: 'a lock keeper' });

    for (const each of [token, 'ana:a lock keeper', cluster.adminToken]) {
      const connections = [1, 2, 3, 1].map((id) => new Kafka(cluster, id));

      t.equal((await connections[0].signIn(each)).errorCode, 0);
      t.ok(await scram(connections[1], 256, each));
      t.ok(await scram(connections[2], 512, each, { isBare: true }));
      await connections[3].call('SaslHandshake', { mechanism: 'PLAIN' }, { version: 0 });
      t.same(await connections[3].exchange(Buffer.from(`\0${each.replace(':', '\0')}`)), Buffer.alloc(0));

      for (const kafka of connections) {
        t.equal((await kafka.call('Metadata')).brokers.length, 3);
      }

      t.notOk(await scram(new Kafka(cluster, 1), 256, `${each}x`));
      t.equal((await new Kafka(cluster, 1).signIn(`${each}x`)).errorCode, 58);
    }

    t.notOk(await scram(new Kafka(cluster, 1), 256, 'nobody:a lock keeper'));
  }));

test('a former secret signs in for as long as its overlap, and its connection ends with that', (t) =>
  SimCluster.run({ ...GUARDED, nodes: 1 }, async (cluster, client) => {
    const { token: former } = await client.access.createApplication({ name: 'shop' });
    const { token } = await client.access.rotateApplicationSecret('shop', { overlapMs: 5000 });
    const [old, fresh] = [new Kafka(cluster, 1), new Kafka(cluster, 1)];

    t.same([await scram(old, 256, former), await scram(fresh, 512, token)], [true, true]);
    await cluster.sleep(6000);
    t.same([old.isClosed, fresh.isClosed], [true, false]);
    t.notOk(await scram(new Kafka(cluster, 1), 256, former));
  }));

test('guessing is throttled by either mechanism', (t) =>
  SimCluster.run({ ...GUARDED, nodes: 1 }, async (cluster) => {
    for (let guess = 0; guess < 5; guess += 1) {
      await scram(new Kafka(cluster, 1), 256, `admin:guess ${guess}`);
      await new Kafka(cluster, 1).signIn(`admin:guess ${guess}`);
    }

    t.notOk(await scram(new Kafka(cluster, 1), 256, cluster.adminToken));
    t.match(await new Kafka(cluster, 1).signIn(cluster.adminToken), {
      errorCode: 58,
      errorMessage: /Too many/,
    });
  }));

test('a client sees and does only what its grants allow, and learns nothing of other topics', (t) =>
  SimCluster.run(GUARDED, async (cluster, client) => {
    await withOrders(cluster, client);
    await client.admin.createTopic({ name: 'salaries' });

    const kafka = await atLeader(cluster, client, await application(client, 'shop', { publish: true }));
    const named = await kafka.call('Metadata', { topics: [{ name: 'salaries' }, { name: 'absent' }] });
    const denied = [
      (await kafka.fetch()).errorCode,
      (await kafka.produce(['a'], { topic: 'salaries' })).errorCode,
      (await kafka.ask('ListOffsets', { timestamp: -1 }, { topic: 'salaries' })).errorCode,
      (await kafka.ask('DeleteRecords', { offset: -1 })).errorCode,
      (await kafka.call('CreateTopics', { topics: [{ name: 'other' }] })).topics[0].errorCode,
      (await kafka.call('CreateTopics', { topics: [{ name: 'salaries' }], validateOnly: true })).topics[0]
        .errorCode,
      (await kafka.call('DeleteTopics', { topics: [{ name: 'orders' }] })).results[0].errorCode,
      (await kafka.call('CreatePartitions', { topics: [{ name: 'orders', count: 2 }] })).results[0].errorCode,
      (await kafka.call('AlterConfigs', { resources: [{ type: 2, name: 'orders' }] })).results[0].errorCode,
      (await kafka.call('DescribeConfigs', { resources: [{ type: 2, name: 'salaries' }] })).results[0]
        .errorCode,
      ...named.topics.map(({ errorCode }) => errorCode),
    ];

    t.same(denied.map(nameOfCode), Array(12).fill('TOPIC_AUTHORIZATION_FAILED'));
    t.same(
      (await kafka.call('Metadata', { topics: null })).topics.map(({ name }) => name),
      ['orders'],
    );
    t.equal((await kafka.produce(['a'])).error, 'NONE');
  }));

test('tag limits hold for writes and reads, also inside compressed batches', (t) =>
  SimCluster.run(GUARDED, async (cluster, client) => {
    const admin = await withOrders(cluster, client);
    const rights = { publish: true, subscribe: true, publishTags: ['red'], subscribeTags: ['red'] };
    const token = await application(client, 'shop', rights);
    const kafka = await atLeader(cluster, client, token);
    const producer = (await cluster.connect(cluster.ids, { token })).producer({ compression: 'gzip' });

    t.equal(
      (await kafka.produce([tagged('red'), tagged('blue')], { compression: 'gzip' })).error,
      'TOPIC_AUTHORIZATION_FAILED',
    );
    t.equal((await kafka.produce(['untagged'])).error, 'TOPIC_AUTHORIZATION_FAILED');
    await t.rejects(producer.send('orders', { value: 'x'.repeat(999), tags: ['blue'] }), {
      reason: 'PERMISSION_DENIED',
    });

    await admin.produce(['blue', 'red', 'blue'].map(tagged), { compression: 'snappy' });
    await client.producer().send('orders', { value: 'posing', headers: { 'towpath-tag': 'red' } });
    await kafka.produce([tagged('red')]);

    const { records } = await kafka.fetch();

    t.same(
      batchesIn(records).map((batch) => [batch.records.map(({ offset }) => offset), batch.nextOffset]),
      [
        [[1], 3],
        [[], 4],
        [[4], 5],
      ],
    );
    t.notOk(records.includes('blue'));
  }));

test('a revoked grant stops a poll that waits, and a deleted application loses its connection', (t) =>
  SimCluster.run(GUARDED, async (cluster, client) => {
    const admin = await withOrders(cluster, client);
    const kafka = await atLeader(cluster, client, await application(client, 'shop', { subscribe: true }));
    const polling = kafka.fetch(0, { maxWaitMs: 30_000 });

    await cluster.sleep(100);
    await client.access.removeGrant({ topic: 'orders', application: 'shop' });
    await admin.produce(['secret']);
    t.match(await polling, { error: 'TOPIC_AUTHORIZATION_FAILED', values: { length: 0 } });

    await client.access.deleteApplication('shop');
    t.ok((await cluster.until(() => kafka.isClosed)) < 1000);
  }));

test('a group belongs to the application that first used it, for as long as that exists', (t) =>
  SimCluster.run(GUARDED, async (cluster, client) => {
    await withOrders(cluster, client);
    await client.admin.createTopic({ name: 'salaries' });

    const tokens = [
      await application(client, 'shop', { subscribe: true }),
      await application(client, 'rival', { subscribe: true }),
    ];
    const owner = new Consumer(await atCoordinator(cluster, 'billing', tokens[0]));
    const rival = new Consumer(await atCoordinator(cluster, 'billing', tokens[1]));
    const { admin } = await cluster.connect(cluster.ids, { token: tokens[1] });

    await client.admin.seekGroup('billing', { topic: 'orders', to: 'start' });
    t.same(
      [await owner.commit(5), await owner.commit(5, {}, 'salaries')],
      ['NONE', 'TOPIC_AUTHORIZATION_FAILED'],
    );
    t.same(
      [(await rival.join()).error, await rival.commit(6), await rival.committed()],
      Array(3).fill('GROUP_AUTHORIZATION_FAILED'),
    );
    t.same([(await rival.kafka.call('ListGroups')).groups, await admin.listGroups()], [[], []]);
    await t.rejects(admin.describeGroup('billing'), { reason: 'PERMISSION_DENIED' });
    await t.rejects(admin.deleteGroup('billing'), { reason: 'PERMISSION_DENIED' });
    await t.rejects(admin.seekGroup('mine', { topic: 'salaries', to: 'end' }), {
      reason: 'PERMISSION_DENIED',
    });
    await t.rejects(admin.seekGroup('mine', { topic: 'absent', to: 'end' }), { reason: 'PERMISSION_DENIED' });
    t.equal((await client.admin.describeGroup('billing')).owner, 'shop');

    await client.access.deleteApplication('shop');
    t.equal(await rival.commit(6), 'NONE');
  }));

test('a client is told of the sizes and the operations that its grants cover', (t) =>
  SimCluster.run({ ...GUARDED, nodes: 1 }, async (cluster, client) => {
    await (await withOrders(cluster, client)).produce(['x'.repeat(5000)]);
    await client.admin.createTopic({ name: 'salaries' });

    const kafka = await atLeader(cluster, client, await application(client, 'shop', { publish: true }));
    const [{ topics }] = (await kafka.call('DescribeLogDirs', { topics: null })).results;
    const metadata = await kafka.call('Metadata', { topics: null, includeTopicAuthorizedOperations: true });

    t.same(
      topics.map(({ name, partitions }) => [name, Math.floor(partitions[0].size / 1000)]),
      [['orders', 5]],
    );
    t.same(
      metadata.topics.map((topic) => topic.topicAuthorizedOperations),
      [2 ** 4 + 2 ** 8 + 2 ** 10],
    );

    const topicId = metadata.topics[0].topicId.replace(/1$/, '2');

    t.match(
      (await kafka.call('Metadata', { topics: [{ topicId }] })).topics,
      [{ errorCode: 100, name: null }],
      'salaries has this id',
    );
    t.match((await kafka.call('DeleteTopics', { topics: [{ topicId }] })).results, [
      { errorCode: 100, errorMessage: null },
    ]);
  }));
