// The admin calls that start moves. Each returns once its plan is saved.

import type { MessageInitShape } from '@bufbuild/protobuf';
import type { NodeId } from '../../base/ids.js';
import type { PartitionMoveSchema } from '../../gen/towpath/v1/cluster_pb.js';
import { planMoves } from '../../metadata/cluster/layout.js';
import type { Metadata } from '../../metadata/metadata.js';
import { holdersOf } from '../../metadata/cluster/placement.js';
import type { Handlers } from '../rpc/handler.js';
import type { MetadataChanges } from '../metadata-changes.js';
import { allTargets, type Target } from '../target.js';

type Moves = { moves: MessageInitShape<typeof PartitionMoveSchema>[] };

function movesOf(targets: readonly Target[]): Moves {
  return {
    moves: targets.flatMap(({ topic, partition, placement: { replicas, move } }) =>
      move === undefined ? [] : [{ topic: topic.name, partition, from: replicas, to: move.target }],
    ),
  };
}

export function clusterHandlers(
  metadata: Metadata,
  changes: MetadataChanges,
  reaches: (node: NodeId) => boolean,
): Handlers<'rebalanceCluster' | 'drainNode' | 'removeNode'> {
  const { state } = metadata;
  const movesOff = (node: NodeId): Moves =>
    movesOf(
      allTargets(state).filter(
        ({ placement }) => holdersOf(placement).includes(node) && !placement.move?.target.includes(node),
      ),
    );

  return {
    async rebalanceCluster(request, { signal }) {
      if (!request.dryRun) {
        await changes.makeCluster({ case: 'rebalance', value: request }, signal);

        return movesOf(allTargets(state));
      }

      await metadata.becomeCurrent(signal);

      const plan = planMoves(state, 'rebalance', { nodes: state.activeNodes, isUp: reaches });
      const planned = new Map(plan.map(({ group, placement }) => [Number(group), placement]));

      return movesOf(
        allTargets(state).map((target) => ({
          ...target,
          placement: planned.get(target.group) ?? target.placement,
        })),
      );
    },

    async drainNode(request, { signal }) {
      await changes.makeCluster({ case: 'drain', value: request }, signal);

      return movesOff(request.id);
    },

    async removeNode(request, { signal }) {
      await changes.makeCluster({ case: 'remove', value: request }, signal, { requestId: request.requestId });

      return movesOff(request.id);
    },
  };
}
