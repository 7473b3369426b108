// Which replica serves a consumer that has named its rack (KIP-392). The leader sends it to a follower in that zone, and
// the consumer comes back by itself after any failure there.

import type { GroupId, NodeId } from '../base/ids.js';
import type { Core } from '../broker/core.js';
import type { Replica } from '../partition/replica.js';

/** A leader sends a consumer only to a follower that keeps up. One that has lost touch since then gives it back. */
export function servesReads({ group }: Replica, rack: string): boolean {
  return (
    group.decidingTerm !== undefined ||
    (rack !== '' && group.leader !== undefined && group.standing === 'sound')
  );
}

/** Of one connection. */
export class Redirects {
  /** By partition, the offset at which the consumer was last sent away. */
  private readonly offsets = new Map<GroupId, number>();

  /** A consumer that is back with the same offset got nothing from the follower, so the leader serves it once. */
  followerFor(
    { metadata, nodeId, reaches }: Pick<Core, 'metadata' | 'nodeId' | 'reaches'>,
    { group }: Replica,
    rack: string,
    offset: number,
  ): NodeId | undefined {
    const { state } = metadata;
    const isInRack = (node: NodeId): boolean => state.sites.of(node).zone === rack;

    if (rack === '' || group.leader !== nodeId || isInRack(nodeId) || this.offsets.get(group.id) === offset) {
      return undefined;
    }

    const follower = state
      .placementOf(group.id)
      ?.replicas.find((node) => isInRack(node) && reaches(node) && !group.behindMembers.includes(node));

    if (follower !== undefined) {
      this.offsets.set(group.id, offset);
    }

    return follower;
  }
}
