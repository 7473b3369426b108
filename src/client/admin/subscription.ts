// A subscription as the SDK shows it, and its settings on their way to and from the wire.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { scopeFromWire, WIRE_SCOPES } from '../../base/scope-codec.js';
import { Order as WireOrder, SubscriptionState as WireState } from '../../gen/towpath/v1/broker_pb.js';
import * as wire from '../../gen/towpath/v1/subscription_pb.js';
import { type DeliveryType, deliveryTypeFromWire } from '../../record/delivery-type.js';
import { oneOf, type Rule, RULES, wholeNumber } from '../options.js';
import { type Position, POSITION_RULE } from '../position.js';

/** The topic alone, the topics one level below it, or the topic and all below it. */
export type Scope = 'topic' | 'children' | 'tree';

/** What a message holds back until it is settled: its whole partition, the messages with its key, or nothing. */
export type Order = 'partition' | 'key' | 'none';

/**
 * `backoff`: 3 retries, each after a random 10 to 20 s. `decay`: 176 retries, after 1, 2, 4 and so on up to 512 s.
 * A list gives the wait before each retry, in milliseconds.
 */
export type RetryPolicy = 'backoff' | 'decay' | readonly number[];

/** The message's value alone, or an envelope with it in JSON or XML. */
export type PushFormat = 'simplified' | 'json' | 'xml';
export type SubscriptionState = 'active' | 'paused' | 'expired';

export interface SubscriptionSettings {
  /** Default: `topic`. */
  readonly scope?: Scope | undefined;

  /** Delivers only the messages that carry this tag, or with null (default) all. */
  readonly filterTag?: string | null | undefined;

  /** Default: `partition`, but `key` for a URL or mail if the scope has several partitions. */
  readonly order?: Order | undefined;

  /** When a message that failed is tried again, before it becomes a dead letter. Default: `backoff`. */
  readonly retry?: RetryPolicy | 'BACKOFF_RETRY' | 'DECAY_RETRY' | 'EXPONENTIAL_DECAY_RETRY' | undefined;

  /** How long a handler may take unless it asks for more: 100 ms to 12 hours. Default: 5 minutes. */
  readonly ackDeadlineMs?: number | undefined;

  /** False deletes the subscription when its last member goes. It cannot be changed. Default: true. */
  readonly durable?: boolean | undefined;

  /** Default: false. */
  readonly paused?: boolean | undefined;

  /** The broker posts each message here. Give at most one of this, `toTopic` and `mail`; with none, it is pulled. */
  readonly url?: string | undefined;

  /** The broker forwards each message to this topic. */
  readonly toTopic?: string | undefined;

  /** The broker mails each message to this address. */
  readonly mail?: string | undefined;

  /** For a URL or mail. Default: `simplified`. */
  readonly format?: PushFormat | undefined;

  /** How long one post or mail may take: 100 ms to 5 minutes. Default: 20 seconds. */
  readonly pushTimeoutMs?: number | undefined;

  /** The most posts or mails a second, or null (default) for no limit. */
  readonly ratePerSecond?: number | null | undefined;
}

export interface NewSubscription extends SubscriptionSettings {
  /** Where it begins in each partition. */
  readonly from?: Position | undefined;

  /** When it stops delivering, or null (default) for never. */
  readonly expireTime?: Date | null | undefined;
}

export interface Subscription {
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
  readonly scope: Scope;
  readonly filterTag: string | null;
  readonly order: Order;
  readonly retry: RetryPolicy;
  readonly ackDeadlineMs: number;
  readonly durable: boolean;
  readonly paused: boolean;
  readonly memberCount: number;
  readonly type: DeliveryType;

  /** These are null where the type has no use for them. A URL's credentials, path and query are shown as `***`. */
  readonly url: string | null;
  readonly toTopic: string | null;
  readonly mail: string | null;
  readonly format: PushFormat | null;
  readonly pushTimeoutMs: number | null;
  readonly ratePerSecond: number | null;
}

const ORDERS = { partition: WireOrder.PARTITION, key: WireOrder.KEY, none: WireOrder.NONE };
const { BACKOFF, DECAY, LIST } = wire.RetrySchedule;
const SCHEDULES = {
  backoff: BACKOFF,
  decay: DECAY,
  BACKOFF_RETRY: BACKOFF,
  DECAY_RETRY: DECAY,
  EXPONENTIAL_DECAY_RETRY: DECAY,
};
const FORMATS = {
  simplified: wire.PushFormat.SIMPLIFIED,
  json: wire.PushFormat.JSON,
  xml: wire.PushFormat.XML,
};
const FILLED: Rule = {
  expected: 'a string that is not empty',
  accepts: (value) => typeof value === 'string' && value !== '',
};
const MILLISECONDS = wholeNumber(0, 2 ** 32 - 1);

