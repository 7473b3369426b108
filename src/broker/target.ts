// One partition of a topic, as this node knew it at some moment.

import { quote, TowpathError } from '../base/error.js';
import { type GroupId, groupIdOf, type NodeId } from '../base/ids.js';
import type { TopicInfo } from '../metadata/state.js';

export interface Target {
  readonly topic: TopicInfo;
  readonly partition: number;
  readonly group: GroupId;
  readonly replicas: readonly NodeId[];
}

export function targetOf(topic: TopicInfo, partition: number): Target {
  const replicas = topic.placements[partition];

  if (replicas === undefined) {
    throw new TowpathError(
      'PARTITION_NOT_FOUND',
      `Topic ${quote(topic.name)} has no partition ${partition}. Use one from 0 to ${topic.placements.length - 1}.`,
    );
  }

  return { topic, partition, group: groupIdOf(topic.id, partition), replicas };
}

export function targetsOf(topic: TopicInfo): Target[] {
  return topic.placements.map((_, partition) => targetOf(topic, partition));
}
