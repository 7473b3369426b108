// Tells the mesh which nodes there are, and where.

import type { NodeId } from '../base/ids.js';
import type { Metadata } from '../metadata/metadata.js';
import { membersIn } from '../metadata/roster.js';
import type { Mesh } from '../peer/mesh.js';

export type Addresses = Readonly<Record<NodeId, string>>;

export class PeerBook {
  /** What peers have said, for a node whose own metadata is not yet current. */
  private hearsay = new Map<NodeId, string>();

  constructor(
    private readonly mesh: Mesh,
    private readonly metadata: Metadata,

    /** From the settings. These come first, as this node may have a way of its own to a peer. */
    private readonly given: ReadonlyMap<NodeId, string>,
  ) {}

  /** As the metadata here has them. */
  get stored(): Addresses {
    const { nodes } = this.metadata.state.roster;
    const members = membersIn(nodes);

    return Object.fromEntries(
      nodes.filter(({ id }) => members.includes(id)).map(({ id, peerAddress }) => [id, peerAddress]),
    );
  }

  /** Replaces what was heard before. */
  hear(addresses: Addresses): void {
    this.hearsay = toMap(addresses);
    this.update();
  }

  update(): void {
    const { roster } = this.metadata.state;
    const known = [...(roster.nodes.length === 0 ? this.given : toMap(this.stored)), ...this.hearsay];

    this.mesh.setRemoved(roster.removedDirectoryIds);
    this.mesh.setAddresses(new Map(known.map(([id, address]) => [id, this.given.get(id) ?? address])));
  }

  /** Resolves when the metadata says that this data directory has been removed from the cluster. */
  async follow(self: { readonly directoryId: string }, signal: AbortSignal): Promise<void> {
    const { state, group } = this.metadata;

    while (!state.isRemoved(self)) {
      const { roster } = state;

      this.update();
      await group.until(() => state.roster !== roster, signal);
    }
  }
}

function toMap(addresses: Addresses): Map<NodeId, string> {
  return new Map(Object.entries(addresses).map(([id, address]) => [Number(id), address]));
}
