import { readdirSync } from 'node:fs';
import { test } from 'tap';
import { describeMachine } from '../../bench/machine.js';
import { formatReport, reportOf } from '../../bench/report.js';
import { runSuite, spreadOf } from '../../bench/suite.js';
import { WORKLOADS } from '../../bench/workloads.js';
import { memoryTarget } from './memory-target.js';
import { isRunning, temporaryFolder } from './leftovers.js';

const WAIT_FOR_EVER = 'console.log("up"); setInterval(() => {}, 1000)';

function fakeSystem(name, start, windows = [2]) {
  return {
    name,
    version: '1.0',
    promise: 'nothing.',
    approach: () => ({ call: 'push', recordsPerSend: 10, windows }),
    start: async (workload, sandbox) => start(workload, sandbox),
  };
}

/** The disk limit, not the clock, ends each load: 40 records of 100 B to warm up, and 160 to measure. */
function suiteOf(t, systems, { repeats = 1, signal = new AbortController().signal } = {}) {
  const settings = { durationMs: 60_000, repeats, maxDiskBytes: 60_000, dataFolder: temporaryFolder(t) };

  return { systems, workloads: WORKLOADS.slice(0, 1), settings, signal };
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

test('systems take turns within each repeat, and ratios pair the runs of one repeat', async (t) => {
  const turns = [];
  const systems = ['towpath', 'other'].map((name) =>
    fakeSystem(name, () => {
      turns.push(name);

      return memoryTarget();
    }),
  );
  const [{ results }] = await runSuite(suiteOf(t, systems, { repeats: 2 }));
  const [subject, other] = results;
  const ratios = [0, 1].map(
    (repeat) => subject.runs[repeat].recordsPerSecond / other.runs[repeat].recordsPerSecond,
  );

  t.strictSame(turns, ['towpath', 'other', 'towpath', 'other']);
  t.equal(subject.towpathRatio, null);
  t.strictSame(other.towpathRatio, spreadOf(ratios));
});

test('the first run tries every window, and the repeats keep the fastest', async (t) => {
  const system = fakeSystem('tuned', () => memoryTarget(), [1, 2, 3]);
  const [{ results }] = await runSuite(suiteOf(t, [system], { repeats: 2 }));
  const [first, second] = results[0].runs;
  const [fastest] = first.trials.toSorted((left, right) => right.recordsPerSecond - left.recordsPerSecond);

  t.strictSame(
    first.trials.map((trial) => trial.window),
    [1, 2, 3],
  );
  t.strictSame([first.window, second.window, second.trials], [fastest.window, fastest.window, []]);
});

test('a spread is the median, the least and the most', async (t) => {
  t.strictSame(spreadOf([100, 9, 20]), { median: 20, min: 9, max: 100 });
  t.strictSame(spreadOf([100, 9, 20, 30]), { median: 25, min: 9, max: 100 });
});

test('the report says what was skipped, what was promised, and which runs met the disk limit', async (t) => {
  const suite = suiteOf(t, [fakeSystem('towpath', () => memoryTarget())]);
  const workloads = await runSuite(suite);
  const text = formatReport(
    reportOf({
      startTime: new Date().toISOString(),
      machine: describeMachine(suite.settings.dataFolder),
      settings: suite.settings,
      systems: suite.systems,
      skipped: [{ name: 'nats', reason: 'it is not installed.' }],
      workloads,
      reading: [],
      pushing: [],
      costs: [],
    }),
  );

  t.match(workloads[0].results[0].runs, [{ records: 160, verifiedRecords: 200 }]);
  t.match(text, 'SKIPPED nats: it is not installed.');
  t.match(text, 'towpath 1.0: nothing.');
  t.match(text, 'towpath on r3-100b stopped early');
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

  await t.rejects(runSuite(suite), { message: /^fragile failed on r3-100b.*exited with 3:\nOut of luck\.$/ });
  t.strictSame(processIds.map(isRunning), [false, false]);
  t.strictSame(readdirSync(suite.settings.dataFolder), []);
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
