import { readdirSync } from 'node:fs';
import { test } from 'tap';
import { runSuite } from '../../bench/suite.js';
import { isRunning } from './leftovers.js';
import { fakeSystem, memoryTarget } from './memory-target.js';
import { tinySuite } from './tiny-suite.js';

const WAIT_FOR_EVER = 'console.log("up"); setInterval(() => {}, 1000)';

/** The disk limit, not the clock, ends each load: 100 records of 100 B to warm up, and 100 to measure. */
function suiteOf(t, systems, { repeats = 1, signal = new AbortController().signal } = {}) {
  return {
    ...tinySuite(t, systems, ['r3-100b'], { durationMs: 60_000, repeats, maxDiskBytes: 60_000 }),
    signal,
  };
}

const FAULTS = [
  ['lost', (values) => values.splice(7, 1), /1 of 200 records are lost, starting with record 7/],
  ['lost from the end', (values) => values.pop(), /1 of 200 records are lost, starting with record 199/],
  ['repeated', (values) => values.splice(7, 0, values[7]), /record 7 is repeated/],
  ['altered', (values) => (values[7][99] ^= 1), /record 7 was altered/],
  ['out of order', (values) => values.splice(7, 2, values[8], values[7]), /record 7 comes after record 8/],
] as const;

for (const [fault, tamper, message] of FAULTS) {
  test(`the suite fails if a record is ${fault}`, async (t) => {
    await t.rejects(runSuite(suiteOf(t, [fakeSystem('leaky', () => memoryTarget(tamper))])), { message });
  });
}

test('sides take turns within a workload and at going first, and workloads within a repeat', async (t) => {
  const turns = [];
  const systems = [fakeSystem('towpath'), fakeSystem('other')];

  await runSuite({
    ...tinySuite(t, systems, ['r3-100b', 'r1-100b'], { repeats: 2, maxDiskBytes: 60_000 }),
    onOutcome: ({ name }, { side }) => turns.push(`${name} ${side}`),
  });

  t.strictSame(turns.slice(0, 4), ['r3-100b towpath', 'r3-100b other', 'r1-100b towpath', 'r1-100b other']);
  t.strictSame(turns.slice(4), ['r3-100b other', 'r3-100b towpath', 'r1-100b other', 'r1-100b towpath']);
});

test('a workload that none of the systems can run is left out', async (t) => {
  t.strictSame(
    await runSuite(tinySuite(t, [fakeSystem('other')], ['partitions', 'latency', 'push', 'tls'])),
    [],
  );
});

test('the first run tries every window, and the repeats keep the fastest', async (t) => {
  const system = fakeSystem('tuned', () => memoryTarget(), [1, 2, 3]);
  const [{ repeats }] = await runSuite(suiteOf(t, [system], { repeats: 2 }));
  const [first, second] = repeats.flat();
  const { trials } = first.details;
  const [fastest] = trials.toSorted((left, right) => right.recordsPerSecond - left.recordsPerSecond);

  t.strictSame(
    trials.map((trial) => trial.window),
    [1, 2, 3],
  );
  t.strictSame(
    [first.figures.recordsInFlight, second.figures.recordsInFlight, second.details.trials],
    [10 * fastest.window, 10 * fastest.window, []],
  );
});

test('sends of other sizes are tried too, after the servers have had their own warm-up', async (t) => {
  const events = [];
  const system = {
    ...fakeSystem('tuned', () => {
      const target = memoryTarget();

      return {
        ...target,
        warmUp: async () => events.push('warm-up'),
        send(records) {
          events.push(records.length);

          return target.send(records);
        },
      };
    }),
    approach: () => ({
      call: 'push',
      recordsPerSend: 10,
      windows: [2],
      otherShapes: [{ recordsPerSend: 40, window: 3 }],
    }),
  };
  const [{ repeats }] = await runSuite(suiteOf(t, [system], { repeats: 2 }));
  const [first, second] = repeats.flat();
  const { trials } = first.details;
  const [{ recordsPerSend, window }] = trials.toSorted(
    (left, right) => right.recordsPerSecond - left.recordsPerSecond,
  );

  t.strictSame([...new Set(events)], ['warm-up', 10, 40]);
  t.equal(trials.length, 2);
  t.hasStrict(second.figures, { recordsPerSend, recordsInFlight: window * recordsPerSend });
  t.strictSame([events.at(-1), second.details.trials], [recordsPerSend, []]);
});

