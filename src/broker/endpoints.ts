// Tells clients where the nodes are: for routing, and for people who want an address to copy.

import { create } from '@bufbuild/protobuf';
import { FeatureLevel } from '../base/feature-level.js';
import type { NodeId } from '../base/ids.js';
import type { StoredNode } from '../gen/towpath/internal/v1/metadata_pb.js';
import { type Endpoint, EndpointSchema } from '../gen/towpath/v1/admin_pb.js';
import {
  type LocateRequest,
  type LocateResponse,
  LocateResponseSchema,
} from '../gen/towpath/v1/broker_pb.js';
import type { Metadata } from '../metadata/metadata.js';
import type { Routes } from './routes.js';
import { targetsOf } from './target.js';

function joinedNodes({ state }: Metadata): StoredNode[] {
  return [...state.nodes.values()].filter(({ address }) => address !== '');
}

/** A client that came in by a public port is told a node's public address, if that has one. */
export function addressOf({ address, publicAddress }: StoredNode, isPublic: boolean): string {
  return (isPublic && publicAddress) || address;
}

export async function locate(
  nodeId: NodeId,
  metadata: Metadata,
  routes: Routes,
  request: LocateRequest,
  { signal, isPublic }: { readonly signal: AbortSignal; readonly isPublic: boolean },
): Promise<LocateResponse> {
  const found = request.topic === '' ? undefined : await metadata.topic(request.topic, signal);
  const topic = found?.topic;
  const targets = topic === undefined ? [] : targetsOf(topic);

  return create(LocateResponseSchema, {
    clusterId: metadata.state.clusterId,
    nodeId,
    addresses: Object.fromEntries(joinedNodes(metadata).map((node) => [node.id, addressOf(node, isPublic)])),
    leaders: targets.map((target) => routes.leaderOf(target) ?? 0),
    zoneNodes: request.zone === '' ? [] : routes.nodesIn(request.zone, targets),
    maxMessageBytes: topic?.settings.maxMessageBytes,
    stale: found?.isStale,
    takesCompression: metadata.state.featureLevel >= FeatureLevel.two,
    featureLevel: metadata.state.featureLevel,
  });
}

export function endpointsOf(metadata: Metadata, routes: Routes): Endpoint[] {
  const nodes = joinedNodes(metadata);

  return [
    ...nodes.map(({ id: node, address, url, tls }) => ({ node, address, url, tls })),
    ...nodes.map(({ id: node, publicAddress, publicUrl, tls }) => ({
      node,
      address: publicAddress,
      url: publicUrl,
      tls,
      public: true,
    })),
  ]
    .filter(({ address, url }) => address !== '' || url !== '')
    .map((endpoint) => create(EndpointSchema, { ...endpoint, down: !routes.reaches(endpoint.node) }));
}
