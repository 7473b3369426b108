// The chaos run as people start it: a short run with every kind of fault, and one that is interrupted.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import tap, { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';

const MAIN = fileURLToPath(new URL('main.js', import.meta.url));
const KINDS_OF_FAULT = 17;

/** A run lasts until it has met every fault, however busy the machine. One that is ended here still shows its output. */
const RUN_LIMIT_MS = 540_000;

tap.setTimeout(RUN_LIMIT_MS + 120_000);

/** The run has a process group of its own, by which anything that it leaves running can be found. */
function startChaos(t, duration: string, env = {}) {
  const child = spawn(process.execPath, [MAIN, '--duration', duration, '--seed', '1'], {
    detached: true,
    timeout: RUN_LIMIT_MS,
    env: { ...process.env, ...env },
  });
  const run = { child, output: '', exitCode: once(child, 'close').then(([code]) => code) };

  child.stdout.on('data', (chunk) => (run.output += chunk));
  child.stderr.on('data', (chunk) => (run.output += chunk));
  t.teardown(() => child.kill());

  return run;
}

test('three processes lose nothing through every kind of fault', async (t) => {
  const run = startChaos(t, '30s');

  t.equal(await run.exitCode, 0, 'the run passes', { output: run.output });

  const faults = new Set(run.output.match(/FAULT .*/g));
  const hasNoSmallDisk = run.output.includes('WITHOUT A FULL DISK');

  t.comment(run.output.slice(run.output.indexOf('\nFaults')));
  t.equal(faults.size, KINDS_OF_FAULT - Number(hasNoSmallDisk));
  t.match(run.output, /[1-9]\d* {2}A damaged replica is whole again/);
  t.match(run.output, /[1-9]\d{3,} {2}acknowledged/);
  t.match(run.output, /[1-9]\d{2,} {2}confirmedAcks/);
  t.match(run.output, /[1-9]\d+ {2}kafkaCommits/);
  t.match(run.output, /[1-9]\d{2,} {2}orders that reached partner/);

  for (const total of [
    'compactedAway',
    'purgedTombstones',
    'committedTransactions',
    'repeats',
    'scheduledAndRead',
  ]) {
    t.match(run.output, new RegExp(`[1-9]\\d* {2}${total}`));
  }
});

test('an interrupted run leaves no process and no folder', async (t) => {
  const folder = await mkdtemp(join(tmpdir(), 'towpath-chaos-test-'));
  const run = startChaos(t, '10m', { TMPDIR: folder });

  t.teardown(() => rm(folder, { recursive: true, force: true }));
  await eventually(() => run.output.includes('FAULT'));
  run.child.kill('SIGINT');

  t.equal(await run.exitCode, 130);
  t.same(await readdir(folder), []);
  t.throws(() => process.kill(-(run.child.pid as number), 0), { code: 'ESRCH' });
});

test('with CI set, a run that cannot mount its small disk fails', async (t) => {
  const run = startChaos(t, '1s', { CI: 'true', PATH: '' });

  t.equal(await run.exitCode, 2);
  t.match(run.output, 'A tmpfs cannot be mounted here');
});
