// The figures behind the charts: what one node saw of one subject in a stretch of time, and how such stretches are
// cut into the even steps of a chart.

import { create } from '@bufbuild/protobuf';
import { type Figures, FiguresSchema } from '../../gen/towpath/internal/v1/history_pb.js';
import { COUNTED } from './meters.js';

const SUMMED = [...COUNTED, 'lagArea'] as const;

/** The whole node, a topic or a subscription. Ids are never reused. */
export type Subject = 'node' | `topic-${number}` | `subscription-${number}`;

export interface Steps {
  readonly startTimeMs: number;
  readonly stepMs: number;
  readonly stepCount: number;
}

/** Any call may fail. */
export interface FigureStore {
  /** Also removes what is older than it need keep. */
  append(figures: ReadonlyMap<Subject, Figures>, wallMs: number): Promise<void>;

  /** At least those that end after the first time and by the second. */
  find(subject: Subject, fromTimeMs: number, toTimeMs: number): AsyncIterable<Figures>;
}

export function noFigures(): Figures {
  return create(FiguresSchema);
}

export function isBlank(figures: Figures): boolean {
  return SUMMED.every((name) => figures[name] === 0);
}

export function addFigures(sum: Figures, part: Figures, share = 1): void {
  SUMMED.forEach((name) => (sum[name] += part[name] * share));
  sum.lagMs = Math.max(sum.lagMs, part.lagMs);
}

/** Shares a stretch out among the steps that it overlaps. */
export function spread(sums: readonly Figures[], { startTimeMs, stepMs }: Steps, figures: Figures): void {
  const from = (Number(figures.startTimeMs) - startTimeMs) / stepMs;
  const to = (Number(figures.endTimeMs) - startTimeMs) / stepMs;

  for (let step = Math.max(Math.floor(from), 0); step < Math.min(to, sums.length); step += 1) {
    addFigures(sums[step] as Figures, figures, (Math.min(to, step + 1) - Math.max(from, step)) / (to - from));
  }
}
