// A subscription's settings as a form holds them, and on their way to a request.

import { create } from '@bufbuild/protobuf';
import { scopeFromWire, WIRE_SCOPES } from '../../base/scope-codec.js';
import { checkSubscriptionName } from '../../base/subscription-name.js';
import { checkTopicName, type TreeScope } from '../../base/topic-name.js';
import { formatDuration, parseDuration } from '../../base/units.js';
import { Order } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import {
  PushFormat,
  RetrySchedule,
  type Subscription,
  type SubscriptionSettings,
  SubscriptionSettingsSchema,
} from '../../gen/towpath/v1/subscription_pb.js';
import { unlessBlank } from '../ui/field-text.js';
import { type FormOptions, insist, required } from '../ui/form.js';
import { isSame } from '../ui/use-edit.js';
import { initialPosition, POSITION_CHECKS, type PositionValues } from './position-fields.js';

/** The most that the wire has room for. The broker's own limits are lower. */
const MAX_WIRE_MS = 2 ** 32 - 1;

const TYPES = {
  pull: DeliveryType.PULL,
  http: DeliveryType.HTTP,
  topic: DeliveryType.TOPIC,
  mail: DeliveryType.MAIL,
};
const ORDERS = { auto: undefined, partition: Order.PARTITION, key: Order.KEY, none: Order.NONE };
const FORMATS = { simplified: PushFormat.SIMPLIFIED, json: PushFormat.JSON, xml: PushFormat.XML };
const SCHEDULES = {
  backoff: RetrySchedule.BACKOFF,
  decay: RetrySchedule.DECAY,
  list: RetrySchedule.LIST,
  none: RetrySchedule.LIST,
};

/** A setting has the name that it has on the wire. */
const DEFAULTS = {
  topic: '',
  name: '',
  scope: 'topic' as TreeScope,
  filterTag: '',
  type: 'pull' as keyof typeof TYPES,
  url: '',
  toTopic: '',
  mail: '',
  format: 'simplified' as keyof typeof FORMATS,
  pushTimeoutMs: '20s',
  ratePerSecond: '',
  ackDeadlineMs: '5m',
  order: 'auto' as keyof typeof ORDERS,
  retry: 'backoff' as keyof typeof SCHEDULES,
  delays: '1s, 5s, 1m',
  lifetime: '',
  durable: true,
  paused: false,
  takeOver: false,
};

export type SubscriptionValues = typeof DEFAULTS & PositionValues;

export function initialValues(topic: string, filterTag: string): SubscriptionValues {
  return { ...DEFAULTS, ...initialPosition('end'), topic, filterTag };
}

export function postsOrMails({ type }: SubscriptionValues): boolean {
  return type === 'http' || type === 'mail';
}

function parseWait(text: string): number {
  const waitMs = parseDuration(text.trim());

  insist(waitMs <= MAX_WIRE_MS, 'That is too long.');

  return waitMs;
}

function filled(text: string): string {
  required(text);

  return text.trim();
}

function parseDelays(text: string): number[] {
  return filled(text).split(',').map(parseWait);
}

function parseRate(text: string): number {
  insist(/^\d*\.?\d+$/.test(text), 'Write a number, such as 50 or 0.5.');

  return Number(text);
}

/** When a lifetime that begins at `startMs` ends. A blank one never does. */
export function expiryOf(lifetime: string, startMs: number): bigint | undefined {
  return unlessBlank(lifetime, (text) => BigInt(startMs + parseDuration(text)));
}

/** Only the fields on show are checked. The broker checks the ranges. */
export const CHECKS: FormOptions<SubscriptionValues>['check'] = {
  ...POSITION_CHECKS,
  topic: (text) => checkTopicName(filled(text)),
  name: (text) => checkSubscriptionName(filled(text)),
  url: (text, { type }) => type === 'http' && required(text),
  toTopic: (text, { type }) => type === 'topic' && checkTopicName(filled(text)),
  mail: (text, { type }) => type === 'mail' && required(text),
  pushTimeoutMs: (text, values) => postsOrMails(values) && parseWait(text),
  ratePerSecond: (text, values) => postsOrMails(values) && unlessBlank(text, parseRate),
  ackDeadlineMs: (text, { type }) => type === 'pull' && parseWait(text),
  delays: (text, { retry }) => retry === 'list' && parseDelays(text),
  lifetime: (text) => expiryOf(text, 0),
};

