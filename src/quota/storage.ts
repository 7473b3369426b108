// Adds the partitions up by the application that they count for.

import type { GroupId } from '../base/ids.js';
import { isApplication } from '../metadata/access/access-state.js';
import { tenantOf } from '../metadata/access/quota.js';
import { groupsOf, type MetadataState, type TopicInfo } from '../metadata/state.js';

export interface Holding {
  storage: number;
  partitions: number;
}

/** By application id, of the partitions that have a size here. Dead letters are stored for their subscription's creator. */
export function holdingsOf(state: MetadataState, sizes: ReadonlyMap<GroupId, number>): Map<number, Holding> {
  const { access } = state;
  const holdings = new Map<number, Holding>();

  function add(
    applicationId: number | undefined,
    topic: TopicInfo | undefined,
    partitionsEach: number,
  ): void {
    if (applicationId === undefined || topic === undefined) {
      return;
    }

    const holding = holdings.get(applicationId) ?? { storage: 0, partitions: 0 };

    for (const bytes of groupsOf(topic).flatMap((group) => sizes.get(group) ?? [])) {
      holding.storage += bytes;
      holding.partitions += partitionsEach;
    }

    holdings.set(applicationId, holding);
  }

  state.topicsById.forEach((topic) => add(tenantOf(access, topic.stored)?.id, topic, 1));

  for (const subscription of state.subscriptionsById.values()) {
    const creator = access.principalsById.get(subscription.stored.creatorId);
    const tenant = isApplication(creator)
      ? creator
      : tenantOf(access, state.existingTopic(subscription.topic).stored);

    add(tenant?.id, state.deadLettersOf(subscription), 0);
  }

  return holdings;
}
