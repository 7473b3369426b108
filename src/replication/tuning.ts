// The timing and the windows of every group.

import { type GroupId, partitionOf, topicIdOf } from '../base/ids.js';
import { MIB } from '../base/units.js';
import type { Tuning } from '../raft/context.js';

/** A leader sends a heartbeat on each tick. */
export const TICK_MS = 100;

/**
 * A resting group gets a tick this often. It need not watch for a node that falls silent: the link to that node
 * closes, which wakes it. Retention may take two turns, to close a segment and to remove it, and is promised within 10 s.
 */
const RESTING_TICK_MS = 4000;

/** Resting groups take their turns in bunches this far apart, since each bunch wakes the peers and costs a frame. */
const BUNCH_MS = 1000;

export const TUNING: Tuning = {
  electionTicks: 10,
  restAfterTicks: ticksIn(2000),
  promptTicks: ticksIn(1500),
  maxAppendBytes: MIB,
  windowBytes: 8 * MIB,
  windowAppends: 256,
  maxHeldBytes: 32 * MIB,
};

export function ticksIn(milliseconds: number): number {
  return milliseconds / TICK_MS;
}

/**
 * Whether a resting group's turn came between two moments. Groups take turns to spread the work. They go by the
 * clock, since a busy node's ticks fall behind, and its followers would take it for gone.
 */
export function hasTurn(group: GroupId, fromMs: number, toMs: number): boolean {
  const phaseMs = (topicIdOf(group) + partitionOf(group)) * BUNCH_MS;

  return Math.floor((fromMs + phaseMs) / RESTING_TICK_MS) < Math.floor((toMs + phaseMs) / RESTING_TICK_MS);
}
