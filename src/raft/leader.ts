// The leader's role: proposals, commits, reads, membership changes and handing over.

import { assert } from '../base/assert.js';
import type { NodeId } from '../base/ids.js';
import { Queue } from '../base/queue.js';
import {
  applyChange,
  isMajority,
  type MembershipChange,
  membersOf,
  reachedByMajority,
} from './configuration.js';
import { type Context, hasHungDisk } from './context.js';
import type { Entry } from './entry.js';
import type { ToLeader } from './message.js';
import { Progress } from './progress.js';

/** Why a leader takes no proposal just now. */
export type ProposalRefusal = 'transferring' | 'log-full';

export type ChangeRefusal = ProposalRefusal | 'change-pending' | 'not-applicable';

export class Leader<E extends Entry> {
  readonly kind = 'leader';
  readonly followers = new Map<NodeId, Progress<E>>();

  /** The term's first entry. Until it commits, the leader does not know how much of its log is committed. */
  readonly termStartIndex: number;

  private round = 0;

  /** Ticks for which there has been nothing to do but heartbeats, and writes that ended promptly. */
  private calmTicks = 0;

  /** Ticks since the last moment at which there was nothing to do. */
  private busyTicks = 0;

  /** What the last tick's heartbeats said. Followers that have not been told of a rest would take it for silence. */
  private hasAnnouncedRest = false;

  /** Reads that wait for a majority to answer their round, oldest first. Stepping down bounds their age. */
  private readonly reads = new Queue<{ from: NodeId; id: number; round: number }>();
  private transfer: { target: NodeId; ticksLeft: number; asked: boolean } | undefined;

  constructor(
    private readonly context: Context<E>,
    private readonly term: number,
  ) {
    const { id, hardState, log } = context;

    assert(hardState.term === term && hardState.votedFor === id, 'a leader has voted for itself in its term');
    assert(log.lastTerm < term, "a term's first entry is its leader's");

    this.trackMembers();
    this.termStartIndex = log.lastIndex + 1;
    log.append(context.kit.termStart(this.termStartIndex, term));
  }

  /** A leader steps down when it cannot hear a majority, its disk hangs, or its own removal has been committed. */
  get mustStepDown(): boolean {
    const { id, log, tuning } = this.context;
    const isHeard = (voter: NodeId): boolean =>
      voter === id || (this.followers.get(voter)?.silentTicks ?? Infinity) < 2 * tuning.electionTicks;

    return (
      !isMajority(log.configuration, isHeard) ||
      hasHungDisk(this.context) ||
      (!log.configuration.voters.includes(id) && log.configurationIsCommitted)
    );
  }

  get refusal(): ProposalRefusal | undefined {
    if (this.transfer !== undefined) {
      return 'transferring';
    }

    return this.context.log.heldBytes >= this.context.tuning.maxHeldBytes ? 'log-full' : undefined;
  }

  get isResting(): boolean {
    return this.followersRest && this.isIdle;
  }

  wake(): void {
    this.calmTicks = 0;
  }

  tick(): void {
    // To followers that rest, an append that is under way shows that the leader lives, and its reply may take its time.
    const asks = !this.followersRest || this.isIdle;

    if (asks) {
      this.followers.forEach((follower) => follower.tick());
    }

    this.busyTicks = this.isIdle ? 0 : this.busyTicks + 1;
    this.calmTicks = this.busyTicks > this.context.tuning.promptTicks ? 0 : this.calmTicks + 1;

    if (asks || !this.isCalm) {
      this.hasAnnouncedRest = this.isCalm;
      this.followers.forEach((follower) => follower.sendHeartbeat(this.round, this.isCalm));
    }

    if (this.transfer !== undefined && --this.transfer.ticksLeft === 0) {
      this.transfer = undefined;
    }
  }

  receive(from: NodeId, message: ToLeader): void {
    const follower = this.followers.get(from);

    if (follower === undefined) {
      return;
    }

    follower.silentTicks = 0;

    if (message.type === 'accepted') {
      this.noteWrite();
    } else if (message.type !== 'heartbeat-reply') {
      this.wake();
    }

    switch (message.type) {
      case 'accepted':
        follower.accepted(message.index);
        this.advanceCommit();
        break;
      case 'rejected':
        follower.rejected(message);
        break;
      case 'heartbeat-reply':
        follower.heartbeatAnswered(message);
        break;
      case 'read':
        this.requestRead(from, message.id);
        break;
    }
  }

  propose(entry: E): ProposalRefusal | undefined {
    assert(entry.term === this.term, "a proposal is of the leader's term");
    assert(this.context.kit.configurationOf(entry) === undefined, 'a proposal is no membership change');

    const { refusal } = this;

    if (refusal === undefined) {
      this.context.log.append(entry);
      this.noteWrite();
    }

    return refusal;
  }

