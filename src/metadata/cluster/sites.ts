// Where the nodes stand. Those in one zone, or on one machine, may fail together, so a group's members are kept apart.

import type { NodeId } from '../../base/ids.js';
import type { StoredNode } from '../../gen/towpath/internal/v1/metadata_pb.js';

/** More than there can be pairs of nodes, so that no number of shared machines outweighs a shared zone. */
const ZONE_WEIGHT = 2 ** 12;

/** Either is empty for a node that has named none. */
export type Site = Pick<StoredNode, 'zone' | 'machine'>;

const NOWHERE: Site = { zone: '', machine: '' };

export class Sites {
  private readonly sites: ReadonlyMap<NodeId, Site>;

  constructor(nodes: readonly (Site & { readonly id: NodeId })[] = []) {
    this.sites = new Map(nodes.map((node) => [node.id, node]));
  }

  of(node: NodeId): Site {
    return this.sites.get(node) ?? NOWHERE;
  }

  /** How much a node shares with the others. Less is better. */
  closeness(node: NodeId, others: readonly NodeId[]): number {
    const { zone, machine } = this.of(node);

    return others
      .map((other) => this.of(other))
      .reduce(
        (total, site) => total + ZONE_WEIGHT * Number(site.zone === zone) + Number(site.machine === machine),
        0,
      );
  }

  /** The same, over each pair of the nodes. */
  crowding(nodes: readonly NodeId[]): number {
    return nodes.reduce((total, node, place) => total + this.closeness(node, nodes.slice(0, place)), 0);
  }
}
