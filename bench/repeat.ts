// Repeats a workload that compares two things within each run.

import { messageOf } from '../src/base/error.js';
import { inSandbox } from './run.js';
import type { Sandbox } from './sandbox.js';
import type { SuiteSettings } from './suite.js';

/** Such a run prepares and warms up, and then measures both things. */
const DURATIONS_IN_A_RUN = 5;

export interface PairedSuite<Workload, Run> {
  readonly workload: Workload;
  readonly settings: SuiteSettings;
  readonly signal: AbortSignal;
  readonly onRun?: (run: Run, progress: { done: number; total: number }) => void;
}

/** Each run has a sandbox of its own, and sees the runs before it. */
export async function repeatRuns<Run>(
  { workload, settings, signal, onRun }: PairedSuite<{ readonly name: string }, Run>,
  measure: (sandbox: Sandbox, earlier: readonly Run[]) => Promise<Run>,
): Promise<Run[]> {
  const allowance = { ...settings, durationMs: settings.durationMs * DURATIONS_IN_A_RUN };
  const runs: Run[] = [];

  while (runs.length < settings.repeats) {
    const run = await inSandbox(allowance, signal, (sandbox) => measure(sandbox, runs)).catch(
      (cause: unknown) => {
        throw new Error(`${workload.name} failed. ${messageOf(cause)}`, { cause });
      },
    );

    runs.push(run);
    onRun?.(run, { done: runs.length, total: settings.repeats });
  }

  return runs;
}
