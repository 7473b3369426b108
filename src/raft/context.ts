// What a role needs of the core that it runs in.

import type { NodeId } from '../base/ids.js';
import type { HardState } from './hard-state.js';
import type { ConfirmedRead, Load } from './effects.js';
import type { Entry, EntryKit } from './entry.js';
import type { RaftLog } from './log.js';
import type { Message } from './message.js';

export interface Tuning {
  /** A silent leader is replaced after a random time from this many ticks to twice as many. */
  readonly electionTicks: number;

  /** A group rests once nothing but heartbeats has passed for this long. See `Raft.isResting`. */
  readonly restAfterTicks: number;

  /**
   * A write that ends within this many ticks does not end a rest, or a node with many partitions would spend most of its
   * time on heartbeats. With 0, every write does.
   */
  readonly promptTicks: number;

  /** One append holds about this much, and always at least one entry. */
  readonly maxAppendBytes: number;

  /** A follower is paused while this much, or this many appends, are unacknowledged. */
  readonly windowBytes: number;
  readonly windowAppends: number;

  /** Proposals are refused while this much is uncommitted or unwritten. */
  readonly maxHeldBytes: number;
}

/** A resting replica wakes when it has heard nothing for this many of its ticks. A single silent tick may be chance. */
export const WAKE_AFTER_TICKS = 3;

export interface Context<E extends Entry> {
  readonly id: NodeId;
  readonly log: RaftLog<E>;
  readonly hardState: HardState;
  readonly kit: EntryKit<E>;
  readonly tuning: Tuning;
  send(to: NodeId, message: Message<E>): void;
  load(load: Load): void;
  confirmRead(read: ConfirmedRead): void;
}

/** A replica whose disk hangs can answer no write, so it should not lead. */
export function hasHungDisk<E extends Entry>({ log, tuning }: Context<E>): boolean {
  return log.stalledTicks >= 3 * tuning.electionTicks;
}
