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

/** It never rejects. Once the signal is aborted, the nodes that have not answered count as missing. */
export async function askEveryNode<Name extends CallName>(
  { clock, nodeId, state, calls }: EveryNodeParts,
  name: Name,
  request: RequestInitOf<Name>,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<{ answers: ResponseOf<Name>[]; missingNodes: NodeId[] }> {
  const nodes = [...new Set([nodeId, ...state.nodes.keys()])].sort((left, right) => left - right);

  // A call to this node itself would otherwise wait for as long as its disk does.
  const outcomes = await withTimeout(clock, timeoutMs, [signal], (limit) =>
    Promise.allSettled(nodes.map((node) => abortable(calls.call(node, name, request, limit), limit))),
  );

  return {
    answers: outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : [])),
    missingNodes: nodes.filter((_, position) => outcomes[position]?.status === 'rejected'),
  };
}
