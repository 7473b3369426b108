import { readdirSync, readFileSync } from 'node:fs';
import { test } from 'tap';
import { Sandbox } from '../../bench/sandbox.js';
import { findRabbitMq } from '../../bench/systems/rabbitmq.js';
import { findRedis } from '../../bench/systems/redis.js';
import { runLoad } from '../../src/cli/bench/load.js';
import { RecordSource } from '../../src/cli/bench/records.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { isRunning, temporaryFolder } from './leftovers.js';

const SETUP = { replicas: 1, fsync: true, recordBytes: 100, style: 'bulk', partitions: 1, connections: 1 };

/** Many small sends at once, which a server stores together and a client reads together. */
const LOAD = { recordsPerSend: 10, window: 8, durationMs: Infinity, maxBytes: 50_000 };

const PEERS = [
  [findRedis(), 'redis-server'],
  [findRabbitMq(), 'beam.smp'],
];

/** Writes, begins to follow, and writes as much again. Returns what was followed and what was read back. */
async function writeAndRead(deployment, signal) {
  const source = new RecordSource(SETUP.recordBytes);
  const stop = new AbortController();
  const followed = [];

  await runLoad(deployment, source, LOAD, signal);

  const total = 2 * source.count;
  const following = deployment.follow(
    (value) => {
      if (followed.push(source.sequenceOf(value)) === total) {
        stop.abort();
      }
    },
    AbortSignal.any([stop.signal, signal]),
  );

  await Promise.all([runLoad(deployment, source, LOAD, signal), following]);

  const verifier = new Verifier(source);

  await deployment.readBack(verifier, signal);

  return { followed, readBack: verifier.count };
}

for (const [peer, processName] of PEERS) {
  const skip = process.env.CI ? false : peer.reason;

  test(
    `${peer.name} gives back all that it took, in order, and leaves nothing behind`,
    { skip },
    async (t) => {
      if ('reason' in peer) {
        throw new Error(peer.reason);
      }

      const folder = temporaryFolder(t);
      const sandbox = new Sandbox(folder, AbortSignal.timeout(120_000));

      t.teardown(() => sandbox.close());

      const { followed, readBack } = await writeAndRead(await peer.start(SETUP, sandbox), sandbox.signal);
      const { processIds } = sandbox;

      t.strictSame(followed, [...Array(1000).keys()]);
      t.equal(readBack, 1000);

      // CPU time is taken by process id, so that must be the server's and not a script's.
      if (process.platform === 'linux') {
        t.equal(readFileSync(`/proc/${processIds.at(-1)}/comm`, 'utf8').trim(), processName);
      }

      await sandbox.close();

      t.strictSame(processIds.filter(isRunning), []);
      t.strictSame(readdirSync(folder), []);
    },
  );
}
