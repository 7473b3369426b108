// npm run chaos -- --duration 10m [--seed S] [--soak]
//
// Exits with 0 if the run passed, 1 if it failed, 2 if it could not begin, and 130 if it was interrupted.

import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect, parseArgs } from 'node:util';
import { messageOf } from '../../src/base/error.js';
import { MINUTE_MS, parseDuration } from '../../src/base/units.js';
import { ProcessCluster } from '../e2e/process-cluster.js';
import { formatReport } from './report.js';
import { ChaosRun, type RunOptions } from './run.js';
import { findUnshareFlags } from './small-disk.js';

const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
const INTERRUPTED = Symbol('interrupted');

/** Set for the copy of this program that runs in the private mount namespace. */
const IN_NAMESPACE = 'CHAOS_IN_MOUNT_NAMESPACE';

async function runAgainInNamespace(flags: string[]): Promise<number> {
  const child = spawn(
    'unshare',
    [...flags, process.execPath, '--enable-source-maps', ...process.argv.slice(1)],
    {
      stdio: 'inherit',
      env: { ...process.env, [IN_NAMESPACE]: '1' },
    },
  );

  STOP_SIGNALS.forEach((signal) => process.on(signal, () => child.kill(signal)));

  const [code] = await once(child, 'exit');

  return code ?? 1;
}

/** Resolves on a signal. Rejects on a stray exception, so that it too is followed by the cleaning up. */
function whenCutShort(): Promise<typeof INTERRUPTED> {
  return new Promise((resolve, reject) => {
    STOP_SIGNALS.forEach((signal) => process.on(signal, () => resolve(INTERRUPTED)));
    process.on('uncaughtException', reject);
  });
}

async function keepLogs(cluster: ProcessCluster, output: string[]): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'towpath-chaos-logs-'));

  await writeFile(join(folder, 'run.log'), `${output.join('\n')}\n`);
  await Promise.all(cluster.ids.map((id) => writeFile(join(folder, `node-${id}.log`), cluster.log(id))));

  return folder;
}

async function runAndReport(options: Omit<RunOptions, 'note'>): Promise<number> {
  const output: string[] = [];
  const say = (text: string): void => {
    output.push(text);
    console.log(text);
  };
  const note = (text: string): void => say(`${new Date().toISOString().slice(11, 23)} ${text}`);

  const cutShort = whenCutShort();
  const cluster = await ProcessCluster.create({
    serveArguments: ['--push-allow', '127.0.0.1/32'],

    // Some topics are kept whole, so the longer the run, the more a new or wiped node has to copy.
    patienceMs: Math.max(MINUTE_MS, options.durationMs / 15),
  });
  const run = new ChaosRun(cluster, { ...options, note });

  try {
    say(`Chaos with seed ${options.seed}`);

    const breakdown = await Promise.race([run.perform(), cutShort]).catch((error) => inspect(error));

    if (breakdown === INTERRUPTED) {
      say('Interrupted');

      return 130;
    }

    const findings = run.findings(breakdown === undefined);
    const failures = breakdown === undefined ? findings.failures : [breakdown, ...findings.failures];

    say(formatReport(findings));

    if (failures.length === 0) {
      say(`\nPASSED with seed ${options.seed}${options.canMount ? '' : ', but WITHOUT A FULL DISK'}`);

      return 0;
    }

    say(`\nFAILED with seed ${options.seed}\n${failures.join('\n')}`);
    say(`The logs are in ${await keepLogs(cluster, output)}`);

    return 1;
  } finally {
    await run.close();
  }
}

async function main(): Promise<number> {
  const { values } = parseArgs({
    options: { duration: { type: 'string' }, seed: { type: 'string' }, soak: { type: 'boolean' } },
  });
  const durationMs = parseDuration(values.duration ?? '1m');
  const seed = values.seed ?? String(randomInt(1_000_000));
  const options = { durationMs, seed, isSoak: values.soak ?? false };

  if (process.env[IN_NAMESPACE] !== undefined) {
    return runAndReport({ ...options, canMount: true });
  }

  const flags = findUnshareFlags();

  if (flags !== undefined) {
    return runAgainInNamespace(flags);
  }

  const lack = 'A tmpfs cannot be mounted here: that takes Linux, unshare, and root or user namespaces.';

  if (process.env.CI) {
    throw new Error(`${lack} With CI set, the full disk may not be left out.`);
  }

  console.log(`WARNING: ${lack} No disk will be filled.`);

  return runAndReport({ ...options, canMount: false });
}

// An interrupted run leaves waits behind, which would keep the process alive.
process.exit(
  await main().catch((error) => {
    console.error(messageOf(error));

    return 2;
  }),
);
