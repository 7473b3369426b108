// What a decision of the metadata leader rests on, and the forms that it takes.

import { create } from '@bufbuild/protobuf';
import type { NodeId } from '../base/ids.js';
import {
  type MetadataCommand,
  RemovalSchema,
  type StoredSubscription,
} from '../gen/towpath/internal/v1/metadata_pb.js';
import type { MetadataState, TopicInfo } from './state.js';
import type { SubscriptionInfo } from './subscription-info.js';

export interface Circumstances {
  readonly state: MetadataState;
  readonly wallMs: number;
  readonly isUp: (node: NodeId) => boolean;
}

export interface Decision {
  /** Absent if things already are as asked. */
  readonly change?: MetadataCommand['change'];

  /** The topic or the subscription concerned, or 0. */
  readonly subjectId: number;
}

export function putSubscription(stored: StoredSubscription): Decision {
  return { subjectId: stored.subscription?.id ?? 0, change: { case: 'putSubscription', value: stored } };
}

/** A subscription's dead letters go with it. */
export function removal(
  state: MetadataState,
  topics: readonly TopicInfo[],
  subscriptions: readonly SubscriptionInfo[],
): MetadataCommand['change'] {
  const deadLetters = subscriptions.flatMap((subscription) => state.deadLettersOf(subscription) ?? []);
  const value = create(RemovalSchema, {
    topicIds: [...topics, ...deadLetters].map(({ id }) => id),
    subscriptionIds: subscriptions.map(({ id }) => id),
  });

  return { case: 'remove', value };
}
