// Repeats a reading workload, and sums up how a consumer group compares with a plain read.

import { messageOf } from '../src/base/error.js';
import { SECOND_MS } from '../src/base/units.js';
import { type Consumer, measureReading, type ReadPlan, type ReadRun } from './read-run.js';
import { inSandbox } from './run.js';
import { type Spread, spreadOf, type SuiteSettings } from './suite.js';
import type { ReadWorkload } from './workloads.js';

const CALLS: Record<Consumer, string> = { read: 'batches', group: 'eachBatch' };

/** A run fills the topic, which is slower than reading it, and then reads it in two ways. */
const DURATIONS_IN_A_RUN = 5;

export interface ReadSuite {
  readonly workload: ReadWorkload;
  readonly settings: SuiteSettings;
  readonly signal: AbortSignal;
  readonly onRun?: (run: ReadRun, progress: { done: number; total: number }) => void;
}

export interface ConsumerResult {
  readonly consumer: Consumer;
  readonly call: string;
  readonly seconds: Spread;
  readonly recordsPerSecond: Spread;
  readonly megabytesPerSecond: Spread;
  readonly serverCpuSecondsPerMillion: Spread | null;
}

export interface ReadWorkloadResult extends ReadWorkload {
  readonly results: readonly ConsumerResult[];

  /** The group's rate over the plain read's, repeat by repeat. */
  readonly groupRatio: Spread;
  readonly runs: readonly ReadRun[];
}

export async function runReadSuite(suite: ReadSuite): Promise<ReadWorkloadResult> {
  const { workload, settings, signal, onRun } = suite;
  const allowance = { ...settings, durationMs: settings.durationMs * DURATIONS_IN_A_RUN };
  const runs: ReadRun[] = [];

  for (let repeat = 0; repeat < settings.repeats; repeat += 1) {
    // The first run chooses the size, so that the repeats measure one thing. Neither consumer always goes first.
    const plan: ReadPlan = {
      workload,
      records: runs[0]?.read.records,
      first: repeat % 2 === 0 ? 'read' : 'group',
    };
    const run = await inSandbox(allowance, signal, (sandbox) =>
      measureReading(plan, settings, sandbox),
    ).catch((cause: unknown) => {
      throw new Error(`${workload.name} failed. ${messageOf(cause)}`, { cause });
    });

    runs.push(run);
    onRun?.(run, { done: runs.length, total: settings.repeats });
  }

  return {
    ...workload,
    results: [summarize('read', runs), summarize('group', runs)],
    groupRatio: spreadOf(runs.map(({ read, group }) => group.recordsPerSecond / read.recordsPerSecond)),
    runs,
  };
}

function summarize(consumer: Consumer, runs: readonly ReadRun[]): ConsumerResult {
  const measurements = runs.map((run) => run[consumer]);
  const cpuFigures = measurements.flatMap((each) => each.serverCpuSecondsPerMillion ?? []);

  return {
    consumer,
    call: CALLS[consumer],
    seconds: spreadOf(measurements.map((each) => each.elapsedMs / SECOND_MS)),
    recordsPerSecond: spreadOf(measurements.map((each) => each.recordsPerSecond)),
    megabytesPerSecond: spreadOf(measurements.map((each) => each.megabytesPerSecond)),
    serverCpuSecondsPerMillion: cpuFigures.length === 0 ? null : spreadOf(cpuFigures),
  };
}
