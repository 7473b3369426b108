// One call to each node of the cluster, of which some may not answer.

import type { NodeId } from '../base/ids.js';
import { abortable, withTimeout } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { MetadataState } from '../metadata/state.js';
import type { CallName, PeerCalls, RequestInitOf, ResponseOf } from '../peer/calls.js';

interface Answers<Name extends CallName> {
  readonly answers: ResponseOf<Name>[];
  readonly missingNodes: NodeId[];
}

export class EveryNode {
  constructor(
    private readonly clock: Clock,
    private readonly nodeId: NodeId,
    private readonly state: MetadataState,
    private readonly calls: PeerCalls,
  ) {}

  /** This node's too, even before the metadata has it. */
  get ids(): NodeId[] {
    return [...new Set([this.nodeId, ...this.state.nodes.keys()])].sort((left, right) => left - right);
  }

  /** It never rejects. Once the signal is aborted, the nodes that have not answered count as missing. */
  async ask<Name extends CallName>(
    name: Name,
    request: RequestInitOf<Name>,
    timeoutMs: number,
    signal: AbortSignal | undefined,
    nodes: readonly NodeId[] = this.ids,
  ): Promise<Answers<Name>> {
    const { clock, calls } = this;

    // A call to this node itself would otherwise wait for as long as its disk does.
    const outcomes = await withTimeout(clock, timeoutMs, [signal], (limit) =>
      Promise.allSettled(nodes.map((node) => abortable(calls.call(node, name, request, limit), limit))),
    );

    return {
      answers: outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : [])),
      missingNodes: nodes.filter((_, position) => outcomes[position]?.status === 'rejected'),
    };
  }
}
