// The settings that say where and how a subscription pushes.

import { quote } from '../../base/error.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import { invalidSetting } from '../../settings/invalid-setting.js';
import { SUBSCRIPTION_SETTINGS, type SubscriptionSettings } from '../../settings/subscription.js';
import { checkHeaders } from './push-headers.js';
import { checkUrl } from './push-url.js';

/** One plain address, with nothing that a mail header could take for a second. */
const MAIL_ADDRESS = /^[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[a-z\d][a-z\d.-]{0,188}$/i;

export function deliveryTypeOf({ url, toTopic, mail }: SubscriptionSettings): DeliveryType {
  if (url !== '') {
    return DeliveryType.HTTP;
  }

  if (toTopic !== '') {
    return DeliveryType.TOPIC;
  }

  return mail === '' ? DeliveryType.PULL : DeliveryType.MAIL;
}

/** Whether it posts or mails. */
export function leavesTheCluster({ url, mail }: SubscriptionSettings): boolean {
  return url !== '' || mail !== '';
}

export function checkPushSettings(settings: SubscriptionSettings): void {
  const { url, toTopic, mail, format, pushTimeoutMs, ratePerSecond } = settings;
  const usual = SUBSCRIPTION_SETTINGS.defaults;

  if ([url, toTopic, mail].filter((target) => target !== '').length > 1) {
    throw invalidSetting(
      'A subscription delivers to one of a URL, a topic and a mail address, and keeps that kind. Give only one.',
    );
  }

  if (url !== '') {
    checkUrl(url);
  }

  checkHeaders(settings);

  if (mail !== '' && !MAIL_ADDRESS.test(mail)) {
    throw invalidSetting(`${quote(mail)} is not a mail address. Give one such as orders@example.com.`);
  }

  if (
    !leavesTheCluster(settings) &&
    (format !== usual.format || pushTimeoutMs !== usual.pushTimeoutMs || ratePerSecond !== 0)
  ) {
    throw invalidSetting(
      'A format, a push timeout and a rate are only for a subscription with a URL or a mail address. Leave them out.',
    );
  }
}
