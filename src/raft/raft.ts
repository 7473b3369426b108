// One replica's Raft core. Messages, ticks and completions go in, and one value of effects comes out; it does no
// I/O and reads no clock. This file owns the changes of term and of role.

import { assert } from '../base/assert.js';
import type { NodeId } from '../base/ids.js';
import { compareEnds, type LogEnd } from '../base/log-end.js';
import type { Random } from '../env/random.js';
import { HardState } from './hard-state.js';
import { Candidate } from './candidate.js';
import type { Configuration, MembershipChange } from './configuration.js';
import { type Context, hasHungDisk, WAKE_AFTER_TICKS, type Tuning } from './context.js';
import { type Effects, type Load, noEffects, type Vote } from './effects.js';
import type { Entry, EntryKit, Snapshot } from './entry.js';
import { Follower } from './follower.js';
import { type ChangeRefusal, Leader, type ProposalRefusal } from './leader.js';
import { type DiskStatus, RaftLog, type StoredLog } from './log.js';
import type { FromLeader, Message, PreVoteRequest, VoteReply, VoteRequest } from './message.js';
import type { FollowerStatus } from './progress.js';

/** While the vote is being stored, messages wait. Past this many the oldest are dropped, as a network might. */
const MAX_WAITING_MESSAGES = 64;

/** A follower that knows of no leader. */
const LEADERLESS = { kind: 'leaderless' } as const;

type Role<E extends Entry> = typeof LEADERLESS | Follower<E> | Candidate<E> | Leader<E>;

export interface RaftOptions<E extends Entry> {
  readonly id: NodeId;
  readonly random: Pick<Random, 'below'>;
  readonly kit: EntryKit<E>;
  readonly tuning: Tuning;
  readonly vote: Vote;
  readonly log: StoredLog;
}

export class Raft<E extends Entry> {
  private readonly context: Context<E>;
  private readonly log: RaftLog<E>;
  private readonly hardState: HardState;
  private role: Role<E> = LEADERLESS;
  private effects = noEffects<E>();

  /** Ticks since a leader was heard, a vote was given or a campaign began. */
  private quietTicks = 0;
  private timeoutTicks = 0;

  constructor(private readonly options: RaftOptions<E>) {
    const { id, kit, tuning, vote } = options;

    this.log = new RaftLog(options.log, kit);
    this.hardState = new HardState(vote);
    this.context = {
      id,
      kit,
      tuning,
      log: this.log,
      hardState: this.hardState,
      send: (to, message) => this.effects.messages.push({ to, message }),
      load: (load) => this.effects.loads.push(load),
      confirmRead: (read) => this.effects.reads.push(read),
    };

    this.restartTimer();

    // Entries are written while their term is being stored, so a crash can leave the log ahead of the vote.
    if (this.log.lastTerm > vote.term) {
      this.hardState.setVote(this.log.lastTerm, undefined);
    }
  }

  get term(): number {
    return this.hardState.term;
  }

  /** `incomplete` is a suspect that knows that it lacks entries which it once held. */
  get standing(): 'sound' | 'suspect' | 'incomplete' {
    if (!this.hardState.isSuspect) {
      return 'sound';
    }

    return this.hardState.mayVoteFor(this.log) ? 'suspect' : 'incomplete';
  }

  get roleName(): Role<E>['kind'] {
    return this.role.kind;
  }

  get leader(): NodeId | undefined {
    if (this.role.kind === 'leader') {
      return this.context.id;
    }

    return this.role.kind === 'follower' ? this.role.leader : undefined;
  }

  get lastIndex(): number {
    return this.log.lastIndex;
  }

  get lastTerm(): number {
    return this.log.lastTerm;
  }

  get commitIndex(): number {
    return this.log.commitIndex;
  }

  get durableIndex(): number {
    return this.log.durableIndex;
  }

  /** The weight of the entries that are kept in memory until they are committed and written. */
  get heldBytes(): number {
    return this.log.heldBytes;
  }

