// A subscription as the metadata holds it, and what follows from that alone.

import { present } from '../../base/assert.js';
import { quote, TowpathError } from '../../base/error.js';
import type { StoredSubscription } from '../../gen/towpath/internal/v1/metadata_pb.js';
import { SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import type { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { Subscription } from '../../gen/towpath/v1/subscription_pb.js';
import { deliveryTypeOf, leavesTheCluster } from './push-settings.js';
import { SUBSCRIPTION_SETTINGS, type SubscriptionSettings } from '../../settings/subscription.js';

/** The partitions of a subscription's dead-letter topic. */
export const LETTERS_PARTITION = 0;
export const REDRIVE_PARTITION = 1;

export interface SubscriptionInfo {
  readonly id: number;
  readonly topic: string;
  readonly name: string;

  /** Infinite for never. */
  readonly expireTimeMs: number;
  readonly type: DeliveryType;
  readonly settings: SubscriptionSettings;
  readonly description: Subscription;
  readonly stored: StoredSubscription;
}

export function subscriptionInfoOf(stored: StoredSubscription): SubscriptionInfo {
  const description = present(stored.subscription, 'a stored subscription has its description');
  const { id, topic, name, expireTimeMs } = description;
  const settings = { ...SUBSCRIPTION_SETTINGS.withDefaults(description.settings) };

  // Release 0.1.0 stored its own default for every type of delivery.
  if (!leavesTheCluster(settings)) {
    settings.pushTimeoutMs = SUBSCRIPTION_SETTINGS.defaults.pushTimeoutMs;
  }

  return {
    id,
    topic,
    name,
    expireTimeMs: Number(expireTimeMs ?? Infinity),
    type: deliveryTypeOf(settings),
    settings,
    description,
    stored,
  };
}

/** Unique in the cluster. It sorts by topic and then by name, as a space comes before all that a name can have. */
export function subscriptionKey({ topic, name }: { topic: string; name: string }): string {
  return `${topic} ${name}`;
}

/** The tags that a subscription declares. */
export function filterTagsOf({ filterTag }: Pick<SubscriptionSettings, 'filterTag'>): string[] {
  return filterTag === '' ? [] : [filterTag];
}

export function deadLetterTopicName(subscriptionId: number): string {
  return `__dlq.${subscriptionId}`;
}

export function stateOf({ expireTimeMs, settings }: SubscriptionInfo, wallMs: number): SubscriptionState {
  if (wallMs >= expireTimeMs) {
    return SubscriptionState.EXPIRED;
  }

  return settings.paused ? SubscriptionState.PAUSED : SubscriptionState.ACTIVE;
}

export function subscriptionNotFound({ topic, name }: { topic: string; name: string }): TowpathError {
  return new TowpathError(
    'SUBSCRIPTION_NOT_FOUND',
    `Topic ${quote(topic)} has no subscription ${quote(name)}. Check the name, or create it with "towpath sub create".`,
  );
}
