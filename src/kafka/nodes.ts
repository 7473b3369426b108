// The nodes as a Kafka client is told of them.

import { parseAddress } from '../base/address.js';
import type { NodeId } from '../base/ids.js';
import { addressOf } from '../broker/endpoints.js';
import type { Client, Parts } from './api.js';

export interface Broker {
  readonly nodeId: NodeId;
  readonly host: string;
  readonly port: number;
  readonly rack: string | null;
}

/** Those that are up. */
export function brokersFor(
  { metadata, reaches }: Pick<Parts, 'metadata' | 'reaches'>,
  { isPublic }: Client,
): Broker[] {
  return [...metadata.state.nodes.values()]
    .filter(({ id, address }) => address !== '' && reaches(id))
    .map((node) => ({
      nodeId: node.id,
      rack: node.zone || null,
      ...parseAddress(addressOf(node, isPublic)),
    }));
}

/** Any node takes any change, but clients send theirs to the one that is named as the controller. */
export function controllerOf({ metadata, nodeId }: Pick<Parts, 'metadata' | 'nodeId'>): NodeId {
  return metadata.group.leader ?? nodeId;
}
