import { test } from 'tap';
import { Sandbox } from '../../bench/sandbox.js';
import { runSuite } from '../../bench/suite.js';
import { SINGLE } from '../../bench/system.js';
import {
  emptyHandlerThrough,
  GRPC_CLIENT,
  HTTP_CLIENT,
  towpathThrough,
} from '../../bench/systems/thin-clients.js';
import { towpathSystem } from '../../bench/systems/towpath.js';
import { verify } from '../../bench/verify.js';
import { runLoad } from '../../src/cli/bench/load.js';
import { RecordSource } from '../../src/cli/bench/records.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { temporaryFolder } from './leftovers.js';
import { fakeSystem, memoryTarget } from './memory-target.js';
import { tinySuite } from './tiny-suite.js';

/** One node is enough to show what a client does. */
const SETUP = { ...SINGLE, style: 'each', connections: 2 } as const;

function openSandbox(t) {
  const sandbox = new Sandbox(temporaryFolder(t), new AbortController().signal);

  t.teardown(() => sandbox.close());

  return sandbox;
}

async function sendForty(target, { signal }) {
  const source = new RecordSource(100);

  await runLoad(target, source, { recordsPerSend: 1, window: 2, durationMs: 60_000, maxBytes: 4000 }, signal);

  return source;
}

for (const thin of [HTTP_CLIENT, GRPC_CLIENT]) {
  test(`${thin.call} is answered by an empty handler, and what it sends to a node is stored`, async (t) => {
    const sandbox = openSandbox(t);
    const deployment = await towpathThrough(thin).start(SETUP, sandbox);
    const verifier = new Verifier(await sendForty(deployment, sandbox), false, false);

    await verify(deployment, verifier, sandbox.signal);
    t.equal(verifier.count, 40);
    t.equal(await deployment.countElections(), 0);
    await t.resolves(sendForty(await emptyHandlerThrough(thin).start(SETUP, sandbox), sandbox));
  });
}

test('single messages reach more partitions than there are sends in flight', async (t) => {
  const sandbox = openSandbox(t);
  const deployment = await towpathSystem.start({ ...SETUP, connections: 1, partitions: 4 }, sandbox);
  const partitions = new Set();

  await sendForty(
    { send: async (records) => partitions.add((await deployment.send(records)).partition) },
    sandbox,
  );
  t.equal(partitions.size, 4);
});

test('the sides differ in their partitions, and an election misses the goal', async (t) => {
  const setups = [];
  const systems = ['towpath', 'ceiling'].map((name) =>
    fakeSystem(name, ({ partitions, connections }) => {
      setups.push([name, partitions, connections]);

      return { ...memoryTarget(), countElections: async () => (partitions === 1000 ? 1 : 0) };
    }),
  );
  const [spread, , steady] = await runSuite(
    tinySuite(t, systems, ['connections-spread', 'steady-100', 'steady-1000'], { scale: 1 }),
  );

  t.strictSame(setups, [
    ['towpath', 1000, 200],
    ['towpath', 1, 200],
    ['towpath', 3, 1],
    ['ceiling', 1, 1],
    ['towpath', 1000, 1],
    ['towpath', 3, 1],
  ]);
  t.match(spread.goals[1], { figure: 'elections', isMet: false });
  t.ok(steady.goals[0].value.median > 0);
});

test('creating partitions is set against a folder and some files for each replica', async (t) => {
  const [{ repeats, goals }] = await runSuite(tinySuite(t, [towpathSystem], ['create-partitions']));
  const [towpath, alone] = repeats[0].map(({ figures }) => figures);

  t.equal(alone.folders, 6);
  t.equal(alone.files, 6 * Math.max(1, Math.round(towpath.files / 6)));
  t.ok(goals[0].value.median > 0);
});
