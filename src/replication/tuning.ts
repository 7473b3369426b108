// The timing and the windows of every group.

import { MIB } from '../base/units.js';
import type { Tuning } from '../raft/context.js';

/** A leader sends a heartbeat on each tick. */
export const TICK_MS = 100;

export const TUNING: Tuning = {
  electionTicks: 10,
  maxAppendBytes: MIB,
  windowBytes: 8 * MIB,
  windowAppends: 256,
  maxHeldBytes: 32 * MIB,
};

export function ticksIn(milliseconds: number): number {
  return milliseconds / TICK_MS;
}
