// What the suite needs from a kind of work in order to repeat it, sum it up, and judge it.

import { SECOND_MS } from '../src/base/units.js';
import type { Sandbox } from './sandbox.js';
import { SUBJECT, type System } from './system.js';

export interface Settings {
  /** How long a measured load lasts. */
  readonly durationMs: number;
  readonly repeats: number;

  /** The most bytes of values that a run stores, over all replicas, give or take a send. */
  readonly maxDiskBytes: number;

  /** Where each run makes its own folder. */
  readonly dataFolder: string;

  /** Shrinks the sizes that a workload names, such as 1,000 partitions or 10 GB. Figures count only at 1. */
  readonly scale: number;
}

/** The least that gives figures which count. */
export const FULL_SETTINGS = { durationMs: 8 * SECOND_MS, repeats: 3, scale: 1 };

/** The length of a warm-up, as a share of the measured time. V8 takes seconds to compile what runs once a request. */
export const WARM_UP_SHARE = 1;

export const CUT_SHORT = 'The run was cut short by --max-disk.';

/** One of the things that a workload compares: a system, or Towpath in one of two settings. */
export interface Outcome<Figure extends string = string> {
  readonly side: string;

  /** The client's call, or whatever else tells a reader how the side did the work. */
  readonly call: string;

  /** The unit is in the name. Null where this machine cannot tell. */
  readonly figures: Readonly<Record<Figure, number | null>>;

  /** What a reader must know about this run, such as that the disk limit ended it early. */
  readonly remarks?: readonly string[];

  /** For the JSON report alone. */
  readonly details?: Readonly<Record<string, unknown>>;
}

/** A bound on a side's figure: on the figure itself, or with `over`, on its ratio to another's in the same repeat. */
export interface Goal<Figure extends string = string> {
  readonly side: string;
  readonly figure: Figure;

  /** Of several, the one that makes the goal hardest. */
  readonly over?: readonly string[];

  /** A side whose figure is added to that of `over`, before the ratio is taken. */
  readonly plus?: string;
  readonly bound: { readonly atLeast: number } | { readonly atMost: number };
}

export interface Repeat<Figure extends string = string> {
  /** Those that were chosen and are installed. */
  readonly systems: readonly System[];
  readonly settings: Settings;

  /** The outcomes of each repeat before this one, for keeping to what the first one chose. */
  readonly earlier: readonly (readonly Outcome<Figure>[])[];

  /**
   * Gives the work servers and a folder of its own, and ends it as stuck once it is far beyond `expectedMs`.
   * A failure names the side, if one is given.
   */
  inSandbox<T>(expectedMs: number, work: (sandbox: Sandbox) => Promise<T>, side?: string): Promise<T>;
}

export interface Workload<Figure extends string = string> {
  readonly name: string;
  readonly description: string;

  /** How the figures are taken, for the report's notes. Workloads may share sentences. */
  readonly method: readonly string[];

  /** A heading for each figure. The first figure is the one that is charted. */
  readonly headings: Readonly<Record<Figure, string>>;
  readonly goals: readonly Goal<Figure>[];

  /** Runs each side once, one after the other. Yields nothing if none of the systems can take part. */
  measure(repeat: Repeat<Figure>): AsyncIterable<Outcome<Figure>>;
}

/** The `measure` of a workload that Towpath alone can run, and whose sides share one sandbox. */
export function onSubject<Figure extends string>(
  expectedMs: (repeat: Repeat) => number,
  measure: (repeat: Repeat<Figure>, sandbox: Sandbox) => Promise<Outcome<Figure> | Outcome<Figure>[]>,
): Workload<Figure>['measure'] {
  return async function* (repeat) {
    if (repeat.systems.some(({ name }) => name === SUBJECT)) {
      yield* [await repeat.inSandbox(expectedMs(repeat), (sandbox) => measure(repeat, sandbox))].flat();
    }
  };
}

/** A whole number. */
export function scaled({ settings }: Repeat, size: number, least = 1): number {
  return Math.max(least, Math.round(size * settings.scale));
}

/** A figure of the first repeat, which the later ones keep to so that all measure one thing. */
export function firstChoice<Figure extends string>(
  { earlier }: Repeat<Figure>,
  side: string,
  figure: NoInfer<Figure>,
): number | undefined {
  return earlier[0]?.find((outcome) => outcome.side === side)?.figures[figure] ?? undefined;
}

/** Reversed in every other repeat, so that no side always goes first. */
export function inTurn<Side>({ earlier }: Repeat, sides: readonly Side[]): readonly Side[] {
  return earlier.length % 2 === 0 ? sides : sides.toReversed();
}
