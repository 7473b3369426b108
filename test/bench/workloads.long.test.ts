import { readdirSync } from 'node:fs';
import { test } from 'tap';
import { CAN_DROP_PAGE_CACHE } from '../../bench/page-cache.js';
import { runSuite } from '../../bench/suite.js';
import { bareSystem } from '../../bench/systems/bare.js';
import { findNats } from '../../bench/systems/nats.js';
import { towpathSystem } from '../../bench/systems/towpath.js';
import { fakeSystem, memoryTarget } from './memory-target.js';
import { tinySuite } from './tiny-suite.js';

const NATS = [findNats()].filter((system) => 'start' in system);

function figureOf({ sides }, figure) {
  return Object.fromEntries(sides.map(({ side, figures }) => [side, figures[figure].median]));
}

test('every consumer reads its whole log, again and again', async (t) => {
  const systems = [towpathSystem, bareSystem, ...NATS];
  const [result] = await runSuite(
    tinySuite(t, systems, [CAN_DROP_PAGE_CACHE ? 'read-disk' : 'read-tail'], { scale: 0.01 }),
  );
  const counts = figureOf(result, 'records');

  t.strictSame(
    Object.keys(counts),
    systems.map(({ name }) => name),
  );
  t.ok(Object.values(counts).every((count) => count >= 4000));
});

test('a read fails if a record is lost or altered', async (t) => {
  const read = (tamper) =>
    runSuite(tinySuite(t, [fakeSystem('leaky', () => memoryTarget(tamper))], ['read-tail']));

  await t.rejects(
    read((values) => values.splice(7, 1)),
    { message: /leaky: .*record 7 was due/ },
  );
  await t.rejects(
    read((values) => (values[7][99] ^= 1)),
    { message: /record 7 was altered/ },
  );
});

test('latency is taken at one offered rate, on both sides and in every repeat', async (t) => {
  const [{ repeats }] = await runSuite(
    tinySuite(t, [fakeSystem('towpath'), bareSystem], ['latency'], { repeats: 2 }),
  );
  const figures = repeats.flat().map((outcome) => outcome.figures);

  t.strictSame(
    figures.map(({ offeredPerSecond }) => offeredPerSecond),
    Array(4).fill(figures[0].offeredPerSecond),
  );
  t.ok(figures.every(({ p50Ms, p99Ms }) => p50Ms > 0 && p99Ms >= p50Ms));
});

test('the sends of the latency workload do not wait for acknowledgements', async (t) => {
  const withheld = [];
  let starts = 0;

  // The first start is for the top rate. The second answers nothing until it has all 80 sends.
  const system = fakeSystem('towpath', () => {
    const target = memoryTarget();

    async function send(records) {
      await target.send(records);
      await new Promise((resolve) => {
        if (withheld.push(resolve) === 80) {
          withheld.forEach((answer) => answer());
        }
      });
    }

    return starts++ === 0 ? target : { ...target, send };
  });

  await runSuite(tinySuite(t, [system], ['latency'], { maxDiskBytes: 1e9 }));
  t.equal(withheld.length, 80);
});

test('the variants of Towpath differ in the one setting', async (t) => {
  const setups = [];
  const system = fakeSystem('towpath', ({ syncReplication, partitions }) => {
    setups.push([syncReplication ?? false, partitions]);

    return memoryTarget();
  });

  await runSuite(
    tinySuite(t, [system, fakeSystem('nats')], ['sync-replication', 'partitions'], { scale: 1 }),
  );
  t.strictSame(setups, [
    [true, 1],
    [false, 1],
    [false, 100],
    [false, 3],
  ]);
});

test('keyed records spread over all the partitions', async (t) => {
  const partitions = new Set();

  // One node is enough to show it.
  const system = {
    ...towpathSystem,
    approach: (setup) => (setup.partitions > 3 ? towpathSystem.approach(setup) : undefined),
    async start(setup, sandbox) {
      const deployment = await towpathSystem.start({ ...setup, replicas: 1 }, sandbox);

      async function send(records) {
        (await deployment.send(records)).forEach(({ partition }) => partitions.add(partition));
      }

      return { ...deployment, send };
    },
  };

  await runSuite(tinySuite(t, [system], ['partitions']));
  t.equal(partitions.size, 4);
});

test('a group and a plain read take the same records, as do the broker and the bare loop that post them', async (t) => {
  const suite = tinySuite(t, [towpathSystem], ['read-group', 'push']);
  const [reading, pushing] = await runSuite(suite);
  const { group, read } = figureOf(reading, 'records');
  const { towpath, undici } = figureOf(pushing, 'records');

  t.ok(read > 0 && undici > 0);
  t.strictSame([group, towpath], [read, undici]);
  t.equal(pushing.repeats[0][1].details.surplus, 0);
  t.strictSame(readdirSync(suite.settings.dataFolder), []);
});

test('both sides of each feature take their rounds', async (t) => {
  const names = ['logging', 'access', 'tls', 'masking'];
  const results = await runSuite(tinySuite(t, [towpathSystem], names));

  t.strictSame(
    results.map(({ name }) => name),
    names,
  );

  for (const result of results) {
    const { on, off } = figureOf(result, 'recordsPerSecond');

    t.ok(on > 0 && off > 0);
    t.equal(result.sides[0].figures.cpuSecondsPerMillion !== null, process.platform === 'linux');
  }
});
