// What the members of a group say to each other. Every message carries its sender's term, except that a
// pre-vote's reply repeats the request's. Any message may be lost, repeated or overtaken.

import type { Entry, Snapshot } from './entry.js';

/** Would you vote for me in the term after this one? Changes nothing that is stored. */
export interface PreVoteRequest {
  readonly type: 'pre-vote';
  readonly term: number;
  readonly lastIndex: number;
  readonly lastTerm: number;
}

export interface VoteRequest {
  readonly type: 'vote';
  readonly term: number;
  readonly lastIndex: number;
  readonly lastTerm: number;
}

export interface VoteReply {
  readonly type: 'pre-vote-reply' | 'vote-reply';
  readonly term: number;
  readonly granted: boolean;

  /** The voter may have lost entries, so its vote counts only if all agree. */
  readonly isSuspect: boolean;
}

/** An append with no entries only asks whether the logs match at `previousIndex`. */
export interface Append<E extends Entry> {
  readonly type: 'append';
  readonly term: number;
  readonly previousIndex: number;
  readonly previousTerm: number;
  readonly commitIndex: number;

  /** The leader's last index. A suspect that matches it holds again all that it could have acknowledged. */
  readonly lastIndex: number;
  readonly entries: readonly E[];
}

export interface InstallSnapshot {
  readonly type: 'snapshot';
  readonly term: number;
  readonly snapshot: Snapshot;
}

/** The follower's log matches the leader's up to `index`, and is on its disk that far. */
export interface Accepted {
  readonly type: 'accepted';
  readonly term: number;
  readonly index: number;
}

/** The logs differ at `previousIndex`. The hint is the last entry at which they could still match. */
export interface Rejected {
  readonly type: 'rejected';
  readonly term: number;
  readonly previousIndex: number;
  readonly hintIndex: number;
  readonly hintTerm: number;
}

export interface Heartbeat {
  readonly type: 'heartbeat';
  readonly term: number;
  readonly commitIndex: number;

  /** The reply repeats the round, which proves that the leader still led after the reads of that round began. */
  readonly round: number;

  /** The leader's ticks, and so its heartbeats, may come seldom from now on. */
  readonly isResting: boolean;
}

export interface HeartbeatReply {
  readonly type: 'heartbeat-reply';
  readonly term: number;
  readonly round: number;
  readonly isSuspect: boolean;
}

/** Tells a follower of a commit without waiting for the next heartbeat. It gets no reply. */
export interface CommitNotice {
  readonly type: 'commit';
  readonly term: number;
  readonly commitIndex: number;
}

export interface ReadRequest {
  readonly type: 'read';
  readonly term: number;
  readonly id: number;
}

export interface ReadReply {
  readonly type: 'read-reply';
  readonly term: number;
  readonly id: number;
  readonly index: number;
}

/** The leader hands over: campaign now, with no pre-vote. */
export interface TakeOver {
  readonly type: 'take-over';
  readonly term: number;
}

/** The reply to a request from an earlier term. */
export interface StaleTerm {
  readonly type: 'stale-term';
  readonly term: number;
}

export type FromLeader<E extends Entry> =
  Append<E> | InstallSnapshot | Heartbeat | CommitNotice | ReadReply | TakeOver;

export type ToLeader = Accepted | Rejected | HeartbeatReply | ReadRequest;

export type Message<E extends Entry> =
  FromLeader<E> | ToLeader | PreVoteRequest | VoteRequest | VoteReply | StaleTerm;
