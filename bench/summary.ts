// Sums up a workload's repeats, and judges its goals. A ratio is only ever taken within one repeat.

import { present } from '../src/base/assert.js';
import type { Goal, Outcome, Repeat, Workload } from './workload.js';

type Repeats = Repeat['earlier'];

export interface Spread {
  readonly median: number;
  readonly min: number;
  readonly max: number;
}

interface SideResult {
  readonly side: string;
  readonly call: string;
  readonly figures: Readonly<Record<string, Spread | null>>;

  /** The first side's first figure over this side's. Null for the first side. */
  readonly ratio: Spread | null;
  readonly remarks: readonly string[];
}

export interface GoalResult extends Goal {
  /** The figure, or with `over`, the ratio. */
  readonly value: Spread | null;

  /** By the median. Null if the goal could not be judged. */
  readonly isMet: boolean | null;

  /** For each repeat in which it could be judged. */
  readonly isMetByRepeat: readonly boolean[];

  /** The sides that the goal names and that gave no figure. */
  readonly absent: readonly string[];
}

export interface WorkloadResult extends Pick<Workload, 'name' | 'description' | 'method' | 'headings'> {
  readonly sides: readonly SideResult[];
  readonly goals: readonly GoalResult[];
  readonly repeats: Repeats;
}

export function summarize(workload: Workload, repeats: Repeats): WorkloadResult {
  const { name, description, method, headings } = workload;
  const outcomes = repeats.flat();
  const names = [...new Set(outcomes.map(({ side }) => side))];
  const [firstSide = ''] = names;

  function summarizeSide(side: string): SideResult {
    const own = outcomes.filter((outcome) => outcome.side === side);
    const spreads = Object.keys(headings).map(
      (figure) => [figure, spreadOf(own.flatMap(({ figures }) => figures[figure] ?? []))] as const,
    );
    const ratios = repeats.flatMap((repeat) => ratiosIn(repeat, firstFigureOf(workload), firstSide, [side]));

    return {
      side,
      call: present(own[0], 'a side has an outcome').call,
      figures: Object.fromEntries(spreads),
      ratio: side === firstSide ? null : spreadOf(ratios),
      remarks: [...new Set(own.flatMap(({ remarks }) => remarks ?? []))],
    };
  }

  const goals = workload.goals.map((goal) => judge(goal, repeats));

  return { name, description, method, headings, sides: names.map(summarizeSide), goals, repeats };
}

export function firstFigureOf({ headings }: Pick<Workload, 'headings'>): string {
  return present(Object.keys(headings)[0], 'a workload has a figure');
}

function judge(goal: Goal, repeats: Repeats): GoalResult {
  const { side, figure, over, plus, bound } = goal;
  const hardest = 'atLeast' in bound ? Math.min : Math.max;
  const meets = (value: number): boolean =>
    'atLeast' in bound ? value >= bound.atLeast : value <= bound.atMost;
  const values = repeats.flatMap((repeat) => {
    const candidates = over ? ratiosIn(repeat, figure, side, over, plus) : figureIn(repeat, figure, side);

    return candidates.length === 0 ? [] : hardest(...candidates);
  });
  const value = spreadOf(values);

  return {
    ...goal,
    value,
    isMet: value && meets(value.median),
    isMetByRepeat: values.map(meets),
    absent: [side, ...(over ?? []), ...(plus ? [plus] : [])].filter(
      (name) => figureIn(repeats.flat(), figure, name).length === 0,
    ),
  };
}

/** Empty if the side is absent, or could not tell. */
function figureIn(outcomes: readonly Outcome[], figure: string, side: string): number[] {
  return outcomes.flatMap((outcome) => (outcome.side === side ? (outcome.figures[figure] ?? []) : []));
}

/** There is no ratio to a figure of 0, such as a CPU time that was too short to count. */
function ratiosIn(
  repeat: readonly Outcome[],
  figure: string,
  side: string,
  over: readonly string[],
  plus?: string,
): number[] {
  const [own = NaN] = figureIn(repeat, figure, side);
  const [added = NaN] = plus === undefined ? [0] : figureIn(repeat, figure, plus);

  return over
    .flatMap((other) => figureIn(repeat, figure, other))
    .map((theirs) => own / (theirs + added))
    .filter(Number.isFinite);
}

export function spreadOf(figures: readonly number[]): Spread | null {
  const sorted = figures.toSorted((left, right) => left - right);
  const below = sorted[Math.floor((sorted.length - 1) / 2)];
  const above = sorted[Math.floor(sorted.length / 2)];

  if (below === undefined || above === undefined) {
    return null;
  }

  return { median: (below + above) / 2, min: Math.min(...figures), max: Math.max(...figures) };
}
