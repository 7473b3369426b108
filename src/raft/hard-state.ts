// A replica's hard state: its term, its vote, and whether its acknowledgements can be relied on.
//
// Plain Raft assumes that what a replica acknowledged stays on its disk. A replica for which that may be false is
// a suspect. Its vote counts only if every voter agrees, so an election can never rest on an entry's absence from
// a log that once held it. A replica stays a suspect until it has matched a leader's whole log, or has won.

import { assert } from '../base/assert.js';
import type { NodeId } from '../base/ids.js';
import { compareEnds, EMPTY_LOG, furthestEnd, type LogEnd } from '../base/log-end.js';
import type { Vote } from './effects.js';

export class HardState {
  /** The vote is a new object after each change, so that a completion can be matched by identity. */
  private current: Vote;
  private stored: Vote;
  private handedOut: Vote;

  constructor(vote: Vote) {
    this.current = vote;
    this.stored = vote;
    this.handedOut = vote;
  }

  get term(): number {
    return this.current.term;
  }

  get votedFor(): NodeId | undefined {
    return this.current.votedFor;
  }

  get isSuspect(): boolean {
    return this.current.floor !== undefined;
  }

  get isStored(): boolean {
    return this.current === this.stored;
  }

  /** False for a log that ends before this replica's once did. Else damaged replicas could agree to drop entries. */
  mayVoteFor(log: LogEnd): boolean {
    return compareEnds(log, this.current.floor ?? EMPTY_LOG) >= 0;
  }

  setVote(term: number, votedFor: NodeId | undefined): void {
    assert(term >= this.term, "a replica's term never goes back");
    this.current = { ...this.current, term, votedFor };
  }

  /** Makes this replica a suspect, and raises its floor. The floor never goes down by this. */
  suspect(floor: LogEnd = EMPTY_LOG): void {
    this.current = { ...this.current, floor: furthestEnd(this.current.floor ?? EMPTY_LOG, floor) };
  }

  /** Replaces the floor with one that any entry of this term reaches, and no earlier one. */
  fence(term: number, self: NodeId): void {
    assert(term > this.term, 'a fence is in a new term');
    this.current = { term, votedFor: self, floor: { lastIndex: 0, lastTerm: term } };
  }

  clearSuspect(): void {
    if (this.isSuspect) {
      this.current = { term: this.term, votedFor: this.votedFor };
    }
  }

  /** The vote to store, if it has changed since the last call. */
  takeChange(): Vote | undefined {
    const hasChanged = this.current !== this.handedOut;

    this.handedOut = this.current;

    return hasChanged ? this.current : undefined;
  }

  /** Returns false for a vote that has been replaced since. */
  noteStored(vote: Vote): boolean {
    if (vote === this.current) {
      this.stored = vote;
    }

    return vote === this.current;
  }
}
