// Compares some work with ten times as much of it.

import { SUBJECT } from '../system.js';
import {
  CUT_SHORT,
  type Goal,
  inTurn,
  type Outcome,
  type Repeat,
  scaled,
  type Workload,
} from '../workload.js';

export const GROWTH = 10;

const [SMALL, LARGE] = ['a million', 'ten million'];

/** Resident memory differs by about this much between two runs of the same work. */
const SAME_MEMORY = 1.1;

export const GROWTH_GOALS: readonly Goal<'seconds' | 'peakMegabytes'>[] = [
  { side: LARGE, figure: 'seconds', over: [SMALL], bound: { atMost: GROWTH } },
  { side: LARGE, figure: 'peakMegabytes', over: [SMALL], bound: { atMost: SAME_MEMORY } },
];

export interface Size {
  readonly count: number;
  readonly remarks: readonly string[];
}

/** A million items, or as many as the scale and the disk limit allow. */
export function millionOf(repeat: Repeat, diskBytesEach: number): Size {
  const wanted = scaled(repeat, 1e6);
  const count = Math.max(1, Math.min(wanted, Math.floor(repeat.settings.maxDiskBytes / diskBytesEach)));

  return { count, remarks: count < wanted ? [CUT_SHORT] : [] };
}

export function atTwoSizes<Figure extends string>(
  diskBytesEach: number,
  measure: (repeat: Repeat, side: string, size: Size) => Promise<Outcome<Figure>>,
): Workload<Figure>['measure'] {
  return async function* (repeat) {
    const { count, remarks } = millionOf(repeat, GROWTH * diskBytesEach);

    for (const side of repeat.systems.some(({ name }) => name === SUBJECT)
      ? inTurn(repeat, [SMALL, LARGE])
      : []) {
      yield await measure(repeat, side, { count: side === SMALL ? count : GROWTH * count, remarks });
    }
  };
}
