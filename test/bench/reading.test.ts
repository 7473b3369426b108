import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test } from 'tap';
import { ReadCheck } from '../../bench/read-check.js';
import { formatReport } from '../../bench/report.js';
import { spreadOf } from '../../bench/suite.js';
import { RecordBuffer, RecordSource } from '../../src/cli/bench/records.js';
import { temporaryFolder } from './leftovers.js';

const MAIN = fileURLToPath(new URL('../../bench/main.js', import.meta.url));

/** Eight records, in sends of two to two partitions, read back as the given sequence numbers. */
function check(...partitions) {
  const source = new RecordSource(100);
  const buffer = new RecordBuffer(8, 100);

  source.fill(buffer);

  const checker = new ReadCheck(source, { partitions: 2, recordsPerSend: 2 });

  partitions.forEach((sequences, partition) =>
    checker.accept({ partition, messages: sequences.map((sequence) => buffer.records[sequence] ?? {}) }),
  );
  checker.finish();
}

test('a read fails if a record is lost, repeated, out of order or strange', async (t) => {
  const second = [2, 3, 6, 7];

  t.doesNotThrow(() => check([0, 1, 4, 5], second));
  t.throws(() => check([0, 4, 5], second), /record 4 where record 1 was due/);
  t.throws(() => check([0, 1, 4], second), /7 of 8 records were read/);
  t.throws(() => check([0, 1, 1, 4], second), /record 1 where record 4 was due/);
  t.throws(() => check([1, 0, 4, 5], second), /record 1 where record 0 was due/);
  t.throws(() => check([0, 1, 4, 99], second), /did not write/);
});

test('a plain read and a group take the same records, and ratios pair those of one repeat', async (t) => {
  const folder = temporaryFolder(t);
  const args = '--workload r3-100b-read --repeats 2 --duration 200ms --max-disk 12MiB --json'.split(' ');
  const { stdout } = await promisify(execFile)(process.execPath, [MAIN, '--data-dir', folder, ...args]);
  const report = JSON.parse(stdout);
  const [{ runs, groupRatio }] = report.reading;
  const counts = runs.flatMap(({ read, group }) => [read.records, group.records]);

  t.ok(counts[0] > 0);
  t.strictSame(counts, Array(4).fill(counts[0]));
  t.strictSame(
    groupRatio,
    spreadOf(runs.map(({ read, group }) => group.recordsPerSecond / read.recordsPerSecond)),
  );
  t.strictSame([report.workloads, report.skipped], [[], []]);
  t.match(formatReport(report), /r3-100b-read: [^]*Group\/read[^]*eachBatch/);
  t.strictSame(readdirSync(folder), []);
});
