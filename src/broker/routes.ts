// Finds the node that can serve a partition, and calls it.

import { TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import { isTransient } from '../base/retry.js';
import { holdersOf, type Placement } from '../metadata/cluster/placement.js';
import { rank } from '../metadata/cluster/planner.js';
import type { MetadataState } from '../metadata/state.js';
import { partitionName } from '../partition/replica.js';
import type { Replicas } from './replicas/replicas.js';
import type { Target } from './target.js';

export class Routes {
  /** For a partition with no running replica here, the node to try next. It goes with the placement. */
  private readonly guesses = new WeakMap<Placement, NodeId>();

  constructor(
    private readonly nodeId: NodeId,
    private readonly state: MetadataState,
    private readonly replicas: Replicas,
    readonly reaches: (node: NodeId) => boolean,
  ) {}

  /** A replica here knows the leader, unless a move has left it out. Otherwise this is a guess that failures correct. */
  leaderOf(target: Target): NodeId | undefined {
    const local = this.replicas.get(target.group);
    const mustGuess = local === undefined || this.placementOf(target).move !== undefined;

    return local?.group.leader ?? (mustGuess ? this.othersInOrder(target)[0] : undefined);
  }

  /** Waits for a replica that is due here to open and to know a leader. */
  async untilLed({ group: id }: Target, signal: AbortSignal): Promise<void> {
    const group = (await this.replicas.untilOpened(id, signal))?.group;

    await group?.until(
      () => (group.leader === this.nodeId ? group.takesProposals : group.leader !== undefined),
      signal,
    );
  }

  /** Those that are up. The more of the partitions one has a replica of, the earlier it comes. */
  nodesIn(zone: string, targets: readonly Target[]): NodeId[] {
    const nodes = [...this.state.nodes.values()].filter(
      (node) => node.zone === zone && this.reaches(node.id),
    );

    return rank(
      nodes.map(({ id }) => id),
      (node) => [-targets.filter(({ placement }) => placement.replicas.includes(node)).length],
    );
  }

  learnLeader(target: Target, leader: NodeId): void {
    this.guesses.set(this.placementOf(target), leader);
  }

  /** One attempt, on the node that is believed to lead. The call is made before this returns. */
  async onLeader<T>(target: Target, call: (node: NodeId) => Promise<T>): Promise<T> {
    const leader = this.leaderOf(target);

    if (leader === undefined) {
      throw this.replicas.get(target.group)?.group.notLeading() ?? this.unreachable(target);
    }

    try {
      return await call(leader);
    } catch (error) {
      const [guess, next] = this.othersInOrder(target);

      if (isTransient(TowpathError.from(error)) && guess === leader && next !== undefined) {
        this.learnLeader(target, next);
      }

      throw error;
    }
  }

  /** Tries each replica once: this node's own first, and then those in its zone. */
  async onAnyReplica<T>(target: Target, call: (node: NodeId) => Promise<T>): Promise<T> {
    const own = this.replicas.get(target.group) === undefined ? [] : [this.nodeId];
    const { sites } = this.state;
    const isFar = (node: NodeId): number => Number(sites.of(node).zone !== sites.of(this.nodeId).zone);
    const others = this.othersInOrder(target).sort((left, right) => isFar(left) - isFar(right));
    let failure: TowpathError | undefined;

    for (const node of [...own, ...others]) {
      try {
        return await call(node);
      } catch (error) {
        failure = TowpathError.from(error);

        if (!isTransient(failure)) {
          break;
        }
      }
    }

    throw failure ?? this.unreachable(target);
  }

  /** A target may be from before a move. */
  private placementOf({ group, placement }: Target): Placement {
    return this.state.placementOf(group) ?? placement;
  }

  /** The other replicas that can be reached, going round from the guess. */
  private othersInOrder(target: Target): NodeId[] {
    const placement = this.placementOf(target);
    const replicas = holdersOf(placement);
    const start = Math.max(replicas.indexOf(this.guesses.get(placement) ?? 0), 0);

    return [...replicas.slice(start), ...replicas.slice(0, start)].filter(
      (node) => node !== this.nodeId && this.reaches(node),
    );
  }

  private unreachable(target: Target): TowpathError {
    const { topic, partition } = target;
    const { replicas } = this.placementOf(target);

    return new TowpathError(
      'NO_LEADER',
      `${partitionName(topic.name, partition)} has no running replica that node ${this.nodeId} can reach. ` +
        `Check ${replicas.map((node) => `node ${node}`).join(' and ')}.`,
    );
  }
}
