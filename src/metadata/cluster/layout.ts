// Plans the moves that a change of the nodes, or of a topic's replicas, calls for.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { groupIdOf, type NodeId } from '../../base/ids.js';
import { type GroupPlacement, GroupPlacementSchema } from '../../gen/towpath/internal/v1/metadata_pb.js';
import { destinationOf, movedTo, type Placement } from './placement.js';
import { Replanner } from './replanner.js';
import type { Sites } from './sites.js';
import type { MetadataState, TopicInfo } from '../state.js';

export interface LayoutInput {
  /** Those that may hold replicas. */
  readonly nodes: readonly NodeId[];
  readonly isUp: (node: NodeId) => boolean;

  /** Default: as in the metadata. */
  readonly sites?: Sites;

  /** Default: by the topic's settings. */
  readonly replicasOf?: (topic: TopicInfo) => number;

  /** The lineup to plan from. Default: the partition's destination. */
  readonly startOf?: (placement: Placement) => readonly NodeId[];
}

/** The new placement of each partition whose destination changes. */
export function planMoves(
  state: MetadataState,
  goal: 'refit' | 'rebalance',
  {
    nodes,
    isUp,
    sites = state.sites,
    replicasOf = ({ settings }) => settings.replicas,
    startOf = destinationOf,
  }: LayoutInput,
): GroupPlacement[] {
  const plans = [...state.topicsById.values()].map((topic) => ({
    topic,
    replicas: replicasOf(topic),
    replicaLists: topic.placements.map(startOf),
  }));

  new Replanner(plans, nodes, sites, isUp)[goal]();

  return plans.flatMap(({ topic, replicaLists }) =>
    topic.placements.flatMap((placement, partition) => {
      const target = present(replicaLists[partition], 'a plan has every partition');
      const group = BigInt(groupIdOf(topic.id, partition));

      return target.join() === destinationOf(placement).join()
        ? []
        : [create(GroupPlacementSchema, { group, placement: movedTo(placement, target) })];
    }),
  );
}
