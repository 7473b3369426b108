// The cluster as the SDK shows it.

import { levelFromWire } from '../../base/feature-level.js';
import * as wire from '../../gen/towpath/v1/cluster_pb.js';

/** One that is draining gives up its replicas and gets no new ones. One that is leaving is then removed. */
export type NodeState = 'active' | 'joining' | 'draining' | 'leaving';

const NODE_STATES: Partial<Record<wire.NodeState, NodeState>> = {
  [wire.NodeState.JOINING]: 'joining',
  [wire.NodeState.DRAINING]: 'draining',
  [wire.NodeState.LEAVING]: 'leaving',
};

export interface NodeDescription {
  readonly id: number;

  /** Null until the node has first joined. */
  readonly address: string | null;
  readonly peerAddress: string;

  /** Null if it was given none, or has not said. */
  readonly zone: string | null;
  readonly machine: string | null;
  readonly up: boolean;
  readonly state: NodeState;

  /** Whether it is one of the nodes whose majority decides changes to the metadata. */
  readonly metadataVoter: boolean;
  readonly replicaCount: number;
  readonly leaderCount: number;

  /** The highest feature level that its release supports. Null if that is not known, as while it is down. */
  readonly featureLevel: number | null;
}

export interface Problem {
  /**
   * `NODE_DOWN`, `NODE_JOINING`, `NODE_LEAVING`, `DISK_FULL`, `NO_LEADER`, `REPLICA_BEHIND`, `REPLICA_SUSPECT`,
   * `REPLICA_FAILED`, `REPLICA_MOVING`, `AUDIT_FAILING`, `CLOCK_SKEWED`, `CLOCK_JUMPED` or `RESTORE_UNFINISHED`.
   * More may be added.
   */
  readonly kind: string;
  readonly message: string;
  readonly node: number | null;
  readonly topic: string | null;
  readonly partition: number | null;
}

export interface ClusterDescription {
  /** Null until the founding nodes have met. */
  readonly clusterId: string | null;

  /** The node that answered. */
  readonly nodeId: number;
  readonly metadataLeader: number | null;

  /** What the nodes may store and send. It rises by itself once every node supports a higher one. */
  readonly featureLevel: number;
  readonly nodes: readonly NodeDescription[];
  readonly topicCount: number;
  readonly partitionCount: number;

  /** How many partitions are moving, and about how many bytes are left to copy. */
  readonly moveCount: number;
  readonly moveBytes: number;

  /** True when there are no problems. */
  readonly healthy: boolean;
  readonly problems: readonly Problem[];

  /** What does no harm now, but would if more went wrong: `SHARED_ZONE` or `SHARED_MACHINE`. More may be added. */
  readonly warnings: readonly Problem[];
}

/** A partition's change of nodes, or only of their order. The preferred leader comes first. */
export interface PartitionMove {
  readonly topic: string;
  readonly partition: number;
  readonly from: readonly number[];
  readonly to: readonly number[];
}

/** @internal */
export function movesFromWire({ moves }: { readonly moves: readonly wire.PartitionMove[] }): PartitionMove[] {
  return moves.map(({ topic, partition, from, to }) => ({ topic, partition, from, to }));
}

/** @internal */
export function clusterFromWire(cluster: wire.GetClusterResponse): ClusterDescription {
  return {
    clusterId: cluster.clusterId || null,
    nodeId: cluster.nodeId,
    metadataLeader: cluster.metadataLeader ?? null,
    featureLevel: levelFromWire(cluster.featureLevel),
    nodes: cluster.nodes.map(nodeFromWire),
    topicCount: cluster.topicCount,
    partitionCount: cluster.partitionCount,
    moveCount: cluster.moveCount,
    moveBytes: Number(cluster.moveBytes),
    healthy: cluster.problems.length === 0,
    problems: cluster.problems.map(problemFromWire),
    warnings: cluster.warnings.map(problemFromWire),
  };
}

function nodeFromWire(node: wire.Node): NodeDescription {
  return {
    id: node.id,
    address: node.address || null,
    peerAddress: node.peerAddress,
    zone: node.zone || null,
    machine: node.machine || null,
    up: node.up,
    state: NODE_STATES[node.state] ?? 'active',
    metadataVoter: node.metadataVoter,
    replicaCount: node.replicaCount,
    leaderCount: node.leaderCount,
    featureLevel: node.featureLevel ?? null,
  };
}

function problemFromWire({ kind, message, node, topic, partition }: wire.Problem): Problem {
  return { kind, message, node: node ?? null, topic: topic ?? null, partition: partition ?? null };
}
