// A topic's settings as a form holds them, and on their way to a request.

import { create } from '@bufbuild/protobuf';
import { checkTopicName } from '../../base/topic-name.js';
import {
  type Ownership,
  type Topic,
  type TopicSettings,
  TopicSettingsSchema,
} from '../../gen/towpath/v1/admin_pb.js';
import { type OWNERSHIP_ROWS, OWNERSHIP_SETTINGS, ownershipOf } from '../../settings/ownership.js';
import type { Inputs } from '../../settings/table.js';
import { TOPIC_ROWS, TOPIC_SETTINGS } from '../../settings/topic.js';
import { unlessBlank } from '../ui/field-text.js';
import { type FormOptions, required } from '../ui/form.js';
import { SettingsForm } from '../ui/settings-form.js';

export type TopicValues = { name: string } & Inputs<typeof TOPIC_ROWS> & Inputs<typeof OWNERSHIP_ROWS>;

export const CLEANUP_NAMES: Readonly<Record<string, string>> = {
  delete: 'Delete',
  compact: 'Compact',
  'compact,delete': 'Compact and delete',
};

const SETTINGS = new SettingsForm(TOPIC_SETTINGS, {
  spellings: {
    replicas: { parse: (text) => unlessBlank(text, TOPIC_ROWS.replicas.parse), format: String },
    logTopic: {
      parse: (text, { logging }: TopicValues) => (logging ? checkTopicName(text) : ''),
      format: String,
    },
  },
});
const OWNERSHIP = new SettingsForm(OWNERSHIP_SETTINGS, { spellings: {} });

export const DEFAULT_VALUES: TopicValues = {
  name: '',
  ...SETTINGS.valuesOf(),
  ...OWNERSHIP.valuesOf(),
  replicas: '',
};

export const CHECKS: FormOptions<TopicValues>['check'] = {
  ...SETTINGS.checks,
  name: (name) => checkTopicName(name.trim()),
  application: required,
};

/** The name comes first, since a message may quote one that has another's word in it. */
export const BLAME: FormOptions<TopicValues>['blame'] = {
  name: /^(TOPIC_EXISTS|INVALID_NAME)/,
  application: /^APPLICATION_NOT_FOUND/,
  ...SETTINGS.blame,
  replicas: /^NOT_ENOUGH_NODES|topic's replicas|number of replicas/,
  partitions: /topic's partitions|can only get more|^LIMIT_REACHED.* partitions/,
  sensitiveFields: /field's name|sensitive fields/,
  exemptSubtopics: /exempt subtopic/,
  publishTags: /publish tags/,
  subscribeTags: /subscribe tags/,
  logTopic: /log topic|would go round/,
};

export function valuesOf(topic: Topic): TopicValues {
  return { name: topic.name, ...SETTINGS.valuesOf(topic.settings), ...ownershipOf(topic) };
}

export function settingsOf(values: TopicValues): TopicSettings {
  return SETTINGS.toWire(values);
}

export function permits({ permission }: TopicValues, right: 'publish' | 'subscribe'): boolean {
  return permission === right || permission === 'both';
}

export function ownershipToWire(values: TopicValues): Ownership {
  return OWNERSHIP.toWire({
    ...values,
    publishTags: permits(values, 'publish') ? values.publishTags : [],
    subscribeTags: permits(values, 'subscribe') ? values.subscribeTags : [],
  });
}

/** The named settings alone. */
export function pickSettings(settings: TopicSettings | undefined, names: readonly string[]): TopicSettings {
  const entries = Object.entries(settings ?? {}).filter(([name]) => names.includes(name));

  return create(TopicSettingsSchema, Object.fromEntries(entries));
}
