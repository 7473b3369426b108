// The entry point of `npm run bench`. The report goes to stdout, and progress to stderr.

import { constants } from 'node:os';
import { messageOf } from '../src/base/error.js';
import { formatFigure } from '../src/cli/bench/figures.js';
import { cpuRatioOf, runCostSuite } from './cost-suite.js';
import { describeMachine } from './machine.js';
import { type Options, parseOptions } from './options.js';
import { runPushSuite } from './push-suite.js';
import { runReadSuite } from './read-suite.js';
import { formatReport, type Report, reportOf } from './report.js';
import { runSuite } from './suite.js';
import type { MissingSystem, System } from './system.js';
import { bareSystem } from './systems/bare.js';
import { findNats } from './systems/nats.js';
import { towpathSystem } from './systems/towpath.js';

function printProgress({ done, total }: { done: number; total: number }, text: string): void {
  console.error(`[${done}/${total}] ${text}`);
}

/** The workloads that Towpath alone takes part in, each of which brings its own comparison. */
async function runPairedSuites(
  { readWorkloads, pushWorkloads, costWorkloads, settings }: Options,
  signal: AbortSignal,
): Promise<Pick<Report, 'reading' | 'pushing' | 'costs'>> {
  const reading = [];
  const pushing = [];
  const costs = [];

  for (const workload of readWorkloads) {
    reading.push(
      await runReadSuite({
        workload,
        settings,
        signal,
        onRun: ({ read, group }, progress) =>
          printProgress(
            progress,
            `${workload.name}: read ${formatFigure(read.recordsPerSecond)}, ` +
              `group ${formatFigure(group.recordsPerSecond)} records/s`,
          ),
      }),
    );
  }

  for (const workload of pushWorkloads) {
    pushing.push(
      await runPushSuite({
        workload,
        settings,
        signal,
        onRun: ({ towpath, undici }, progress) =>
          printProgress(
            progress,
            `${workload.name}: towpath ${formatFigure(towpath.pushesPerSecond)}, ` +
              `undici ${formatFigure(undici.pushesPerSecond)} pushes/s`,
          ),
      }),
    );
  }

  for (const workload of costWorkloads) {
    costs.push(
      await runCostSuite({
        workload,
        settings,
        signal,
        onRun: (run, progress) =>
          printProgress(
            progress,
            `${workload.name}: CPU on/off ${cpuRatioOf(run)?.toFixed(2) ?? 'unavailable'}`,
          ),
      }),
    );
  }

  return { reading, pushing, costs };
}

async function main(signal: AbortSignal): Promise<void> {
  const known: (System | MissingSystem)[] = [towpathSystem, bareSystem, findNats()];
  const options = parseOptions(known.map((system) => system.name));
  const { systemNames, workloads, settings, json } = options;
  const hasTowpath = systemNames.includes(towpathSystem.name);
  const pairedWorkloads = [...options.readWorkloads, ...options.pushWorkloads, ...options.costWorkloads];

  // The baselines take part only in writing.
  const chosen = known.filter(
    (system) => systemNames.includes(system.name) && (workloads.length > 0 || system === towpathSystem),
  );
  const systems = chosen.filter((system) => 'start' in system);
  const skipped = chosen.filter((system) => 'reason' in system);

  for (const { name, reason } of skipped) {
    if (process.env['CI']) {
      throw new Error(`${name} may not be skipped when CI is set: ${reason}`);
    }

    console.error(`Skipping ${name}: ${reason}`);
  }

  const canWrite = systems.some((system) => workloads.some((workload) => system.approach(workload)));

  if (!canWrite && !(hasTowpath && pairedWorkloads.length > 0)) {
    throw new Error('None of these systems can run these workloads. Choose others; --help lists them.');
  }

  const startTime = new Date().toISOString();
  const machine = describeMachine(settings.dataFolder);
  const results = await runSuite({
    systems,
    workloads,
    settings,
    signal,
    onRun: ({ system, workload }, { recordsPerSecond }, progress) =>
      printProgress(progress, `${workload.name} ${system.name}: ${formatFigure(recordsPerSecond)} records/s`),
  });
  const paired = hasTowpath
    ? await runPairedSuites(options, signal)
    : { reading: [], pushing: [], costs: [] };
  const report = reportOf({ startTime, machine, settings, systems, skipped, workloads: results, ...paired });

  console.log(json ? JSON.stringify(report, undefined, 2) : formatReport(report));
}

const interruption = new AbortController();

// The handlers stay, because npm passes on a Ctrl-C that the terminal has already delivered.
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(name, () => {
    process.exitCode = 128 + constants.signals[name];
    interruption.abort();
  });
}

try {
  await main(interruption.signal);
} catch (error) {
  console.error(interruption.signal.aborted ? 'Interrupted.' : messageOf(error));
  process.exitCode ??= 1;
}
