// Chooses the nodes of new partitions, so that replicas and leaders even out, within a topic and over the cluster.

import type { NodeId } from '../base/ids.js';

type Placement = readonly NodeId[];

export interface PlacementRequest {
  readonly nodes: readonly NodeId[];

  /** A node that is down gets a replica only if there are not enough others. */
  readonly isUp: (node: NodeId) => boolean;
  readonly clusterPlacements: readonly Placement[];

  /** The topic's own, which are among the cluster's. */
  readonly topicPlacements: readonly Placement[];
  readonly count: number;
  readonly replicas: number;
}

class Tally {
  private readonly counts = new Map<string, number>();

  constructor(placements: readonly Placement[]) {
    placements.forEach((placement) => this.add(placement));
  }

  add(placement: Placement): void {
    const keys = [
      ...placement.map((node) => `holds ${node}`),
      `leads ${placement[0]}`,
      `heir ${placement[0]} ${placement[1]}`,
    ];

    keys.forEach((key) => this.counts.set(key, (this.counts.get(key) ?? 0) + 1));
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
function rank(nodes: readonly NodeId[], scoresOf: (node: NodeId) => number[]): NodeId[] {
  return nodes.toSorted((left, right) => {
    const rightScores = scoresOf(right);
    const differences = scoresOf(left).map((score, position) => score - (rightScores[position] ?? 0));

    return differences.find((difference) => difference !== 0) ?? left - right;
  });
}

/** Each new partition's nodes, in order of preference as leader. */
export function placePartitions(request: PlacementRequest): Placement[] {
  const { nodes, isUp, replicas } = request;
  const cluster = new Tally(request.clusterPlacements);
  const topic = new Tally(request.topicPlacements);
  const up = nodes.filter(isUp);

  return Array.from({ length: request.count }, () => {
    const [leader = 0] = rank(up.length >= replicas ? up : nodes, (node) => [
      topic.led(node),
      cluster.led(node),
    ]);
    const followers = rank(
      nodes.filter((node) => node !== leader),
      (node) => [Number(!isUp(node)), topic.held(node), cluster.inherited(leader, node), cluster.held(node)],
    ).slice(0, replicas - 1);
    const placement = [leader, ...rank(followers, (node) => [cluster.inherited(leader, node)])];

    cluster.add(placement);
    topic.add(placement);

    return placement;
  });
}
