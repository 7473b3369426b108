// The command line of `npm run bench`.

import { statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { formatDuration, formatSize, GIB } from '../src/base/units.js';
import { integerArgument, positiveDurationArgument, sizeArgument } from '../src/cli/terminal/arguments.js';
import { FULL_SETTINGS, type Settings, type Workload } from './workload.js';
import { WORKLOADS } from './workloads/index.js';

const QUICK_SETTINGS = { durationMs: 500, repeats: 1, scale: 0.1 };
const QUICK_WORKLOADS = ['r3-100b', 'r3-100b-each', 'r1-100b', 'one-at-a-time', 'read-tail'];

/** Three replicas at 400 MB/s, for a full run with its warm-up and trials, take 22 GiB. */
const MAX_DISK_BYTES = 32 * GIB;

interface Options {
  readonly systemNames: readonly string[];
  readonly workloads: readonly Workload[];
  readonly settings: Settings;
  readonly json: boolean;
  readonly outFolder: string | undefined;
}

interface Flags {
  readonly duration?: number;
  readonly repeats?: number;
  readonly scale?: number;
  readonly quick?: true;
  readonly system?: string[];
  readonly workload?: string[];
  readonly maxDisk?: number;
  readonly dataDir?: string;
  readonly json?: true;
  readonly out?: string;
}

function positiveSize(text: string): number {
  const bytes = sizeArgument(text);

  if (bytes === 0) {
    throw new InvalidArgumentError('It must be above 0.');
  }

  return bytes;
}

function share(text: string): number {
  if (!(Number(text) > 0 && Number(text) <= 1)) {
    throw new InvalidArgumentError('Write a number above 0 and up to 1, such as 0.1.');
  }

  return Number(text);
}

/** npm runs a script in the package's folder, and says where the user was. */
function userPath(text: string): string {
  return resolve(process.env['INIT_CWD'] ?? '.', text);
}

function existingFolder(text: string): string {
  const folder = userPath(text);

  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new InvalidArgumentError('It must be a folder that exists.');
  }

  return folder;
}

/** Exits after printing help, and with 2 on wrong usage. */
export function parseOptions(systemNames: readonly string[]): Options {
  const workloadNames = WORKLOADS.map(({ name }) => name);
  const flags = new Command('npm run bench --')
    .description('Measures Towpath and its baselines in turn, as real processes on loopback.')
    .option(
      '--duration <time>',
      `the measured part of each run (default: ${formatDuration(FULL_SETTINGS.durationMs)})`,
      positiveDurationArgument,
    )
    .option(
      '--repeats <count>',
      `runs of each system on each workload (default: ${FULL_SETTINGS.repeats})`,
      integerArgument(1),
    )
    .option('--scale <share>', "shrinks the workloads' sizes, such as their partitions (default: 1)", share)
    .option('--quick', 'a few short, small runs in about a minute, whose figures do not count')
    .addOption(new Option('--system <names...>', 'only these systems').choices(systemNames))
    .addOption(new Option('--workload <names...>', 'only these workloads').choices(workloadNames))
    .option(
      '--max-disk <size>',
      `end a run once its replicas hold this much in values (default: ${formatSize(MAX_DISK_BYTES)})`,
      positiveSize,
    )
    .option('--data-dir <folder>', "where the servers' temporary folders go", existingFolder)
    .option('--json', 'print the report as JSON')
    .option('--out <folder>', 'also write report.json and an SVG chart of each workload there', userPath)
    .addHelpText(
      'after',
      '\nExample:\n  npm run bench -- --workload r3-100b --system towpath nats --out results',
    )
    .exitOverride((error) => process.exit(error.exitCode === 0 ? 0 : 2))
    .parse()
    .opts<Flags>();
  const defaults = flags.quick ? QUICK_SETTINGS : FULL_SETTINGS;
  const chosen = flags.workload ?? (flags.quick ? QUICK_WORKLOADS : workloadNames);

  return {
    systemNames: flags.system ?? systemNames,
    workloads: WORKLOADS.filter(({ name }) => chosen.includes(name)),
    settings: {
      durationMs: flags.duration ?? defaults.durationMs,
      repeats: flags.repeats ?? defaults.repeats,
      scale: flags.scale ?? defaults.scale,
      maxDiskBytes: flags.maxDisk ?? MAX_DISK_BYTES,
      dataFolder: flags.dataDir ?? tmpdir(),
    },
    json: flags.json ?? false,
    outFolder: flags.out,
  };
}
