// The suite's report: one document, printed as JSON or as tables with the notes that their figures need.

import Table from 'cli-table3';
import { formatDuration, formatSize } from '../src/base/units.js';
import { formatFigure, LATENCY_MEANING } from '../src/cli/bench/figures.js';
import type { CostWorkloadResult } from './cost-suite.js';
import type { Machine } from './machine.js';
import type { PushWorkloadResult } from './push-suite.js';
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
  readonly pushing: readonly PushWorkloadResult[];
  readonly costs: readonly CostWorkloadResult[];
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

const PUSH_NOTES = [
  'In pushing, the broker and a bare undici loop each post the same number of bodies over loopback, 32 at a time, ' +
    "to one node:http process on the same cores. The broker's posts are signed, and in the simplified format.",
  'Each repeat has fresh processes and a warm-up, and the two senders take turns to go first. The receiver checks ' +
    "that every record arrives, and takes the time from the first to the last. CPU is the sender's alone.",
  "Towpath/undici is the broker's rate over the loop's, taken within each repeat. The target is 0.5.",
];

const COST_NOTES = [
  "For a feature's cost, warmed servers take rounds of at most 500 ms with it and without, in alternating order. A repeat " +
    "sums each side's rounds. CPU is that of the side's servers, and includes a pause after each round for late work.",
  'On/off is the CPU for a record with the feature over that without, taken within each repeat.',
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
const PUSH_HEADINGS = ['Sender', 'Seconds', 'Pushes/s', 'CPU s/million', 'Towpath/undici'];
const COST_HEADINGS = ['Feature', 'Seconds', 'Records/s', 'CPU s/million', 'On/off'];

export function reportOf(facts: Omit<Report, 'notes'>): Report {
  const { machine, settings, systems, workloads, reading, pushing, costs } = facts;
  const notes = [
    ...(workloads.length > 0 ? WRITE_NOTES : []),
    ...(reading.length > 0 ? READ_NOTES : []),
    ...(pushing.length > 0 ? PUSH_NOTES : []),
    ...(costs.length > 0 ? COST_NOTES : []),
  ];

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

  for (const { name } of [...reading, ...pushing, ...costs].filter(({ runs }) =>
    runs.some((run) => run.wasCutShort),
  )) {
    notes.push(`${name} had too few records, at the --max-disk of ${formatSize(settings.maxDiskBytes)}.`);
  }

  return {
    ...facts,
    systems: systems.map(({ name, version, promise }) => ({ name, version, promise })),
    notes,
  };
}

export function formatReport(report: Report): string {
  const { machine, settings, systems, skipped, workloads, reading, pushing, costs, notes } = report;
  const runs = settings.repeats === 1 ? 'One run' : `Medians and ranges of ${settings.repeats} runs`;
  const sections = [
    [
      `${machine.cores} cores (${machine.processor}), ${machine.operatingSystem}, Node ${machine.node}`,
      `${runs} of ${formatDuration(settings.durationMs)}, with data in ${machine.dataFolder}`,
      ...skipped.map(({ name, reason }) => `SKIPPED ${name}: ${reason}`),
    ],
    ...workloads.map(({ name, description, results }) => [`${name}: ${description}`, formatResults(results)]),
    ...reading.map((result) => [`${result.name}: ${result.description}`, formatReading(result)]),
    ...pushing.map((result) => [`${result.name}: ${result.description}`, formatPushing(result)]),
    ...costs.map((result) => [`${result.name}: ${result.description}`, formatCost(result)]),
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
      formatCpu(serverCpuSecondsPerMillion),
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
      formatCpu(serverCpuSecondsPerMillion),
      consumer === 'group' ? formatSpread(groupRatio) : '',
    ]);
  }

  return table.toString();
}

function formatPushing({ results, towpathRatio }: PushWorkloadResult): string {
  const table = tableWith(PUSH_HEADINGS);

  for (const { sender, seconds, pushesPerSecond, senderCpuSecondsPerMillion } of results) {
    table.push([
      sender,
      ...[seconds, pushesPerSecond].map(formatSpread),
      formatCpu(senderCpuSecondsPerMillion),
      sender === 'towpath' ? formatSpread(towpathRatio) : '',
    ]);
  }

  return table.toString();
}

function formatCost({ results, cpuRatio }: CostWorkloadResult): string {
  const table = tableWith(COST_HEADINGS);

  for (const { setting, seconds, recordsPerSecond, serverCpuSecondsPerMillion } of results) {
    table.push([
      setting,
      ...[seconds, recordsPerSecond].map(formatSpread),
      formatCpu(serverCpuSecondsPerMillion),
      setting === 'on' ? formatCpu(cpuRatio) : '',
    ]);
  }

  return table.toString();
}

function formatCpu(spread: Spread | null): string {
  return spread === null ? 'unavailable' : formatSpread(spread);
}

function formatSpread({ median, min, max }: Spread): string {
  return min === max
    ? formatFigure(median)
    : `${formatFigure(median)}\n${formatFigure(min)}-${formatFigure(max)}`;
}
