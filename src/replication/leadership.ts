// What a leader makes of its followers over one term: which are down, which are behind, and who should lead next.

import type { NodeId } from '../base/ids.js';
import { membersOf } from '../raft/configuration.js';
import type { Raft } from '../raft/raft.js';
import type { Entry } from '../storage/entry.js';
import { ticksIn } from './tuning.js';

const DOWN_AFTER_TICKS = ticksIn(2500);

/** Under load every follower trails a little. It is behind if it lacks what was committed this long ago. */
const LAG_TICKS = ticksIn(1000);

/** The preferred leader gets its place back when it has kept up for this long. */
const HAND_BACK_TICKS = ticksIn(5000);

export class Leadership {
  readonly term: number;
  private ticks = 0;
  private preferredReadyTicks = 0;

  /** The commit index at the last two multiples of `LAG_TICKS`. */
  private olderCommitIndex: number;
  private newerCommitIndex: number;

  constructor(
    private readonly raft: Raft<Entry>,
    private readonly reaches: (node: NodeId) => boolean,
  ) {
    this.term = raft.term;
    this.olderCommitIndex = raft.commitIndex;
    this.newerCommitIndex = raft.commitIndex;

    // The core takes every peer to be up until it is told otherwise, and some went before this term.
    for (const member of membersOf(raft.configuration).filter((node) => !reaches(node))) {
      raft.peerDisconnected(member);
    }
  }

  /** Every voter holds the log up to here. */
  get heldByAll(): number {
    const { raft } = this;

    return Math.min(
      ...raft.configuration.voters.map((voter) => raft.follower(voter)?.matchIndex ?? raft.durableIndex),
    );
  }

  get downVoters(): NodeId[] {
    return this.raft.configuration.voters.filter((voter) => this.isDown(voter));
  }

  get behindMembers(): NodeId[] {
    return membersOf(this.raft.configuration).filter((member) => this.isBehind(member));
  }

  tick(): void {
    const [preferred] = this.raft.configuration.voters;
    const isReady = preferred !== undefined && preferred !== this.raft.leader && !this.isBehind(preferred);

    if (++this.ticks % LAG_TICKS === 0) {
      this.olderCommitIndex = this.newerCommitIndex;
      this.newerCommitIndex = this.raft.commitIndex;
    }

    this.preferredReadyTicks = isReady ? this.preferredReadyTicks + 1 : 0;

    if (isReady && this.preferredReadyTicks === HAND_BACK_TICKS) {
      this.preferredReadyTicks = 0;
      this.raft.transferLeadership(preferred);
    }
  }

  /** Starts a transfer to the best other voter. Returns false if none is up. */
  handOver(): boolean {
    const candidates = this.raft.configuration.voters.filter(
      (voter) => voter !== this.raft.leader && !this.isDown(voter),
    );
    const successor = candidates.find((voter) => !this.isBehind(voter)) ?? candidates[0];

    return (
      successor !== undefined &&
      (this.raft.transferLeadership(successor) || this.raft.refusal === 'transferring')
    );
  }

  private isDown(node: NodeId): boolean {
    return !this.reaches(node) || (this.raft.follower(node)?.silentTicks ?? 0) >= DOWN_AFTER_TICKS;
  }

  private isBehind(node: NodeId): boolean {
    const follower = this.raft.follower(node);

    return (
      follower !== undefined &&
      (this.isDown(node) || follower.mode !== 'stream' || follower.matchIndex < this.olderCommitIndex)
    );
  }
}
