// The command line of `npm run bench`.

import { statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { formatDuration, formatSize, GIB } from '../src/base/units.js';
import {
  type ArgumentReader,
  durationArgument,
  integerArgument,
  sizeArgument,
} from '../src/cli/arguments.js';
import type { SuiteSettings } from './suite.js';
import {
  COST_WORKLOADS,
  type CostWorkload,
  PUSH_WORKLOADS,
  type PushWorkload,
  READ_WORKLOADS,
  type ReadWorkload,
  type Workload,
  WORKLOADS,
} from './workloads.js';

const FULL = { durationMs: 2000, repeats: 3 };
const QUICK = { durationMs: 500, repeats: 1 };
const MAX_DISK_BYTES = 4 * GIB;

export interface Options {
  readonly systemNames: readonly string[];
  readonly workloads: readonly Workload[];
  readonly readWorkloads: readonly ReadWorkload[];
  readonly pushWorkloads: readonly PushWorkload[];
  readonly costWorkloads: readonly CostWorkload[];
  readonly settings: SuiteSettings;
  readonly json: boolean;
}

interface Flags {
  readonly duration?: number;
  readonly repeats?: number;
  readonly quick?: true;
  readonly system?: string[];
  readonly workload?: string[];
  readonly maxDisk?: number;
  readonly dataDir?: string;
  readonly json?: true;
}

function positive(read: ArgumentReader<number>): ArgumentReader<number> {
  return (text) => {
    const quantity = read(text);

    if (quantity === 0) {
      throw new InvalidArgumentError('It must be above 0.');
    }

    return quantity;
  };
}

function existingFolder(text: string): string {
  // npm runs a script in the package's folder, and says where the user was.
  const folder = resolve(process.env['INIT_CWD'] ?? '.', text);

  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new InvalidArgumentError('It must be a folder that exists.');
  }

  return folder;
}

/** Exits after printing help, and with 2 on wrong usage. */
export function parseOptions(systemNames: readonly string[]): Options {
  const workloadNames = [...WORKLOADS, ...READ_WORKLOADS, ...PUSH_WORKLOADS, ...COST_WORKLOADS].map(
    (workload) => workload.name,
  );
  const flags = new Command('npm run bench --')
    .description('Measures Towpath and its baselines in turn, as real processes on loopback.')
    .option(
      '--duration <time>',
      `the measured part of each run (default: ${formatDuration(FULL.durationMs)})`,
      positive(durationArgument),
    )
    .option(
      '--repeats <count>',
      `runs of each system on each workload (default: ${FULL.repeats})`,
      integerArgument(1),
    )
    .option('--quick', `one repeat of ${formatDuration(QUICK.durationMs)}`)
    .addOption(new Option('--system <names...>', 'only these systems').choices(systemNames))
    .addOption(new Option('--workload <names...>', 'only these workloads').choices(workloadNames))
    .option(
      '--max-disk <size>',
      `end a run once its replicas hold this much in values (default: ${formatSize(MAX_DISK_BYTES)})`,
      positive(sizeArgument),
    )
    .option('--data-dir <folder>', "where the servers' temporary folders go", existingFolder)
    .option('--json', 'print the report as JSON')
    .addHelpText(
      'after',
      '\nExample:\n  npm run bench -- --workload r3-100b --system towpath nats --duration 8s',
    )
    .exitOverride((error) => process.exit(error.exitCode === 0 ? 0 : 2))
    .parse()
    .opts<Flags>();
  const defaults = flags.quick ? QUICK : FULL;
  const isChosen = ({ name }: { name: string }): boolean => flags.workload?.includes(name) ?? true;

  return {
    systemNames: systemNames.filter((name) => flags.system?.includes(name) ?? true),
    workloads: WORKLOADS.filter(isChosen),
    readWorkloads: READ_WORKLOADS.filter(isChosen),
    pushWorkloads: PUSH_WORKLOADS.filter(isChosen),
    costWorkloads: COST_WORKLOADS.filter(isChosen),
    settings: {
      durationMs: flags.duration ?? defaults.durationMs,
      repeats: flags.repeats ?? defaults.repeats,
      maxDiskBytes: flags.maxDisk ?? MAX_DISK_BYTES,
      dataFolder: flags.dataDir ?? tmpdir(),
    },
    json: flags.json ?? false,
  };
}
