// The cluster as the SDK shows it.

import type { GetClusterResponse } from '../gen/towpath/v1/admin_pb.js';

export interface NodeDescription {
  readonly id: number;

  /** Null until the node has first joined. */
  readonly address: string | null;
  readonly peerAddress: string;
  readonly up: boolean;
  readonly replicaCount: number;
  readonly leaderCount: number;
}

export interface Problem {
  /**
   * `NODE_DOWN`, `NODE_JOINING`, `DISK_FULL`, `NO_LEADER`, `REPLICA_BEHIND`, `REPLICA_SUSPECT` or
   * `REPLICA_FAILED`. More may be added.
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
  readonly nodes: readonly NodeDescription[];
  readonly topicCount: number;
  readonly partitionCount: number;

  /** True when there are no problems. */
  readonly healthy: boolean;
  readonly problems: readonly Problem[];
}

/** @internal */
export function clusterFromWire(cluster: GetClusterResponse): ClusterDescription {
  return {
    clusterId: cluster.clusterId || null,
    nodeId: cluster.nodeId,
    metadataLeader: cluster.metadataLeader ?? null,
    nodes: cluster.nodes.map(({ id, address, peerAddress, up, replicaCount, leaderCount }) => ({
      id,
      address: address || null,
      peerAddress,
      up,
      replicaCount,
      leaderCount,
    })),
    topicCount: cluster.topicCount,
    partitionCount: cluster.partitionCount,
    healthy: cluster.problems.length === 0,
    problems: cluster.problems.map(({ kind, message, node = null, topic = null, partition = null }) => ({
      kind,
      message,
      node,
      topic,
      partition,
    })),
  };
}
