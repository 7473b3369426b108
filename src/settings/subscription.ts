// Every setting of a subscription, declared once. The comment above a row is what the SDK's users see.

import { scopeFromWire, WIRE_SCOPES } from '../base/scope-codec.js';
import { MAX_TAG_BYTES } from '../base/tag.js';
import { HOUR_MS, MINUTE_MS } from '../base/units.js';
import { Order as WireOrder } from '../gen/towpath/v1/broker_pb.js';
import * as wire from '../gen/towpath/v1/subscription_pb.js';
import { choice, type Kind, orNull, shortDuration, text, TOGGLE, TOPIC_NAME, word } from './kinds.js';
import { FIXED_HEADERS, PASSED_HEADERS } from './push-headers.js';
import { NO_RATE, RATE } from './rate.js';
import { RETRY_POLICY } from './retry-policy.js';
import { type Held, type RowsFor, setting, SettingTable } from './table.js';

/** The topic alone, the topics one level below it, or the topic and all below it. */
export type Scope = 'topic' | 'children' | 'tree';

/** What a message holds back until it is settled: its whole partition, the messages with its key, or nothing. */
export type Order = 'partition' | 'key' | 'none';

/** The message's value alone, or an envelope with it in JSON or XML. */
export type PushFormat = 'simplified' | 'json' | 'xml';

export const MAX_ACK_DEADLINE_MS = 12 * HOUR_MS;

/** Unlike the other choices, it is held by its name. */
const SCOPE: Kind<Scope, Scope> = {
  ...choice<Scope, Scope>({ topic: 'topic', children: 'children', tree: 'tree' }),
  fromWire: scopeFromWire,
  toWire: (scope) => WIRE_SCOPES[scope],
};
const ORDER = choice<Order, number>({
  partition: WireOrder.PARTITION,
  key: WireOrder.KEY,
  none: WireOrder.NONE,
});
const FORMAT = choice<PushFormat, number>(
  { simplified: wire.PushFormat.SIMPLIFIED, json: wire.PushFormat.JSON, xml: wire.PushFormat.XML },
  'simplified',
);
const TAG = { ...word('tag'), check: text(MAX_TAG_BYTES).check };

