// Tells the mesh which nodes there are, where, and what feature level they must support.

import type { NodeId } from '../../base/ids.js';
import type { Ban } from '../../gen/towpath/internal/v1/metadata_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { membersIn } from '../../metadata/cluster/roster.js';
import type { Mesh } from '../../peer/mesh.js';

export type Addresses = Readonly<Record<NodeId, string>>;

export class PeerBook {
  /** What peers have said, for a node whose own metadata is not yet current. */
  private readonly reported = new Map<NodeId, string>();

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

  hear(addresses: Addresses): void {
    toMap(addresses).forEach((address, id) => this.reported.set(id, address));
    this.update();
  }

  /** Call once the metadata is current. */
  forgetReported(): void {
    this.reported.clear();
    this.update();
  }

  update(): void {
    const { roster, featureLevel } = this.metadata.state;
    const known = [...(roster.nodes.length === 0 ? this.given : toMap(this.stored)), ...this.reported];

    this.mesh.raiseFeatureLevel(featureLevel);
    this.mesh.setBans(roster.bans);
    this.mesh.setAddresses(new Map(known.map(([id, address]) => [id, this.given.get(id) ?? address])));
  }

  /** Follows the metadata until that bans this node's own data directory. */
  async follow(self: { readonly directoryId: string }, signal: AbortSignal): Promise<Ban> {
    const { state, group } = this.metadata;

    for (;;) {
      const { roster, featureLevel } = state;
      const ban = state.banOn(self);

      if (ban !== undefined) {
        return ban;
      }

      this.update();
      await group.until(() => state.roster !== roster || state.featureLevel !== featureLevel, signal);
    }
  }
}

function toMap(addresses: Addresses): Map<NodeId, string> {
  return new Map(Object.entries(addresses).map(([id, address]) => [Number(id), address]));
}
