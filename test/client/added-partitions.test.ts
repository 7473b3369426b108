// Once partitions have been added, every keyed write goes by the new count, whoever makes it.

import { create, toBinary } from '@bufbuild/protobuf';
import { RawPublishRequestSchema } from '../../src/gen/towpath/internal/v1/raw_pb.js';
import { RecordSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { partitionForKey } from '../../src/record/partitioner.js';
import { leaderOf, numbers } from '../sim/sim-cluster.js';
import { story } from '../subscription/stories.js';

const KEYS = numbers(24).map((number) => `key-${number}`);
const RECORDS = KEYS.map((key) => ({ key, value: 'after' }));

async function messagesIn({ client }, topic = 'orders') {
  const messages = [];

  for await (const { partition, key, value } of client.read(topic, { stopAtEnd: true })) {
    messages.push({ partition, key: key?.toString(), value: String(value) });
  }

  return messages;
}

function placesBy(partitionCount: number): number[] {
  return KEYS.map((key) => partitionForKey(key, partitionCount));
}

async function storedPlaces(s, topic = 'orders') {
  const messages = (await messagesIn(s, topic)).filter(({ value }) => value === 'after');

  return KEYS.flatMap((wanted) =>
    messages.filter(({ key }) => key === wanted).map(({ partition }) => partition),
  );
}

/**
 * Cuts a node off from the metadata's leader alone. Returns it, a client that is not affected, and two topics of one
 * partition that are led by the third node.
 */
async function makeMetadataLag({ cluster, admin }, prepare = async (_topics: string[]) => {}) {
  const { leader } = cluster.machine(1).process.node.foundations.metadata.group;
  const [lagging, third] = cluster.others(leader);
  const current = await cluster.connect([leader]);
  const topics = [];

  for (let number = 0; topics.length < 2; number += 1) {
    const { name } = await admin.createTopic({ name: `topic-${number}` });

    if ((await leaderOf(current, name)) === third) {
      topics.push(name);
    }
  }

  await prepare(topics);
  await cluster.whenHealthy();
  cluster.network.cut(cluster.machine(leader).peerAddress, cluster.machine(lagging).peerAddress);
  await cluster.sleep(10_000);

  return { lagging, current, topics };
}

for (const acks of [-1, 1, 0]) {
  story(
    `an idle producer's first keyed write goes by the new count, at acks ${acks}`,
    { partitions: 2 },
    async (t, s) => {
      const producer = s.client.producer({ acks });

      await producer.send('orders', { value: 'before' });
      await producer.flush();
      await s.admin.alterTopic({ name: 'orders', partitions: 5 });
      await s.cluster.sleep(60_000);
      await producer.sendBatch('orders', RECORDS);
      await producer.flush();
      await s.cluster.sleep(1000);

      t.same(await storedPlaces(s), placesBy(5));
    },
  );
}

story(
  'records that are placed again keep their call order, their chosen partition and all their fields',
  { partitions: 2 },
  async (t, s) => {
    const producer = s.client.producer();
    const fields = {
      headers: [['h', Buffer.from('1')]],
      tags: ['t'],
      timestamp: new Date(5),
      onlyFor: 'pull',
    };

    await producer.send('orders', { value: '-1' });
    await s.admin.alterTopic({ name: 'orders', partitions: 3 });

    const sends = numbers(600).map((value, call) => ({
      record: { key: KEYS[call % KEYS.length], value: value.padEnd(2000), ...fields },
      partition: call % 7 === 0 ? call % 3 : undefined,
    }));
    const results = await Promise.all(
      sends.map(({ record, partition }) => producer.send('orders', record, { partition })),
    );

    t.same(
      results.map(({ partition }) => partition),
      sends.map(({ record, partition }) => partition ?? partitionForKey(record.key, 3)),
    );

    for (const partition of [0, 1, 2]) {
      const values = (await messagesIn(s))
        .filter((each) => each.partition === partition)
        .map(({ value }) => Number(value));

      t.same(
        values,
        values.toSorted((left, right) => left - right),
      );
    }

    const { partition, offset } = results[1];
    const { value: message } = await s.client
      .read('orders', { partition, from: offset })
      [Symbol.asyncIterator]()
      .next();

    t.has(message.toJSON(), { ...fields, value: Buffer.from(sends[1].record.value) });
  },
);

story(
  'nothing is lost, doubled or reordered while partitions are added and nodes are killed',
  {},
  async (t, s) => {
    const { cluster } = s;
    const producer = s.client.producer();
    const sends = [];
    let knownCount = 1;

    async function disturb() {
      for (let partitions = 2; partitions <= 8; partitions += 1) {
        const victim = cluster.random.pick(cluster.ids);
        const altered = s.admin.alterTopic({ name: 'orders', partitions });

        await cluster.sleep(cluster.random.below(30));
        cluster.kill(victim);
        await altered;
        knownCount = partitions;
        await cluster.start(victim);
        await cluster.sleep(300);
      }
    }

    cluster.machines.forEach(({ link }) => (link.latencyMs = () => cluster.random.below(20)));

    for (const disturbed = disturb(); knownCount < 8 || (await disturbed); await cluster.sleep(5)) {
      const key = cluster.random.pick(KEYS);

      sends.push({ key, knownCount, result: producer.send('orders', { key, value: String(sends.length) }) });
    }

    const results = await Promise.all(sends.map(({ result }) => result));
    const messages = await messagesIn(s);
    const isByCurrentCount = ({ key, knownCount: least }, call) =>
      numbers(9 - least, least).some(
        (count) => partitionForKey(key, Number(count)) === results[call].partition,
      );

    t.ok(sends.every(isByCurrentCount));
    t.same(
      messages.toSorted((left, right) => left.partition - right.partition).map(({ value }) => Number(value)),
      [...results.keys()].sort((left, right) => results[left].partition - results[right].partition),
    );
  },
);

story(
  'a keyed write goes by the count of a topic that was made again with fewer',
  { partitions: 6 },
  async (t, s) => {
    await s.send(['before']);
    await s.admin.deleteTopic('orders');
    await s.admin.createTopic({ name: 'orders', partitions: 4 });
    await s.send(RECORDS);

    t.same(await storedPlaces(s), placesBy(4));
  },
);

story('a node whose metadata lags misleads neither the SDK nor Publish', {}, async (t, s) => {
  const { cluster } = s;

  const { lagging, current, topics } = await makeMetadataLag(s);
  const [sent, published] = topics;
  const [keyed, explicit] = await Promise.all(
    [1, 2].map(async () => (await cluster.connect([lagging])).producer()),
  );
  const records = KEYS.map((key) =>
    toBinary(RecordSchema, create(RecordSchema, { key: Buffer.from(key), value: Buffer.from('after') })),
  );

  await current.admin.alterTopic({ name: sent, partitions: 4 });
  await current.admin.alterTopic({ name: published, partitions: 4 });

  const writes = Promise.all([
    keyed.sendBatch(sent, RECORDS),
    explicit.send(sent, { value: 'explicit' }, { partition: 3 }),
    cluster.call(lagging, 'publish', create(RawPublishRequestSchema, { topic: published, records })),
  ]);

  cluster.clock.after(8000, () => cluster.network.heal());

  const [, { partition }, { results }] = await writes;

  await cluster.whenHealthy();
  t.equal(partition, 3);
  t.same(await storedPlaces(s, sent), placesBy(4));
  t.same(await storedPlaces(s, published), placesBy(4));
  t.same(
    results.map((result) => result.partition),
    placesBy(4),
  );
});

story(
  'a node whose metadata lags forwards by the new count, and charges nothing',
  { partitions: 3 },
  async (t, s) => {
    const { cluster } = s;
    const leaders = await Promise.all([0, 1, 2].map((partition) => leaderOf(s.client, 'orders', partition)));
    const { lagging, current, topics } = await makeMetadataLag(s, ([toTopic]) =>
      s.subscribe({ toTopic, retry: [] }),
    );

    await current.admin.alterTopic({ name: topics[0], partitions: 4 });
    await (
      await cluster.connect([lagging])
    )
      .producer()
      .sendBatch('orders', RECORDS, { partition: leaders.indexOf(lagging) });
    await cluster.sleep(3000);
    cluster.network.heal();
    await s.whenCaughtUp();

    t.same(await storedPlaces(s, topics[0]), placesBy(4));
  },
);

story(
  'a node whose metadata lags logs by the new count, once each and in order',
  { partitions: 3 },
  async (t, s) => {
    const { cluster } = s;
    const leaders = await Promise.all([0, 1, 2].map((partition) => leaderOf(s.client, 'orders', partition)));
    const { lagging, current, topics } = await makeMetadataLag(s, ([logTopic]) =>
      s.admin.alterTopic({ name: 'orders', logTopic }),
    );
    const producer = (await cluster.connect([lagging])).producer();
    const [logTopic] = topics;
    const home = partitionForKey('orders', 5);
    const logged = [];

    await current.admin.alterTopic({ name: logTopic, partitions: 5 });

    // Events go on coming while the first ones wait, and while those are placed again.
    for (const value of numbers(200)) {
      await producer.send('orders', { value }, { partition: leaders.indexOf(lagging) });
      await cluster.sleep(50);

      if (value === '50') {
        cluster.network.heal();
      }
    }

    await cluster.whenHealthy();
    await cluster.sleep(1000);

    for (const { partition, value } of await messagesIn(s, logTopic)) {
      const { offset, count } = JSON.parse(value);

      logged.push(...numbers(count, offset).map((each) => `${each} in ${partition}`));
    }

    t.not(home, 0, 'the key has moved');
    t.same(
      logged,
      numbers(200).map((offset) => `${offset} in ${home}`),
    );
  },
);

story(
  'a Publish that is repeated after partitions were added is written once',
  { partitions: 2 },
  async (t, s) => {
    const records = numbers(20).map((key) =>
      toBinary(RecordSchema, create(RecordSchema, { key: Buffer.from(key), value: Buffer.from(key) })),
    );
    const publish = async (requestId) => {
      const { results } = await s.cluster.call(1, 'publish', { topic: 'orders', records, requestId });

      return results.map(({ partition, result }) => ({ partition, id: result.value.id }));
    };
    const first = await publish('first');

    await s.admin.alterTopic({ name: 'orders', partitions: 3 });

    const second = await publish('second');

    await s.admin.alterTopic({ name: 'orders', partitions: 5 });
    t.same([await publish('first'), await publish('second')], [first, second]);
    t.same(
      second.map(({ partition }) => partition),
      numbers(20).map((key) => partitionForKey(key, 3)),
    );
    t.equal((await messagesIn(s, 'orders')).length, 40);
  },
);

story(
  'a Publish that is repeated after one of its partitions failed writes the rest once',
  { partitions: 2, replicas: 1 },
  async (t, s) => {
    const records = KEYS.map((key) =>
      toBinary(RecordSchema, create(RecordSchema, { key: Buffer.from(key) })),
    );
    const down = await leaderOf(s.client, 'orders', 0);
    const request = { topic: 'orders', records, requestId: 'once' };
    const publish = async () =>
      (await s.cluster.call(s.cluster.others(down)[0], 'publish', request, 40_000)).results;

    await s.admin.alterTopic({ name: 'orders', partitions: 4 });
    s.cluster.kill(down);
    t.same(new Set((await publish()).map(({ result }) => result.case)), new Set(['error', 'published']));
    await s.cluster.start(down);
    await s.cluster.whenHealthy();
    await publish();
    t.same((await messagesIn(s)).map(({ key }) => String(key)).sort(), KEYS.toSorted());
  },
);
