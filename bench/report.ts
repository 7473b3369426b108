// The suite's report: one document, printed as JSON or as tables with the notes that their figures need.

import Table from 'cli-table3';
import { formatDuration, formatSize } from '../src/base/units.js';
import { formatFigure, LATENCY_MEANING } from '../src/cli/bench/figures.js';
import type { Machine } from './machine.js';
import type { ReadWorkloadResult } from './read-suite.js';
import type { Spread, SuiteSettings, SystemResult, WorkloadResult } from './suite.js';
import type { MissingSystem, System } from './system.js';

export interface Report {
  readonly startTime: string;
  readonly machine: Machine;
  readonly settings: SuiteSettings;
  readonly systems: readonly Pick<System, 'name' | 'version' | 'promise'>[];
  readonly skipped: readonly MissingSystem[];
  readonly workloads: readonly WorkloadResult[];
  readonly reading: readonly ReadWorkloadResult[];
  readonly notes: readonly string[];
}

const WRITE_NOTES = [
  'One client process writes to one partition, stream or log over loopback, on the same cores as the servers.',
  'Each run has fresh servers and a warm-up. Afterwards every record is read back and checked.',
  'Every system tries a few windows in its first run and keeps the fastest. "In flight" counts records.',
  'MB/s counts values once, without framing or replicas. CPU is the user and system time of all the servers.',
  "A ratio is Towpath's rate over the baseline's, taken within each repeat.",
  LATENCY_MEANING,
];

const READ_NOTES = [
  'In reading, one client process takes all of a filled topic over loopback, on the same cores as the servers. ' +
    'Each repeat has fresh servers and a warm-up, and the two consumers take turns to go first.',
  "Both check every record's sequence number as they read. A group has one member, and its time runs from " +
    'its join until its last ack is committed. CPU is the user and system time of all the servers.',
  "Group/read is the group's rate over the plain read's, taken within each repeat. The target is 0.7.",
];

const NATS_NOTE =
  "Towpath's lead over NATS comes mostly from batching: it replicates and acknowledges whole batches, " +
  'and NATS single messages. Other versions of NATS may be faster.';

const HEADINGS = [
  'System',
  'In flight',
  'Records/s',
  'MB/s',
  'p50 ms',
  'p99 ms',
  'p99.9 ms',
  'CPU s/million',
  'Towpath/this',
];

const READ_HEADINGS = ['Consumer', 'Seconds', 'Records/s', 'MB/s', 'CPU s/million', 'Group/read'];

export function reportOf(facts: Omit<Report, 'notes'>): Report {
  const { machine, settings, systems, workloads, reading } = facts;
  const notes = [...(workloads.length > 0 ? WRITE_NOTES : []), ...(reading.length > 0 ? READ_NOTES : [])];

  if (systems.some((system) => system.name === 'nats')) {
    notes.push(NATS_NOTE);
  }

  if (machine.isDataInMemory) {
    notes.push(
      'The data folder is in memory, where an fsync does nothing. Give --data-dir a folder on a disk.',
    );
  }

  for (const { name, results } of workloads) {
    for (const { system } of results.filter(({ runs }) => runs.some((run) => run.wasCutShort))) {
      notes.push(
        `${system} on ${name} stopped early, at the --max-disk of ${formatSize(settings.maxDiskBytes)}.`,
      );
    }
  }

  for (const { name } of reading.filter(({ runs }) => runs.some((run) => run.wasCutShort))) {
    notes.push(`${name} had too few records, at the --max-disk of ${formatSize(settings.maxDiskBytes)}.`);
  }

  return {
    ...facts,
    systems: systems.map(({ name, version, promise }) => ({ name, version, promise })),
    notes,
  };
}

export function formatReport(report: Report): string {
  const { machine, settings, systems, skipped, workloads, reading, notes } = report;
  const runs = settings.repeats === 1 ? 'One run' : `Medians and ranges of ${settings.repeats} runs`;
  const sections = [
    [
      `${machine.cores} cores (${machine.processor}), ${machine.operatingSystem}, Node ${machine.node}`,
      `${runs} of ${formatDuration(settings.durationMs)}, with data in ${machine.dataFolder}`,
      ...skipped.map(({ name, reason }) => `SKIPPED ${name}: ${reason}`),
    ],
    ...workloads.map(({ name, description, results }) => [`${name}: ${description}`, formatResults(results)]),
    ...reading.map((result) => [`${result.name}: ${result.description}`, formatReading(result)]),
    [
      'At an acknowledgement',
      ...systems.map(({ name, version, promise }) => `- ${name} ${version}: ${promise}`),
    ],
    ['Notes', ...notes.map((note) => `- ${note}`)],
  ];

  return sections.map((lines) => lines.join('\n')).join('\n\n');
}

function tableWith(headings: string[]): Table.Table {
  return new Table({
    head: headings,
    colAligns: headings.map((_, column) => (column === 0 ? 'left' : 'right')),
    style: { head: [], border: [] },
  });
}

function formatResults(results: readonly SystemResult[]): string {
  const table = tableWith(HEADINGS);

  for (const result of results) {
    const { recordsPerSecond, megabytesPerSecond, p50Ms, p99Ms, p999Ms } = result;
    const { serverCpuSecondsPerMillion, towpathRatio } = result;

    table.push([
      `${result.system}\n${result.call}`,
      result.recordsInFlight.toLocaleString('en-US'),
      ...[recordsPerSecond, megabytesPerSecond, p50Ms, p99Ms, p999Ms].map(formatSpread),
      serverCpuSecondsPerMillion === null ? 'unavailable' : formatSpread(serverCpuSecondsPerMillion),
      towpathRatio === null ? '' : formatSpread(towpathRatio),
    ]);
  }

  return table.toString();
}

function formatReading({ results, groupRatio }: ReadWorkloadResult): string {
  const table = tableWith(READ_HEADINGS);

  for (const result of results) {
    const { consumer, seconds, recordsPerSecond, megabytesPerSecond, serverCpuSecondsPerMillion } = result;

    table.push([
      `${consumer}\n${result.call}`,
      ...[seconds, recordsPerSecond, megabytesPerSecond].map(formatSpread),
      serverCpuSecondsPerMillion === null ? 'unavailable' : formatSpread(serverCpuSecondsPerMillion),
      consumer === 'group' ? formatSpread(groupRatio) : '',
    ]);
  }

  return table.toString();
}

function formatSpread({ median, min, max }: Spread): string {
  return min === max
    ? formatFigure(median)
    : `${formatFigure(median)}\n${formatFigure(min)}-${formatFigure(max)}`;
}
