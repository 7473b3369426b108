// Who belongs to a group, and what a majority of them is.
//
// A configuration counts from the moment that its entry is appended, as in Ongaro's thesis, and stops counting
// if that entry is truncated.

import type { NodeId } from '../base/ids.js';

export interface Configuration {
  /** The voters, in order of preference as leader. There is always at least one. */
  readonly voters: readonly NodeId[];

  /** Learners get the log, but never campaign or count towards a majority. */
  readonly learners: readonly NodeId[];

  /** The epoch of the placement that this configuration is a step towards. The core only carries the number. */
  readonly epoch: number;
}

export type MembershipChange =
  | { readonly kind: 'add-learner' | 'promote' | 'demote' | 'remove'; readonly node: NodeId }
  | { readonly kind: 'reorder'; readonly voters: readonly NodeId[] };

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
  change: MembershipChange,
): Omit<Configuration, 'epoch'> | undefined {
  if (change.kind === 'reorder') {
    const { voters } = change;
    const areSame =
      voters.length === current.voters.length && current.voters.every((one) => voters.includes(one));

    return areSame ? { voters, learners: current.learners } : undefined;
  }

  const { kind, node } = change;
  const voters = current.voters.filter((voter) => voter !== node);
  const learners = current.learners.filter((learner) => learner !== node);
  const isMember = membersOf(current).includes(node);

  switch (kind) {
    case 'add-learner':
      return isMember ? undefined : { voters, learners: [...learners, node] };
    case 'promote':
      return current.learners.includes(node) ? { voters: [...voters, node], learners } : undefined;
    case 'demote':
      return current.voters.includes(node) && voters.length > 0
        ? { voters, learners: [...learners, node] }
        : undefined;
    case 'remove':
      return isMember && voters.length > 0 ? { voters, learners } : undefined;
  }
}
