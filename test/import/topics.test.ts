// Which topics can be imported, and what they take meanwhile.

import { test } from 'tap';
import { DAY_MS } from '../../src/base/units.js';
import { Cleanup } from '../../src/gen/towpath/v1/admin_pb.js';
import { inCluster } from '../backup/rig.js';
import { guardedBrokerWith } from '../cli/broker.js';
import { listed } from '../client/stories.js';
import { atCoordinator, atLeader, Consumer } from '../kafka/stories.js';
import { secondsOf, withTenants } from '../quota/tenants.js';
import { at, Importer, withImporter } from './rig.js';

const CLOSED = { reason: 'IMPORT_UNFINISHED', retryable: false, message: /towpath kafka import/ };

test('a new topic gets the settings of its source, fitted to the nodes, and grows with it', (t) =>
  withImporter({}, async (importer) => {
    const { admin } = importer.client;

    await importer.begin({ partitions: 2, replicas: 3, cleanup: Cleanup.COMPACT, retentionMs: 5000n });
    t.match(await admin.describeTopic('orders'), {
      partitionCount: 2,
      replicas: 1,
      cleanup: 'compact',
      retentionMs: 5000,
      import: { sourceClusterId: 'east', sourceTopicId: 'first', finished: false },
    });

    await importer.begin({ partitions: 3 }, { minRetentionMs: 9000n });
    t.match(await admin.describeTopic('orders'), {
      partitionCount: 3,
      cleanup: 'compact',
      retentionMs: 9000,
    });
    await t.rejects(importer.client.producer().send('orders', { key: 'k' }, { partition: 2 }), CLOSED);
  }));

test('every other way in is refused until the import has finished, and then the import is', (t) =>
  withImporter({ nodes: 3 }, async (importer, cluster) => {
    const { client } = importer;
    const producer = client.producer();
    const later = new Date(cluster.clock.wallMs() + DAY_MS);

    await importer.begin();
    await importer.send(0, 1, [at(0, ['imported'])]);
    await client.admin.createTopic({ name: 'feed', logTopic: 'orders' });
    await client.admin.createSubscription({ topic: 'feed', name: 'on', toTopic: 'orders', retry: [100] });
    await producer.send('feed', { value: 'forwarded and logged' });

    await t.rejects(producer.send('orders', { value: 'plain' }), CLOSED);
    await t.rejects(producer.send('orders', { value: 'scheduled', deliverAt: later }), CLOSED);
    await t.rejects(producer.send('orders', { value: 'once', idempotencyKey: 'k' }), CLOSED);
    await t.rejects(
      producer.transaction((transaction) => transaction.send('orders', { value: 'atomic' })),
      CLOSED,
    );
    await t.rejects(
      importer.call('publish', { topic: 'orders', records: [Buffer.from('1201ff', 'hex')] }),
      CLOSED,
    );
    t.match(await (await atLeader(cluster, client)).produce(['by Kafka']), {
      error: 'POLICY_VIOLATION',
      errorMessage: /being imported/,
    });
    await cluster.until(async () => (await listed(client.admin.listDeadLetters('feed', 'on'))).length === 1);
    await client.admin.deleteTopic('feed', { force: true });
    await cluster.sleep(5000);
    t.strictSame(await importer.stored(), ['0:imported']);

    await importer.finish();
    await importer.finish();
    t.match(await producer.send('orders', { value: 'own' }), { offset: 1 });
    await t.rejects(importer.send(1, 3, [at(1, ['late', 'later'])]), { reason: 'NOT_IMPORTING' });
    await t.rejects(importer.place(0), { reason: 'NOT_IMPORTING' });
    await importer.begin();
    t.match(await client.admin.describeTopic('orders'), { import: { finished: true } });
    t.strictSame(await importer.stored(), ['0:imported', '1:own']);
  }));

test('an empty topic is adopted, and keeps its masking and what was chosen for it', (t) =>
  withImporter({}, async (importer) => {
    const { admin } = importer.client;

    await admin.createTopic({ name: 'orders', sensitiveFields: ['pan'], maxMessageBytes: 2048 });
    await importer.begin({ partitions: 2, maxMessageBytes: 4096n });
    await importer.send(0, 1, [at(0, ['{"pan":"4111"}'], { compression: 'gzip' })]);

    t.match(await admin.describeTopic('orders'), {
      partitionCount: 2,
      maxMessageBytes: 2048,
      retentionMs: null,
    });
    t.strictSame(await importer.stored(), ['0:{"pan":"***"}']);
    await t.rejects(importer.send(1, 2, [at(1, ['\0\x01'])]), {
      reason: 'UNINSPECTABLE_VALUE',
      message: /offset 1/,
    });
    await t.rejects(importer.send(1, 2, [at(1, ['x'.repeat(3000)])]), { reason: 'RECORD_TOO_LARGE' });
  }));

