// A scope in the topic tree, as it travels.

import { Scope } from '../gen/towpath/v1/broker_pb.js';
import { TowpathError } from './error.js';
import type { TreeScope } from './topic-name.js';

export const WIRE_SCOPES = { topic: Scope.TOPIC, children: Scope.CHILDREN, tree: Scope.TREE } as const;

export function scopeFromWire(scope: Scope | undefined): TreeScope {
  const wanted = scope || Scope.TOPIC;
  const found = Object.entries(WIRE_SCOPES).find(([, wire]) => wire === wanted);

  if (found === undefined) {
    throw new TowpathError('INVALID_ARGUMENT', `There is no scope ${scope}. Use topic, children or tree.`);
  }

  return found[0] as TreeScope;
}