  get configuration(): Configuration {
    return this.log.configuration;
  }

  /** Where the latest configuration stands in the log. */
  get configurationEntry(): LogEnd & { readonly isCommitted: boolean } {
    return { ...this.log.configurationEnd, isCommitted: this.log.configurationIsCommitted };
  }

  /** On a leader, the index of its term's first entry. The leader must decide nothing until that is applied. */
  get termStartIndex(): number | undefined {
    return this.asLeader?.termStartIndex;
  }

  /** Why a proposal would be refused just now. */
  get refusal(): ProposalRefusal | 'not-leader' | undefined {
    return this.asLeader ? this.asLeader.refusal : 'not-leader';
  }

  /**
   * While a replica rests its host may tick seldom, if every replica's host does so at the same pace. Safety
   * owes nothing to time, so a wake-up that is missed only makes an election late, by `WAKE_AFTER_TICKS` slow ticks.
   */
  get isResting(): boolean {
    const { role } = this;

    if (role.kind === 'follower') {
      return role.leaderRests && this.quietTicks < WAKE_AFTER_TICKS;
    }

    return role.kind === 'leader' && role.isResting;
  }

  termAt(index: number): number | undefined {
    return this.log.termAt(index);
  }

  follower(peer: NodeId): FollowerStatus | undefined {
    return this.asLeader?.followers.get(peer);
  }

  tick(disk: DiskStatus = 'usual'): void {
    const { role } = this;

    this.log.tick(disk);

    if (role.kind === 'leader') {
      role.tick();
      this.stepDownIfNeeded();
    } else if (++this.quietTicks >= this.timeoutTicks) {
      this.campaign();
    } else if (role instanceof Candidate && this.hardState.isStored) {
      role.tick();
    }
  }

  /** Keeps a leader from resting, for a host that has work to do on its ticks. */
  wake(): void {
    this.asLeader?.wake();
  }

  /** Starts a pre-vote now, without waiting for the timeout. It cannot depose a healthy leader. */
  campaign(): void {
    if (this.role.kind === 'leader') {
      return;
    }

    this.restartTimer();
    this.role = LEADERLESS;

    if (this.mayCampaign()) {
      const candidate = new Candidate(this.context, this.term, 'pre-candidate');

      this.role = candidate;
      candidate.ask();
      this.countVote(candidate, this.context.id, this.hardState.isSuspect);
    }
  }

  receive(from: NodeId, message: Message<E>): void {
    if (message.term < this.term) {
      this.answerStale(from, message);

      return;
    }

    if (message.term > this.term && message.type !== 'pre-vote') {
      this.hardState.setVote(message.term, undefined);
      this.role = LEADERLESS;
    }

    switch (message.type) {
      case 'pre-vote':
        this.answerPreVote(from, message);
        break;
      case 'vote':
        this.answerVote(from, message);
        break;
      case 'pre-vote-reply':
      case 'vote-reply':
        this.receiveVoteReply(from, message);
        break;
      case 'accepted':
      case 'rejected':
      case 'heartbeat-reply':
      case 'read':
        this.asLeader?.receive(from, message);
        break;
      case 'stale-term':
        break;
      default:
        this.receiveFromLeader(from, message);
    }
  }

  /** The entry must have the next index and the current term. */
  propose(entry: E): ProposalRefusal | 'not-leader' | undefined {
    return this.asLeader ? this.asLeader.propose(entry) : 'not-leader';
  }

  changeMembership(change: MembershipChange, epoch = 0): ChangeRefusal | 'not-leader' | undefined {
    return this.asLeader ? this.asLeader.changeMembership(change, epoch) : 'not-leader';
  }

  /** Returns whether a transfer began. */
  transferLeadership(target: NodeId): boolean {
    return this.asLeader?.transferTo(target) ?? false;
  }

