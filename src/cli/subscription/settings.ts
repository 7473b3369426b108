// A subscription's settings on the command line: how each is given, and how it is shown.

import { type Command, InvalidArgumentError } from 'commander';
import type { Subscription, SubscriptionSettings } from '../../client/index.js';
import { SUBSCRIPTION_SETTINGS } from '../../settings/subscription.js';
import { appliesTo } from '../../settings/table.js';
import { timeArgument } from '../terminal/arguments.js';
import { addSettingOptions, describeSettings, givenSettings } from '../terminal/setting-options.js';
import type { Row } from '../terminal/table.js';

const NEVER = 'never';
const TARGETS = ['url', 'toTopic', 'mail'];

export const SETTINGS_HELP = `
Types, by the target that is given; a subscription keeps its type:
  pull       none: members take the messages, as "towpath consume -g" does
  http       --url: each is posted and signed, and any 2xx answer is success
  topic      --to-topic: each is forwarded once, in partition order
  mail       --mail: each is mailed through the broker's SMTP relay

Formats, for http and mail:
  simplified the message's value alone
  json, xml  an envelope with the value, its id, topic, tag and time

Scopes:
  topic      the topic alone
  children   the topics one level below it, without the topic itself
  tree       the topic and all below it

Orders, by what a message holds back until it is settled:
  partition  all later messages of its partition
  key        the later messages with its key
  none       nothing

Retry policies, after which a message becomes a dead letter:
  backoff    3 retries, each after a random 10 to 20 s (or BACKOFF_RETRY)
  decay      176 retries in about a day, after 1, 2, 4 and so on up to 512 s
             (or DECAY_RETRY, EXPONENTIAL_DECAY_RETRY)
  1s,5s,1m   a retry after each of these waits
  none       no retries`;

/** The word stands in for null, which commander would turn into an empty string. */
export type Expiry = Date | typeof NEVER;

export function expiryArgument(text: string): Expiry {
  try {
    return text === NEVER ? NEVER : timeArgument(text);
  } catch {
    throw new InvalidArgumentError(
      `Write ISO 8601, such as 2035-06-30T12:00:00Z, a distance from now, such as +7d, or ${NEVER}.`,
    );
  }
}

export function expireTimeOf(expiry: Expiry = NEVER): Date | null {
  return expiry === NEVER ? null : expiry;
}

/** Those that can be changed later. */
export function addSubscriptionOptions(command: Command, { isCreate }: { isCreate: boolean }): Command {
  addSettingOptions(command, SUBSCRIPTION_SETTINGS, { isCreate, mayEmpty: !isCreate });

  for (const option of command.options.filter((each) => TARGETS.includes(each.attributeName()))) {
    option.conflicts(TARGETS.filter((target) => target !== option.attributeName()));
  }

  return command;
}

export function settingsOf(options: object): SubscriptionSettings {
  return givenSettings(SUBSCRIPTION_SETTINGS, options);
}

/** Null for a pull subscription. */
export function targetOf({ url, toTopic, mail }: Subscription): string | null {
  return url ?? toTopic ?? mail;
}

export function formatExpiry({ expireTime }: Subscription): string {
  return expireTime?.toISOString() ?? NEVER;
}

/** Only those that the type has a use for. Whether it is paused is shown as its state. */
export function settingRows(subscription: Subscription): Row[] {
  const { type } = subscription;
  const target = targetOf(subscription);
  const shown = SUBSCRIPTION_SETTINGS.convert(subscription, (setting, value) =>
    appliesTo(setting, type) && ![...TARGETS, 'paused'].includes(setting.name) ? value : undefined,
  );
  const { format, ratePerSecond, pushTimeoutMs, passHeaders, headers, ...others } = describeSettings(
    SUBSCRIPTION_SETTINGS,
    shown,
  );

  return [
    ['Type', type],
    ...(target === null ? [] : [['Target', target]]),
    ...[format, ratePerSecond, pushTimeoutMs, passHeaders, headers].filter(Boolean),
    ['Expires', formatExpiry(subscription)],
    ...Object.values(others),
  ];
}
