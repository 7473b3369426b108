// Places the partitions of a backup on the nodes of the cluster that it is restored into.

import { TowpathError } from '../../base/error.js';
import type { DecisionContext } from '../decision.js';
import { type ReplicaList, placePartitions, Tally } from '../cluster/planner.js';
import type { TopicInfo } from '../state.js';

/** By topic id. Topics with as many replicas are placed in one go, as each go counts all that came before. */
export function placeTopics(
  { state, isUp }: DecisionContext,
  topics: readonly TopicInfo[],
): Map<number, ReplicaList[]> {
  const nodes = state.activeNodes;
  const replicasOf = ({ settings }: TopicInfo): number => Math.min(settings.replicas, nodes.length);
  const placed = new Map<number, ReplicaList[]>();

  if (nodes.length === 0) {
    throw new TowpathError('UNAVAILABLE', 'The cluster has no active node yet. Try again.');
  }

  for (const replicas of new Set(topics.map(replicasOf))) {
    const alike = topics.filter((topic) => replicasOf(topic) === replicas);
    const count = alike.reduce((total, { settings }) => total + settings.partitions, 0);
    const cluster = new Tally([...placed.values()].flat());
    const replicaLists = [
      ...placePartitions({ nodes, sites: state.sites, isUp, cluster, topicPlacements: [], count, replicas }),
    ];

    alike.forEach(({ id, settings }) => placed.set(id, replicaLists.splice(0, settings.partitions)));
  }

  return placed;
}
