// One run of one system on one workload: fresh servers, a warm-up, the measured load, and the read-back.

import { TowpathError } from '../src/base/error.js';
import { formatDuration, MINUTE_MS } from '../src/base/units.js';
import { abortable, linkSignals, throwIfAborted } from '../src/base/wait.js';
import { type Measurement, runLoad } from '../src/cli/bench/load.js';
import { RecordSource } from '../src/cli/bench/records.js';
import { Verifier } from '../src/cli/bench/verifier.js';
import { cpuSecondsOf } from './machine.js';
import { Sandbox } from './sandbox.js';
import type { Approach, System } from './system.js';
import type { Workload } from './workloads.js';

/** The length of the warm-up, and of the trial of each window, as a share of the measured time. */
const TRIAL_SHARE = 0.25;

/** A run is taken to be stuck after this allowance and this many times its duration. */
const ALLOWANCE_MS = MINUTE_MS;
const DURATIONS_ALLOWED = 10;

export interface RunSettings {
  /** How long the measured load lasts. */
  readonly durationMs: number;

  /** The most bytes of values that a run stores, over all replicas, give or take a send. */
  readonly maxDiskBytes: number;

  /** Where each run makes its own folder. */
  readonly dataFolder: string;
}

export interface Contest {
  readonly system: System;
  readonly workload: Workload;
  readonly approach: Approach;
}

export interface Run extends Measurement {
  /** Sends in flight. */
  readonly window: number;

  /** The rate of each window that was tried. Empty if there was no choice. */
  readonly trials: readonly { readonly window: number; readonly recordsPerSecond: number }[];
  readonly serverCpuSecondsPerMillion: number | null;

  /** True if the disk limit ended the measured load early. */
  readonly wasCutShort: boolean;

  /** Includes those of the warm-up and the trials. */
  readonly verifiedRecords: number;
}

export function runOnce(contest: Contest, settings: RunSettings, signal: AbortSignal): Promise<Run> {
  return inSandbox(settings, signal, (sandbox) => measure(contest, settings, sandbox));
}

/** Gives the work a sandbox of its own, and ends it if it is stuck. */
export async function inSandbox<T>(
  settings: RunSettings,
  signal: AbortSignal,
  work: (sandbox: Sandbox) => Promise<T>,
): Promise<T> {
  const limitMs = ALLOWANCE_MS + DURATIONS_ALLOWED * settings.durationMs;
  const { scope, release } = linkSignals([signal]);
  const sandbox = new Sandbox(settings.dataFolder, scope.signal);
  const watchdog = setTimeout(
    () =>
      scope.abort(new TowpathError('TIMED_OUT', `The run did not end within ${formatDuration(limitMs)}.`)),
    limitMs,
  );

  try {
    return await work(sandbox);
  } finally {
    clearTimeout(watchdog);
    await sandbox.close();
    release();
  }
}

async function measure(
  { system, workload, approach }: Contest,
  { durationMs, maxDiskBytes }: RunSettings,
  sandbox: Sandbox,
): Promise<Run> {
  const { signal } = sandbox;
  const { recordsPerSend, windows } = approach;
  const candidates = windows.length > 1 ? windows : [];
  const maxBytes = maxDiskBytes / workload.replicas / (1 + TRIAL_SHARE * (1 + candidates.length));
  const source = new RecordSource(workload.recordBytes);
  const target = await system.start(workload, sandbox);

  function load(window: number, share: number): Promise<Measurement> {
    const limits = { durationMs: durationMs * share, maxBytes: maxBytes * share };

    return runLoad(target, source, { recordsPerSend, window, ...limits }, signal);
  }

  const trials = [];
  let best = { window: Math.max(...windows), recordsPerSecond: 0 };

  await load(best.window, TRIAL_SHARE);

  for (const window of candidates) {
    const trial = { window, recordsPerSecond: (await load(window, TRIAL_SHARE)).recordsPerSecond };

    trials.push(trial);
    best = trial.recordsPerSecond > best.recordsPerSecond ? trial : best;
  }

  const cpuBefore = cpuSecondsOf(sandbox.processIds);
  const measurement = await load(best.window, 1);
  const cpuAfter = cpuSecondsOf(sandbox.processIds);
  const verifier = new Verifier(source);

  await abortable(target.readBack(verifier, signal), signal);
  throwIfAborted(signal);
  verifier.finish();

  return {
    ...measurement,
    window: best.window,
    trials,
    serverCpuSecondsPerMillion:
      cpuBefore === null || cpuAfter === null ? null : ((cpuAfter - cpuBefore) / measurement.records) * 1e6,
    wasCutShort: measurement.elapsedMs < durationMs,
    verifiedRecords: verifier.count,
  };
}
