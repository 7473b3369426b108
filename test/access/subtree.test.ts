// What passes down the topic tree beside grants: sensitive fields, and for a publisher's subtopic, owner and limits.

import { test } from 'tap';
import { SimCluster } from '../sim/sim-cluster.js';
import { DENIED, MANAGE, PUBLISH, scene } from './scenes.js';

const CARDS = { name: 'cards', sensitiveFields: ['card'] };
const CLEAR = '{"card":"4111","pin":"1234"}';
const NO_CARD = '{"card":"***","pin":"1234"}';
const NO_PIN = '{"card":"4111","pin":"***"}';
const NEITHER = '{"card":"***","pin":"***"}';
const HOUR_MS = 3_600_000;

/** What each topic stores of a message that is sent now. */
async function storedIn(client, ...topics) {
  const stored = [];

  for (const topic of topics) {
    const { offset } = await client.producer().send(topic, { value: CLEAR });

    for await (const { value } of client.read(topic, { from: offset, stopAtEnd: true })) {
      stored.push(String(value));
    }
  }

  return stored;
}

async function createAll(admin, ...topics) {
  for (const topic of topics) {
    await admin.createTopic(typeof topic === 'string' ? { name: topic } : topic);
  }
}

scene("a publisher's subtopic is masked on disk and in the tree's webhook", async (t, s) => {
  const { admin } = await s.cluster.connect();
  const endpoint = s.endpoint('https://partner.test/');

  await admin.createTopic(CARDS);
  await admin.createSubscription({
    topic: 'cards',
    name: 'hook',
    scope: 'tree',
    url: 'https://partner.test/',
  });

  const till = await s.app('till', { cards: PUBLISH });

  await till.client.admin.createTopic({ name: 'cards.eu', sensitiveFields: [] });
  await till.client.admin.createTopic({ name: 'cards.us.west', sensitiveFields: ['pin'] });
  await till.send('cards.eu', CLEAR);
  await till.send('cards.us.west', CLEAR);
  await s.cluster.until(() => endpoint.values.length === 2);

  t.strictSame(endpoint.values.sort(), [NEITHER, NO_CARD]);
  t.strictSame(await s.stored('cards.eu'), [NO_CARD]);
  t.has(await admin.describeTopic('cards.us.west'), {
    sensitiveFields: ['pin'],
    inheritedSensitiveFields: [{ topic: 'cards', names: ['card'] }],
  });
});

test('a change of the list holds in the subtopics that exist, and in no neighbour', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    const { admin } = client;
    const topics = ['cards.eu', 'cards.us.west', 'cardsharp'];

    await createAll(admin, ...topics, CARDS);
    t.strictSame(await storedIn(client, ...topics), [NO_CARD, NO_CARD, CLEAR]);
    await admin.alterTopic({ name: 'cards', sensitiveFields: ['pin'] });
    t.strictSame(await storedIn(client, ...topics), [NO_PIN, NO_PIN, CLEAR]);
    await admin.alterTopic({ name: 'cards.eu', sensitiveFields: [] });
    t.strictSame(await storedIn(client, 'cards.eu'), [NO_PIN]);

    for (const state of cluster.states) {
      const before = [...state.topicsById.values()];

      state.restore(Buffer.concat([...state.snapshotInPieces()]));
      t.strictSame(
        [...state.topicsById.values()],
        before,
        'a checkpoint gives the same fields and revisions',
      );
    }
  }));

test("an alter does not return while a subtopic's partition lacks the fields", (t) =>
  SimCluster.run({}, async (cluster, { admin }) => {
    await createAll(admin, 'cards', { name: 'cards.eu', replicas: 1 });

    const [{ leader }] = (await admin.describeTopic('cards.eu')).partitions;

    await cluster.stop(leader);
    await t.rejects(admin.alterTopic(CARDS), { outcome: 'unknown' });
    await admin.alterTopic({ name: 'cards', description: 'Other changes do not wait for it.' });
  }));

scene('only a manager of the topic that lists the fields exempts a subtopic', async (t, s) => {
  const client = await s.cluster.connect();

  await createAll(client.admin, CARDS, { name: 'cards.eu', sensitiveFields: ['pin'] }, 'cards.eu.test.a');

  const eu = (await s.app('eu', { 'cards.eu': MANAGE })).client.admin;
  const partial = (await s.app('partial', { cards: MANAGE, 'cards.eu': {} })).client.admin;
  const exemptSubtopics = ['cards/eu/test'];

  await t.rejects(eu.alterTopic({ name: 'cards', exemptSubtopics }), DENIED);
  await t.rejects(partial.alterTopic({ name: 'cards', exemptSubtopics }), DENIED);
  await t.rejects(partial.alterTopic({ name: 'cards', sensitiveFields: [] }), DENIED);
  await t.rejects(eu.alterTopic({ name: 'cards.eu', exemptSubtopics: ['cards.eu'] }), /is not below/);
  await eu.alterTopic({ name: 'cards.eu', exemptSubtopics });
  t.strictSame(await storedIn(client, 'cards.eu.test.a'), [NO_CARD]);

  await client.admin.alterTopic({ name: 'cards', exemptSubtopics });
  t.strictSame(await storedIn(client, 'cards.eu', 'cards.eu.test.a'), [NEITHER, CLEAR]);
  await client.admin.alterTopic({ name: 'cards', exemptSubtopics: [] });
  t.strictSame(await storedIn(client, 'cards.eu.test.a'), [NO_CARD]);
});