function orNull(rule: Rule): Rule {
  return { expected: `${rule.expected}, or null`, accepts: (value) => value === null || rule.accepts(value) };
}

/** @internal */
export const SCOPE_RULE = oneOf(Object.keys(WIRE_SCOPES));

/** @internal */
export const EXPIRY_RULE = orNull(RULES.date);

/**
 * Only that a value can be sent. The broker checks its range.
 * @internal
 */
export const SETTING_RULES: Record<keyof SubscriptionSettings, Rule> = {
  scope: SCOPE_RULE,
  filterTag: orNull(FILLED),
  order: oneOf(Object.keys(ORDERS)),
  retry: {
    expected: "'backoff', 'decay' or a list of whole milliseconds, each at most 7 days",
    accepts: (value) =>
      Array.isArray(value)
        ? value.every((delay) => MILLISECONDS.accepts(delay))
        : Object.hasOwn(SCHEDULES, value as string),
  },
  ackDeadlineMs: { ...MILLISECONDS, expected: 'whole milliseconds, at most 12 hours' },
  durable: RULES.flag,
  paused: RULES.flag,
  url: FILLED,
  toTopic: FILLED,
  mail: FILLED,
  format: oneOf(Object.keys(FORMATS)),
  pushTimeoutMs: { ...MILLISECONDS, expected: 'whole milliseconds, at most 5 minutes' },
  ratePerSecond: orNull(RULES.positive),
};

/** @internal */
export const NEW_SUBSCRIPTION_RULES = { ...SETTING_RULES, from: POSITION_RULE, expireTime: EXPIRY_RULE };

/** @internal */
export function subscriptionSettingsToWire(
  settings: SubscriptionSettings,
): MessageInitShape<typeof wire.SubscriptionSettingsSchema> {
  const { scope, filterTag, order, retry, ackDeadlineMs, durable, paused } = settings;
  const { url, toTopic, mail, format, pushTimeoutMs, ratePerSecond } = settings;

  return {
    scope: scope && WIRE_SCOPES[scope],
    filterTag: filterTag === null ? '' : filterTag,
    order: order && ORDERS[order],
    retry:
      typeof retry === 'string'
        ? { schedule: SCHEDULES[retry] }
        : retry && { schedule: LIST, delaysMs: [...retry] },
    ackDeadlineMs,
    durable,
    paused,
    url,
    toTopic,
    mail,
    format: format && FORMATS[format],
    pushTimeoutMs,
    ratePerSecond: ratePerSecond === null ? 0 : ratePerSecond,
  };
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
  const { scope, filterTag, order, retry, ackDeadlineMs, durable, paused } = present(
    subscription.settings,
    'a subscription has settings',
  );
  const { url, toTopic, mail, format, pushTimeoutMs, ratePerSecond } = subscription.settings ?? {};
  const sends = Boolean(url || mail);
  const named = retry?.schedule === DECAY ? 'decay' : 'backoff';

  return {
    topic,
    name,
    id,
    state: stateFromWire(subscription.state),
    creator,
    createTime: new Date(Number(subscription.createTimeMs)),
    expireTime: expireTimeMs === undefined ? null : new Date(Number(expireTimeMs)),
    overlapEndTime: overlapEndTimeMs === undefined ? null : new Date(Number(overlapEndTimeMs)),
    scope: scopeFromWire(scope),
    filterTag: filterTag || null,
    order: (Object.keys(ORDERS) as Order[]).find((choice) => ORDERS[choice] === order) ?? 'partition',
    retry: retry?.schedule === LIST ? retry.delaysMs : named,
    ackDeadlineMs: Number(ackDeadlineMs),
    durable: durable === true,
    paused: paused === true,
    memberCount,
    type: deliveryTypeFromWire(subscription.type) ?? 'pull',
    url: url || null,
    toTopic: toTopic || null,
    mail: mail || null,
    format:
      (Object.keys(FORMATS) as PushFormat[]).find((choice) => sends && FORMATS[choice] === format) ?? null,
    pushTimeoutMs: sends ? Number(pushTimeoutMs) : null,
    ratePerSecond: ratePerSecond || null,
  };
}
