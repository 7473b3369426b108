// A subscription's settings: their defaults and ranges, and how a request changes them.

import { create } from '@bufbuild/protobuf';
import { scopeFromWire, WIRE_SCOPES } from '../../base/scope-codec.js';
import { MAX_TAG_BYTES } from '../../base/tag.js';
import { checkTopicName, type TreeScope } from '../../base/topic-name.js';
import { DAY_MS, formatDuration, HOUR_MS, MINUTE_MS } from '../../base/units.js';
import { Order } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import {
  PushFormat,
  RetrySchedule,
  type SubscriptionSettings as WireSettings,
  SubscriptionSettingsSchema,
} from '../../gen/towpath/v1/subscription_pb.js';
import { invalidSetting } from '../invalid-setting.js';
import {
  checkPushSettings,
  DEFAULT_PUSH_SETTINGS,
  deliveryTypeOf,
  leavesTheCluster,
  type PushSettings,
} from './push-settings.js';

const MIN_ACK_DEADLINE_MS = 100;
export const MAX_ACK_DEADLINE_MS = 12 * HOUR_MS;
const MAX_RETRIES = 200;
const MAX_RETRY_DELAY_MS = 7 * DAY_MS;

export interface RetryPolicy {
  readonly schedule: RetrySchedule;
  readonly delaysMs: readonly number[];
}

export interface SubscriptionSettings extends PushSettings {
  readonly scope: TreeScope;

  /** Empty for none. */
  readonly filterTag: string;
  readonly order: Order;
  readonly retry: RetryPolicy;
  readonly ackDeadlineMs: number;
  readonly durable: boolean;
  readonly paused: boolean;
}

export const DEFAULT_SUBSCRIPTION_SETTINGS: SubscriptionSettings = {
  ...DEFAULT_PUSH_SETTINGS,
  scope: 'topic',
  filterTag: '',
  order: Order.PARTITION,
  retry: { schedule: RetrySchedule.BACKOFF, delaysMs: [] },
  ackDeadlineMs: 5 * MINUTE_MS,
  durable: true,
  paused: false,
};

/** The settings that a message sets. */
export function subscriptionSettingsFromWire(wire: WireSettings | undefined): Partial<SubscriptionSettings> {
  const { scope, filterTag, order, retry, ackDeadlineMs, durable, paused } = wire ?? {};
  const { url, toTopic, mail, format, pushTimeoutMs, ratePerSecond } = wire ?? {};
  const usualSchedule = retry?.delaysMs.length ? RetrySchedule.LIST : RetrySchedule.BACKOFF;
  const settings = {
    scope: scope === undefined ? undefined : scopeFromWire(scope),
    order: order || undefined,
    retry: retry && { schedule: retry.schedule || usualSchedule, delaysMs: retry.delaysMs },
    filterTag,
    ackDeadlineMs,
    durable,
    paused,
    url,
    toTopic: toTopic && checkTopicName(toTopic),
    mail,
    format: format === PushFormat.UNSPECIFIED ? PushFormat.SIMPLIFIED : format,
    pushTimeoutMs,
    ratePerSecond,
  };

  return Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined));
}

export function subscriptionSettingsToWire(settings: SubscriptionSettings): WireSettings {
  const { schedule, delaysMs } = settings.retry;

  return create(SubscriptionSettingsSchema, {
    ...settings,
    scope: WIRE_SCOPES[settings.scope],
    retry: { schedule, delaysMs: [...delaysMs] },

    // A release with another default would take it for a timeout that was asked for, and refuse every change.
    pushTimeoutMs: leavesTheCluster(settings) ? settings.pushTimeoutMs : undefined,
  });
}

export function checkSubscriptionSettings(settings: SubscriptionSettings): void {
  const { filterTag, order, ackDeadlineMs } = settings;

  if (Buffer.byteLength(filterTag) > MAX_TAG_BYTES) {
    throw invalidSetting(`A filter tag can have at most ${MAX_TAG_BYTES} bytes. Shorten it.`);
  }

  if (!(order in Order)) {
    throw invalidSetting(`There is no order ${order}. Use partition, key or none.`);
  }

  if (ackDeadlineMs < MIN_ACK_DEADLINE_MS || ackDeadlineMs > MAX_ACK_DEADLINE_MS) {
    throw invalidSetting(
      `A subscription's ack-deadline cannot be ${formatDuration(ackDeadlineMs)}. ` +
        `It must be from ${formatDuration(MIN_ACK_DEADLINE_MS)} to ${formatDuration(MAX_ACK_DEADLINE_MS)}.`,
    );
  }

  checkRetryPolicy(settings.retry);
  checkPushSettings(settings);

  if (settings.toTopic !== '' && order !== Order.PARTITION) {
    throw invalidSetting(
      'Forwarding to a topic is always in partition order, which is how it avoids duplicates. Leave the order out.',
    );
  }

  if (!settings.durable && deliveryTypeOf(settings) !== DeliveryType.PULL) {
    throw invalidSetting(
      'A push subscription has no members, and so must be durable. Give it an expiry instead.',
    );
  }
}

function checkRetryPolicy({ schedule, delaysMs }: RetryPolicy): void {
  if (!(schedule in RetrySchedule) || (schedule !== RetrySchedule.LIST && delaysMs.length > 0)) {
    throw invalidSetting('A retry policy is backoff, decay or a list of delays. Give one of them.');
  }

  if (delaysMs.length > MAX_RETRIES || delaysMs.some((delayMs) => delayMs > MAX_RETRY_DELAY_MS)) {
    throw invalidSetting(
      `A retry policy can have at most ${MAX_RETRIES} delays, each of at most ${formatDuration(MAX_RETRY_DELAY_MS)}.`,
    );
  }
}
