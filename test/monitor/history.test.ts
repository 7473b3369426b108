// The figures behind the charts, and a node's readings, in a simulated cluster.

import { create } from '@bufbuild/protobuf';
import { Level } from 'level';
import { test } from 'tap';
import { DAY_MS, HOUR_MS } from '../../src/base/units.js';
import { noFigures } from '../../src/broker/monitor/figures.js';
import { GetMetricHistoryRequestSchema } from '../../src/gen/towpath/v1/monitor_pb.js';
import { LevelFigureStore } from '../../src/history/level-figure-store.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { numbers, Story, story } from '../subscription/stories.js';

/** LevelDB answers in real time, which a simulation does not wait for. */
function memoryStore() {
  const rows = [];

  return {
    rows,
    append: async (figures) => void rows.push(...figures),
    find: async function* (wanted) {
      yield* rows.filter(([subject]) => subject === wanted).map(([, figures]) => figures);
    },
  };
}

function charted(name, tell) {
  void test(name, async (t) => {
    const cluster = new SimCluster();
    const stores = new Map(cluster.ids.map((id) => [id, memoryStore()]));
    const start = (id) => cluster.start(id, { figureStore: stores.get(id) });
    const history = (request) =>
      cluster.call(1, 'getMetricHistory', create(GetMetricHistoryRequestSchema, request));

    async function run() {
      await Promise.all(cluster.ids.map(start));
      await cluster.whenHealthy();
      await tell(t, new Story(cluster, await cluster.connect()), { history, start, stores });
    }

    await cluster.clock.run(run(), 900_000);
  });
}

const totalOf = ({ points, stepMs }, field) =>
  Math.round(points.reduce((sum, point) => sum + (point[field] * stepMs) / 1000, 0));

charted(
  'the history sums the nodes, for the cluster, a topic and a subscription',
  async (t, s, { history, start }) => {
    await s.admin.createTopic({ name: 'orders', partitions: 3 });
    await s.admin.createTopic({ name: 'stock' });
    await s.subscribe();
    await s.subscribe({ name: 'hook', url: 'http://hook/', retry: [] });
    s.cluster.outbound.receivers.set('http://hook/', ({ body }) =>
      String(body) === '7' ? { error: 'No.' } : undefined,
    );
    await s.send(numbers(90).map((value) => ({ key: value, value })));
    await s.send(numbers(10), 'stock');
    await s.cluster.sleep(30_000);
    await s.cluster.valuesOn(2, 'stock');
    await s.cluster.stop(2);
    await start(2);
    await s.cluster.sleep(30_000);

    const [all, day] = [await history({}), await history({ durationMs: DAY_MS })];
    const [orders, hook] = [
      await history({ topic: 'orders' }),
      await history({ topic: 'orders', subscription: 'hook' }),
    ];

    t.strictSame([all.points.length, all.stepMs, day.points.length, day.stepMs], [360, 10_000, 360, 240_000]);
    t.strictSame(
      [all, day, orders].map((figures) => totalOf(figures, 'messagesInPerSecond')),
      [100, 100, 90],
      'the dead letter is no second message',
    );
    t.equal(
      totalOf(await history({ topic: 'stock' }), 'messagesOutPerSecond'),
      10,
      'a stop stores what has gathered',
    );
    t.strictSame(
      ['pushSuccessesPerSecond', 'pushFailuresPerSecond', 'deadLettersPerSecond'].map((field) =>
        totalOf(hook, field),
      ),
      [89, 1, 1],
    );
    t.equal(hook.points.filter(({ pushDelayMs }) => pushDelayMs >= 0).length, 1);
    t.match([orders.points.at(-1), hook.points.at(-1)], [{ lag: 90 }, { lag: 0 }]);
    t.ok(orders.points.at(-1).lagMs > 40_000);

    s.cluster.kill(2);
    s.cluster.kill(3);
    t.strictSame((await history({ topic: 'orders' })).missingNodes, [2, 3]);
    await t.rejects(history({ durationMs: DAY_MS + 1 }), { reason: 'INVALID_ARGUMENT' });
  },
);

charted(
  'with many busy topics, a tick stores no more, and no message is left out',
  async (t, s, { history, stores }) => {
    const names = numbers(330).map((number) => `t${number}`);

    await Promise.all(names.map((name) => s.admin.createTopic({ name, replicas: 1 })));

    for (let round = 0; round < 3; round += 1) {
      await Promise.all(names.map((name) => s.send(['v'], name)));
      await s.cluster.sleep(10_000);
    }

    await s.cluster.sleep(2000);

    const totals = await Promise.all(
      names.map(async (topic) =>
        totalOf(await history({ topic, durationMs: 300_000 }), 'messagesInPerSecond'),
      ),
    );

    t.strictSame([...new Set(totals)], [3]);
    t.ok(stores.get(1).rows.length <= 3 * 101);
  },
);

story(
  "a node's readings show lag with no member, and what is wrong",
  { retentionMs: 100_000 },
  async (t, s) => {
    const readingsOf = (id) => s.cluster.machine(id).process.node.takeReadings();
    const lags = async () =>
      (await Promise.all(s.cluster.ids.map(readingsOf))).flatMap((readings) => readings.lags);

    await s.admin.createTopic({ name: 'orders.eu', replicas: 1, retentionMs: null });
    await s.subscribe({ scope: 'children' });
    await s.subscribe({ name: 'own' });
    await s.send(numbers(5));
    await s.send(numbers(2), 'orders.eu');
    await s.cluster.sleep(30_000);

    const named = async (name) => (await lags()).find(({ subscription }) => subscription.name === name);
    const own = await named('own');

    t.match(await named('billing'), { messages: 2, headroomMs: Infinity });
    t.equal(own.messages, 5);
    t.ok(own.ageMs >= 30_000 && own.ageMs + own.headroomMs === 100_000);

    const { leader: lone } = (await s.admin.describeTopic('orders.eu')).partitions[0];

    s.cluster.kill(lone);
    await s.cluster.sleep(5000);

    const left = await Promise.all(s.cluster.others(lone).map(readingsOf));

    t.match(
      left,
      left.map(() => ({ hasQuorum: true, unreachableNodes: 1, leaderlessPartitions: 1 })),
    );
    t.equal(left[0].underReplicatedPartitions + left[1].underReplicatedPartitions, 1);
  },
);

test('the store keeps a day, and both parts of a tick in which the node restarted', async (t) => {
  const database = new Level(t.testdir());
  const startMs = 1_000 * HOUR_MS;
  const put = (store, timeMs, wallMs = timeMs) =>
    store.append(new Map([['topic-1', { ...noFigures(), endTimeMs: BigInt(timeMs) }]]), wallMs);
  const hoursIn = async (subject) => {
    const hours = [];

    for await (const { endTimeMs } of new LevelFigureStore(database).find(
      subject,
      startMs - HOUR_MS,
      startMs + 2 * DAY_MS,
    )) {
      hours.push((Number(endTimeMs) - startMs) / HOUR_MS);
    }

    return hours;
  };

  await database.open();
  await put(new LevelFigureStore(database), startMs);
  await put(new LevelFigureStore(database), startMs + HOUR_MS, startMs + HOUR_MS - 5);
  await put(new LevelFigureStore(database), startMs + HOUR_MS);
  t.strictSame([await hoursIn('topic-1'), await hoursIn('topic-10')], [[0, 1, 1], []]);

  await put(new LevelFigureStore(database), startMs + 25 * HOUR_MS);
  t.strictSame(await hoursIn('topic-1'), [1, 1, 25]);
  await database.close();
});
