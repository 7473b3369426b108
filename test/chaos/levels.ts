// What one node holds as a long run goes on, and whether that levels off. Linux only, since it reads /proc.

import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { residentMegabytesOf } from '../../bench/resident-memory.js';
import { unlessGone } from './damage.js';

const SAMPLE_INTERVAL_MS = 5000;

/** A steady climb from nothing gives 1.5. */
const GROWTH_LIMIT = 1.15;

export interface Gauge {
  readonly name: string;

  /** False for what grows by design for longer than a run, which is only shown. */
  readonly mustLevel: boolean;
  read(): Promise<number>;
}

export interface Level {
  readonly gauge: Gauge;

  /** The highest reading in each third of the run. */
  readonly peaks: readonly number[];
}

export function processGauges(processId: number): Gauge[] {
  return [
    { name: 'memory, MB', mustLevel: true, read: async () => residentMegabytesOf(processId) },
    {
      name: 'open files',
      mustLevel: true,
      read: async () => (await readdir(`/proc/${processId}/fd`)).length,
    },
  ];
}

/** The size of the files whose path in the data directory is accepted. */
export async function kilobytesIn(dataDir: string, accepts: (path: string) => boolean): Promise<number> {
  const paths = (await readdir(dataDir, { recursive: true })).filter(accepts);
  const found = await Promise.all(paths.map((path) => unlessGone(stat(join(dataDir, path)))));

  return found.reduce((total, file) => total + (file?.isFile() ? file.size : 0), 0) / 1000;
}

export function peaksOf(readings: readonly number[]): number[] {
  const edge = (third: number): number => Math.round((readings.length * third) / 3);

  return [0, 1, 2].map((third) => Math.max(0, ...readings.slice(edge(third), edge(third + 1))));
}

/** The first third is for filling caches and reaching the retention time. */
export function stillClimbing(levels: readonly Level[]): string[] {
  return levels
    .filter(
      ({ gauge, peaks: [, middle, last] }) => gauge.mustLevel && !(last > 0 && last <= middle * GROWTH_LIMIT),
    )
    .map(
      ({ gauge, peaks }) =>
        `This does not level off: ${gauge.name} went ${peaks.map(Math.round).join(', ')}.`,
    );
}

export class Levels {
  private readonly readings: Map<Gauge, number[]>;
  private readonly timer = setInterval(() => this.sample(), SAMPLE_INTERVAL_MS);

  /** Begins to sample. */
  constructor(gauges: readonly Gauge[]) {
    this.readings = new Map(gauges.map((gauge) => [gauge, []]));
  }

  get levels(): Level[] {
    return [...this.readings].map(([gauge, readings]) => ({ gauge, peaks: peaksOf(readings) }));
  }

  stop(): void {
    clearInterval(this.timer);
  }

  /** A reading is skipped if a folder goes while it is being listed. */
  private sample(): void {
    for (const [gauge, readings] of this.readings) {
      void unlessGone(gauge.read().then((reading) => readings.push(reading)));
    }
  }
}
