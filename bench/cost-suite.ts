// Repeats a workload that has a feature on and off, and sums up what the feature costs the servers.

import { SECOND_MS } from '../src/base/units.js';
import { type Setting, type CostMeasurement, type CostRun, measureCost } from './cost-run.js';
import { type PairedSuite, repeatRuns } from './repeat.js';
import { type Spread, spreadOf } from './suite.js';
import type { CostWorkload } from './workloads.js';

export interface CostResult {
  readonly setting: Setting;
  readonly seconds: Spread;
  readonly recordsPerSecond: Spread;
  readonly serverCpuSecondsPerMillion: Spread | null;
}

export interface CostWorkloadResult extends CostWorkload {
  readonly results: readonly CostResult[];

  /** The CPU for a record with the feature over that without, repeat by repeat. */
  readonly cpuRatio: Spread | null;
  readonly runs: readonly CostRun[];
}

export async function runCostSuite(suite: PairedSuite<CostWorkload, CostRun>): Promise<CostWorkloadResult> {
  const { workload, settings } = suite;
  const runs = await repeatRuns(suite, (sandbox, earlier) =>
    measureCost({ workload, first: earlier.length % 2 === 0 ? 'on' : 'off' }, settings, sandbox),
  );
  const ratios = runs.flatMap((run) => cpuRatioOf(run) ?? []);

  return {
    ...workload,
    results: [summarize('on', runs), summarize('off', runs)],
    cpuRatio: ratios.length === 0 ? null : spreadOf(ratios),
    runs,
  };
}

function cpuSecondsPerMillion({ serverCpuSeconds, records }: CostMeasurement): number | null {
  return serverCpuSeconds === null ? null : (serverCpuSeconds / records) * 1e6;
}

/** Null where the CPU is unknown, or too little to count. */
export function cpuRatioOf(run: CostRun): number | null {
  const on = cpuSecondsPerMillion(run.on);
  const off = cpuSecondsPerMillion(run.off);

  return on && off ? on / off : null;
}

function summarize(setting: Setting, runs: readonly CostRun[]): CostResult {
  const measurements = runs.map((run) => run[setting]);
  const cpuFigures = measurements.flatMap((each) => cpuSecondsPerMillion(each) ?? []);

  return {
    setting,
    seconds: spreadOf(measurements.map((each) => each.elapsedMs / SECOND_MS)),
    recordsPerSecond: spreadOf(measurements.map((each) => (each.records / each.elapsedMs) * SECOND_MS)),
    serverCpuSecondsPerMillion: cpuFigures.length === 0 ? null : spreadOf(cpuFigures),
  };
}
