// One partition of a topic, as this node knew it at some moment.

import { quote, TowpathError } from '../base/error.js';
import { type GroupId, groupIdOf } from '../base/ids.js';
import type { Placement } from '../metadata/cluster/placement.js';
import type { MetadataState, TopicInfo } from '../metadata/state.js';

export interface Target {
  readonly topic: TopicInfo;
  readonly partition: number;
  readonly group: GroupId;
  readonly placement: Placement;
}

export function targetOf(topic: TopicInfo, partition: number): Target {
  const placement = topic.placements[partition];

  if (placement === undefined) {
    throw new TowpathError(
      'PARTITION_NOT_FOUND',
      `Topic ${quote(topic.name)} has no partition ${partition}. Use one from 0 to ${topic.placements.length - 1}.`,
    );
  }

  return { topic, partition, group: groupIdOf(topic.id, partition), placement };
}

export function targetsOf(topic: TopicInfo): Target[] {
  return topic.placements.map((_, partition) => targetOf(topic, partition));
}

export function allTargets(state: MetadataState): Target[] {
  return [...state.topicsById.values()].flatMap(targetsOf);
}
