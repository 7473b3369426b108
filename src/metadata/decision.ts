// What a decision of the metadata leader rests on, and the forms that it takes.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import { DAY_MS, formatDuration } from '../base/units.js';
import type { AccessEditSchema } from '../gen/towpath/internal/v1/access_pb.js';
import {
  type MetadataCommand,
  RemovalSchema,
  type StoredSubscription,
} from '../gen/towpath/internal/v1/metadata_pb.js';
import type { Author } from '../gen/towpath/internal/v1/peer_pb.js';
import type { LevelView } from './feature-level.js';
import { invalidSetting } from '../settings/invalid-setting.js';
import type { MetadataState, TopicInfo } from './state.js';
import type { SubscriptionInfo } from './subscriptions/subscription-info.js';

const MAX_OVERLAP_MS = 30 * DAY_MS;

export interface DecisionContext extends LevelView {
  readonly state: MetadataState;
  readonly wallMs: number;
  readonly isUp: (node: NodeId) => boolean;
  readonly author: Author;
}

/** What is done to applications, users, roles and grants. */
export type Edit = MessageInitShape<typeof AccessEditSchema>;

export interface Decision {
  /** Both are absent if things already are as asked. */
  readonly change?: MetadataCommand['change'];
  readonly access?: Edit | undefined;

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

/** Until when a secret that is replaced now still counts. */
export function overlapEndOf(overlapMs: number | undefined, wallMs: number): bigint {
  if ((overlapMs ?? 0) > MAX_OVERLAP_MS) {
    throw invalidSetting(`An overlap can be at most ${formatDuration(MAX_OVERLAP_MS)}. Shorten it.`);
  }

  return BigInt(wallMs + (overlapMs ?? DAY_MS));
}

export function unknownChange(): TowpathError {
  return new TowpathError(
    'INVALID_ARGUMENT',
    'The metadata leader runs an older release. Upgrade every node.',
  );
}
