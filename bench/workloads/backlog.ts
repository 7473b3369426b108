// What the workloads share that fill a log first, and then time how fast it is drained.

import { SECOND_MS } from '../../src/base/units.js';
import { type Load, runLoad, type Target } from '../../src/cli/bench/load.js';
import type { RecordSource } from '../../src/cli/bench/records.js';
import { CUT_SHORT, inTurn, type Outcome, type Repeat } from '../workload.js';

/** The first round is cold, and alone would set too few records for the measured time. */
const WARM_UP_ROUNDS = 2;

/** A run fills, warms up, and measures both sides. */
const DURATIONS_IN_A_RUN = 5;

export const DRAIN_HEADINGS = {
  recordsPerSecond: 'Records/s',
  cpuSecondsPerMillion: 'CPU s/million',
  records: 'Records',
  seconds: 'Seconds',
};

export type DrainFigure = keyof typeof DRAIN_HEADINGS;
export type Drained = Outcome<DrainFigure>;

export function expectedDrainMs({ settings }: Repeat): number {
  return DURATIONS_IN_A_RUN * settings.durationMs;
}

export function drainFigures(
  records: number,
  elapsedMs: number,
  cpuSecondsPerMillion: number | null,
): Drained['figures'] {
  const seconds = elapsedMs / SECOND_MS;

  return { recordsPerSecond: records / seconds, cpuSecondsPerMillion, records, seconds };
}

/** Writes until the source has made that many records, give or take a send, or the load's time is up. */
export async function fillTo(
  records: number,
  target: Pick<Target, 'send'>,
  source: RecordSource,
  load: Pick<Load, 'recordsPerSend' | 'window'> & Partial<Load>,
  signal: AbortSignal,
): Promise<void> {
  const maxBytes = (records - source.count) * source.recordBytes;

  if (maxBytes > 0) {
    await runLoad(target, source, { durationMs: Infinity, ...load, maxBytes }, signal);
  }
}

interface Backlog {
  /** What the disk limit leaves room for. */
  readonly maxRecords: number;

  /** What an earlier repeat chose. Default: as many as the faster side takes in the measured time. */
  readonly records: number | undefined;
  readonly fill: (records: number) => Promise<void>;

  /** Each side's way to take all of it. */
  readonly drains: readonly (() => Promise<Drained>)[];
}

/** Warms up on what the backlog holds already, fills it, and has each side drain it. */
export async function drainInTurn(
  { maxRecords, records, fill, drains }: Backlog,
  repeat: Repeat,
): Promise<Drained[]> {
  const turns = inTurn(repeat, drains);
  const outcomes = [];
  let fastest = 0;

  for (let round = 0; round < WARM_UP_ROUNDS; round += 1) {
    for (const drain of turns) {
      fastest = Math.max(fastest, (await drain()).figures.recordsPerSecond ?? 0);
    }
  }

  const wanted = records ?? (fastest * repeat.settings.durationMs) / SECOND_MS;

  await fill(Math.min(wanted, maxRecords));

  for (const drain of turns) {
    outcomes.push({ ...(await drain()), remarks: wanted > maxRecords ? [CUT_SHORT] : [] });
  }

  return outcomes;
}
