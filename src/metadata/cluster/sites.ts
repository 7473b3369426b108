// Where the nodes stand. Those in one zone, or on one machine, may fail together, so a group's members are kept apart.

import type { NodeId } from '../../base/ids.js';
import type { StoredNode } from '../../gen/towpath/internal/v1/metadata_pb.js';

/** More than there can be pairs of nodes, so that no number of shared machines outweighs a shared zone. */
const ZONE_WEIGHT = 2 ** 12;

/** Nodes that have named no zone count as one more. A machine is empty while it is not known. */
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
        (total, site) =>
          total +
          ZONE_WEIGHT * Number(site.zone === zone) +
          Number(machine !== '' && site.machine === machine),
        0,
      );
  }

  /** The most of the nodes that stand in one zone, or on one machine. */
  largestShare(nodes: readonly NodeId[], field: keyof Site): NodeId[] {
    const known = nodes.filter((node) => field === 'zone' || this.of(node).machine !== '');

    return known
      .map((node) => known.filter((other) => this.of(other)[field] === this.of(node)[field]))
      .reduce((largest, share) => (share.length > largest.length ? share : largest), []);
  }

  /** Whether a majority of the nodes is left after the loss of any one zone, or machine. */
  outlasts(nodes: readonly NodeId[], field: keyof Site): boolean {
    return 2 * this.largestShare(nodes, field).length < nodes.length;
  }

  /** `closeness` over each pair of the nodes. */
  crowding(nodes: readonly NodeId[]): number {
    return nodes.reduce((total, node, place) => total + this.closeness(node, nodes.slice(0, place)), 0);
  }
}