  changeMembership(change: MembershipChange, epoch: number): ChangeRefusal | undefined {
    const { log, kit } = this.context;
    const members = applyChange(log.configuration, change);

    if (this.refusal !== undefined) {
      return this.refusal;
    }

    // An earlier leader's change may still be in some logs. A commit in this term rules that out.
    if (!log.configurationIsCommitted || log.commitIndex < this.termStartIndex) {
      return 'change-pending';
    }

    if (members === undefined) {
      return 'not-applicable';
    }

    assert(members.voters.length > 0, 'a group always has a voter');
    log.append(kit.configurationEntry(log.lastIndex + 1, this.term, { ...members, epoch }));
    this.trackMembers();

    return undefined;
  }

  /** Returns false if the target is no other voter, or a transfer is under way. */
  transferTo(target: NodeId): boolean {
    const { log, tuning } = this.context;

    if (
      this.transfer !== undefined ||
      !this.followers.has(target) ||
      !log.configuration.voters.includes(target)
    ) {
      return false;
    }

    this.transfer = { target, ticksLeft: tuning.electionTicks, asked: false };

    return true;
  }

  requestRead(from: NodeId, id: number): void {
    this.reads.push({ from, id, round: this.round + 1 });
    this.wake();
  }

  disconnected(peer: NodeId): void {
    if (this.followers.has(peer)) {
      this.followers.get(peer)?.disconnected();
      this.wake();
    }

    // A reply goes only on its request's connection, and a restarted peer numbers its reads afresh.
    for (const read of this.reads.drain()) {
      if (read.from !== peer) {
        this.reads.push(read);
      }
    }

    if (this.transfer?.target === peer) {
      this.transfer = undefined;
    }
  }

  advanceCommit(): void {
    const { id, log } = this.context;
    const index = reachedByMajority(log.configuration, (voter) =>
      voter === id ? log.durableIndex : (this.followers.get(voter)?.matchIndex ?? 0),
    );

    // An entry of an earlier term may yet be replaced, however many hold it: figure 8 of the Raft paper.
    if (index >= this.termStartIndex) {
      log.commitTo(index);
    }
  }

  /** Sends what has gathered since the last call, so that messages grow with the load. */
  flush(): void {
    const startsRound = (this.reads.last?.round ?? 0) > this.round;

    if (startsRound) {
      this.round += 1;
    }

    for (const follower of this.followers.values()) {
      follower.flush();

      if (startsRound) {
        follower.sendHeartbeat(this.round, false);
      }
    }

    this.releaseReads();
    this.completeTransfer();

    if (this.busyTicks > 0 && this.isIdle) {
      this.busyTicks = 0;
    }
  }

  private get isCalm(): boolean {
    return this.calmTicks >= this.context.tuning.restAfterTicks;
  }

  private get followersRest(): boolean {
    return this.isCalm && this.hasAnnouncedRest;
  }

  private noteWrite(): void {
    if (this.context.tuning.promptTicks === 0) {
      this.wake();
    }
  }

  private get isIdle(): boolean {
    const { lastIndex, commitIndex, durableIndex, stalledTicks } = this.context.log;

    for (const follower of this.followers.values()) {
      if (!follower.isCaughtUp) {
        return false;
      }
    }

    const isSettled = Math.min(commitIndex, durableIndex) === lastIndex && stalledTicks === 0;

    return isSettled && this.reads.length === 0 && this.transfer === undefined;
  }

  private releaseReads(): void {
    const { id: self, log } = this.context;

    if (this.reads.length === 0 || log.commitIndex < this.termStartIndex) {
      return;
    }

    const confirmedRound = reachedByMajority(log.configuration, (voter) =>
      voter === self ? this.round : (this.followers.get(voter)?.answeredRound ?? 0),
    );

    for (const { from, id } of this.reads.shiftWhile((read) => read.round <= confirmedRound)) {
      if (from === self) {
        this.context.confirmRead({ id, index: log.commitIndex });
      } else {
        this.context.send(from, { type: 'read-reply', term: this.term, id, index: log.commitIndex });
      }
    }
  }

  /** A transfer waits for the commit too, so that the writes in flight are answered by this leader and not retried. */
  private completeTransfer(): void {
    const { transfer } = this;
    const { lastIndex, commitIndex } = this.context.log;

    if (transfer === undefined || transfer.asked || commitIndex < lastIndex) {
      return;
    }

    if (this.followers.get(transfer.target)?.matchIndex === lastIndex) {
      transfer.asked = true;
      this.context.send(transfer.target, { type: 'take-over', term: this.term });
    }
  }

  private trackMembers(): void {
    const peers = membersOf(this.context.log.configuration).filter((member) => member !== this.context.id);

    for (const peer of this.followers.keys()) {
      if (!peers.includes(peer)) {
        this.followers.delete(peer);
      }
    }

    for (const peer of peers) {
      if (!this.followers.has(peer)) {
        this.followers.set(peer, new Progress(this.context, this.term, peer));
      }
    }
  }
}
