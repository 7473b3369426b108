// What a node says of itself in a handshake, and what it holds against another's word.

import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { LATEST_LEVEL, levelFromWire } from '../base/feature-level.js';
import type { NodeId } from '../base/ids.js';
import { type Hello, HelloSchema } from '../gen/towpath/internal/v1/handshake_pb.js';
import type { Ban } from '../gen/towpath/internal/v1/metadata_pb.js';
import type { Claim } from './secret-proof.js';

/** Of the handshake itself. What may be sent after it goes by the cluster's feature level. */
const PROTOCOL_VERSION = 1;

/** Stands for a caller that has not proved who it is, and for any node that a newcomer may reach. */
export const UNKNOWN_NODE: NodeId = 0;

/** Who this node is, as peers check it. */
export interface Credentials {
  readonly nodeId: NodeId;
  readonly directoryId: string;

  /** In order of id. */
  readonly founders: readonly NodeId[];

  /** Empty until it is known. */
  readonly clusterId: string;
}

/** How a node is guarded. Its peers must be guarded alike. */
export interface Guard {
  readonly clusterSecret?: string | undefined;
  readonly hasAccessControl?: boolean;

  /** The highest feature level that the node supports. Default: the latest. */
  readonly supportedLevel?: number | undefined;
}

export interface Self {
  readonly guard: Guard;
  credentials(): Credentials;

  /** The cluster's feature level, as far as this node knows. */
  clusterLevel(): number;

  /** Whether this node has heard that the other is a member. */
  isPeer(node: NodeId): boolean;
  banOn(directoryId: string): Ban | undefined;

  /** The data directory of the node at the other end of a link, while there is one. */
  directoryOf(node: NodeId): string | undefined;
}

export type HelloFields = Omit<MessageInitShape<typeof HelloSchema>, '$typeName'>;

export function encodeHello(self: Self, fields: HelloFields): Uint8Array {
  const { nodeId, founders, clusterId, directoryId } = self.credentials();
  const own = {
    protocolVersion: PROTOCOL_VERSION,
    from: nodeId,
    founders: [...founders],
    clusterId,
    directoryId,
    hasAccessControl: self.guard.hasAccessControl,
    featureLevel: self.guard.supportedLevel ?? LATEST_LEVEL,
  };

  return toBinary(HelloSchema, create(HelloSchema, { ...own, ...fields }));
}

export function wrongAddress({ from, to }: Claim, found: NodeId): string {
  return `node ${from} looked for node ${to} at the address of node ${found}; check --cluster and --node-id`;
}

/** In order of id, so that both ends of a link put a mismatch in the same words. */
function contrast(...nodes: [id: NodeId, fact: string][]): string {
  return nodes
    .sort(([left], [right]) => left - right)
    .map(([id, fact]) => `node ${id} ${fact}`)
    .join(' and ');
}

/** Why the sender may have no link to this node. */
export function whyNotLink(self: Self, hello: Hello): string | undefined {
  const { from, to, founders, clusterId } = hello;
  const own = self.credentials();

  // A node that was away may not have heard of a newcomer. One that is about to found a cluster alone has no peers.
  const mayBeNewcomer = clusterId !== '' && (own.clusterId !== '' || own.founders.length > 1);

  if (hello.protocolVersion === PROTOCOL_VERSION && to !== own.nodeId) {
    return wrongAddress(hello, own.nodeId);
  }

  if (hello.protocolVersion === PROTOCOL_VERSION && founders.join() !== own.founders.join()) {
    return `${contrast([from, `was founded with nodes ${founders.join()}`], [to, `was founded with nodes ${own.founders.join()}`])}; give the founders the same --cluster, and later nodes --join`;
  }

  return (
    whyNotMeet(self, hello) ??
    (self.isPeer(from) || mayBeNewcomer
      ? undefined
      : `node ${from} and node ${to} are not of one cluster; start a new or replaced node with --join`)
  );
}

/** Why the sender may not ask to join. */
export function whyNotJoin(self: Self, hello: Hello): string | undefined {
  const { hasAccessControl = false, clusterSecret } = self.guard;

  return (
    whyNotMeet(self, hello) ??
    (hasAccessControl && clusterSecret === undefined
      ? 'with access control on, a node can join only by the cluster secret; give all the same --cluster-secret-file'
      : undefined)
  );
}

function whyNotMeet(self: Self, hello: Hello): string | undefined {
  const { protocolVersion, from, clusterId, directoryId, hasAccessControl } = hello;
  const own = self.credentials();

  if (protocolVersion !== PROTOCOL_VERSION) {
    return `${contrast([from, `speaks peer protocol ${protocolVersion}`], [own.nodeId, `speaks peer protocol ${PROTOCOL_VERSION}`])}; run one release on both`;
  }

  if (clusterId !== '' && own.clusterId !== '' && clusterId !== own.clusterId) {
    return `${contrast([from, `belongs to cluster ${clusterId}`], [own.nodeId, `belongs to cluster ${own.clusterId}`])}; check --data-dir`;
  }

  if (levelFromWire(hello.featureLevel) < self.clusterLevel()) {
    return `the cluster is at feature level ${self.clusterLevel()}, and node ${from} runs a release that supports only level ${levelFromWire(hello.featureLevel)}; upgrade node ${from}`;
  }

  // A node without access control would be a side door to the data of the others.
  if (hasAccessControl !== (self.guard.hasAccessControl ?? false)) {
    const [guarded, open] = hasAccessControl ? [from, own.nodeId] : [own.nodeId, from];

    return `node ${guarded} has access control on and node ${open} has not; give all an --admin-password-file, or none`;
  }

  const ban = self.banOn(directoryId);

  if (ban !== undefined) {
    return ban.isReplaced
      ? `node ${from} came with a data directory that it has since replaced`
      : `node ${from} has been removed from the cluster; to add it again, give it an empty --data-dir and --join`;
  }

  if (
    from === UNKNOWN_NODE ||
    from === own.nodeId ||
    (self.directoryOf(from) ?? directoryId) !== directoryId
  ) {
    return `another node ${from} is running; give each its own --node-id`;
  }

  return undefined;
}
