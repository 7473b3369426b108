// Repeats the push workload, and sums up how the broker compares with a bare loop.

import { SECOND_MS } from '../src/base/units.js';
import { measurePushing, type PushRun, type Sender } from './push-run.js';
import { type PairedSuite, repeatRuns } from './repeat.js';
import { type Spread, spreadOf } from './suite.js';
import type { PushWorkload } from './workloads.js';

export interface SenderResult {
  readonly sender: Sender;
  readonly seconds: Spread;
  readonly pushesPerSecond: Spread;
  readonly senderCpuSecondsPerMillion: Spread | null;
}

export interface PushWorkloadResult extends PushWorkload {
  readonly results: readonly SenderResult[];

  /** The broker's rate over the bare loop's, repeat by repeat. */
  readonly towpathRatio: Spread;
  readonly runs: readonly PushRun[];
}

export async function runPushSuite(suite: PairedSuite<PushWorkload, PushRun>): Promise<PushWorkloadResult> {
  const { workload, settings } = suite;

  // The first run chooses the size, so that the repeats measure one thing. Neither sender always goes first.
  const runs = await repeatRuns(suite, (sandbox, earlier) =>
    measurePushing(
      {
        workload,
        records: earlier[0]?.towpath.records,
        first: earlier.length % 2 === 0 ? 'towpath' : 'undici',
      },
      settings,
      sandbox,
    ),
  );

  return {
    ...workload,
    results: [summarize('towpath', runs), summarize('undici', runs)],
    towpathRatio: spreadOf(
      runs.map(({ towpath, undici }) => towpath.pushesPerSecond / undici.pushesPerSecond),
    ),
    runs,
  };
}

function summarize(sender: Sender, runs: readonly PushRun[]): SenderResult {
  const measurements = runs.map((run) => run[sender]);
  const cpuFigures = measurements.flatMap((each) => each.senderCpuSecondsPerMillion ?? []);

  return {
    sender,
    seconds: spreadOf(measurements.map((each) => each.elapsedMs / SECOND_MS)),
    pushesPerSecond: spreadOf(measurements.map((each) => each.pushesPerSecond)),
    senderCpuSecondsPerMillion: cpuFigures.length === 0 ? null : spreadOf(cpuFigures),
  };
}
