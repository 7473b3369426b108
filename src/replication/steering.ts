// The next step from the members that a group has to those that it should have.
//
// A newcomer is added as a learner and votes once it has caught up. Only when all the wanted voters vote do the
// others go, so a move never leaves a group with fewer copies than it ends with.

import type { NodeId } from '../base/ids.js';
import { type Configuration, type MembershipChange, membersOf } from '../raft/configuration.js';

export type Step = MembershipChange | { readonly kind: 'hand-over'; readonly node: NodeId };

/** What the leader knows of the nodes. */
export interface SteeringView {
  readonly leader: NodeId;
  readonly hasCaughtUp: (node: NodeId) => boolean;

  /** Whether a copy to this node may begin now. */
  readonly mayFill: (node: NodeId) => boolean;
}

function without(nodes: readonly NodeId[], others: readonly NodeId[]): NodeId[] {
  return nodes.filter((node) => !others.includes(node));
}

export function isAsWanted(current: Configuration, wanted: Configuration): boolean {
  return (
    current.epoch === wanted.epoch &&
    current.voters.join() === wanted.voters.join() &&
    current.learners.length === wanted.learners.length &&
    without(current.learners, wanted.learners).length === 0
  );
}

/** Nothing if the group is as wanted, or has to wait. */
export function nextStep(
  current: Configuration,
  wanted: Configuration,
  view: SteeringView,
): Step | undefined {
  // An earlier leader knew a later plan than this one has heard of.
  if (wanted.epoch < current.epoch || isAsWanted(current, wanted)) {
    return undefined;
  }

  const [stray] = without(current.learners, membersOf(wanted));
  const absent = without(membersOf(wanted), membersOf(current));
  const newcomer = absent.find((node) => wanted.learners.includes(node) || view.mayFill(node));
  const awaited = without(wanted.voters, current.voters);
  const ready = without(awaited, absent).find(view.hasCaughtUp);

  if (stray !== undefined) {
    return { kind: 'remove', node: stray };
  }

  if (newcomer !== undefined) {
    return { kind: 'add-learner', node: newcomer };
  }

  if (awaited.length > 0) {
    return ready === undefined ? undefined : { kind: 'promote', node: ready };
  }

  return shrinkingStep(current, wanted, view);
}

function shrinkingStep(
  current: Configuration,
  wanted: Configuration,
  { leader, hasCaughtUp }: SteeringView,
): Step | undefined {
  const surplus = without(current.voters, wanted.voters);
  const leaving = surplus.find((node) => !hasCaughtUp(node)) ?? surplus[0];

  if (leaving === undefined) {
    return { kind: 'reorder', voters: wanted.voters };
  }

  if (surplus.includes(leader)) {
    const heir = wanted.voters.find(hasCaughtUp);

    return heir === undefined ? undefined : { kind: 'hand-over', node: heir };
  }

  const staying = without(current.voters, [leaving]);

  // Else the group would stop until a node comes back.
  if (staying.filter(hasCaughtUp).length * 2 <= staying.length) {
    return undefined;
  }

  return { kind: wanted.learners.includes(leaving) ? 'demote' : 'remove', node: leaving };
}
