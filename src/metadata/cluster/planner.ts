// Chooses partitions' nodes. A partition's replicas are kept apart, and beyond that replicas and leaders even out: first
// within a topic, and then over the cluster.

import type { NodeId } from '../../base/ids.js';
import type { Sites } from './sites.js';

/** One partition's nodes, in order of preference as leader. */
export type ReplicaList = readonly NodeId[];

export interface PlacementRequest {
  readonly nodes: readonly NodeId[];
  readonly sites: Sites;

  /** A node that is down gets a replica only if there are not enough others, or to keep a minority apart from the rest. */
  readonly isUp: (node: NodeId) => boolean;
  readonly cluster: Tally;

  /** The topic's own, which are among the cluster's. */
  readonly topicPlacements: readonly ReplicaList[];
  readonly count: number;
  readonly replicas: number;

  /** Whether a write needs every replica, so that not even a minority may be down. Default: false. */
  readonly needsAll?: boolean;
}

export class Tally {
  constructor(
    replicaLists: readonly ReplicaList[],
    private readonly counts = new Map<string, number>(),
  ) {
    replicaLists.forEach((replicaList) => this.add(replicaList));
  }

  add(replicaList: ReplicaList, times = 1): void {
    const keys = [
      ...replicaList.map((node) => `holds ${node}`),
      `leads ${replicaList[0]}`,
      `heir ${replicaList[0]} ${replicaList[1]}`,
    ];

    keys.forEach((key) => this.counts.set(key, (this.counts.get(key) ?? 0) + times));
  }

  copy(): Tally {
    return new Tally([], new Map(this.counts));
  }

  held(node: NodeId): number {
    return this.counts.get(`holds ${node}`) ?? 0;
  }

  led(node: NodeId): number {
    return this.counts.get(`leads ${node}`) ?? 0;
  }

  /** How many partitions would pass from the leader to the heir if the leader went. */
  inherited(leader: NodeId, heir: NodeId): number {
    return this.counts.get(`heir ${leader} ${heir}`) ?? 0;
  }
}

/** Lowest first, by the first score that differs. */
export function rank(nodes: readonly NodeId[], scoresOf: (node: NodeId) => number[]): NodeId[] {
  return nodes
    .map((node) => ({ node, scores: [...scoresOf(node), node] }))
    .sort((left, right) => {
      const position = left.scores.findIndex((score, at) => score !== right.scores[at]);

      return (left.scores[position] ?? 0) - (right.scores[position] ?? 0);
    })
    .map(({ node }) => node);
}

/** Takes the lowest by `rank`, one at a time, so that a node's scores can depend on those that have been taken. */
export function choose(
  nodes: readonly NodeId[],
  count: number,
  scoresOf: (node: NodeId, chosen: readonly NodeId[]) => number[],
): NodeId[] {
  const chosen: NodeId[] = [];

  while (chosen.length < Math.min(count, nodes.length)) {
    const rest = nodes.filter((node) => !chosen.includes(node));

    chosen.push(...rank(rest, (node) => scoresOf(node, chosen)).slice(0, 1));
  }

  return chosen;
}

/** For new partitions. */
export function placePartitions(request: PlacementRequest): ReplicaList[] {
  const { nodes, sites, isUp, replicas, needsAll = false } = request;
  const cluster = request.cluster.copy();
  const topic = new Tally(request.topicPlacements);
  const up = nodes.filter(isUp);

  return Array.from({ length: request.count }, () => {
    const [leader = 0] = rank(up.length >= replicas ? up : nodes, (node) => [
      topic.led(node),
      cluster.led(node),
    ]);
    const others = nodes.filter((node) => node !== leader);
    const followers = choose(others, replicas - 1, (node, chosen) => [
      Number(!isUp(node) && (needsAll || 2 * (chosen.length + 1) <= replicas)),
      sites.closeness(node, [leader, ...chosen]),
      Number(!isUp(node)),
      topic.held(node),
      cluster.inherited(leader, node),
      cluster.held(node),
    ]);
    const replicaList = [leader, ...rank(followers, (node) => [cluster.inherited(leader, node)])];

    cluster.add(replicaList);
    topic.add(replicaList);

    return replicaList;
  });
}
