// The suite's report: one document, printed as JSON or as tables with the notes that their figures need.

import Table from 'cli-table3';
import { formatDuration } from '../src/base/units.js';
import { formatFigure } from '../src/cli/bench/figures.js';
import type { Machine } from './machine.js';
import type { GoalResult, Spread, WorkloadResult } from './summary.js';
import { KAFKA, KAFKA_FSYNC, type MissingSystem, type System } from './system.js';
import { FULL_SETTINGS, type Settings } from './workload.js';

export interface Report {
  readonly startTime: string;
  readonly machine: Machine;
  readonly settings: Settings;

  /** Why the figures do not count. Empty if they do. */
  readonly warnings: readonly string[];
  readonly systems: readonly Pick<System, 'name' | 'version' | 'promise'>[];
  readonly skipped: readonly MissingSystem[];

  /** Why workloads are missing. */
  readonly failures: readonly string[];
  readonly workloads: readonly WorkloadResult[];
  readonly notes: readonly string[];
}

const NOTES = [
  'The client and the servers share the same cores, and talk over loopback. Redpanda was not run.',
  'The sides of a workload run in one order, and in the next repeat in the other.',
  'A ratio is taken within each repeat. That in the last column of a table is of the first figure. A goal is ' +
    'judged by the median of its repeats, and against several sides, by the hardest in each repeat.',
  'MB/s counts values once, without framing or replicas. CPU is the user and system time of the servers.',
];

const NATS_NOTE =
  'In bulk, Towpath gains on NATS mostly by batching: it takes, stores and acknowledges whole batches, ' +
  'and NATS single messages. Other versions of NATS may be faster.';

const KAFKA_NOTE =
  'Kafka runs with larger limits on batches and fetches than it ships with, and with socket buffers that the kernel ' +
  'sizes. Before the usual warm-up it has a longer one of small requests, for the JVM to compile its code.';

export function reportOf(facts: Omit<Report, 'warnings' | 'notes'>): Report {
  const { systems } = facts;
  const hasAny = (...names: string[]): boolean => systems.some(({ name }) => names.includes(name));

  return {
    ...facts,
    warnings: warningsAbout(facts),
    systems: systems.map(({ name, version, promise }) => ({ name, version, promise })),
    notes: [
      ...NOTES,
      ...(hasAny('nats') ? [NATS_NOTE] : []),
      ...(hasAny(KAFKA, KAFKA_FSYNC) ? [KAFKA_NOTE] : []),
    ],
  };
}

function warningsAbout({ machine, settings }: Pick<Report, 'machine' | 'settings'>): string[] {
  const { durationMs, repeats, scale } = FULL_SETTINGS;
  const warnings = [];

  if (settings.durationMs < durationMs || settings.repeats < repeats || settings.scale !== scale) {
    warnings.push(
      `These figures do not count: that takes ${repeats} repeats of ${formatDuration(durationMs)}, at a scale of ${scale}.`,
    );
  }

  if (machine.isDataInMemory) {
    warnings.push(
      'The data folder is in memory, where an fsync does nothing. Give --data-dir a folder on a disk.',
    );
  }

  return warnings;
}

export function formatReport(report: Report): string {
  const { machine, settings, warnings, systems, skipped, failures, workloads, notes } = report;
  const runs = settings.repeats === 1 ? 'One run' : `Medians and ranges of ${settings.repeats} runs`;
  const sections = [
    [
      `${machine.cores} cores (${machine.processor}), ${machine.operatingSystem}, Node ${machine.node}`,
      `${runs} of ${formatDuration(settings.durationMs)} at a scale of ${settings.scale}, with data in ${machine.dataFolder}`,
      ...skipped.map(({ name, reason }) => `SKIPPED ${name}: ${reason}`),
    ],
    ...workloads.map(formatWorkload),
    [
      'At an acknowledgement',
      ...systems.map(({ name, version, promise }) => `- ${name} ${version}: ${promise}`),
    ],
    ['Notes', ...[...notes, ...methodsOf(workloads)].map((note) => `- ${note}`)],
    formatGoals(workloads),
    failures,
    warnings,
  ];

  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n');
}

/** Each sentence once, after the workloads that it applies to. */
function methodsOf(workloads: readonly WorkloadResult[]): string[] {
  return [...new Set(workloads.flatMap(({ method }) => method))].map((sentence) => {
    const names = workloads.filter(({ method }) => method.includes(sentence)).map(({ name }) => name);

    return `${names.join(', ')}: ${sentence}`;
  });
}

function formatWorkload({ name, description, headings, sides }: WorkloadResult): string[] {
  const hasRatio = sides.length > 1;
  const head = ['', ...Object.values(headings), ...(hasRatio ? [`${sides[0]?.side}/this`] : [])];
  const rows = sides.map(({ side, call, figures, ratio }) => [
    `${side}\n${call}`,
    ...[...Object.values(figures), ...(hasRatio ? [ratio] : [])].map(formatSpread),
  ]);

  return [
    `${name}: ${description}`,
    formatTable(head, rows, (column) => column > 0),
    ...sides.flatMap(({ side, remarks }) => remarks.map((remark) => `${side}: ${remark}`)),
  ];
}

function formatGoals(workloads: readonly WorkloadResult[]): string[] {
  const rows = workloads.flatMap(({ name, headings, goals }) =>
    goals.map((goal) => {
      const { side, figure, over, plus, bound, value } = goal;

      return [
        name,
        `${headings[figure]}, ${side}${over ? ` over ${over.join(', ')}` : ''}${plus ? ` plus ${plus}` : ''}`,
        value ? formatFigure(value.median) : '',
        value ? formatRange(value) : '',
        'atLeast' in bound ? `at least ${bound.atLeast}` : `at most ${bound.atMost}`,
        verdictOn(goal),
      ];
    }),
  );
  const head = ['Workload', 'Figure', 'Median', 'Range', 'Bound', 'Verdict'];

  return rows.length === 0
    ? []
    : ['Goals', formatTable(head, rows, (column) => column === 2 || column === 3)];
}

function verdictOn({ isMet, isMetByRepeat, absent }: GoalResult): string {
  const without = absent.length === 0 ? '' : `, without ${absent.join(', ')}`;

  if (isMet === null) {
    return `not judged${without}`;
  }

  const held = `held in ${isMetByRepeat.filter(Boolean).length} of ${isMetByRepeat.length}`;

  return `${isMet ? 'met' : 'NOT MET'} (${held})${without}`;
}

function formatTable(head: string[], rows: string[][], isFigure: (column: number) => boolean): string {
  const colAligns = head.map((_, column) => (isFigure(column) ? 'right' : 'left'));
  const table = new Table({ head, colAligns, style: { head: [], border: [] } });

  table.push(...rows);

  return table.toString();
}

function formatSpread(spread: Spread | null): string {
  return spread === null ? '-' : `${formatFigure(spread.median)}\n${formatRange(spread)}`.trimEnd();
}

function formatRange({ min, max }: Spread): string {
  return min === max ? '' : `${formatFigure(min)}-${formatFigure(max)}`;
}
