// Changes the nodes of existing partitions, with as few moves as it takes.

import type { NodeId } from '../../base/ids.js';
import { type Lineup, rank, Tally } from './planner.js';

export interface TopicPlan {
  readonly replicas: number;

  /** One for each partition. They are replaced as the plan goes on. */
  readonly lineups: Lineup[];
}

/** Returns a partition's better lineup, or nothing. */
type Revision = (lineup: Lineup, topic: Tally, replicas: number) => Lineup | undefined;

export class Replanner {
  private readonly cluster: Tally;
  private readonly tallies: ReadonlyMap<TopicPlan, Tally>;

  constructor(
    topics: readonly TopicPlan[],

    /** Those that may hold replicas. */
    private readonly nodes: readonly NodeId[],
    private readonly isUp: (node: NodeId) => boolean,
  ) {
    this.cluster = new Tally(topics.flatMap(({ lineups }) => lineups));
    this.tallies = new Map(topics.map((topic) => [topic, new Tally(topic.lineups)]));
  }

  /** Gives each partition as many replicas as its topic asks for, or as there are nodes, and only on those nodes. */
  refit(): void {
    this.sweep((lineup, topic, replicas) =>
      this.refitted(lineup, topic, Math.min(replicas, this.nodes.length)),
    );
  }

  /** Each change lowers the sum of the squares of the topic's counts, or else of the cluster's, so this ends. */
  rebalance(): void {
    this.refit();
    this.sweepUntilStill((lineup, topic) => this.withLighterHolder(lineup, topic));
    this.sweepUntilStill((lineup, topic) => this.withLighterLeader(lineup, topic));
  }

  private sweepUntilStill(revise: Revision): void {
    for (let hasChanged = true; hasChanged;) {
      hasChanged = this.sweep(revise);
    }
  }

  /** Returns whether anything changed. */
  private sweep(revise: Revision): boolean {
    let hasChanged = false;

    for (const [{ lineups, replicas }, topic] of this.tallies) {
      lineups.forEach((lineup, partition) => {
        const revised = revise(lineup, topic, replicas);

        if (revised !== undefined) {
          for (const tally of [topic, this.cluster]) {
            tally.add(lineup, -1);
            tally.add(revised);
          }

          lineups[partition] = revised;
          hasChanged = true;
        }
      });
    }

    return hasChanged;
  }

  private refitted(lineup: Lineup, topic: Tally, count: number): Lineup | undefined {
    const [leader = 0] = lineup;
    const staying = lineup.filter((node) => this.nodes.includes(node));

    if (staying.length === lineup.length && staying.length === count) {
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

  private withLighterHolder(lineup: Lineup, topic: Tally): Lineup | undefined {
    const others = this.nodes.filter((node) => !lineup.includes(node));
    const shift = this.findShift(lineup, others, (node) => [topic.held(node), this.cluster.held(node)]);

    return shift && lineup.map((node) => (node === shift.from ? shift.to : node));
  }

  private withLighterLeader(lineup: Lineup, topic: Tally): Lineup | undefined {
    const shift = this.findShift(lineup.slice(0, 1), lineup.slice(1), (node) => [
      topic.led(node),
      this.cluster.led(node),
    ]);

    return shift && [shift.to, ...lineup.filter((node) => node !== shift.to)];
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
