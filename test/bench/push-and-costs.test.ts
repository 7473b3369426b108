import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test } from 'tap';
import { formatReport } from '../../bench/report.js';
import { temporaryFolder } from './leftovers.js';

const MAIN = fileURLToPath(new URL('../../bench/main.js', import.meta.url));

test('both senders deliver the same records, and both sides of each feature take their rounds', async (t) => {
  const folder = temporaryFolder(t);
  const args =
    '--workload push logging access tls masking --quick --duration 40ms --max-disk 6MiB --json'.split(' ');
  const { stdout } = await promisify(execFile)(process.execPath, [MAIN, '--data-dir', folder, ...args]);
  const report = JSON.parse(stdout);
  const [{ towpath, undici }] = report.pushing[0].runs;

  t.ok(towpath.records > 0);
  t.hasStrict(undici, { records: towpath.records, surplus: 0 });
  t.equal(report.pushing[0].towpathRatio.median, towpath.pushesPerSecond / undici.pushesPerSecond);

  t.strictSame(
    report.costs.map(({ name }) => name),
    ['logging', 'access', 'tls', 'masking'],
  );

  for (const { on, off, rounds } of report.costs.flatMap(({ runs }) => runs)) {
    t.ok(on.records > 0 && off.records > 0);
    t.equal(rounds, 2);
    t.equal(on.serverCpuSeconds !== null, process.platform === 'linux');
  }

  t.strictSame([report.workloads, report.reading, report.skipped], [[], [], []]);
  t.match(formatReport(report), /^push: [^]*Towpath\/undici[^]*^logging: [^]*On\/off/m);
  t.strictSame(readdirSync(folder), []);
});
