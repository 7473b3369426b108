import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, watch } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test } from 'tap';
import { findNats } from '../../bench/systems/nats.js';
import { temporaryFolder } from './leftovers.js';

const MAIN = fileURLToPath(new URL('../../bench/main.js', import.meta.url));

function bench(folder, args) {
  return promisify(execFile)(process.execPath, [MAIN, '--data-dir', folder, ...args.split(' ')]);
}

test('every system runs as real processes, and gives back all that it took', async (t) => {
  const folder = temporaryFolder(t);
  const { stdout } = await bench(
    folder,
    '--quick --duration 40ms --workload r3-100b r3-100b-each r1-1kib --json',
  );
  const report = JSON.parse(stdout);
  const results = report.workloads.flatMap((workload) => workload.results);
  const nats = 'start' in findNats() ? ['nats'] : [];

  t.strictSame(
    report.workloads.map((workload) => [workload.name, ...workload.results.map((result) => result.system)]),
    [
      ['r3-100b', 'towpath', 'bare', ...nats],
      ['r3-100b-each', 'towpath', ...nats],
      ['r1-1kib', 'towpath', 'bare', ...nats],
    ],
  );
  t.equal(report.skipped.length, 1 - nats.length);
  t.strictSame(
    results.filter(({ runs: [run] }) => !(run.records > 0 && run.verifiedRecords > run.records)),
    [],
  );
  t.strictSame(
    results.filter((result) => (result.towpathRatio === null) !== (result.system === 'towpath')),
    [],
  );
  t.strictSame(
    results.filter(
      (result) => (result.serverCpuSecondsPerMillion !== null) !== (process.platform === 'linux'),
    ),
    [],
  );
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

test('where there is no nats-server, the reason says how to get it', async (t) => {
  t.match(findNats([temporaryFolder(t)]), { name: 'nats', reason: /apt-get install nats-server/ });
});