  /** Asks for a read index. The request may be lost, so the host repeats it until it is confirmed. */
  requestRead(id: number): void {
    if (this.role.kind === 'leader') {
      this.role.requestRead(this.context.id, id);
    } else if (this.role.kind === 'follower') {
      this.context.send(this.role.leader, { type: 'read', term: this.term, id });
    }
  }

  /** Messages die with their connection, and so does all that was learnt over it. */
  peerDisconnected(peer: NodeId): void {
    this.effects.messages = this.effects.messages.filter(({ to }) => to !== peer);

    if (this.role.kind === 'leader') {
      this.role.disconnected(peer);
      this.stepDownIfNeeded();
    } else if (this.leader === peer) {
      this.campaign();
    }
  }

  /** `vote` must be the very object that the effects held. */
  voteStored(vote: Vote): void {
    if (this.hardState.noteStored(vote) && this.role.kind === 'candidate') {
      this.countVote(this.role, this.context.id, this.hardState.isSuspect);
    }
  }

  /** For a replica that lost its vote: takes the highest term that any peer knows, and treats its vote as spent. */
  restoreTerm(term: number, floor?: LogEnd): void {
    this.hardState.setVote(Math.max(term, this.term), this.context.id);
    this.hardState.suspect(floor);
  }

  /**
   * An operator gives up what the group lost. From now on this replica backs only a log with an entry of this term,
   * which `force` gives to one. Returns false if the term is not new here.
   */
  fence(term: number): boolean {
    if (term <= this.term) {
      return false;
    }

    this.hardState.fence(term, this.context.id);
    this.role = LEADERLESS;

    return true;
  }

  /** Once every replica is fenced in this term, the group goes on from this one's log, with these members. */
  force(term: number, configuration: Configuration): boolean {
    const { log } = this;

    if (term !== this.term || term <= log.lastTerm) {
      return false;
    }

    log.append(this.context.kit.configurationEntry(log.lastIndex + 1, term, configuration));
    this.campaign();

    return true;
  }

  /** Notes that the write with this id, and all before it, are complete. */
  written(writeId: number): void {
    this.log.written(writeId);
    this.asLeader?.advanceCommit();
  }

  /** `load` must be the very object that the effects held. No entries means that they have been compacted since. */
  entriesLoaded(load: Load, entries: readonly E[]): void {
    this.asLeader?.followers.get(load.peer)?.entriesLoaded(load, entries);
  }

  /** `load` must be the very object that the effects held. The snapshot is the state at the start of the log. */
  snapshotLoaded(load: Load, snapshot: Snapshot): void {
    this.asLeader?.followers.get(load.peer)?.snapshotLoaded(load, snapshot);
  }

  /** The host is about to drop the entries up to and including this one. */
  compactTo(index: number): void {
    this.log.compactTo(index);
  }

  takeEffects(): Effects<E> {
    assert(this.log.lastTerm <= this.term, "no entry is of a later term than its replica's");

    if (this.role.kind === 'leader' || this.role.kind === 'follower') {
      this.role.flush();
    }

    // After the flush, so that a leader which removed itself has announced that commit.
    if (!this.log.configuration.voters.includes(this.context.id)) {
      this.stepDownIfNeeded();
    }

    const { effects } = this;

    this.effects = noEffects();
    effects.vote = this.hardState.takeChange();
    effects.write = this.log.takeWrite();

    // Nothing may be said in a term, or about a vote, that a crash could make this replica forget.
    if (!this.hardState.isStored) {
      this.effects.messages = effects.messages.slice(-MAX_WAITING_MESSAGES);
      effects.messages = [];
    }

    return effects;
  }

  private get asLeader(): Leader<E> | undefined {
    return this.role.kind === 'leader' ? this.role : undefined;
  }

  private mayCampaign(): boolean {
    const { id, log } = this.context;

    // A voter whose removal is not yet committed may hold the only log that can win.
    const isVoter = log.configuration.voters.includes(id) || log.outgoingConfiguration.voters.includes(id);

    return isVoter && this.hardState.mayVoteFor(log) && !hasHungDisk(this.context);
  }

