// Repeats a reading workload, and sums up how a consumer group compares with a plain read.

import { SECOND_MS } from '../src/base/units.js';
import { type Consumer, measureReading, type ReadRun } from './read-run.js';
import { type PairedSuite, repeatRuns } from './repeat.js';
import { type Spread, spreadOf } from './suite.js';
import type { ReadWorkload } from './workloads.js';

const CALLS: Record<Consumer, string> = { read: 'batches', group: 'eachBatch' };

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

export async function runReadSuite(suite: PairedSuite<ReadWorkload, ReadRun>): Promise<ReadWorkloadResult> {
  const { workload, settings } = suite;

  // The first run chooses the size, so that the repeats measure one thing. Neither consumer always goes first.
  const runs = await repeatRuns(suite, (sandbox, earlier) =>
    measureReading(
      { workload, records: earlier[0]?.read.records, first: earlier.length % 2 === 0 ? 'read' : 'group' },
      settings,
      sandbox,
    ),
  );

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
