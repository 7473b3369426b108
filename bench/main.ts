// The entry point of `npm run bench`. The report goes to stdout, and progress to stderr.

import { mkdirSync, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../src/base/error.js';
import { formatFigure } from '../src/cli/bench/figures.js';
import { describeMachine } from './machine.js';
import { parseOptions } from './options.js';
import { formatReport, type Report, reportOf } from './report.js';
import { runSuite } from './suite.js';
import { firstFigureOf } from './summary.js';
import type { MissingSystem, System } from './system.js';
import { bareSystem } from './systems/bare.js';
import { ceilingSystem } from './systems/ceiling.js';
import { findKafka } from './systems/kafka.js';
import { findNats } from './systems/nats.js';
import { findRabbitMq } from './systems/rabbitmq.js';
import { findRedis } from './systems/redis.js';
import { towpathSystem } from './systems/towpath.js';
import { towpathKafkaSystem } from './systems/towpath-kafka.js';

async function writeFiles(report: Report, folder: string): Promise<void> {
  writeFileSync(join(folder, 'report.json'), `${JSON.stringify(report, undefined, 2)}\n`);

  // Loaded late, so that the chart library is not in the heap of the client that is measured.
  const { chartOf } = await import('./chart.js');

  for (const result of report.workloads) {
    writeFileSync(join(folder, `${result.name}.svg`), chartOf(result, report.warnings.length > 0));
  }
}

async function main(signal: AbortSignal): Promise<void> {
  const known: (System | MissingSystem)[] = [
    towpathSystem,
    bareSystem,
    ceilingSystem,
    towpathKafkaSystem,
    ...findKafka(),
    findNats(),
    findRedis(),
    findRabbitMq(),
  ];
  const { systemNames, workloads, settings, json, outFolder } = parseOptions(known.map(({ name }) => name));
  const chosen = known.filter(({ name }) => systemNames.includes(name));
  const systems = chosen.filter((system) => 'start' in system);
  const skipped = chosen.filter((system) => 'reason' in system);

  for (const { name, reason, isOptional } of skipped) {
    if (process.env['CI'] && !isOptional) {
      throw new Error(`${name} may not be skipped when CI is set: ${reason}`);
    }

    console.error(`Skipping ${name}: ${reason}`);
  }

  // A folder that cannot be made should not be found out only at the end.
  if (outFolder !== undefined) {
    mkdirSync(outFolder, { recursive: true });
  }

  const startTime = new Date().toISOString();
  const machine = describeMachine(settings.dataFolder);
  const failures: string[] = [];
  const results = await runSuite({
    systems,
    workloads,
    settings,
    signal,
    onOutcome(workload, { side, figures }, repeat) {
      const figure = firstFigureOf(workload);
      const text = `${workload.headings[figure]} ${formatFigure(figures[figure] ?? NaN)}`;

      console.error(`[${repeat + 1}/${settings.repeats}] ${workload.name}, ${side}: ${text}`);
    },
    onFailure(error) {
      failures.push(messageOf(error));
      console.error(messageOf(error));
      process.exitCode = 1;
    },
  });

  if (results.length === 0 && failures.length === 0) {
    throw new Error('None of these systems can run these workloads. Choose others; --help lists them.');
  }

  const report = reportOf({ startTime, machine, settings, systems, skipped, failures, workloads: results });

  console.log(json ? JSON.stringify(report, undefined, 2) : formatReport(report));

  if (outFolder !== undefined) {
    await writeFiles(report, outFolder);
  }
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