test('Towpath through Kafka is judged against Kafka with fsync, in bulk and on many connections', async (t) => {
  const systems = ['towpath-kafka', 'kafka-fsync'].map((name) => fakeSystem(name));
  const names = ['r3-100b', 'r3-1kib', 'pipelined-100b', 'pipelined-1kib', 'connections'];
  const results = await runSuite(tinySuite(t, systems, [...names, 'r3-100b-each'], { maxDiskBytes: 60_000 }));

  t.strictSame(
    results.map(({ name, goals }) => [name, goals.find(({ isMet }) => isMet !== null).bound]),
    names.map((name) => [name, { atLeast: 2 }]),
  );
});

test('a run that meets the disk limit says so, and is still read back with its warm-up', async (t) => {
  const [{ repeats }] = await runSuite(suiteOf(t, [fakeSystem('towpath')]));

  t.match(repeats.flat(), [{ remarks: [/--max-disk/], details: { records: 100, verifiedRecords: 200 } }]);
});

test('a server that is killed on purpose is gone, and the run goes on', async (t) => {
  const system = fakeSystem('hardy', async (_setup, sandbox) => {
    const server = sandbox.spawn(
      process.execPath,
      ['-e', `console.log(process.env.WORD); ${WAIT_FOR_EVER}`],
      { WORD: 'given' },
    );

    await server.printed(/given/);
    t.strictSame(sandbox.processIds, [server.processId]);
    await server.kill();
    t.strictSame([sandbox.processIds, isRunning(server.processId)], [[], false]);

    return memoryTarget();
  });

  await t.resolves(runSuite(suiteOf(t, [system])));
});

test('a server that dies fails the run with its last words, and nothing is left behind', async (t) => {
  let processIds;
  const system = fakeSystem('fragile', async (_workload, sandbox) => {
    await sandbox.spawn(process.execPath, ['-e', WAIT_FOR_EVER]).printed(/up/);
    sandbox.spawn(process.execPath, ['-e', 'console.error("Out of luck."); process.exit(3)']);
    processIds = sandbox.processIds;

    return { send: () => new Promise(() => {}) };
  });
  const suite = suiteOf(t, [system]);

  await t.rejects(runSuite(suite), {
    message: /^r3-100b failed\. fragile: .*exited with 3:\nOut of luck\.$/,
  });
  t.strictSame(processIds.map(isRunning), [false, false]);
  t.strictSame(readdirSync(suite.settings.dataFolder), []);
});

test('a workload that fails is reported once and left out, and the others go on', async (t) => {
  const system = fakeSystem('picky', ({ replicas }) =>
    memoryTarget((values) => replicas === 3 && values.pop()),
  );
  const failures = [];
  const results = await runSuite({
    ...tinySuite(t, [system], ['r3-100b', 'r1-100b'], { repeats: 2, maxDiskBytes: 60_000 }),
    onFailure: ({ message }) => failures.push(message),
  });

  t.matchOnly(failures, [/^r3-100b failed\. picky: .*lost/]);
  t.matchOnly(
    results.map(({ name }) => name),
    ['r1-100b'],
  );
});

test('an interruption ends a run whose sends hang, and nothing is left behind', async (t) => {
  const interruption = new AbortController();
  let processIds;
  const system = fakeSystem('silent', async (_workload, sandbox) => {
    await sandbox.spawn(process.execPath, ['-e', WAIT_FOR_EVER]).printed(/up/);
    processIds = sandbox.processIds;

    return { send: () => new Promise(() => interruption.abort()) };
  });
  const suite = suiteOf(t, [system], { signal: interruption.signal });

  await t.rejects(runSuite(suite), { message: /cancelled/ });
  t.strictSame(processIds.map(isRunning), [false]);
  t.strictSame(readdirSync(suite.settings.dataFolder), []);
});
