// `towpath bench`: its options and what it prints.

import { type Command, InvalidArgumentError, Option } from 'commander';
import { formatDuration, formatSize, GIB, MIB, SECOND_MS } from '../../base/units.js';
import { MAX_RECORD_BYTES } from '../../record/format.js';
import {
  acksArgument,
  type ArgumentReader,
  integerArgument,
  positiveDurationArgument,
  sizeArgument,
} from '../terminal/arguments.js';
import { interruptSignal } from '../terminal/interrupt.js';
import { countOf, printJson, printLine, printNote } from '../terminal/output.js';
import { withSession } from '../connection/session.js';
import { formatTable } from '../terminal/table.js';
import { examples } from '../terminal/usage.js';
import { benchCluster, type BenchOptions, type BenchResult } from './cluster-bench.js';
import { formatFigure, LATENCY_MEANING } from './figures.js';
import { MIN_RECORD_BYTES } from './records.js';

/** The size of the producer's buffer, past which sends would only wait in the client. */
const MAX_IN_FLIGHT_BYTES = 32 * MIB;

function sizeWithin(least: number, most: number): ArgumentReader<number> {
  return (text) => {
    const bytes = sizeArgument(text);

    if (bytes < least || bytes > most) {
      throw new InvalidArgumentError(`Write a size from ${formatSize(least)} to ${formatSize(most)}.`);
    }

    return bytes;
  };
}

function formatResult(result: BenchResult): string {
  const shape = `${countOf(result.partitionCount, 'partition')}, ${countOf(result.replicas, 'replica')}`;

  return formatTable([
    ['Topic', `${result.topic} (${shape}, ${result.syncFlush ? 'sync flush' : 'no sync flush'})`],
    ['Acks', result.acks],
    ['Measured', `${countOf(result.records, 'record')} of ${formatSize(result.recordBytes)}`],
    ['Seconds', formatFigure(result.elapsedMs / SECOND_MS)],
    ['Records/s', formatFigure(result.recordsPerSecond)],
    ['MB/s', formatFigure(result.megabytesPerSecond)],
    ['p50 ms', formatFigure(result.p50Ms)],
    ['p99 ms', formatFigure(result.p99Ms)],
    ['p99.9 ms', formatFigure(result.p999Ms)],
    ['Verified', `${countOf(result.verifiedRecords, 'record')}, with those of the warm-up`],
  ]);
}

function bench(options: BenchOptions, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const result = await benchCluster(client, options, interruptSignal());

    await (json ? printJson(result) : printLine(formatResult(result)));

    if (result.elapsedMs < options.duration) {
      printNote(`Stopped early, at ${formatSize(options.maxBytes)}. Raise --max-bytes to run for longer.`);
    }

    if (!json) {
      printNote(
        options.acks === 0 ? 'With acks 0, latency ends when a batch is on its way.' : LATENCY_MEANING,
      );
    }
  });
}

export function addBenchCommand(program: Command): void {
  const options = [
    new Option('-d, --duration <duration>', 'how long to measure, after a warm-up of a quarter of that')
      .argParser(positiveDurationArgument)
      .default(10 * SECOND_MS, formatDuration(10 * SECOND_MS)),
    new Option('--size <size>', "each record's value")
      .argParser(sizeWithin(MIN_RECORD_BYTES, MAX_RECORD_BYTES))
      .default(100, '100B'),
    new Option('--acks <level>', '0, 1, or -1 or all').argParser(acksArgument).default(-1),
    new Option('--in-flight <size>', 'how much may be unacknowledged, in whole batches of 256KiB')
      .argParser(sizeWithin(1, MAX_IN_FLIGHT_BYTES))
      .default(4 * MIB, '4MiB'),
    new Option('--max-bytes <size>', 'stop early once this much is written, not counting copies')
      .argParser(sizeWithin(1, 1024 * GIB))
      .default(4 * GIB, '4GiB'),
    new Option('--topic <name>', 'use this existing topic, and leave the records in it').conflicts([
      'partitions',
      'replicas',
      'syncFlush',
    ]),
  ];
  const command = program
    .command('bench')
    .summary('measure how fast a running cluster takes writes')
    .description(
      'Write to a temporary topic as fast as the cluster allows, read it all back, and delete the topic.',
    );

  options.forEach((option) => command.addOption(option));

  command
    .optionsGroup('The temporary topic:')
    .option('-p, --partitions <count>', 'partitions (default: 1)', integerArgument(1))
    .option(
      '-r, --replicas <count>',
      'copies of each partition (default: 3, or all nodes if there are fewer)',
      integerArgument(1),
    )
    .option('--sync-flush', 'a replica holds a write once it is fsynced (default)')
    .option('--no-sync-flush', 'a replica holds a write once the OS has it')
    .addHelpText(
      'after',
      examples('towpath bench', 'towpath bench --duration 30s --size 1KiB -p 3 -r 3 --no-sync-flush --json'),
    )
    .action(bench);
}
