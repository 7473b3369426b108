// What is known of the time, as bounds on its offset from this process's monotonic clock. An offset stays put while
// time passes, so readings from different moments can be compared.

export interface Bounds {
  readonly lowMs: number;
  readonly highMs: number;
}

export const UNBOUNDED: Bounds = { lowMs: -Infinity, highMs: Infinity };

export function widthOf({ lowMs, highMs }: Bounds): number {
  return highMs - lowMs;
}

export function clamp(offsetMs: number, { lowMs, highMs }: Bounds): number {
  return Math.min(Math.max(offsetMs, lowMs), highMs);
}

/** Moves the bounds no further than it takes to lie within the others. They never grow apart by this. */
export function confine({ lowMs, highMs }: Bounds, within: Bounds): Bounds {
  return { lowMs: clamp(lowMs, within), highMs: clamp(highMs, within) };
}

/**
 * The latest time that a majority of the clocks has reached, and the earliest that a majority has not passed. Any
 * majority has a clock that is right, so the true time lies between. Too few readings say nothing.
 */
export function boundsOfMajority(readings: readonly Bounds[], clockCount: number): Bounds {
  const last = Math.floor(clockCount / 2);

  return {
    lowMs: readings.map(({ lowMs }) => lowMs).sort((left, right) => right - left)[last] ?? -Infinity,
    highMs: readings.map(({ highMs }) => highMs).sort((left, right) => left - right)[last] ?? Infinity,
  };
}
