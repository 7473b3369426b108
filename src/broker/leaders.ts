// Who leads each partition, and in which term, for clients that must find the leader themselves. A replica here knows.
// For any other partition, those that have one are asked.

import type { GroupId, NodeId } from '../base/ids.js';
import { SECOND_MS } from '../base/units.js';
import { holdersOf } from '../metadata/cluster/placement.js';
import type { EveryNode } from './every-node.js';
import type { Replicas } from './replicas/replicas.js';
import type { Target } from './target.js';

const ASK_TIMEOUT_MS = SECOND_MS;

export interface Leader {
  readonly node: NodeId;
  readonly term: number;
}

export class Leaders {
  constructor(
    private readonly nodeId: NodeId,
    private readonly replicas: Replicas,
    private readonly everyNode: EveryNode,
  ) {}

  /** As far as this node's own replica knows. */
  knownHere(id: GroupId): Leader | undefined {
    const group = this.replicas.get(id)?.group;

    return group?.leader === undefined ? undefined : { node: group.leader, term: group.term };
  }

  /** Leaves out the partitions that have none. It needs feature level 2. */
  async of(targets: readonly Target[], signal: AbortSignal): Promise<Map<GroupId, Leader>> {
    const leaders = new Map<GroupId, Leader>();

    for (const { group } of targets) {
      const leader = this.knownHere(group);

      if (leader !== undefined) {
        leaders.set(group, leader);
      }
    }

    const unknown = targets.filter(({ group }) => !leaders.has(group));
    const holders = new Set(unknown.flatMap(({ placement }) => holdersOf(placement)));

    holders.delete(this.nodeId);

    if (holders.size === 0) {
      return leaders;
    }

    const request = { groups: unknown.map(({ group }) => BigInt(group)) };
    const { answers } = await this.everyNode.ask('findLeaders', request, ASK_TIMEOUT_MS, signal, [
      ...holders,
    ]);

    for (const { group, node, term } of answers.flatMap((answer) => answer.leaders)) {
      if (term > (leaders.get(Number(group))?.term ?? 0)) {
        leaders.set(Number(group), { node, term: Number(term) });
      }
    }

    return leaders;
  }
}
