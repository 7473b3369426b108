// The rules that tie a subscription's settings together. `settings/subscription.ts` declares each by itself.

import { Order } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { SubscriptionSettings as WireSettings } from '../../gen/towpath/v1/subscription_pb.js';
import { invalidSetting } from '../../settings/invalid-setting.js';
import { SUBSCRIPTION_SETTINGS, type SubscriptionSettings } from '../../settings/subscription.js';
import { checkPushSettings, deliveryTypeOf, leavesTheCluster } from './push-settings.js';

export function subscriptionSettingsToWire(settings: SubscriptionSettings): WireSettings {
  return SUBSCRIPTION_SETTINGS.toWire({
    ...settings,

    // A release with another default would take it for a timeout that was asked for, and refuse every change.
    pushTimeoutMs: leavesTheCluster(settings) ? settings.pushTimeoutMs : undefined,
  });
}

export function checkSubscriptionSettings(settings: SubscriptionSettings): void {
  SUBSCRIPTION_SETTINGS.check(settings);
  checkPushSettings(settings);

  if (settings.toTopic !== '' && settings.order !== Order.PARTITION) {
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
