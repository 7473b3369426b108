// The cluster's nodes, and which of them vote on the metadata.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import {
  type Ban,
  BanSchema,
  type StoredNode,
  type StoredRoster,
  StoredRosterSchema,
} from '../../gen/towpath/internal/v1/metadata_pb.js';
import { NodeState } from '../../gen/towpath/v1/cluster_pb.js';
import { choose, rank } from './planner.js';
import { type Site, Sites } from './sites.js';

/** The oldest is forgotten. A removed node that comes back after that finds that it is no member, and ends all the same. */
const MAX_BANS = 256;

export function nodeNotFound(id: NodeId): TowpathError {
  return new TowpathError('NODE_NOT_FOUND', `There is no node ${id}. "towpath node list" shows the nodes.`);
}

export function idsIn(nodes: readonly StoredNode[], ...states: NodeState[]): NodeId[] {
  return nodes.filter(({ state }) => states.includes(state)).map(({ id }) => id);
}

/** The members of the metadata group. */
export function membersIn(nodes: readonly StoredNode[]): NodeId[] {
  return nodes.filter(({ isDead }) => !isDead).map(({ id }) => id);
}

/**
 * Five if there are so many to be had, and they are no likelier to fail together, else three. A second node does not vote
 * until there is a third, since two voters stop when either does. A node that drains, or is down and would have to be
 * waited for, only makes up the number.
 *
 * They are kept apart once every node has said where it stands. Until then, each that does would change them again.
 */
function chooseVoters(
  nodes: readonly StoredNode[],
  current: readonly NodeId[],
  isUp: (node: NodeId) => boolean,
): NodeId[] {
  const eligible = idsIn(nodes, NodeState.ACTIVE, NodeState.DRAINING);
  const fit = idsIn(nodes, NodeState.ACTIVE).filter((node) => current.includes(node) || isUp(node));
  const sites = new Sites(nodes.every(({ id, machine }) => machine || !eligible.includes(id)) ? nodes : []);
  const seniorityOf = (node: NodeId): number =>
    current.includes(node) ? current.indexOf(node) : current.length;

  function best(count: number): NodeId[] {
    const standingOf = (node: NodeId): number[] => [
      Number(!fit.includes(node)),
      Number(!isUp(node) && (count < current.length || !current.includes(node))),
    ];
    const voters = choose(eligible, count, (node, chosen) => [
      ...standingOf(node),
      sites.closeness(node, chosen),
      seniorityOf(node),
    ]);

    return rank(voters, (node) => [...standingOf(node), seniorityOf(node)]);
  }

  const [three, five] = [best(Math.min(3, eligible.length >= 3 ? 3 : current.length)), best(5)];
  const isAsSafe = (field: keyof Site): boolean =>
    sites.outlasts(five, field) || !sites.outlasts(three, field);

  return fit.length >= 5 && isAsSafe('zone') && isAsSafe('machine') ? five : three;
}

/** A directory that its node has replaced would vote as if it had all that the node has acknowledged since. */
function bansAfter(current: StoredRoster, nodes: readonly StoredNode[]): Ban[] {
  const members = nodes.filter(({ isDead }) => !isDead);
  const fresh = current.nodes
    .filter(({ directoryId, isDead }) => directoryId !== '' && !isDead)
    .filter(({ directoryId }) => !members.some((member) => member.directoryId === directoryId))
    .map(({ id, directoryId }) =>
      create(BanSchema, { directoryId, isReplaced: members.some((member) => member.id === id) }),
    );

  return [...current.bans, ...fresh].slice(-MAX_BANS);
}

/** A founder's directory is not known until it has first been heard by a quorum. */
export function foundingRoster(founders: ReadonlyMap<NodeId, string>): StoredRoster {
  const ids = [...founders.keys()];
  const nodes = [...founders].map(([id, peerAddress]) => ({ id, peerAddress, state: NodeState.ACTIVE }));
  const roster = create(StoredRosterSchema, { nodes, voters: ids });

  return rosterWith(roster, roster.nodes, () => true);
}

/** The roster that follows from a new list of nodes. */
export function rosterWith(
  current: StoredRoster,
  nodes: readonly StoredNode[],
  isUp: (node: NodeId) => boolean,
): StoredRoster {
  const sorted = nodes.toSorted((left, right) => left.id - right.id);
  const voters = chooseVoters(sorted, current.voters, isUp);
  const members = membersIn(sorted);
  const isSameGroup =
    voters.join() === current.voters.join() && members.join() === membersIn(current.nodes).join();

  return create(StoredRosterSchema, {
    nodes: sorted,
    voters,
    epoch: current.epoch + Number(!isSameGroup),
    bans: bansAfter(current, sorted),
  });
}
