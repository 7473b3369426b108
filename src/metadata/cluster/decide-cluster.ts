// Decides who joins and leaves the cluster, and the moves that follow.

import { create, equals } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import { isReserved } from '../../base/topic-name.js';
import {
  type GroupPlacement,
  GroupPlacementSchema,
  LayoutSchema,
  type StoredNode,
  StoredRosterSchema,
} from '../../gen/towpath/internal/v1/metadata_pb.js';
import type { Arrival, ClusterChange, Revival } from '../../gen/towpath/internal/v1/peer_pb.js';
import { type DrainNodeRequest, NodeState, type RemoveNodeRequest } from '../../gen/towpath/v1/cluster_pb.js';
import { type DecisionContext, type Decision, unknownChange } from '../decision.js';
import { planMoves } from './layout.js';
import { arrived, destinationOf, holdersOf, type Placement, revived } from './placement.js';
import { idsIn, nodeNotFound, rosterWith } from './roster.js';
import { Sites } from './sites.js';
import type { MetadataState } from '../state.js';

/** Each node keeps a link to every other. */
const MAX_NODES = 64;

export function decideCluster(context: DecisionContext, { request }: ClusterChange): Decision {
  const { state, isUp } = context;

  switch (request.case) {
    case 'admit':
      return decideAdmission(context, request.value);
    case 'drain':
      return decideDrain(context, request.value);
    case 'remove':
      return decideRemoval(context, request.value);
    case 'rebalance':
      return layOut(
        context,
        state.roster.nodes,
        planMoves(state, 'rebalance', { nodes: state.activeNodes, isUp }),
      );
    case 'arrive':
      return decideArrivals(context, request.value.arrivals);
    case 'tidyRoster': {
      const gone = request.value === state.roster.epoch ? emptyLeavers(state) : [];

      return layOut(
        context,
        state.roster.nodes.filter(({ id }) => !gone.includes(id)),
        [],
      );
    }
    case 'revive':
      return decideRevival(context, request.value);
    case undefined:
      throw unknownChange();
  }
}

/** A node has caught up with the metadata, and says where it is reached. */
export function decideRegistration(context: DecisionContext, node: StoredNode): Decision {
  const known = context.state.nodes.get(node.id);

  if (known === undefined || known.isDead || context.state.banOn(node)) {
    throw nodeNotFound(node.id);
  }

  return putNode(context, {
    ...node,
    state: known.state === NodeState.JOINING ? NodeState.ACTIVE : known.state,
  });
}

/** The nodes that are leaving, and hold nothing any more. */
export function emptyLeavers(state: MetadataState): NodeId[] {
  return idsIn(state.roster.nodes, NodeState.LEAVING).filter((node) =>
    [...state.topicsById.values()].every(({ placements }) =>
      placements.every((placement) => !holdersOf(placement).includes(node)),
    ),
  );
}

function decideAdmission(context: DecisionContext, node: StoredNode): Decision {
  const { nodes } = context.state;
  const known = nodes.get(node.id);

  // The request may have been held up since before the node was removed.
  if (context.state.banOn(node)) {
    throw nodeNotFound(node.id);
  }

  if (known !== undefined && known.directoryId !== node.directoryId) {
    throw new TowpathError('NAME_TAKEN', `there is a node ${node.id} already; choose another --node-id`);
  }

  if (known === undefined && nodes.size >= MAX_NODES) {
    throw new TowpathError('LIMIT_REACHED', `the cluster has ${MAX_NODES} nodes, which is the most`);
  }

  return putNode(context, {
    ...(known ?? { ...node, state: NodeState.JOINING }),
    peerAddress: node.peerAddress,
  });
}

function decideDrain(context: DecisionContext, { id, cancel }: DrainNodeRequest): Decision {
  const node = existingNode(context.state, id);

  if (node.isDead || node.address === '') {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `Node ${id} ${node.isDead ? 'has been given up as dead' : 'has not finished joining'}, so it can only be removed.`,
    );
  }

  if (cancel) {
    return putNode(context, { ...node, state: NodeState.ACTIVE });
  }

  checkRoomWithout(context.state, node);

  // To remove a node is to drain it too.
  return putNode(context, node.state === NodeState.LEAVING ? node : { ...node, state: NodeState.DRAINING });
}