scene('the fields of a deleted topic stay on its name while a subtopic lives there', async (t, s) => {
  const client = await s.cluster.connect();
  const { admin } = client;
  const till = (await s.app('till', { '/': PUBLISH })).client.admin;

  await createAll(admin, CARDS, 'cards.eu');
  await admin.deleteTopic('cards');
  s.cluster.states.forEach((state) => state.restore(Buffer.concat([...state.snapshotInPieces()])));
  await till.createTopic({ name: 'cards.us' });
  t.strictSame(await storedIn(client, 'cards.eu', 'cards.us'), [NO_CARD, NO_CARD]);

  await t.rejects(till.createTopic({ name: 'cards', exemptSubtopics: ['cards.new'] }), DENIED);
  t.has(await till.createTopic({ name: 'cards' }), CARDS);

  await admin.deleteTopic('cards', { recursive: true });
  await admin.createTopic({ name: 'cards.eu' });
  t.strictSame(await storedIn(client, 'cards.eu'), [CLEAR]);
});

scene("a publisher's subtopic has its parent's owner, and no looser limits", async (t, s) => {
  const { admin } = await s.cluster.connect();
  const limits = { retentionMs: HOUR_MS, retentionBytes: 1_000_000, maxMessageBytes: 2048 };

  await s.app('bank');
  await admin.createTopic({ ...CARDS, ...limits, application: 'bank' });

  const till = (await s.app('till', { cards: PUBLISH })).client.admin;

  for (const looser of [
    { retentionMs: null },
    { retentionBytes: null },
    { maxMessageBytes: 4096 },
    { cleanup: 'compact' },
    { partitions: 2 },
    { application: 'default' },
    { application: 'till' },
  ]) {
    await t.rejects(till.createTopic({ name: 'cards.eu.north', ...looser }), DENIED);
  }

  t.has(await till.createTopic({ name: 'cards.eu.north' }), { ...limits, application: 'bank' });
  t.has(await till.createTopic({ name: 'cards.us', retentionMs: 1000 }), { retentionMs: 1000 });
  await t.rejects(till.alterTopic({ name: 'cards.us', retentionMs: null }), DENIED);
  await t.rejects(till.createTopic({ name: 'cards.eu', sensitiveFields: ['id'] }), DENIED);
  t.has(await admin.createTopic({ name: 'cards.old', retentionMs: null }), { retentionMs: null });
});

test('the names that one topic masks are bounded, however deep it is', (t) =>
  SimCluster.run({ nodes: 1 }, async (_, { admin }) => {
    const listing = (name) => ({ name, sensitiveFields: Array.from({ length: 64 }, (__, n) => name + n) });

    await createAll(admin, ...['a.b.c.d.e', 'a.b.c.d', 'a.b.c', 'a.b'].map(listing));
    await t.rejects(admin.createTopic(listing('a')), /"a.b.c.d.e" can have at most 256/);
  }));

test('during an upgrade a new subtopic gets a copy, and those that exist inherit once the level rises', (t) =>
  SimCluster.run({ supportedLevel: 1 }, async (cluster, client) => {
    const { admin } = client;
    const pending = { reason: 'UPGRADE_PENDING' };

    await createAll(admin, CARDS, 'cards.old');
    t.strictSame(await storedIn(client, 'cards.old'), [NO_CARD]);

    // As the older release leaves a subtopic.
    await admin.alterTopic({ name: 'cards.old', sensitiveFields: [] });
    t.strictSame(await storedIn(client, 'cards.old'), [CLEAR]);
    t.strictSame((await admin.describeTopic('cards.old')).inheritedSensitiveFields, []);
    await t.rejects(admin.alterTopic({ name: 'cards', sensitiveFields: ['card', 'pin'] }), pending);
    await t.rejects(admin.alterTopic({ name: 'cards', exemptSubtopics: ['cards.old'] }), pending);

    for (const id of cluster.ids) {
      await cluster.install(id);
    }

    await cluster.until(async () => (await storedIn(client, 'cards.old'))[0] === NO_CARD);
  }));

test('ifNotExists refuses a topic that lacks a wanted field, and names other differences', (t) =>
  SimCluster.run({ nodes: 1 }, async (_, { admin }) => {
    const ensure = (wanted) => admin.createTopic({ ...wanted, ifNotExists: true });

    await createAll(admin, CARDS, 'cards.eu');
    await t.rejects(ensure({ name: 'cards', sensitiveFields: ['card', 'pin'] }), {
      reason: 'TOPIC_EXISTS',
      message: /lacks the sensitive fields "pin"/,
    });

    for (const [wanted, differences] of [
      [{ name: 'cards' }, []],
      [{ name: 'cards.eu', sensitiveFields: ['CARD'], retentionBytes: null, permission: 'both' }, []],
      [{ name: 'cards', sensitiveFields: [] }, ['sensitiveFields']],
      [
        { ...CARDS, partitions: 3, retentionMs: null, syncFlush: true, permission: 'publish' },
        ['partitions', 'retentionMs', 'permission'],
      ],
    ]) {
      const found = await ensure(wanted);

      t.strictSame([found.created, found.differences], [false, differences]);
    }
  }));
