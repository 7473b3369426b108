// Places the partitions of a backup on the nodes of the cluster that it is restored into.

import { TowpathError } from '../../base/error.js';
import type { Circumstances } from '../decision.js';
import { type Lineup, placePartitions } from '../cluster/planner.js';
import type { TopicInfo } from '../state.js';

/** By topic id. Topics with as many replicas are placed in one go, as each go counts all that came before. */
export function placeTopics(
  { state, isUp }: Circumstances,
  topics: readonly TopicInfo[],
): Map<number, Lineup[]> {
  const nodes = state.activeNodes;
  const replicasOf = ({ settings }: TopicInfo): number => Math.min(settings.replicas, nodes.length);
  const placed = new Map<number, Lineup[]>();

  if (nodes.length === 0) {
    throw new TowpathError('UNAVAILABLE', 'The cluster has no active node yet. Try again.');
  }

  for (const replicas of new Set(topics.map(replicasOf))) {
    const alike = topics.filter((topic) => replicasOf(topic) === replicas);
    const count = alike.reduce((total, { settings }) => total + settings.partitions, 0);
    const clusterPlacements = [...placed.values()].flat();
    const lineups = [
      ...placePartitions({ nodes, isUp, clusterPlacements, topicPlacements: [], count, replicas }),
    ];

    alike.forEach(({ id, settings }) => placed.set(id, lineups.splice(0, settings.partitions)));
  }

  return placed;
}