test('any other topic is refused by name, and left as it was', (t) =>
  withImporter({}, async (importer, cluster) => {
    const { admin } = importer.client;
    const producer = importer.client.producer();
    const refused = (message) => ({ reason: 'TOPIC_EXISTS', message });

    await importer.begin();
    await t.rejects(
      importer.begin({}, { sourceClusterId: 'west' }),
      refused(/"orders".*another cluster, "east"/),
    );
    await t.rejects(importer.begin({}, { sourceTopicId: 'second' }), refused(/"orders".*made it again/));
    await t.rejects(
      importer.begin({}, { sourceClusterId: cluster.states[0].clusterId }),
      /this very cluster/,
    );
    await t.rejects(importer.begin({ logTopic: 'orders' }, { name: 'logged' }), {
      reason: 'INVALID_SETTING',
    });

    await admin.createTopic({ name: 'used' });
    await admin.createTopic({ name: 'awaited' });
    await admin.createTopic({ name: 'wide', partitions: 2 });
    await producer.send('used', { value: 'own' });
    await producer.send('awaited', { value: 'own', deliverAt: new Date(cluster.clock.wallMs() + DAY_MS) });

    for (const name of ['used', 'awaited', 'wide']) {
      await t.rejects(
        importer.begin({}, { name }),
        refused(new RegExp(`"${name}".*(of its own|2 partitions)`)),
      );
      t.match(await admin.describeTopic(name), { import: null, retentionMs: 3 * DAY_MS });
      await t.resolves(producer.send(name, { value: 'more' }));
    }

    await admin.deleteTopic('orders');
    await admin.createTopic({ name: 'orders' });
    await t.rejects(importer.send(0, 1, [at(0, ['a'])]), { reason: 'NOT_IMPORTING' });
  }));

test('of a write and an adoption that race, exactly one succeeds', (t) =>
  withImporter({ nodes: 3 }, async (importer, cluster) => {
    const { client } = importer;
    const producer = client.producer();
    const winners = new Set();

    for (let delayMs = 0; delayMs < 40; delayMs += 1) {
      const name = `race-${delayMs}`;

      await client.admin.createTopic({ name });

      const [begun, written] = await Promise.allSettled([
        importer.begin({}, { name }),
        cluster.sleep(delayMs).then(() => producer.send(name, { value: 'own' })),
      ]);
      const topic = await client.admin.describeTopic(name);

      winners.add(
        [begun.status, written.status, topic.import !== null, topic.partitions[0].endOffset].join(),
      );
    }

    t.strictSame(winners, new Set(['rejected,fulfilled,false,1', 'fulfilled,rejected,true,0']));
  }));

test('positions go no further than the records, and never over what the group does here', (t) =>
  withImporter({}, async (importer, cluster) => {
    await importer.begin();
    await importer.send(0, 5, [at(0, 'abcde'.split(''))]);
    await importer.place(9);

    const consumer = new Consumer(await atCoordinator(cluster));

    t.match(await consumer.committed(), { offset: 5, metadata: 'note', leaderEpoch: -1 });
    await importer.place(1);
    t.match(await consumer.committed(), { offset: 1 }, 'a seek at the source is followed');

    await consumer.settle();
    await t.rejects(importer.place(2), { reason: 'GROUP_IN_USE' });
    await consumer.commit(3);
    await cluster.until(async () => (await importer.client.admin.describeGroup('billing')).state === 'Empty');
    t.match(await importer.place(2), { keptCount: 1 });
    t.match(await consumer.committed(), { offset: 3 });
    t.match(await importer.place(4), { keptCount: 0 });
    t.match(await consumer.committed(), { offset: 4 });
  }));

test('a position in a gap that has expired goes to the first record', (t) =>
  withImporter({}, async (importer, cluster) => {
    await importer.begin({ retentionMs: BigInt(DAY_MS) });
    await importer.send(0, 4, []);
    await importer.send(4, 5, [at(4, [{ value: 'first', timestamp: cluster.clock.wallMs() }])]);
    await importer.place(0);

    t.match(await importer.client.admin.describeTopic('orders'), { partitions: [{ startOffset: 4 }] });
    t.match(await new Consumer(await atCoordinator(cluster)).committed(), { offset: 4 });
  }));

