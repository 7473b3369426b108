// A subscription's settings on the command line: how each is given, and how it is shown.

import { type Command, InvalidArgumentError } from 'commander';
import { DAY_MS, formatDuration, parseDuration } from '../../base/units.js';
import type { Order, RetryPolicy, Scope, Subscription, SubscriptionSettings } from '../../client/index.js';
import {
  choiceArgument,
  durationArgumentWithin,
  filledArgument,
  scopeArgument,
  timeArgument,
} from '../terminal/arguments.js';
import { addPushOptions, PUSH_HELP, type PushOptions, pushRows, pushSettingsOf } from './push-settings.js';
import type { Row } from '../terminal/table.js';

const NEVER = 'never';
const NO_RETRIES = 'none';
const MAX_RETRY_WAIT_MS = 7 * DAY_MS;

const NAMED_POLICIES = new Map<string, RetryPolicy>([
  ['backoff', 'backoff'],
  ['BACKOFF_RETRY', 'backoff'],
  ['decay', 'decay'],
  ['DECAY_RETRY', 'decay'],
  ['EXPONENTIAL_DECAY_RETRY', 'decay'],
  [NO_RETRIES, []],
]);

export const SETTINGS_HELP = `${PUSH_HELP}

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

export interface SettingOptions extends PushOptions {
  readonly scope?: Scope;

  /** False comes from `--no-filter-tag`. */
  readonly filterTag?: string | false;
  readonly order?: Order;
  readonly retry?: RetryPolicy;
  readonly ackDeadline?: number;
}

function readRetry(text: string): RetryPolicy {
  try {
    return NAMED_POLICIES.get(text) ?? text.split(',').map(parseDuration);
  } catch {
    throw new InvalidArgumentError(
      `Write backoff, decay, ${NO_RETRIES}, or a list of waits such as 1s,5s,1m.`,
    );
  }
}

function retryArgument(text: string): RetryPolicy {
  const retry = readRetry(text);

  if (typeof retry !== 'string' && retry.some((waitMs) => waitMs > MAX_RETRY_WAIT_MS)) {
    throw new InvalidArgumentError(`Write waits of at most ${formatDuration(MAX_RETRY_WAIT_MS)} each.`);
  }

  return retry;
}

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

/** Those that can be changed later. The defaults only hold for a new subscription, so `alter` shows none. */
export function addSettingOptions(command: Command, { showDefaults }: { showDefaults: boolean }): Command {
  const help = (text: string, fallback: string): string =>
    showDefaults ? `${text} (default: ${fallback})` : text;

  return addPushOptions(command, help)
    .option('--scope <scope>', help('topic, children or tree', 'topic'), scopeArgument)
    .option(
      '--order <order>',
      help('partition, key or none', 'partition, but key for http or mail from several partitions'),
      choiceArgument<Order>('partition', 'key', 'none'),
    )
    .option('--retry <policy>', help('backoff, decay, none or a list of waits', 'backoff'), retryArgument)
    .option(
      '--ack-deadline <duration>',
      help('how long a member may take over a message, from 100ms to 12h', '5m'),
      durationArgumentWithin('100ms', '12h'),
    )
    .option('--filter-tag <tag>', 'deliver only the messages that carry this tag', filledArgument);
}

/** Picks the settings from among a command's options. Those that were not given are undefined. */
export function settingsOf(options: SettingOptions): SubscriptionSettings {
  return {
    scope: options.scope,
    filterTag: options.filterTag === false ? null : options.filterTag,
    order: options.order,
    retry: options.retry,
    ackDeadlineMs: options.ackDeadline,
    ...pushSettingsOf(options),
  };
}

export function formatExpiry({ expireTime }: Subscription): string {
  return expireTime?.toISOString() ?? NEVER;
}

function formatRetry(retry: RetryPolicy): string {
  return typeof retry === 'string' ? retry : retry.map(formatDuration).join(',') || NO_RETRIES;
}

/** Spelled as the options take them. */
export function settingRows(subscription: Subscription): Row[] {
  const memberRows = [
    ['Ack deadline', formatDuration(subscription.ackDeadlineMs)],
    ['Durable', subscription.durable ? 'yes' : 'no'],
  ];

  return [
    ...pushRows(subscription),
    ['Expires', formatExpiry(subscription)],
    ['Scope', subscription.scope],
    ['Filter tag', subscription.filterTag ?? '-'],
    ['Order', subscription.order],
    ['Retry', formatRetry(subscription.retry)],
    ...(subscription.type === 'pull' ? memberRows : []),
  ];
}
