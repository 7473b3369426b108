// The calls by which people look around: the levels of the tree, and a topic's messages from the newest on.

import { create } from '@bufbuild/protobuf';
import { methods } from '../../src/protocol/methods.js';
import { FakeRandom } from '../sim/fake-random.js';
import { numbers, story } from '../subscription/stories.js';

const call = (s, name, request) => s.cluster.call(1, name, create(methods[name].request.schema, request));
const valuesOf = (messages) => messages.map(({ record }) => Buffer.from(record.value).toString().trim());

async function allPages(s, request) {
  const messages = [];
  let pageToken = '';

  do {
    const page = await call(s, 'listMessages', { topic: 'orders', ...request, pageToken });

    messages.push(...page.messages);
    pageToken = page.nextPageToken;
  } while (pageToken !== '');

  return messages;
}

story('a level of the tree has its topics, and the names that only have topics below', {}, async (t, s) => {
  for (const name of ['orders.eu', 'orders.eu.de', 'orders.us.ny', 'orders-old', 'stock.parts']) {
    await s.admin.createTopic({ name, replicas: 1 });
  }

  const level = async (request) =>
    (await call(s, 'listBranches', request)).branches.map(({ name, topic, descendantCount }) => [
      name,
      topic !== undefined,
      descendantCount,
    ]);

  t.strictSame(await level({}), [
    ['orders', true, 3],
    ['orders-old', true, 0],
    ['stock', false, 1],
  ]);
  t.strictSame(await level({ prefix: 'orders/' }), [
    ['orders.eu', true, 1],
    ['orders.us', false, 1],
  ]);
  t.strictSame(await level({ prefix: 'orders.u' }), [['orders.us', false, 1]]);
  t.match(await call(s, 'listBranches', { pageSize: 2 }), { total: 3, nextPageToken: 'orders-old' });
  t.strictSame(await level({ pageToken: 'orders-old' }), [['stock', false, 1]]);
});

story(
  'pages hold each message once, newest first, whatever the sizes and the filter',
  { partitions: 4, replicas: 1 },
  async (t, s) => {
    const random = new FakeRandom(7);
    const sent = [];

    for (let round = 0; round < 60; round += 1) {
      const partition = random.below(3);
      const records = numbers(1 + random.below(20), sent.length).map((value) => ({
        key: `k${random.below(5)}`,
        tags: [`t${random.below(3)}`],
        value: value.padEnd(random.below(8) === 0 ? 400_000 : 20),
      }));

      await s.send(records, 'orders', { partition });
      sent.push(...records.map((record) => ({ ...record, partition, value: record.value.trim() })));
      await s.cluster.sleep(5);
    }

    const expected = (test = (_record) => true) =>
      sent
        .filter(test)
        .map(({ value }) => value)
        .toReversed();
    const all = await allPages(s, { pageSize: 37 });
    const middle = all[200];

    t.strictSame(valuesOf(all), expected());
    t.strictSame(
      valuesOf(await allPages(s, { key: Buffer.from('k1'), pageSize: 9 })),
      expected(({ key }) => key === 'k1'),
    );
    t.strictSame(
      valuesOf(await allPages(s, { tags: ['t0', 't2'], partition: 1 })),
      expected(({ tags, partition }) => tags[0] !== 't1' && partition === 1),
    );
    t.strictSame(
      await allPages(s, { until: { case: 'timeMs', value: middle.appendTimeMs } }),
      all.filter(({ appendTimeMs }) => appendTimeMs <= middle.appendTimeMs),
    );
    t.strictSame(
      await allPages(s, { partition: middle.partition, until: { case: 'offset', value: middle.offset } }),
      all.slice(200).filter(({ partition }) => partition === middle.partition),
    );
    t.strictSame(
      new Set(
        all.map(({ truncated, valueBytes, record }) => [truncated, valueBytes, record.value.length].join()),
      ),
      new Set(['false,20,20', 'true,400000,7040']),
    );
    await t.rejects(call(s, 'listMessages', { topic: 'orders', pageToken: 'x' }), {
      reason: 'INVALID_ARGUMENT',
    });
  },
);

story('a search stops at its bound with a token to go on from', { replicas: 1 }, async (t, s) => {
  await s.send([{ key: 'needle', value: 'found' }]);

  for (let round = 0; round < 25; round += 1) {
    await s.send(Array.from({ length: 10_000 }, () => ({ value: '' })));
  }

  const request = { topic: 'orders', key: Buffer.from('needle') };
  const first = await call(s, 'listMessages', request);

  t.strictSame(first.messages, []);
  t.ok(first.scanned >= 200_000 && first.scanned < 250_000);
  t.strictSame(
    valuesOf((await call(s, 'listMessages', { ...request, pageToken: first.nextPageToken })).messages),
    ['found'],
  );
});

story(
  'a list leaves out what has expired, and names a partition that is down',
  { partitions: 3, replicas: 1, retentionMs: 60_000 },
  async (t, s) => {
    const { partitions } = await s.admin.describeTopic('orders');
    const [own, lost] = [1, 3].map((node) => partitions.find(({ leader }) => leader === node).id);

    await s.send(['old'], 'orders', { partition: own });
    await s.cluster.sleep(61_000);
    await s.send(['new'], 'orders', { partition: own });
    s.cluster.kill(3);
    await s.cluster.sleep(3000);

    const page = await call(s, 'listMessages', { topic: 'orders' });

    t.strictSame(
      [valuesOf(page.messages), page.missingPartitions, page.nextPageToken],
      [['new'], [lost], ''],
    );
  },
);
