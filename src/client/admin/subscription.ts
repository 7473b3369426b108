// A subscription as the SDK shows it, and its settings on their way to and from the wire.

import { present } from '../../base/assert.js';
import { SubscriptionState as WireState } from '../../gen/towpath/v1/broker_pb.js';
import type * as wire from '../../gen/towpath/v1/subscription_pb.js';
import { type DeliveryType, deliveryTypeFromWire } from '../../record/delivery-type.js';
import { type RetryPolicy, retryPolicyOf } from '../../settings/retry-policy.js';
import {
  type Order,
  type PushFormat,
  type Scope,
  SUBSCRIPTION_ROWS,
  SUBSCRIPTION_SETTINGS,
} from '../../settings/subscription.js';
import type { Given, Shown } from '../../settings/table.js';
import { type Rule, RULES } from '../options.js';
import { type Position, POSITION_RULE } from '../position.js';

export type { Order, PushFormat, RetryPolicy, Scope };
export type SubscriptionState = 'active' | 'paused' | 'expired';

export interface SubscriptionSettings extends Given<typeof SUBSCRIPTION_ROWS> {}

export interface NewSubscription extends SubscriptionSettings {
  /** Where it begins in each partition. */
  readonly from?: Position | undefined;

  /** When it stops delivering, or null (default) for never. */
  readonly expireTime?: Date | null | undefined;
}

export interface Subscription extends Omit<
  Shown<typeof SUBSCRIPTION_ROWS>,
  'retry' | 'url' | 'toTopic' | 'mail' | 'format' | 'pushTimeoutMs'
> {
  readonly topic: string;
  readonly name: string;

  /** Never reused, even when the name is. */
  readonly id: number;
  readonly state: SubscriptionState;
  readonly creator: string;
  readonly createTime: Date;
  readonly expireTime: Date | null;

  /** Until when posts are also signed with the secret before. Null if they are not. */
  readonly overlapEndTime: Date | null;
  readonly retry: RetryPolicy;
  readonly memberCount: number;
  readonly type: DeliveryType;

  /** These are null where the type has no use for them. A URL's credentials, path and query are shown as `***`. */
  readonly url: string | null;
  readonly toTopic: string | null;
  readonly mail: string | null;
  readonly format: PushFormat | null;
  readonly pushTimeoutMs: number | null;
}

/** @internal */
export const SCOPE_RULE: Rule = SUBSCRIPTION_ROWS.scope;

/** @internal */
export const EXPIRY_RULE: Rule = {
  expected: `${RULES.date.expected}, or null`,
  accepts: (value) => value === null || RULES.date.accepts(value),
};

/**
 * Only that a value can be sent. The broker checks its range.
 * @internal
 */
export const SETTING_RULES: Record<keyof SubscriptionSettings, Rule> = SUBSCRIPTION_ROWS;

/** @internal */
export const NEW_SUBSCRIPTION_RULES = { ...SETTING_RULES, from: POSITION_RULE, expireTime: EXPIRY_RULE };

/** @internal */
export function subscriptionSettingsToWire(settings: SubscriptionSettings): wire.SubscriptionSettings {
  return SUBSCRIPTION_SETTINGS.toWire(SUBSCRIPTION_SETTINGS.fromSdk(settings));
}

/** @internal */
export function stateFromWire(state: WireState): SubscriptionState {
  if (state === WireState.PAUSED) {
    return 'paused';
  }

  return state === WireState.EXPIRED ? 'expired' : 'active';
}

/** @internal */
export function subscriptionFromWire(answer: wire.Subscription | undefined): Subscription {
  const subscription = present(answer, 'a response has its subscription');
  const { topic, name, id, creator, expireTimeMs, overlapEndTimeMs, memberCount } = subscription;
  const held = SUBSCRIPTION_SETTINGS.withDefaults(subscription.settings);
  const settings = SUBSCRIPTION_SETTINGS.toSdk(held);
  const { url, toTopic, mail, format, pushTimeoutMs } = settings;
  const sends = Boolean(url || mail);

  return {
    topic,
    name,
    id,
    state: stateFromWire(subscription.state),
    creator,
    createTime: new Date(Number(subscription.createTimeMs)),
    expireTime: expireTimeMs === undefined ? null : new Date(Number(expireTimeMs)),
    overlapEndTime: overlapEndTimeMs === undefined ? null : new Date(Number(overlapEndTimeMs)),
    memberCount,
    type: deliveryTypeFromWire(subscription.type) ?? 'pull',
    ...settings,
    retry: retryPolicyOf(held.retry),
    url: url || null,
    toTopic: toTopic || null,
    mail: mail || null,
    format: sends ? format : null,
    pushTimeoutMs: sends ? pushTimeoutMs : null,
  };
}
