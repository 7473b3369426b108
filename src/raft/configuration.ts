// Who belongs to a group, and what a majority of them is.
//
// A configuration counts from the moment that its entry is appended, as in Ongaro's thesis, and stops counting
// if that entry is truncated.

import type { NodeId } from '../base/ids.js';

export interface Configuration {
  /** In order of preference as leader. Never empty. */
  readonly voters: readonly NodeId[];

  /** They get the log, but never campaign or count. */
  readonly learners: readonly NodeId[];
}

export interface MembershipChange {
  readonly kind: 'add-learner' | 'promote' | 'remove';
  readonly node: NodeId;
}

export function membersOf({ voters, learners }: Configuration): NodeId[] {
  return [...voters, ...learners];
}

export function isMajority({ voters }: Configuration, test: (voter: NodeId) => boolean): boolean {
  return voters.filter(test).length * 2 > voters.length;
}

/** The highest value that a majority of the voters have reached. */
export function reachedByMajority({ voters }: Configuration, valueOf: (voter: NodeId) => number): number {
  const descending = voters.map(valueOf).sort((left, right) => right - left);

  return descending[Math.floor(voters.length / 2)] ?? 0;
}

/** Returns nothing if the change does not apply to this configuration. */
export function applyChange(
  current: Configuration,
  { kind, node }: MembershipChange,
): Configuration | undefined {
  const voters = current.voters.filter((voter) => voter !== node);
  const learners = current.learners.filter((learner) => learner !== node);
  const isMember = membersOf(current).includes(node);

  switch (kind) {
    case 'add-learner':
      return isMember ? undefined : { voters, learners: [...learners, node] };
    case 'promote':
      return current.learners.includes(node) ? { voters: [...voters, node], learners } : undefined;
    case 'remove':
      return isMember && voters.length > 0 ? { voters, learners } : undefined;
  }
}
