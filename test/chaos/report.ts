// The report of a chaos run: what really happened in it, and whether it passed.

import type { Totals } from '../checker/check.js';
import type { Stall } from './faults.js';
import type { Level } from './levels.js';
import type { Tally } from './tally.js';

export interface Findings {
  readonly faults: Tally;
  readonly logMessages: Tally;
  readonly clientErrors: Tally;
  readonly groupEvents: Tally;
  readonly featureEvents: Tally;
  readonly pipelineErrors: Tally;
  readonly stalls: readonly Stall[];

  /** Empty unless the run is a soak. */
  readonly levels: readonly Level[];

  /** Absent if the run did not come as far as the checker. */
  readonly totals: Totals | undefined;
  readonly failures: readonly string[];
}

function stallLines(stalls: readonly Stall[]): string[] {
  return [...new Set(stalls.map(({ fault }) => fault))].toSorted().map((fault) => {
    const ofKind = stalls.filter((stall) => stall.fault === fault);
    const firstWriteMs = Math.max(...ofKind.map((stall) => stall.firstWriteMs));
    const newLeaderMs = Math.max(...ofKind.map((stall) => stall.newLeaderMs));

    return `${String(firstWriteMs).padStart(8)}  ms after a ${fault} leader, which was replaced within ${newLeaderMs} ms`;
  });
}

function levelLine({ gauge, peaks }: Level): string {
  return `${peaks.map((peak) => String(Math.round(peak)).padStart(8)).join('')}  ${gauge.name}`;
}

export function formatReport({
  faults,
  logMessages,
  clientErrors,
  groupEvents,
  featureEvents,
  pipelineErrors,
  stalls,
  levels,
  totals,
}: Findings): string {
  const sections = {
    Faults: faults.lines(),
    "In the nodes' logs": logMessages.lines(),
    'Errors that clients got': [...clientErrors.lines(), ...pipelineErrors.lines()],
    'In the consumer groups': groupEvents.lines(),
    'With compaction, transactions, idempotency keys and scheduled messages': featureEvents.lines(),
    'Longest write stall': stallLines(stalls),
    ...(levels.length > 0 && { "The spared node's peak in each third of the run": levels.map(levelLine) }),
    Checked: Object.entries(totals ?? {}).map(([name, count]) => `${String(count).padStart(8)}  ${name}`),
  };

  return Object.entries(sections)
    .map(([title, lines]) => `\n${title}\n${lines.length > 0 ? lines.join('\n') : '    none'}`)
    .join('\n');
}
