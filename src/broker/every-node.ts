// One call to each node of the cluster, of which some may not answer.

import type { NodeId } from '../base/ids.js';
import { abortable, withTimeout } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { MetadataState } from '../metadata/state.js';
import type { CallName, PeerCalls, RequestInitOf, ResponseOf } from '../peer/calls.js';

export interface EveryNodeParts {
  readonly clock: Clock;
  readonly nodeId: NodeId;
  readonly state: MetadataState;
  readonly calls: PeerCalls;
}

interface Answers<Name extends CallName> {
  readonly answers: ResponseOf<Name>[];
  readonly missingNodes: NodeId[];
}

/** This one too, even before the metadata has it. */
export function everyNode({ nodeId, state }: EveryNodeParts): NodeId[] {
  return [...new Set([nodeId, ...state.nodes.keys()])].sort((left, right) => left - right);
}

export function askEveryNode<Name extends CallName>(
  parts: EveryNodeParts,
  name: Name,
  request: RequestInitOf<Name>,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<Answers<Name>> {
  return askNodes(parts, everyNode(parts), name, request, timeoutMs, signal);
}

/** It never rejects. Once the signal is aborted, the nodes that have not answered count as missing. */
export async function askNodes<Name extends CallName>(
  { clock, calls }: EveryNodeParts,
  nodes: readonly NodeId[],
  name: Name,
  request: RequestInitOf<Name>,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<Answers<Name>> {
  // A call to this node itself would otherwise wait for as long as its disk does.
  const outcomes = await withTimeout(clock, timeoutMs, [signal], (limit) =>
    Promise.allSettled(nodes.map((node) => abortable(calls.call(node, name, request, limit), limit))),
  );

  return {
    answers: outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : [])),
    missingNodes: nodes.filter((_, position) => outcomes[position]?.status === 'rejected'),
  };
}
