// The settings that say where and how a subscription pushes.

import { quote } from '../../base/error.js';
import { formatDuration, MINUTE_MS, SECOND_MS } from '../../base/units.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import { PushFormat } from '../../gen/towpath/v1/subscription_pb.js';
import { invalidSetting } from '../invalid-setting.js';
import { checkUrl } from './push-url.js';

const MIN_TIMEOUT_MS = 100;
const MAX_TIMEOUT_MS = 5 * MINUTE_MS;
const MIN_RATE_PER_SECOND = 0.001;

/** One plain address, with nothing that a mail header could take for a second. */
const MAIL_ADDRESS = /^[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[a-z\d][a-z\d.-]{0,188}$/i;

export interface PushSettings {
  /** At most one of the three is not empty. */
  readonly url: string;
  readonly toTopic: string;
  readonly mail: string;
  readonly format: PushFormat;
  readonly pushTimeoutMs: number;

  /** 0 for no limit. */
  readonly ratePerSecond: number;
}

export const DEFAULT_PUSH_SETTINGS: PushSettings = {
  url: '',
  toTopic: '',
  mail: '',
  format: PushFormat.SIMPLIFIED,

  // Standard Webhooks asks for 15 to 30 s, and this time also covers finding the receiver and connecting.
  pushTimeoutMs: 20 * SECOND_MS,
  ratePerSecond: 0,
};

export function deliveryTypeOf({ url, toTopic, mail }: PushSettings): DeliveryType {
  if (url !== '') {
    return DeliveryType.HTTP;
  }

  if (toTopic !== '') {
    return DeliveryType.TOPIC;
  }

  return mail === '' ? DeliveryType.PULL : DeliveryType.MAIL;
}

/** Whether it posts or mails. */
export function leavesTheCluster({ url, mail }: PushSettings): boolean {
  return url !== '' || mail !== '';
}

export function checkPushSettings(settings: PushSettings): void {
  const { url, toTopic, mail, format, pushTimeoutMs, ratePerSecond } = settings;
  const usual = DEFAULT_PUSH_SETTINGS;

  if ([url, toTopic, mail].filter((target) => target !== '').length > 1) {
    throw invalidSetting(
      'A subscription delivers to one of a URL, a topic and a mail address, and keeps that kind. Give only one.',
    );
  }

  if (url !== '') {
    checkUrl(url);
  }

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

  if (!(format in PushFormat)) {
    throw invalidSetting(`There is no format ${format}. Use simplified, json or xml.`);
  }

  if (pushTimeoutMs < MIN_TIMEOUT_MS || pushTimeoutMs > MAX_TIMEOUT_MS) {
    throw invalidSetting(
      `A subscription's push-timeout cannot be ${formatDuration(pushTimeoutMs)}. ` +
        `It must be from ${formatDuration(MIN_TIMEOUT_MS)} to ${formatDuration(MAX_TIMEOUT_MS)}.`,
    );
  }

  if (ratePerSecond !== 0 && !(ratePerSecond >= MIN_RATE_PER_SECOND && Number.isFinite(ratePerSecond))) {
    throw invalidSetting(
      `A subscription's rate cannot be ${ratePerSecond} a second. It must be at least ${MIN_RATE_PER_SECOND}.`,
    );
  }
}
