// What a node says of itself in a handshake, and what it holds against another's word.

import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { LATEST_LEVEL, levelFromWire } from '../base/feature-level.js';
import type { NodeId } from '../base/ids.js';
import {
  isClosed,
  PHASES,
  type PhaseIn,
  type Protection,
  PROTECTION_NAMES,
  PROTECTIONS,
  type Stage,
  stageOf,
  STAGES,
} from '../base/protection.js';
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

/** How a node is guarded. Its peers must be guarded alike, or be one round of a change away. */
export interface Guard {
  readonly clusterSecret?: string | undefined;

  /** Taken from a dialler as well, but never proved first. */
  readonly acceptedClusterSecret?: string | undefined;
  readonly hasAccessControl?: boolean;
  readonly phaseIn?: PhaseIn | undefined;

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

/** What protects the socket that a hello came on. */
export interface Channel {
  readonly isTls: boolean;
  readonly isProven: boolean;
}

export const JOIN_NEEDS_SECRET =
  'with access control on, a node can join only by the cluster secret; give all the same --cluster-secret-file';

export type HelloFields = Omit<MessageInitShape<typeof HelloSchema>, '$typeName'>;

function requiresCredentials({ hasAccessControl = false, phaseIn }: Guard): boolean {
  return isClosed(stageOf(hasAccessControl, phaseIn?.['access-control']));
}

export function encodeHello(self: Self, fields: HelloFields): Uint8Array {
  const { nodeId, founders, clusterId, directoryId } = self.credentials();
  const own = {
    protocolVersion: PROTOCOL_VERSION,
    from: nodeId,
    founders: [...founders],
    clusterId,
    directoryId,
    hasAccessControl: requiresCredentials(self.guard),
    phases: self.guard.phaseIn,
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
export function whyNotLink(self: Self, hello: Hello, channel: Channel): string | undefined {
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
    whyNotMeet(self, hello, channel) ??
    (self.isPeer(from) || mayBeNewcomer
      ? undefined
      : `node ${from} and node ${to} are not of one cluster; start a new or replaced node with --join`)
  );
}

/** Why the sender may not ask to join. */
export function whyNotJoin(self: Self, hello: Hello, channel: Channel): string | undefined {
  return (
    whyNotMeet(self, hello, channel) ??
    (requiresCredentials(self.guard) && !channel.isProven ? JOIN_NEEDS_SECRET : undefined)
  );
}

/** A node that is in no phase has TLS or the secret on if the socket has it, and off if not. */
function stagesOf(
  guard: Guard,
  hello: Hello,
  channel: Channel,
  protection: Protection,
): [own: Stage, other: Stage] {
  const onSocket = protection === 'tls' ? channel.isTls : channel.isProven;
  const [hasOwn = false, hasOther] =
    protection === 'access-control' ? [guard.hasAccessControl, hello.hasAccessControl] : [onSocket, onSocket];
  const otherPhase = PHASES.find((phase) => phase === hello.phases[protection]);

  return [stageOf(hasOwn, guard.phaseIn?.[protection]), stageOf(hasOther, otherPhase)];
}

/** A node that is open would be a side door to the data of the others. */
function whyNotInStep(
  self: Self,
  hello: Hello,
  channel: Channel,
  protection: Protection,
): string | undefined {
  const [own, other] = stagesOf(self.guard, hello, channel, protection);
  const lead = STAGES.indexOf(own) - STAGES.indexOf(other);

  if (Math.abs(lead) <= 1) {
    return undefined;
  }

  const nodes = [
    { id: self.credentials().nodeId, stage: own },
    { id: hello.from, stage: other },
  ] as const;
  const [ahead, behind] = lead > 0 ? nodes : [nodes[1], nodes[0]];
  const gap = `node ${ahead.id} has ${PROTECTION_NAMES[protection]} ${ahead.stage} and node ${behind.id} has it ${behind.stage}`;

  return (
    `${gap}; give node ${behind.id} the settings of node ${ahead.id}, or take every node through ` +
    `--phase-in ${protection}=optional and ${protection}=required, a round for each`
  );
}

function whyNotMeet(self: Self, hello: Hello, channel: Channel): string | undefined {
  const { protocolVersion, from, clusterId, directoryId } = hello;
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

  const gap = PROTECTIONS.map((protection) => whyNotInStep(self, hello, channel, protection)).find(Boolean);

  if (gap !== undefined) {
    return gap;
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
