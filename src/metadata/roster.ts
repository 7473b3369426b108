// The cluster's nodes, and which of them vote on the metadata.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import {
  type StoredNode,
  type StoredRoster,
  StoredRosterSchema,
} from '../gen/towpath/internal/v1/metadata_pb.js';
import { NodeState } from '../gen/towpath/v1/cluster_pb.js';
import { rank } from './planner.js';

/** The oldest is forgotten. Should it come back after that, it finds that it is no member, and ends all the same. */
const MAX_REMOVED_DIRECTORIES = 256;

export function nodeNotFound(id: NodeId): TowpathError {
  return new TowpathError('NODE_NOT_FOUND', `There is no node ${id}. "towpath node list" shows the nodes.`);
}

export function idsIn(nodes: readonly StoredNode[], ...states: NodeState[]): NodeId[] {
  return nodes.filter(({ state }) => states.includes(state)).map(({ id }) => id);
}

/** The members of the metadata group. */
export function membersIn(nodes: readonly StoredNode[]): NodeId[] {
  return nodes.filter(({ isGivenUp }) => !isGivenUp).map(({ id }) => id);
}

/**
 * Five if there are so many to be had, else three, or all of fewer. A node that drains, or that is down and would have to
 * be waited for, votes only to make up three.
 */
function chooseVoters(
  nodes: readonly StoredNode[],
  current: readonly NodeId[],
  isUp: (node: NodeId) => boolean,
): NodeId[] {
  const fit = idsIn(nodes, NodeState.ACTIVE).filter((node) => current.includes(node) || isUp(node));

  return rank(idsIn(nodes, NodeState.ACTIVE, NodeState.DRAINING), (node) => [
    Number(!fit.includes(node)),
    current.includes(node) ? current.indexOf(node) : current.length + Number(!isUp(node)),
  ]).slice(0, fit.length >= 5 ? 5 : 3);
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
  const gone = current.nodes.filter(({ id, directoryId }) => !members.includes(id) && directoryId !== '');
  const removed = new Set([...current.removedDirectoryIds, ...gone.map(({ directoryId }) => directoryId)]);
  const isSameGroup =
    voters.join() === current.voters.join() && members.join() === membersIn(current.nodes).join();

  return create(StoredRosterSchema, {
    nodes: sorted,
    voters,
    epoch: current.epoch + Number(!isSameGroup),
    removedDirectoryIds: [...removed].slice(-MAX_REMOVED_DIRECTORIES),
  });
}
