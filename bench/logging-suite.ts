// Repeats the logging workload, and sums up what logging costs the servers.

import { SECOND_MS } from '../src/base/units.js';
import { type Logging, type LoggingMeasurement, type LoggingRun, measureLogging } from './logging-run.js';
import { type PairedSuite, repeatRuns } from './repeat.js';
import { type Spread, spreadOf } from './suite.js';
import type { LoggingWorkload } from './workloads.js';

export interface LoggingResult {
  readonly logging: Logging;
  readonly seconds: Spread;
  readonly recordsPerSecond: Spread;
  readonly serverCpuSecondsPerMillion: Spread | null;
}

export interface LoggingWorkloadResult extends LoggingWorkload {
  readonly results: readonly LoggingResult[];

  /** The CPU for a record with logging over that without, repeat by repeat. */
  readonly cpuRatio: Spread | null;
  readonly runs: readonly LoggingRun[];
}

export async function runLoggingSuite(
  suite: PairedSuite<LoggingWorkload, LoggingRun>,
): Promise<LoggingWorkloadResult> {
  const { workload, settings } = suite;
  const runs = await repeatRuns(suite, (sandbox, earlier) =>
    measureLogging({ workload, first: earlier.length % 2 === 0 ? 'on' : 'off' }, settings, sandbox),
  );
  const ratios = runs.flatMap((run) => cpuRatioOf(run) ?? []);

  return {
    ...workload,
    results: [summarize('on', runs), summarize('off', runs)],
    cpuRatio: ratios.length === 0 ? null : spreadOf(ratios),
    runs,
  };
}

function cpuSecondsPerMillion({ serverCpuSeconds, records }: LoggingMeasurement): number | null {
  return serverCpuSeconds === null ? null : (serverCpuSeconds / records) * 1e6;
}

/** Null where the CPU is unknown, or too little to count. */
export function cpuRatioOf(run: LoggingRun): number | null {
  const on = cpuSecondsPerMillion(run.on);
  const off = cpuSecondsPerMillion(run.off);

  return on && off ? on / off : null;
}

function summarize(logging: Logging, runs: readonly LoggingRun[]): LoggingResult {
  const measurements = runs.map((run) => run[logging]);
  const cpuFigures = measurements.flatMap((each) => cpuSecondsPerMillion(each) ?? []);

  return {
    logging,
    seconds: spreadOf(measurements.map((each) => each.elapsedMs / SECOND_MS)),
    recordsPerSecond: spreadOf(measurements.map((each) => (each.records / each.elapsedMs) * SECOND_MS)),
    serverCpuSecondsPerMillion: cpuFigures.length === 0 ? null : spreadOf(cpuFigures),
  };
}
