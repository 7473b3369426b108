// Which replica serves a consumer that has named its rack (KIP-392). The leader sends it to a follower in that zone. A node
// that can no longer serve sends it on, since librdkafka would stay there for five minutes after a mere error.

import type { GroupId, NodeId } from '../base/ids.js';
import type { Core } from '../broker/core.js';
import type { Replica } from '../partition/replica.js';

type Used = Pick<Core, 'metadata' | 'nodeId' | 'reaches' | 'replicas'>;

export function servesReads({ group }: Replica, rack: string): boolean {
  return (
    group.decidingTerm !== undefined ||
    (rack !== '' && group.leader !== undefined && group.standing === 'sound')
  );
}

function betterReplica(
  { metadata, nodeId, reaches, replicas }: Used,
  id: GroupId,
  rack: string,
): NodeId | undefined {
  const { state } = metadata;
  const own = replicas.get(id);
  const others = state.placementOf(id)?.replicas.filter((node) => node !== nodeId) ?? [];
  const isInRack = (node: NodeId): boolean => state.sites.of(node).zone === rack;

  if (own === undefined || !servesReads(own, rack)) {
    return others.find((node) => node === own?.group.leader) ?? others.find(reaches) ?? others[0];
  }

  return own.group.leader === nodeId && !isInRack(nodeId)
    ? others.find((node) => isInRack(node) && reaches(node) && !own.group.behindMembers.includes(node))
    : undefined;
}

/** Of one connection. */
export class Redirects {
  /** By partition, the offset at which the consumer was last sent away. */
  private readonly offsets = new Map<GroupId, number>();

  /** A consumer that is back with the same offset got nothing elsewhere, so it is answered here, and goes round no circle. */
  targetOf(parts: Used, id: GroupId, rack: string, offset: number): NodeId | undefined {
    const node = rack === '' || this.offsets.get(id) === offset ? undefined : betterReplica(parts, id, rack);

    if (node !== undefined) {
      this.offsets.set(id, offset);
    }

    return node;
  }
}