  private mayVoteFor(candidate: LogEnd): boolean {
    return compareEnds(candidate, this.log) >= 0 && this.hardState.mayVoteFor(candidate);
  }

  private standForElection(): void {
    const candidate = new Candidate(this.context, this.term + 1, 'candidate');

    this.hardState.setVote(this.term + 1, this.context.id);
    this.restartTimer();
    this.role = candidate;
    candidate.ask();
  }

  private receiveVoteReply(from: NodeId, { type, granted, isSuspect }: VoteReply): void {
    const { role } = this;

    if (granted && role instanceof Candidate && (role.kind === 'candidate') === (type === 'vote-reply')) {
      this.countVote(role, from, isSuspect);
    }
  }

  private countVote(candidate: Candidate<E>, voter: NodeId, isSuspect: boolean): void {
    candidate.grant(voter, isSuspect);

    if (candidate.hasWon && candidate.kind === 'pre-candidate') {
      this.standForElection();
    } else if (candidate.hasWon) {
      this.hardState.clearSuspect();
      this.role = new Leader(this.context, this.term);
    }
  }

  private answerPreVote(from: NodeId, request: PreVoteRequest): void {
    const { role } = this;
    const hearsLeader =
      role.kind === 'leader' ||
      (role.kind === 'follower' && this.quietTicks < this.context.tuning.electionTicks);
    const outranks = role instanceof Candidate && role.outranks(from, request);
    const granted = !hearsLeader && !outranks && this.mayVoteFor(request);

    // A leader that is asked stops resting, since the pre-candidate has missed its heartbeats.
    this.wake();

    if (role.kind === 'follower' && role.leader === from) {
      role.leaderRests = false;
    } else if (granted && role.kind === 'pre-candidate') {
      this.role = LEADERLESS;
    }

    this.context.send(from, {
      type: 'pre-vote-reply',
      term: request.term,
      granted,
      isSuspect: this.hardState.isSuspect,
    });
  }

  /** A replica votes even if it does not know itself as a voter, because it may not have heard of its promotion. */
  private answerVote(from: NodeId, request: VoteRequest): void {
    const { votedFor } = this.hardState;
    const isFree = votedFor === undefined && this.leader === undefined;
    const granted = (isFree || votedFor === from) && this.mayVoteFor(request);

    if (granted && isFree) {
      this.hardState.setVote(this.term, from);
      this.restartTimer();
      this.role = LEADERLESS;
    }

    this.context.send(from, {
      type: 'vote-reply',
      term: this.term,
      granted,
      isSuspect: this.hardState.isSuspect,
    });
  }

  private receiveFromLeader(from: NodeId, message: FromLeader<E>): void {
    assert(this.leader === undefined || this.leader === from, 'a term has one leader');

    if (this.role.kind !== 'follower') {
      this.role = new Follower(this.context, this.term, from);
      this.restartTimer();
    }

    this.quietTicks = 0;

    if (message.type !== 'take-over') {
      this.role.receive(message);
    } else if (this.mayCampaign()) {
      this.standForElection();
    }
  }

  private answerStale(from: NodeId, { type }: Message<E>): void {
    if (
      type === 'pre-vote' ||
      type === 'vote' ||
      type === 'append' ||
      type === 'snapshot' ||
      type === 'heartbeat'
    ) {
      this.context.send(from, { type: 'stale-term', term: this.term });
    }
  }

  private stepDownIfNeeded(): void {
    if (this.asLeader?.mustStepDown) {
      this.role = LEADERLESS;
      this.restartTimer();
    }
  }

  private restartTimer(): void {
    const { electionTicks } = this.context.tuning;

    this.quietTicks = 0;
    this.timeoutTicks = electionTicks + this.options.random.below(electionTicks);
  }
}
