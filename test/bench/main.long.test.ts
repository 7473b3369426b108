import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, watch } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test } from 'tap';
import { findNats } from '../../bench/systems/nats.js';
import { temporaryFolder } from './leftovers.js';

const MAIN = fileURLToPath(new URL('../../bench/main.js', import.meta.url));

/** Empty where it is not installed. With CI set, the suite itself then fails. */
const NATS = [findNats()].filter((system) => 'start' in system);

function bench(folder, args, variables = {}) {
  return promisify(execFile)(process.execPath, [MAIN, '--data-dir', folder, ...args.split(' ')], {
    env: { ...process.env, ...variables },
  });
}

test('every system runs as three processes, and gives back all that it took', async (t) => {
  const folder = temporaryFolder(t);
  const out = join(temporaryFolder(t), 'results');
  const { stdout } = await bench(
    folder,
    `--quick --duration 40ms --scale 0.02 --workload connections --system towpath bare ceiling towpath-kafka nats --json --out ${out}`,
  );
  const { workloads, skipped, warnings } = JSON.parse(stdout);
  const outcomes = workloads[0].repeats[0];

  t.strictSame(
    outcomes.map(({ side }) => side),
    ['towpath', 'bare', 'ceiling', 'towpath-kafka', ...NATS.map(({ name }) => name)],
  );
  t.equal(skipped.length, 1 - NATS.length);
  t.match(warnings[0], /do not count/);

  for (const { figures, details } of outcomes) {
    t.ok(details.records > 0 && details.verifiedRecords > details.records);
    t.equal(figures.recordsInFlight, 4);
    t.equal(figures.cpuSecondsPerMillion !== null, process.platform === 'linux');
  }

  t.strictSame(readdirSync(out).toSorted(), ['connections.svg', 'report.json']);
  t.equal(readFileSync(join(out, 'report.json'), 'utf8'), stdout);
  t.strictSame(readdirSync(folder), []);
});

test('Ctrl-C ends the suite and removes its data', async (t) => {
  const folder = temporaryFolder(t);
  const watcher = watch(folder);
  const running = bench(folder, '--system bare --workload r3-100b --duration 10s');

  await once(watcher, 'change');
  watcher.close();
  running.child.kill('SIGINT');

  await t.rejects(running, { code: 130, stdout: /^$/, stderr: /^Interrupted\.\n$/ });
  t.strictSame(readdirSync(folder), []);
});

test('an unknown workload is wrong usage, and the known ones are listed', async (t) => {
  await t.rejects(bench(temporaryFolder(t), '--workload r2'), { code: 2, stderr: /r3-100b, r3-1kib/ });
});

test('where there is no Kafka, the report says so and how to get it, in CI too', async (t) => {
  const { stdout } = await bench(
    temporaryFolder(t),
    '--quick --duration 40ms --workload one-at-a-time --system ceiling kafka-fsync kafka',
    { CI: 'true', KAFKA_HOME: temporaryFolder(t) },
  );

  t.match(stdout, /^SKIPPED kafka-fsync: .*KAFKA_HOME.*\nSKIPPED kafka: /m);
});

test('where there is no nats-server, the reason says how to get it', async (t) => {
  const { PATH } = process.env;

  process.env['PATH'] = temporaryFolder(t);
  t.teardown(() => (process.env['PATH'] = PATH));
  t.match(findNats([]), { name: 'nats', reason: /apt-get install nats-server/ });
});