function decideRemoval(context: DecisionContext, { id, dead }: RemoveNodeRequest): Decision {
  const node = existingNode(context.state, id);

  if (dead && !node.isDead && context.isUp(id)) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `Node ${id} is up. Remove it without --dead, which loses nothing.`,
    );
  }

  checkRoomWithout(context.state, node);

  return putNode(context, { ...node, state: NodeState.LEAVING, isDead: node.isDead || dead });
}

function existingNode({ nodes }: MetadataState, id: NodeId): StoredNode {
  const node = nodes.get(id);

  if (node === undefined) {
    throw nodeNotFound(id);
  }

  return node;
}

function checkRoomWithout(state: MetadataState, { id }: StoredNode): void {
  if (!state.activeNodes.includes(id)) {
    return;
  }

  const left = state.activeNodes.length - 1;
  const cramped = [...state.topicsById.values()].find(
    ({ name, settings }) => !isReserved(name) && settings.replicas > left,
  );

  if (left === 0) {
    throw new TowpathError(
      'NOT_ENOUGH_NODES',
      `Node ${id} is the only active node. Add another first, with --join.`,
    );
  }

  if (cramped !== undefined) {
    throw new TowpathError(
      'NOT_ENOUGH_NODES',
      `Topic ${quote(cramped.name)} has ${cramped.settings.replicas} replicas, which is too many without node ${id}. ` +
        'Add a node first, with --join, or give the topic fewer.',
    );
  }
}

/** A report from before the latest change of a move is void. */
function decideArrivals(context: DecisionContext, arrivals: readonly Arrival[]): Decision {
  const { state } = context;
  const placements = arrivals.flatMap(({ group, epoch, floor }) => {
    const placement = state.placementOf(Number(group));

    return placement?.move !== undefined && placement.epoch === epoch
      ? [create(GroupPlacementSchema, { group, placement: arrived(placement, floor) })]
      : [];
  });

  return layOut(context, state.roster.nodes, placements);
}

function decideRevival(context: DecisionContext, { group, epoch }: Revival): Decision {
  const { state } = context;
  const placement = state.placementOf(Number(group));

  if (placement?.epoch !== epoch) {
    throw new TowpathError('BUSY', "The partition's nodes have changed meanwhile. Try again.");
  }

  return layOut(context, state.roster.nodes, [
    create(GroupPlacementSchema, { group, placement: revived(placement, state.deadNodes) }),
  ]);
}

/**
 * A partition that has fewer replicas than its topic asks for gets them as soon as there are nodes. One that is on its
 * way off a node that is made active again stays.
 */
function putNode(context: DecisionContext, node: StoredNode): Decision {
  const { state, isUp } = context;
  const nodes = [...state.roster.nodes.filter(({ id }) => id !== node.id), node];
  const startOf = (placement: Placement): readonly NodeId[] =>
    node.state === NodeState.ACTIVE && placement.replicas.includes(node.id)
      ? placement.replicas
      : destinationOf(placement);
  const moves =
    state.nodes.get(node.id)?.state === node.state
      ? []
      : planMoves(state, 'refit', {
          nodes: idsIn(nodes, NodeState.ACTIVE),
          sites: new Sites(nodes),
          isUp,
          startOf,
        });

  return layOut(context, nodes, moves);
}

function layOut(
  { state, isUp }: DecisionContext,
  nodes: readonly StoredNode[],
  placements: GroupPlacement[],
): Decision {
  const next = rosterWith(state.roster, nodes, isUp);
  const roster = equals(StoredRosterSchema, state.roster, next) ? undefined : next;

  return roster === undefined && placements.length === 0
    ? { subjectId: 0 }
    : { subjectId: 0, change: { case: 'layOut', value: create(LayoutSchema, { roster, placements }) } };
}
