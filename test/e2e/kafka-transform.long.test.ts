// A job on a stock Kafka client copies one topic to another in transactions, while its processes and the nodes are killed.
// TRANSFORM_SECONDS says for how long.

import { type ChildProcess, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as pause } from 'node:timers/promises';
import tap, { test } from 'tap';
import { MINUTE_MS, SECOND_MS } from '../../src/base/units.js';
import { needs, outputOf, ROOT } from './outside-programs.js';
import { eventually, ProcessCluster } from './process-cluster.js';

const PROGRAMS = needs(
  "kcat, and Debian's Python with confluent-kafka",
  'command -v kcat && /usr/bin/python3 -c "import confluent_kafka"',
);

const DURATION_MS = Number(process.env.TRANSFORM_SECONDS ?? 20) * SECOND_MS;
const LIMIT_MS = DURATION_MS + 5 * MINUTE_MS;
const PARTITIONS = 4;
const WRITE_INTERVAL_MS = 50;

/** To describe a group is work for every node. */
const POLL_INTERVAL_MS = 300;

/** One process of the job, which starts again whenever it ends. */
function startWorker(t, servers: string, name: string) {
  const worker = { committed: 0, aborted: 0, failures: 0, kill: () => child.kill('SIGKILL') };
  let child: ChildProcess;
  let isOver = false;
  let stderr = '';

  async function run(): Promise<void> {
    child = spawn('/usr/bin/python3', [join(ROOT, 'test/e2e/kafka-transform.py'), servers, name]);
    createInterface({ input: child.stdout }).on('line', (outcome) => (worker[outcome] += 1));
    child.stderr.on('data', (chunk) => (stderr += chunk));

    const [code] = await once(child, 'close');

    if (code !== null) {
      worker.failures += 1;
      t.comment(`${name} has exited with ${code}:\n${stderr.slice(-1000)}`);
    }

    return isOver ? undefined : run();
  }

  void run();
  t.teardown(() => {
    isOver = true;
    worker.kill();

    if (!t.passing()) {
      t.comment(`${name}:\n${stderr.slice(-2000)}`);
    }
  });

  return worker;
}

/** Resolves with how many times it has taken the step. */
async function repeatUntil(endMs: number, step: () => Promise<unknown>): Promise<number> {
  let count = 0;

  for (; Date.now() < endMs; count += 1) {
    await step();
  }

  return count;
}

/** It waits for a commit first, so that the kill meets a worker that is at work. */
async function killWorker(worker): Promise<void> {
  const { committed } = worker;

  await eventually(() => worker.committed > committed);
  await pause(randomInt(2 * SECOND_MS));
  worker.kill();
}

async function killNode(cluster: ProcessCluster): Promise<void> {
  const id = cluster.ids[randomInt(cluster.ids.length)];

  await pause(randomInt(SECOND_MS, 3 * SECOND_MS));
  await cluster.stop(id, 'SIGKILL');
  await pause(randomInt(2 * SECOND_MS));
  cluster.spawn(id);
  await cluster.whenHealthy();
}

/** For each partition of the input, its values in the order that they have in the output. */
function byKey(pairs: string[][]): string[] {
  return Array.from({ length: PARTITIONS }, (_, partition) =>
    pairs.flatMap(([key, value]) => (key === String(partition) ? value : [])).join(),
  );
}

async function readWithKcat(servers: string, isolation: string): Promise<string[][]> {
  const flags = ['-b', servers, '-X', `isolation.level=${isolation}`, '-t', 'output', '-Ceqf', '%k %s\n'];

  return (await outputOf('kcat', flags)).match(/.+/g).map((line) => line.split(' '));
}

async function readWithSdk(sdk): Promise<string[][]> {
  const pairs = [];

  for await (const { key, value } of sdk.read('output', { stopAtEnd: true })) {
    pairs.push([String(key), String(value)]);
  }

  return pairs;
}

tap.setTimeout(LIMIT_MS);

test(
  'a transform writes each input exactly once, though it and the nodes are killed',
  { ...PROGRAMS, timeout: LIMIT_MS },
  async (t) => {
    const cluster = await ProcessCluster.start(t);
    const sdk = await cluster.connect();
    const producer = sdk.producer();
    const servers = cluster.ids.map((id) => cluster.address(id)).join();
    const sends = [];
    const sent = [];

    await sdk.admin.createTopic({ name: 'input', partitions: PARTITIONS });
    await sdk.admin.createTopic({ name: 'output', partitions: PARTITIONS });

    const workers = ['worker-1', 'worker-2'].map((name) => startWorker(t, servers, name));
    const writer = setInterval(() => {
      for (let partition = 0; partition < PARTITIONS; partition += 1) {
        sends.push(producer.send('input', { value: String(sent.length) }, { partition }));
        sent.push([String(partition), String(sent.length)]);
      }
    }, WRITE_INTERVAL_MS);

    t.teardown(() => clearInterval(writer));

    const endMs = Date.now() + DURATION_MS;
    const [nodeKills, ...workerKills] = await Promise.all([
      repeatUntil(endMs, () => killNode(cluster)),
      ...workers.map((worker) => repeatUntil(endMs, () => killWorker(worker))),
    ]);

    clearInterval(writer);
    await Promise.all(sends);
    await eventually(async () => {
      await pause(POLL_INTERVAL_MS);

      const { partitions } = await sdk.admin.describeGroup('transform');

      return partitions.filter(({ lag }) => lag === 0).length === PARTITIONS;
    });

    // The group's partition may have had its marker before the output's.
    await eventually(async () => (await readWithSdk(sdk)).length >= sent.length);
    t.comment(`${sent.length} inputs, ${nodeKills} nodes and ${workerKills.join(' + ')} workers killed`);
    t.comment(JSON.stringify(workers));
    t.strictSame(byKey(await readWithSdk(sdk)), byKey(sent), 'the SDK reads each once, in order');
    t.strictSame(byKey(await readWithKcat(servers, 'read_committed')), byKey(sent), 'so does kcat');
    t.ok((await readWithKcat(servers, 'read_uncommitted')).length > sent.length, 'some writes were aborted');
    t.match(
      workers,
      [{ failures: 0 }, { failures: 0 }],
      'no worker has met an error that it cannot get past',
    );
  },
);