export const SUBSCRIPTION_ROWS = {
  /** The broker posts each message here. Give at most one of this, `toTopic` and `mail`; with none, it is pulled. */
  url: setting(word('url'), {
    default: '',
    help: 'post each message to this URL',
    onlyFor: ['http'],
    form: { section: 'delivery', label: 'URL', hint: 'Credentials in it are sent as Basic authentication.' },
  }),

  /** The broker forwards each message to this topic. */
  toTopic: setting(TOPIC_NAME, {
    default: '',
    help: 'forward each message to this topic',
    onlyFor: ['topic'],
    form: { section: 'delivery', label: 'Target topic', hint: 'It must exist, and must not lead back here.' },
  }),

  /** The broker mails each message to this address. */
  mail: setting(word('address'), {
    default: '',
    help: 'mail each message to this address',
    onlyFor: ['mail'],
    form: { section: 'delivery', label: 'Mail address', hint: 'One address, without a name.' },
  }),

  /** For a URL or mail. Default: `simplified`. */
  format: setting(FORMAT, {
    default: 'simplified',
    help: 'the format of each post or mail',
    onlyFor: ['http', 'mail'],
    form: { section: 'delivery' },
  }),

  /** The most posts or mails a second, or null (default) for no limit. */
  ratePerSecond: setting(RATE, {
    default: NO_RATE,
    help: 'the most posts or mails, as N/s, N/m or N/h',
    negatedHelp: 'post or mail with no limit on the rate',
    onlyFor: ['http', 'mail'],
    form: {
      section: 'delivery',
      label: 'Rate limit',
      hint: 'The most messages a second, over the whole cluster.',
    },
  }),

  /** How long one post or mail may take: 100 ms to 5 minutes. Default: 20 seconds. */
  pushTimeoutMs: setting(shortDuration({ min: 100, max: 5 * MINUTE_MS }), {
    // Standard Webhooks asks for 15 to 30 s, and this time also covers finding the receiver and connecting.
    default: '20s',
    help: 'how long a post or mail may take',
    onlyFor: ['http', 'mail'],
    form: { section: 'delivery', label: 'Timeout', hint: 'An attempt that takes longer has failed.' },
  }),

  /** For a URL: the message's headers of these names go with its post, as its trace context always does. Default: none. */
  passHeaders: setting(PASSED_HEADERS, {
    default: [],
    flag: 'pass-header',
    help: "post the message's header of this name too",
    negatedHelp: 'pass on no headers but the trace context',
    onlyFor: ['http'],
    form: {
      section: 'delivery',
      label: 'Passed headers',
      hint: "The message's headers of these names go with its post. Its trace context always does.",
    },
  }),

  /**
   * For a URL: headers that go with every post, such as the receiver's API key. Each value is shown as `***`, and in a
   * change that keeps the value. A change of the URL must give every value again. Default: none.
   */
  headers: setting(FIXED_HEADERS, {
    default: [],
    flag: 'header',
    shortFlag: 'H',
    help: 'add this header to every post, and keep its value secret',
    negatedHelp: 'add no fixed headers',
    onlyFor: ['http'],
    form: {
      section: 'delivery',
      label: 'Fixed headers',
      hint: "Sent with every post, such as the receiver's API key. Their values are never shown again.",
    },
  }),

  /** Default: `topic`. */
  scope: setting(SCOPE, {
    default: 'topic',
    help: 'whether it reads the topic, its children, or its whole tree',
    form: { section: 'source', hint: 'A wider scope also takes in subtopics that are added later.' },
  }),

  /** Delivers only the messages that carry this tag, or with null (default) all. */
  filterTag: setting(orNull(TAG, '', 'none'), {
    default: '',
    help: 'deliver only the messages that carry this tag',
    negatedHelp: 'deliver messages whatever their tags',
    form: { section: 'source', hint: 'Delivers only the messages that carry this tag.' },
  }),

  /** Default: `partition`, but `key` for a URL or mail if the scope has several partitions. */
  order: setting(ORDER, {
    default: 'partition',
    defaultNote: 'partition, but key for http or mail from several partitions',
    help: 'which messages are delivered in order',
    form: { section: 'failures' },
  }),

  /** When a message that failed is tried again, before it becomes a dead letter. Default: `backoff`. */
  retry: setting(RETRY_POLICY, {
    default: 'backoff',
    help: 'when a failed message is tried again',
    form: { section: 'failures', label: 'Retries' },
  }),

  /** How long a handler may take unless it asks for more: 100 ms to 12 hours. Default: 5 minutes. */
  ackDeadlineMs: setting(shortDuration({ min: 100, max: MAX_ACK_DEADLINE_MS }), {
    default: '5m',
    help: 'how long a consumer has to ack a message',
    onlyFor: ['pull'],
    form: { section: 'delivery', hint: "A member's time for each message." },
  }),

  /** False deletes the subscription when its last member goes. It cannot be changed. Default: true. */
  durable: setting(TOGGLE, {
    default: true,
    flag: false,
    help: 'keep the subscription when its last member leaves; --non-durable turns this off',
    onlyFor: ['pull'],
    form: {
      section: 'lifetime',
      hint: 'Otherwise it goes with its last member, or after 10 minutes if none joins.',
      on: 'Yes',
      off: 'No, it goes with its last member',
    },
  }),

  /** Default: false. */
  paused: setting(TOGGLE, {
    default: false,
    flag: false,
    help: 'deliver nothing, and keep the position; "sub pause" and "sub resume" set it',
    form: {
      section: 'lifetime',
      label: 'Begin paused',
      hint: 'Keeps its place, and delivers nothing until it is resumed.',
    },
  }),
} satisfies RowsFor<wire.SubscriptionSettings>;

/** @internal */
export const SUBSCRIPTION_SETTINGS = new SettingTable(
  'subscription',
  wire.SubscriptionSettingsSchema,
  SUBSCRIPTION_ROWS,
);

/**
 * As the broker holds them: a tag or a target that it does not have is empty, and no limit on the rate is 0.
 * @internal
 */
export interface SubscriptionSettings extends Held<typeof SUBSCRIPTION_ROWS> {
  readonly format: wire.PushFormat;
  readonly order: WireOrder;
  readonly retry: { readonly schedule: wire.RetrySchedule; readonly delaysMs: readonly number[] };
}
