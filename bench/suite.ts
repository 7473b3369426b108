// Runs the workloads. A machine's speed drifts, so the sides that are compared stand next to each other in time, and
// a workload's repeats are spread over the whole suite.

import { messageOf, TowpathError } from '../src/base/error.js';
import { formatDuration, MINUTE_MS } from '../src/base/units.js';
import { linkSignals } from '../src/base/wait.js';
import { Sandbox } from './sandbox.js';
import { summarize, type WorkloadResult } from './summary.js';
import type { System } from './system.js';
import type { Outcome, Repeat, Settings, Workload } from './workload.js';

/** A run is taken to be stuck after this allowance and this many times what was expected. */
const ALLOWANCE_MS = MINUTE_MS;
const OVERRUN_ALLOWED = 10;

interface Suite {
  readonly systems: readonly System[];
  readonly workloads: readonly Workload[];
  readonly settings: Settings;
  readonly signal: AbortSignal;
  readonly onOutcome?: (workload: Workload, outcome: Outcome, repeat: number) => void;

  /** Given this, a workload that fails is left out of the results, and the others go on. */
  readonly onFailure?: (error: unknown) => void;
}

/** Leaves out the workloads that none of the systems took part in. */
export async function runSuite(suite: Suite): Promise<WorkloadResult[]> {
  const { workloads, settings, signal, onFailure } = suite;
  const entries = new Set(workloads.map((workload) => ({ workload, repeats: [] as Outcome[][] })));

  for (let repeat = 0; repeat < settings.repeats; repeat += 1) {
    for (const entry of entries) {
      try {
        entry.repeats.push(await runRepeat(suite, entry.workload, entry.repeats));
      } catch (error) {
        if (onFailure === undefined || signal.aborted) {
          throw error;
        }

        entries.delete(entry);
        onFailure(error);
      }
    }
  }

  return [...entries]
    .map(({ workload, repeats }) => summarize(workload, repeats))
    .filter(({ sides }) => sides.length > 0);
}

async function runRepeat(suite: Suite, workload: Workload, earlier: Repeat['earlier']): Promise<Outcome[]> {
  const { systems, settings, onOutcome } = suite;
  const outcomes = [];
  const repeat: Repeat = {
    systems,
    settings,
    earlier,
    inSandbox: (expectedMs, work, side) =>
      inSandbox(suite, expectedMs, work).catch((cause: unknown) => {
        throw side === undefined ? cause : new Error(`${side}: ${messageOf(cause)}`, { cause });
      }),
  };

  try {
    for await (const outcome of workload.measure(repeat)) {
      outcomes.push(outcome);
      onOutcome?.(workload, outcome, earlier.length);
    }
  } catch (cause) {
    throw new Error(`${workload.name} failed. ${messageOf(cause)}`, { cause });
  }

  return outcomes;
}

async function inSandbox<T>(
  { settings, signal }: Suite,
  expectedMs: number,
  work: (sandbox: Sandbox) => Promise<T>,
): Promise<T> {
  const limitMs = Math.ceil(ALLOWANCE_MS + OVERRUN_ALLOWED * expectedMs);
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
