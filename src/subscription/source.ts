// How a partition that a subscription delivers from is named to users.

import { type GroupId, partitionOf, topicIdOf } from '../base/ids.js';
import { isReserved } from '../base/topic-name.js';
import type { MetadataState } from '../metadata/state.js';

/** A partition's topic and number, or nothing if the topic has been deleted. The redrive queue has no topic name. */
export function sourceOf(
  state: MetadataState,
  group: GroupId,
): { topic: string; partition: number; redrive: boolean } | undefined {
  const name = state.topicsById.get(topicIdOf(group))?.name;

  if (name === undefined) {
    return undefined;
  }

  return isReserved(name)
    ? { topic: '', partition: 0, redrive: true }
    : { topic: name, partition: partitionOf(group), redrive: false };
}

/** The topic that the record at a place in a delivery was published to. */
export type TopicAt = (position: number) => string;

/** Redriven letters have a batch each. Any other delivery is of one topic, and may come without its batches. */
export function topicsOf(batches: readonly { readonly topic: string }[], source: string): TopicAt {
  const topics = batches.every(({ topic }) => topic === source) ? [] : batches.map(({ topic }) => topic);

  return (position) => topics[position] ?? source;
}