test('it takes a manager, is audited, and leaves the groups without an owner', async (t) => {
  const { client, connectAs } = await guardedBrokerWith(t);
  const { token } = await client.access.createApplication({ name: 'mover' });
  const importer = new Importer(await connectAs(token));
  const grant = (rights) => client.access.setGrant({ topic: 'orders', application: 'mover', ...rights });
  const calls = () => [importer.begin(), importer.send(0, 0, []), importer.place(0), importer.finish()];

  await grant({ publish: true, subscribe: true });
  t.strictSame(
    (await Promise.allSettled(calls())).map(({ reason }) => reason?.reason),
    Array(4).fill('PERMISSION_DENIED'),
  );

  await grant({ manage: true });
  await importer.begin();
  await importer.send(0, 1, [at(0, ['a'])]);
  await importer.place(1);
  await importer.finish();

  t.equal((await client.admin.describeGroup('billing')).owner, null);
  t.strictSame(
    (await client.access.listAuditEntries({ principal: 'mover', outcome: 'done' })).entries.map(
      ({ action }) => action,
    ),
    ['FinishImport', 'BeginImport'],
  );
});

test("it is held to the caller's publish rate, and to the storage of the topic's application", (t) =>
  withTenants(async ({ cluster, admin, shop }) => {
    const importer = new Importer(shop.client);
    const send = (offset) => importer.send(offset, offset + 1, [at(offset, ['x'.repeat(100_000)])]);

    await admin.admin.createTopic({ name: 'orders', application: 'shop' });
    await admin.access.setGrant({ topic: 'orders', application: 'shop', manage: true });
    await admin.access.setQuota({ name: 'shop', publishRate: 20_000 });
    await importer.begin();
    t.ok((await secondsOf(cluster, () => send(0).then(() => send(1)))) > 5, 'it is slowed');

    await admin.access.setQuota({ name: 'shop', storage: 100_000 });
    await cluster.sleep(10_000);
    await t.rejects(send(2), { reason: 'QUOTA_EXCEEDED' });
  }));

test('it waits for feature level 2', (t) =>
  withImporter({ supportedLevel: 1 }, async (importer) => {
    await t.rejects(importer.begin(), { reason: 'UPGRADE_PENDING' });
    t.strictSame(await importer.client.admin.listTopics(), []);
  }));

test('a backup that is taken meanwhile restores the topic closed, and the import goes on', async (t) => {
  const folder = await inCluster({ nodes: 1, laterMs: 0 }, async (s) => {
    const importer = new Importer(s.client);

    await importer.begin();
    await importer.send(0, 110, [at(100, ['a']), at(105, ['b'])], { startOffset: 90n });
    await importer.place(105);

    return s.backUp();
  });

  await inCluster({ nodes: 1 }, async (s) => {
    const importer = new Importer(s.client);

    await s.restore(folder);
    await t.rejects(s.send(['own']), CLOSED);
    await importer.begin();
    t.equal(await importer.send(100, 111, [at(105, ['b']), at(110, ['c'])]), 111);
    t.strictSame(await importer.stored(), ['100:a', '105:b', '110:c']);
    t.match((await s.admin.describeGroup('billing')).partitions, [{ committedOffset: 105 }]);
  });
});

test("a source's masking that could not be taken on is refused at the beginning", (t) =>
  withImporter({}, async (importer) => {
    await t.rejects(importer.begin({}, { masking: { sensitiveFields: ['card cvv'] } }), {
      reason: 'INVALID_SETTING',
      message: /"card cvv" is not a field's name/,
    });
    t.strictSame(await importer.client.admin.listTopics(), []);
  }));

test("a source's exemption unmasks no field that was chosen here", (t) =>
  withImporter({}, async (importer) => {
    const { admin } = importer.client;

    await admin.createTopic({ name: 'orders', sensitiveFields: ['iban'] });
    await importer.begin({}, { masking: { sensitiveFields: ['pan'], exemptSubtopics: ['orders.test'] } });
    await importer.finish();

    const { sensitiveFields, exemptSubtopics } = await admin.describeTopic('orders');

    t.strictSame([sensitiveFields, exemptSubtopics], [['iban', 'pan'], []]);
  }));

test("a source's exemption unmasks no field that the topic inherits only there", (t) =>
  withImporter({}, async (importer) => {
    const masking = { sensitiveFields: ['pan'], exemptSubtopics: ['orders.test'], inheritedFields: ['cvv'] };

    await importer.begin({}, { masking });
    await importer.finish();

    const { sensitiveFields, exemptSubtopics } = await importer.client.admin.describeTopic('orders');

    t.strictSame([sensitiveFields, exemptSubtopics], [['pan', 'cvv'], []]);
  }));
