// Records that the broker refuses for themselves, among others that it takes.

import { test } from 'tap';
import { brokerWith, guardedBrokerWith } from '../cli/broker.js';
import { SimCluster } from '../sim/sim-cluster.js';

const CARDS = { name: 'cards', sensitiveFields: ['pan'] };
const BINARY = Buffer.from([0xff, 0, 0xc0]);

test('a refused send fails alone, and the others keep their order and learn their offsets', async (t) => {
  const { client, storedValues } = await brokerWith(t, CARDS);
  const producer = client.producer();

  // Enough for several batches to be on their way at once.
  const values = Array.from({ length: 3000 }, (_, n) => (n % 700 < 2 ? BINARY : String(n).padEnd(500)));
  const fates = await Promise.all(
    values.map((value) => producer.send('cards', { value }).catch((error) => error)),
  );
  const good = values.filter((value) => value !== BINARY);
  let offset = 0;

  t.strictSame(
    fates.map((fate) => fate.offset ?? `${fate.reason} ${fate.outcome}`),
    values.map((value) => (value === BINARY ? 'UNINSPECTABLE_VALUE not-written' : offset++)),
  );
  t.ok((await storedValues('cards')).join() === good.join());
  t.match(fates[0].message, /a record cannot be inspected/);
  t.notMatch(fates[1].message, /of the batch|In all/);
  t.has(await producer.send('cards', { value: 'later' }), { offset: good.length });
});

test('sendBatch writes the others, and names the refused places in its own array', async (t) => {
  const { client, connectAs, storedValues } = await guardedBrokerWith(t);
  const { token } = await client.access.createApplication({ name: 'till' });

  await client.admin.createTopic({ ...CARDS, application: 'till', publishTags: ['eu'] });

  const producer = (await connectAs(token)).producer();
  const record = (value, tag = 'eu') => ({ value, tags: [tag] });
  const neighbour = producer.send('cards', record('first'));
  const mixed = producer.sendBatch('cards', [
    record('a'),
    record('b', 'us'),
    record('c'),
    record(BINARY),
    record('d'),
  ]);

  await t.rejects(mixed, { reason: 'PERMISSION_DENIED', outcome: 'unknown', refusedRecords: [1, 3] });
  await t.rejects(producer.sendBatch('cards', [record(BINARY)]), {
    outcome: 'not-written',
    refusedRecords: [0],
  });
  t.has(await neighbour, { offset: 0 });
  t.strictSame(await storedValues('cards'), ['first', 'a', 'c', 'd']);
});

test('a refusal leaves the sender that a node shares among thin clients working', (t) =>
  SimCluster.run({ nodes: 3 }, async (cluster, client) => {
    const publish = (node, value) =>
      cluster
        .call(node, 'publish', {
          topic: 'cards',
          records: [Buffer.from([0x12, value.length, ...Buffer.from(value)])],
        })
        .then(
          () => 'written',
          ({ reason }) => reason,
        );

    await client.admin.createTopic(CARDS);

    for (const node of cluster.ids) {
      t.strictSame(await Promise.all(['a', BINARY, 'b', 'c'].map((value) => publish(node, value))), [
        'written',
        'UNINSPECTABLE_VALUE',
        'written',
        'written',
      ]);
    }

    t.match((await client.admin.describeTopic('cards')).partitions, [{ endOffset: 9 }]);
  }));
