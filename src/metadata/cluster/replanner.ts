// Changes the nodes of existing partitions, with as few moves as it takes.

import type { NodeId } from '../../base/ids.js';
import { type ReplicaList, rank, Tally } from './planner.js';

export interface TopicPlan {
  readonly replicas: number;

  /** One for each partition. They are replaced as the plan goes on. */
  readonly replicaLists: ReplicaList[];
}

/** Returns a partition's better lineup, or nothing. */
type Revision = (replicaList: ReplicaList, topic: Tally, replicas: number) => ReplicaList | undefined;

export class Replanner {
  private readonly cluster: Tally;
  private readonly tallies: ReadonlyMap<TopicPlan, Tally>;

  constructor(
    topics: readonly TopicPlan[],

    /** Those that may hold replicas. */
    private readonly nodes: readonly NodeId[],
    private readonly isUp: (node: NodeId) => boolean,
  ) {
    this.cluster = new Tally(topics.flatMap(({ replicaLists }) => replicaLists));
    this.tallies = new Map(topics.map((topic) => [topic, new Tally(topic.replicaLists)]));
  }

  /** Gives each partition as many replicas as its topic asks for, or as there are nodes, and only on those nodes. */
  refit(): void {
    this.sweep((replicaList, topic, replicas) =>
      this.refitted(replicaList, topic, Math.min(replicas, this.nodes.length)),
    );
  }

  /** Each change lowers the sum of the squares of the topic's counts, or else of the cluster's, so this ends. */
  rebalance(): void {
    this.refit();
    this.sweepUntilStill((replicaList, topic) => this.withLighterHolder(replicaList, topic));
    this.sweepUntilStill((replicaList, topic) => this.withLighterLeader(replicaList, topic));
  }

  private sweepUntilStill(revise: Revision): void {
    for (let hasChanged = true; hasChanged;) {
      hasChanged = this.sweep(revise);
    }
  }

  /** Returns whether anything changed. */
  private sweep(revise: Revision): boolean {
    let hasChanged = false;

    for (const [{ replicaLists, replicas }, topic] of this.tallies) {
      replicaLists.forEach((replicaList, partition) => {
        const revised = revise(replicaList, topic, replicas);

        if (revised !== undefined) {
          for (const tally of [topic, this.cluster]) {
            tally.add(replicaList, -1);
            tally.add(revised);
          }

          replicaLists[partition] = revised;
          hasChanged = true;
        }
      });
    }

    return hasChanged;
  }

  private refitted(replicaList: ReplicaList, topic: Tally, count: number): ReplicaList | undefined {
    const [leader = 0] = replicaList;
    const staying = replicaList.filter((node) => this.nodes.includes(node));

    if (staying.length === replicaList.length && staying.length === count) {
      return undefined;
    }

    const chosen = rank(this.nodes, (node) => [
      Number(!staying.includes(node)),
      Number(!this.isUp(node)),
      Number(node !== leader),
      topic.held(node),
      this.cluster.held(node),
    ]).slice(0, count);

    return rank(chosen, (node) =>
      chosen.includes(leader)
        ? [Number(node !== leader), Number(!staying.includes(node)), staying.indexOf(node)]
        : [Number(!this.isUp(node)), topic.led(node), this.cluster.led(node)],
    );
  }

  private withLighterHolder(replicaList: ReplicaList, topic: Tally): ReplicaList | undefined {
    const others = this.nodes.filter((node) => !replicaList.includes(node));
    const shift = this.findShift(replicaList, others, (node) => [topic.held(node), this.cluster.held(node)]);

    return shift && replicaList.map((node) => (node === shift.from ? shift.to : node));
  }

  private withLighterLeader(replicaList: ReplicaList, topic: Tally): ReplicaList | undefined {
    const shift = this.findShift(replicaList.slice(0, 1), replicaList.slice(1), (node) => [
      topic.led(node),
      this.cluster.led(node),
    ]);

    return shift && [shift.to, ...replicaList.filter((node) => node !== shift.to)];
  }

  /** From the most loaded source to the least loaded sink, if that evens the two out. Nodes that are down stay as they are. */
  private findShift(
    sources: readonly NodeId[],
    sinks: readonly NodeId[],
    loadOf: (node: NodeId) => [inTopic: number, inCluster: number],
  ): { from: NodeId; to: NodeId } | undefined {
    const from = rank(sources.filter(this.isUp), loadOf).at(-1);
    const [to] = rank(sinks.filter(this.isUp), loadOf);

    if (from === undefined || to === undefined) {
      return undefined;
    }

    const topicGap = loadOf(from)[0] - loadOf(to)[0];
    const clusterGap = loadOf(from)[1] - loadOf(to)[1];

    return topicGap > 1 || (topicGap === 1 && clusterGap > 1) ? { from, to } : undefined;
  }
}
