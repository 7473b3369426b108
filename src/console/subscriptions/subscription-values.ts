// A subscription's settings as a form holds them, and on their way to a request.

import { create } from '@bufbuild/protobuf';
import { checkSubscriptionName } from '../../base/subscription-name.js';
import { checkTopicName } from '../../base/topic-name.js';
import { formatDuration, parseDuration } from '../../base/units.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import {
  type Subscription,
  type SubscriptionSettings,
  SubscriptionSettingsSchema,
} from '../../gen/towpath/v1/subscription_pb.js';
import { type HeldRetryPolicy, RETRY_POLICY } from '../../settings/retry-policy.js';
import { type Order, SUBSCRIPTION_ROWS, SUBSCRIPTION_SETTINGS } from '../../settings/subscription.js';
import { appliesTo, type Inputs } from '../../settings/table.js';
import { unlessBlank } from '../ui/field-text.js';
import { type FormOptions, insist, required } from '../ui/form.js';
import { SettingsForm } from '../ui/settings-form.js';
import { isSame } from '../ui/use-edit.js';
import { initialPosition, POSITION_CHECKS, type PositionValues } from './position-fields.js';

const TYPES = {
  pull: DeliveryType.PULL,
  http: DeliveryType.HTTP,
  topic: DeliveryType.TOPIC,
  mail: DeliveryType.MAIL,
};

/** The fields that are not settings. */
const OTHER_DEFAULTS = {
  topic: '',
  name: '',
  type: 'pull' as keyof typeof TYPES,
  delays: '1s, 5s, 1m',
  lifetime: '',
  takeOver: false,
};

/** A retry of `list` stands for what is in `delays`. */
export type SubscriptionValues = typeof OTHER_DEFAULTS &
  PositionValues &
  Omit<Inputs<typeof SUBSCRIPTION_ROWS>, 'order' | 'retry'> & {
    order: Order | 'auto';
    retry: 'backoff' | 'decay' | 'list' | 'none';
  };

const { order: ORDER } = SUBSCRIPTION_ROWS;

const SETTINGS = new SettingsForm(SUBSCRIPTION_SETTINGS, {
  spellings: {
    ratePerSecond: { parse: parseRate, format: String },
    order: {
      parse: (_text, { order, type }: SubscriptionValues) =>
        order === 'auto' || type === 'topic' ? undefined : ORDER.parse(order),
      format: ORDER.format,
    },
    retry: {
      parse: (text, { delays }) => (text === 'list' ? parseDelays(delays) : RETRY_POLICY.parse(text)),
      format: (policy) => (policy.delaysMs.length > 0 ? 'list' : RETRY_POLICY.format(policy)),
    },
  },

  // The broker refuses a setting that is not for the type of delivery, so what was typed for another is left out.
  isShown: (setting, { type }) => appliesTo(setting, type),
});

export function initialValues(topic: string, filterTag: string): SubscriptionValues {
  const values = { ...OTHER_DEFAULTS, ...initialPosition('end'), ...SETTINGS.valuesOf() };

  return { ...values, topic, filterTag, order: 'auto' } as SubscriptionValues;
}

function filled(text: string): string {
  required(text);

  return text.trim();
}

function parseDelays(text: string): HeldRetryPolicy {
  // Each by itself first, for the message that names the one at fault.
  filled(text)
    .split(',')
    .forEach((delay) => parseDuration(delay.trim()));

  return RETRY_POLICY.parse(text);
}

function parseRate(text: string): number {
  insist(/^\d*\.?\d+$/.test(text), 'Write a number, such as 50 or 0.5.');

  return Number(text);
}

/** When a lifetime that begins at `startMs` ends. A blank one never does. */
export function expiryOf(lifetime: string, startMs: number): bigint | undefined {
  return unlessBlank(lifetime, (text) => BigInt(startMs + parseDuration(text)));
}

/** Only the fields on show are checked. */
export const CHECKS: FormOptions<SubscriptionValues>['check'] = {
  ...POSITION_CHECKS,
  ...SETTINGS.checks,
  topic: (text) => checkTopicName(filled(text)),
  name: (text) => checkSubscriptionName(filled(text)),
  url: (text, { type }) => type === 'http' && required(text),
  toTopic: (text, { type }) => type === 'topic' && checkTopicName(filled(text)),
  mail: (text, { type }) => type === 'mail' && required(text),
  retry: undefined,
  delays: (text, { retry }) => retry === 'list' && parseDelays(text),
  lifetime: (text) => expiryOf(text, 0),
};

export const BLAME: FormOptions<SubscriptionValues>['blame'] = {
  name: /^SUBSCRIPTION_EXISTS/,
  ...SETTINGS.blame,
  offset: /^OFFSET_OUT_OF_RANGE/,
  toTopic: /would go round|has no publish grant/,
  filterTag: /subscription's filter-tag|only with the tags/,
  topic: /^LIMIT_REACHED|has no subscribe grant/,
  mail: /is not a mail address|--smtp-url/,
  url: /not a URL|The URL has|--push-allow/,
  passHeaders: /subscription's passed headers/,
  delays: /A retry policy/,
  lifetime: /An expiry/,
};

export function valuesOf({ topic, name, type, settings }: Subscription): SubscriptionValues {
  return {
    ...initialValues(topic, ''),
    ...SETTINGS.valuesOf(settings),
    name,
    type: Object.entries(TYPES).find(([, wire]) => wire === type)?.[0] ?? 'pull',
    delays: settings?.retry?.delaysMs.map(formatDuration).join(', ') || OTHER_DEFAULTS.delays,
  } as SubscriptionValues;
}

export function settingsOf(values: SubscriptionValues): SubscriptionSettings {
  return SETTINGS.toWire(values);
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