export const BLAME: FormOptions<SubscriptionValues>['blame'] = {
  name: /^SUBSCRIPTION_EXISTS/,
  offset: /^OFFSET_OUT_OF_RANGE/,
  toTopic: /would go round|has no publish grant/,
  filterTag: /A filter tag|only with the tags/,
  topic: /^LIMIT_REACHED|has no subscribe grant/,
  mail: /is not a mail address|--smtp-url/,
  url: /not a URL|The URL has|--push-allow/,
  pushTimeoutMs: /subscription's push-timeout/,
  ratePerSecond: /subscription's rate/,
  ackDeadlineMs: /subscription's ack-deadline/,
  delays: /A retry policy/,
  lifetime: /An expiry/,
};

function nameIn<Name extends string>(
  table: Record<Name, unknown>,
  value: unknown,
  otherwise: NoInfer<Name>,
): Name {
  return (Object.keys(table) as Name[]).find((name) => table[name] === value) ?? otherwise;
}

export function valuesOf({
  topic,
  name,
  type,
  settings = create(SubscriptionSettingsSchema),
}: Subscription): SubscriptionValues {
  const delaysMs = settings.retry?.delaysMs ?? [];
  const schedule = nameIn(SCHEDULES, settings.retry?.schedule, 'backoff');

  return {
    ...initialValues(topic, settings.filterTag ?? ''),
    name,
    scope: scopeFromWire(settings.scope ?? WIRE_SCOPES.topic),
    type: nameIn(TYPES, type, 'pull'),
    url: settings.url ?? '',
    toTopic: settings.toTopic ?? '',
    mail: settings.mail ?? '',
    format: nameIn(FORMATS, settings.format, 'simplified'),
    pushTimeoutMs: formatDuration(settings.pushTimeoutMs ?? 0),
    ratePerSecond: settings.ratePerSecond ? String(settings.ratePerSecond) : '',
    ackDeadlineMs: formatDuration(settings.ackDeadlineMs ?? 0),
    order: nameIn(ORDERS, settings.order, 'partition'),
    retry: schedule === 'list' && delaysMs.length === 0 ? 'none' : schedule,
    delays: delaysMs.map(formatDuration).join(', ') || DEFAULTS.delays,
    durable: settings.durable ?? true,
    paused: settings.paused ?? false,
  };
}

/** The broker refuses a setting that is not for the type of delivery, so what was typed for another is left out. */
export function settingsOf(values: SubscriptionValues): SubscriptionSettings {
  const { type, retry } = values;

  return create(SubscriptionSettingsSchema, {
    scope: WIRE_SCOPES[values.scope],
    filterTag: values.filterTag.trim(),
    paused: values.paused,
    order: type === 'topic' ? undefined : ORDERS[values.order],
    retry: { schedule: SCHEDULES[retry], delaysMs: retry === 'list' ? parseDelays(values.delays) : [] },
    ...(type === 'pull' && { ackDeadlineMs: parseWait(values.ackDeadlineMs), durable: values.durable }),
    ...(type === 'http' && { url: values.url.trim() }),
    ...(type === 'topic' && { toTopic: values.toTopic.trim() }),
    ...(type === 'mail' && { mail: values.mail.trim() }),
    ...(postsOrMails(values) && {
      format: FORMATS[values.format],
      pushTimeoutMs: parseWait(values.pushTimeoutMs),
      ratePerSecond: unlessBlank(values.ratePerSecond, parseRate) ?? 0,
    }),
  });
}

/** Only what the user changed: a URL is shown with its secrets hidden, and must not be saved that way. */
export function changesOf(before: SubscriptionValues, after: SubscriptionValues): SubscriptionSettings {
  const old = new Map(Object.entries(settingsOf(before)));

  // A stored tag may have a stray space, whose removal is a change.
  const changed = Object.entries(settingsOf(after)).filter(([name, value]) =>
    name === 'filterTag'
      ? after.filterTag !== before.filterTag && value !== before.filterTag
      : !isSame(value, old.get(name)),
  );

  return create(SubscriptionSettingsSchema, Object.fromEntries(changed));
}
