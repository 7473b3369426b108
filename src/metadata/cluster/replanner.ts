// Changes the nodes of existing partitions, with as few moves as it takes.

import type { NodeId } from '../../base/ids.js';
import { choose, type ReplicaList, rank, Tally } from './planner.js';
import type { Sites } from './sites.js';

export interface TopicPlan {
  readonly replicas: number;

  /** One for each partition. They are replaced as the plan goes on. */
  readonly replicaLists: ReplicaList[];
}

/** Returns a partition's better lineup, or nothing. */
type Revision = (replicaList: ReplicaList, topic: Tally, replicas: number) => ReplicaList | undefined;

type LoadOf = (node: NodeId) => [inTopic: number, inCluster: number];

/** A replica's or a leadership's move, and how much more load its source has than its sink. */
interface Shift {
  readonly from: NodeId;
  readonly to: NodeId;
  readonly topicGap: number;
  readonly clusterGap: number;
}

export class Replanner {
  private readonly cluster: Tally;
  private readonly tallies: ReadonlyMap<TopicPlan, Tally>;

  constructor(
    topics: readonly TopicPlan[],

    /** Those that may hold replicas. */
    private readonly nodes: readonly NodeId[],
    private readonly sites: Sites,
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

  /** Each change lowers a partition's crowding, or else the sum of the squares of the topic's counts or the cluster's, so this ends. */
  rebalance(): void {
    this.refit();
    this.sweepUntilStill((replicaList, topic) => this.furtherApart(replicaList, topic));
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

    const chosen = choose(this.nodes, count, (node, earlier) => [
      Number(!staying.includes(node)),
      Number(!this.isUp(node)),
      this.sites.closeness(node, earlier),
      Number(node !== leader),
      topic.held(node),
      this.cluster.held(node),
    ]);

    return rank(chosen, (node) =>
      chosen.includes(leader)
        ? [Number(node !== leader), Number(!staying.includes(node)), staying.indexOf(node)]
        : [Number(!this.isUp(node)), topic.led(node), this.cluster.led(node)],
    );
  }

  /** Makes the one replacement that lowers the crowding most, so that no replica is moved twice. */
  private furtherApart(replicaList: ReplicaList, topic: Tally): ReplicaList | undefined {
    const [best] = this.shiftsOf(replicaList, this.othersOf(replicaList), this.heldIn(topic))
      .map((shift) => ({ shift, change: this.crowdingChange(replicaList, shift) }))
      .filter(({ change }) => change < 0)
      .sort((left, right) => left.change - right.change);

    return best && replaced(replicaList, best.shift);
  }

  private withLighterHolder(replicaList: ReplicaList, topic: Tally): ReplicaList | undefined {
    const loadOf = this.heldIn(topic);
    const shift = this.shiftsOf(replicaList, this.othersOf(replicaList), loadOf).find(
      (each) => evensOut(each) && this.crowdingChange(replicaList, each) <= 0,
    );

    return shift && replaced(replicaList, shift);
  }

  private withLighterLeader(replicaList: ReplicaList, topic: Tally): ReplicaList | undefined {
    const shift = this.shiftsOf(replicaList.slice(0, 1), replicaList.slice(1), (node) => [
      topic.led(node),
      this.cluster.led(node),
    ]).find(evensOut);

    return shift && [shift.to, ...replicaList.filter((node) => node !== shift.to)];
  }

  private heldIn(topic: Tally): LoadOf {
    return (node) => [topic.held(node), this.cluster.held(node)];
  }

  private othersOf(replicaList: ReplicaList): NodeId[] {
    return this.nodes.filter((node) => !replicaList.includes(node));
  }

  private crowdingChange(replicaList: ReplicaList, { from, to }: Shift): number {
    const rest = replicaList.filter((node) => node !== from);

    return this.sites.closeness(to, rest) - this.sites.closeness(from, rest);
  }

  /** From the most loaded source to the least loaded sink first. Nodes that are down stay as they are. */
  private shiftsOf(sources: readonly NodeId[], sinks: readonly NodeId[], loadOf: LoadOf): Shift[] {
    const inOrder = (nodes: readonly NodeId[]): [NodeId, ReturnType<LoadOf>][] =>
      rank(nodes.filter(this.isUp), loadOf).map((node) => [node, loadOf(node)]);
    const lightestFirst = inOrder(sinks);

    return inOrder(sources)
      .reverse()
      .flatMap(([from, fromLoad]) =>
        lightestFirst.map(([to, toLoad]) => ({
          from,
          to,
          topicGap: fromLoad[0] - toLoad[0],
          clusterGap: fromLoad[1] - toLoad[1],
        })),
      );
  }
}

function evensOut({ topicGap, clusterGap }: Shift): boolean {
  return topicGap > 1 || (topicGap === 1 && clusterGap > 1);
}

function replaced(replicaList: ReplicaList, { from, to }: Shift): ReplicaList {
  return replicaList.map((node) => (node === from ? to : node));
}
