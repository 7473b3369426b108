// The time that a leader gives its next records.

import { FeatureLevel } from '../base/feature-level.js';
import { SECOND_MS } from '../base/units.js';

/** Time catches up with an earlier record that is ahead by less. One that is further ahead was stamped wrongly. */
const LONGEST_WAIT_MS = 5 * SECOND_MS;

/** It goes back only to recover from a wrong clock. A replica below feature level 2 would stop at that. */
export function nextAppendTimeMs(lastAppendTimeMs: number, nowMs: number, featureLevel: number): number {
  const recovers = lastAppendTimeMs - nowMs > LONGEST_WAIT_MS && featureLevel >= FeatureLevel.two;

  return Math.max(nowMs, recovers ? 0 : lastAppendTimeMs, 1);
}
