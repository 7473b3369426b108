// The candidate's role: one round of asking for pre-votes or for votes.

import type { NodeId } from '../base/ids.js';
import { compareEnds } from '../base/log-end.js';
import { isMajority } from './configuration.js';
import type { Context } from './context.js';
import type { Entry } from './entry.js';
import type { PreVoteRequest } from './message.js';

/** For this many ticks a pre-candidate stands its ground against a less preferred rival. */
const TIE_BREAK_TICKS = 3;

export class Candidate<E extends Entry> {
  /** The voters that have granted this round's request, and whether each is a suspect. */
  private readonly granted = new Map<NodeId, boolean>();
  private ticks = 0;

  constructor(
    private readonly context: Context<E>,
    private readonly term: number,
    readonly kind: 'pre-candidate' | 'candidate',
  ) {}

  get hasWon(): boolean {
    const { configuration } = this.context.log;

    return (
      isMajority(configuration, (voter) => this.granted.get(voter) === false) ||
      configuration.voters.every((voter) => this.granted.has(voter))
    );
  }

  grant(voter: NodeId, isSuspect: boolean): void {
    this.granted.set(voter, isSuspect);
  }

  /** Asks again on each tick: a voter may have just started, or just noticed that the leader is gone. */
  tick(): void {
    this.ticks += 1;
    this.ask();
  }

  ask(): void {
    const { id, log } = this.context;
    const type = this.kind === 'candidate' ? 'vote' : 'pre-vote';

    for (const voter of log.configuration.voters) {
      if (voter !== id && !this.granted.has(voter)) {
        this.context.send(voter, { type, term: this.term, lastIndex: log.lastIndex, lastTerm: log.lastTerm });
      }
    }
  }

  /**
   * When a leader's process dies, all its followers campaign in the same instant. If each granted the others'
   * pre-votes, they would split the real vote and wait out a timeout. So among equals the preferred one refuses,
   * but only briefly, because it may be unable to win.
   */
  outranks(rival: NodeId, request: PreVoteRequest): boolean {
    const { id, log } = this.context;
    const { voters } = log.configuration;

    return (
      this.kind === 'pre-candidate' &&
      this.ticks < TIE_BREAK_TICKS &&
      request.term === this.term &&
      compareEnds(request, log) === 0 &&
      voters.indexOf(id) < voters.indexOf(rival)
    );
  }
}
