// What a leader makes of its followers over one term: which are down, which are behind, who should join or leave,
// and who should lead next.

import type { NodeId } from '../base/ids.js';
import { type Configuration, membersOf } from '../raft/configuration.js';
import type { Raft } from '../raft/raft.js';
import type { Entry } from '../storage/entry.js';
import { isAsWanted, nextStep } from './steering.js';
import { ticksIn } from './tuning.js';

const DOWN_AFTER_TICKS = ticksIn(2500);

/** Under load every follower trails a little. It is behind if it lacks what was committed this long ago. */
const LAG_TICKS = ticksIn(1000);

/** The preferred leader gets its place back when it has kept up for this long. */
const HAND_BACK_TICKS = ticksIn(5000);

/** Writes wait during a hand-over, so one that failed is not tried again at once. */
const HAND_OVER_PAUSE_TICKS = ticksIn(3000);

/** What a leader needs to know of the other nodes. */
export interface PeerView {
  reaches(node: NodeId): boolean;
  isLowOnDisk(node: NodeId): boolean;

  /** Whether this node is filling few enough new replicas to start on another. */
  hasRoomToFill(): boolean;
}

export class Leadership {
  readonly term: number;
  private ticks = 0;
  private preferredReadyTicks = 0;
  private handOverTick = -Infinity;
  private commitIndexAtLastTick = Infinity;

  /** The commit index at the last two multiples of `LAG_TICKS`. */
  private olderCommitIndex: number;
  private newerCommitIndex: number;

  constructor(
    private readonly raft: Raft<Entry>,
    private readonly nodes: PeerView,
  ) {
    this.term = raft.term;
    this.olderCommitIndex = raft.commitIndex;
    this.newerCommitIndex = raft.commitIndex;

    // The core takes every peer to be up until it is told otherwise, and some went before this term.
    for (const member of membersOf(raft.configuration).filter((node) => !nodes.reaches(node))) {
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

  /** Every member that is up holds the log up to here. */
  get heldByLive(): number {
    const { raft } = this;
    const live = membersOf(raft.configuration).filter((member) => !this.isDown(member));

    return Math.min(...live.map((member) => raft.follower(member)?.matchIndex ?? Infinity));
  }

  get downVoters(): NodeId[] {
    return this.raft.configuration.voters.filter((voter) => this.isDown(voter));
  }

  get behindMembers(): NodeId[] {
    return membersOf(this.raft.configuration).filter((member) => this.isBehind(member));
  }

  /** Whether a learner is being sent the log. */
  get isFilling(): boolean {
    return this.raft.configuration.learners.some((learner) => this.isFit(learner));
  }

  tick(wanted: Configuration): void {
    const { raft } = this;

    if (++this.ticks % LAG_TICKS === 0) {
      this.olderCommitIndex = this.newerCommitIndex;
      this.newerCommitIndex = raft.commitIndex;
    }

    if (isAsWanted(raft.configuration, wanted)) {
      this.handBackIfDue();
    } else {
      raft.wake();
      this.preferredReadyTicks = 0;
      this.steer(wanted);
    }

    this.commitIndexAtLastTick = raft.commitIndex;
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

  private handBackIfDue(): void {
    const [preferred] = this.raft.configuration.voters;
    const isReady = preferred !== undefined && preferred !== this.raft.leader && !this.isBehind(preferred);

    this.preferredReadyTicks = isReady ? this.preferredReadyTicks + 1 : 0;

    if (isReady) {
      this.raft.wake();
    }

    if (isReady && this.preferredReadyTicks === HAND_BACK_TICKS) {
      this.preferredReadyTicks = 0;
      this.raft.transferLeadership(preferred);
    }
  }

  /** The core refuses a step until the one before it is committed, and a later tick tries again. */
  private steer(wanted: Configuration): void {
    const { raft } = this;
    const step = nextStep(raft.configuration, wanted, {
      leader: raft.leader ?? 0,
      hasCaughtUp: (node) => this.hasCaughtUp(node),
      mayFill: (node) => this.isFit(node) && (this.isFilling || this.nodes.hasRoomToFill()),
    });

    if (step?.kind === 'hand-over' && this.ticks - this.handOverTick >= HAND_OVER_PAUSE_TICKS) {
      this.handOverTick = this.ticks;
      raft.transferLeadership(step.node);
    } else if (step !== undefined && step.kind !== 'hand-over') {
      raft.changeMembership(step, wanted.epoch);
    }
  }

  /** Under load no follower is ever quite level, so a tick behind will do. */
  private hasCaughtUp(node: NodeId): boolean {
    const matchIndex = this.raft.follower(node)?.matchIndex ?? 0;

    return node === this.raft.leader || (!this.isBehind(node) && matchIndex >= this.commitIndexAtLastTick);
  }

  private isFit(node: NodeId): boolean {
    return this.nodes.reaches(node) && !this.nodes.isLowOnDisk(node);
  }

  private isDown(node: NodeId): boolean {
    return !this.nodes.reaches(node) || (this.raft.follower(node)?.silentTicks ?? 0) >= DOWN_AFTER_TICKS;
  }

  private isBehind(node: NodeId): boolean {
    const follower = this.raft.follower(node);

    return (
      follower !== undefined &&
      (this.isDown(node) || follower.mode !== 'stream' || follower.matchIndex < this.olderCommitIndex)
    );
  }
}
