// A topic's settings as a form holds them, and on their way to a request.

import { create } from '@bufbuild/protobuf';
import { checkTopicName } from '../../base/topic-name.js';
import { formatDuration, formatSize, NO_LIMIT, parseDuration, parseSize } from '../../base/units.js';
import {
  type Ownership,
  OwnershipSchema,
  Permission,
  type Topic,
  type TopicSettings,
  TopicSettingsSchema,
} from '../../gen/towpath/v1/admin_pb.js';
import { parseWholeNumber, unlessBlank } from '../ui/field-text.js';
import { type FormOptions, required } from '../ui/form.js';

const PERMISSIONS = {
  both: Permission.BOTH,
  publish: Permission.PUBLISH,
  subscribe: Permission.SUBSCRIBE,
  none: Permission.NONE,
};

/** A setting has the name that it has on the wire. */
export const DEFAULT_VALUES = {
  name: '',
  description: '',
  partitions: '1',
  replicas: '',
  retentionMs: '3d',
  retentionBytes: '',
  segmentBytes: '64MiB',
  maxMessageBytes: '1MiB',
  syncReplication: false,
  syncFlush: true,
  logging: false,
  logTopic: '',
  sensitiveFields: [] as string[],
  exemptSubtopics: [] as string[],
  application: 'default',
  permission: 'both' as keyof typeof PERMISSIONS,
  publishTags: [] as string[],
  subscribeTags: [] as string[],
};

export type TopicValues = typeof DEFAULT_VALUES;

function parseRetentionTime(text: string): bigint {
  return /^for ?ever$/i.test(text.trim()) ? NO_LIMIT : BigInt(parseDuration(text));
}

/** The broker checks the ranges. */
export const CHECKS: FormOptions<TopicValues>['check'] = {
  name: (name) => checkTopicName(name.trim()),
  partitions: parseWholeNumber,
  replicas: (text) => unlessBlank(text, parseWholeNumber),
  retentionMs: parseRetentionTime,
  retentionBytes: (text) => unlessBlank(text, parseSize),
  segmentBytes: parseSize,
  maxMessageBytes: parseSize,
  logTopic: (text, { logging }) => logging && unlessBlank(text, checkTopicName),
  application: required,
};

/** The name comes first, since a message may quote one that has another's word in it. */
export const BLAME: FormOptions<TopicValues>['blame'] = {
  name: /^(TOPIC_EXISTS|INVALID_NAME)/,
  application: /^APPLICATION_NOT_FOUND/,
  replicas: /^NOT_ENOUGH_NODES|topic's replicas|number of replicas/,
  partitions: /topic's partitions|can only get more|^LIMIT_REACHED.* partitions/,
  retentionBytes: /topic's retention-bytes/,
  retentionMs: /topic's retention /,
  segmentBytes: /topic's segment-bytes/,
  maxMessageBytes: /topic's max-message-bytes/,
  description: /topic's description/,
  sensitiveFields: /field's name|sensitive fields/,
  exemptSubtopics: /exempt subtopic/,
  publishTags: /publish tags/,
  subscribeTags: /subscribe tags/,
  logTopic: /log topic|would go round/,
};

export function ownerValuesOf({
  application,
  ownerRights,
}: Pick<Topic, 'application' | 'ownerRights'>): Pick<
  TopicValues,
  'application' | 'permission' | 'publishTags' | 'subscribeTags'
> {
  const { publish, subscribe, publishTags = [], subscribeTags = [] } = ownerRights ?? {};
  const permission = publish ? (subscribe ? 'both' : 'publish') : subscribe ? 'subscribe' : 'none';

  return { application, permission, publishTags, subscribeTags };
}

export function valuesOf(topic: Topic): TopicValues {
  const settings = topic.settings ?? create(TopicSettingsSchema);

  return {
    ...ownerValuesOf(topic),
    name: topic.name,
    description: settings.description ?? '',
    partitions: String(settings.partitions),
    replicas: String(settings.replicas),
    retentionMs: settings.retentionMs === NO_LIMIT ? 'forever' : formatDuration(Number(settings.retentionMs)),
    retentionBytes: settings.retentionBytes === NO_LIMIT ? '' : formatSize(Number(settings.retentionBytes)),
    segmentBytes: formatSize(Number(settings.segmentBytes)),
    maxMessageBytes: formatSize(Number(settings.maxMessageBytes)),
    syncReplication: settings.syncReplication ?? false,
    syncFlush: settings.syncFlush ?? true,
    logging: settings.logging ?? false,
    logTopic: settings.logTopic ?? '',
    sensitiveFields: settings.sensitiveFields?.names ?? [],
    exemptSubtopics: settings.exemptSubtopics?.names ?? [],
  };
}

export function settingsOf(values: TopicValues): TopicSettings {
  return create(TopicSettingsSchema, {
    description: values.description,
    partitions: parseWholeNumber(values.partitions),
    replicas: unlessBlank(values.replicas, parseWholeNumber),
    retentionMs: parseRetentionTime(values.retentionMs),
    retentionBytes: BigInt(unlessBlank(values.retentionBytes, parseSize) ?? NO_LIMIT),
    segmentBytes: BigInt(parseSize(values.segmentBytes)),
    maxMessageBytes: BigInt(parseSize(values.maxMessageBytes)),
    syncReplication: values.syncReplication,
    syncFlush: values.syncFlush,
    logging: values.logging,
    logTopic: values.logging ? values.logTopic.trim() : '',
    sensitiveFields: { names: values.sensitiveFields },
    exemptSubtopics: { names: values.exemptSubtopics },
  });
}

export function permits({ permission }: TopicValues, right: 'publish' | 'subscribe'): boolean {
  return permission === right || permission === 'both';
}

export function ownershipOf(values: TopicValues): Ownership {
  return create(OwnershipSchema, {
    application: values.application.trim(),
    permission: PERMISSIONS[values.permission],
    publishTags: { names: permits(values, 'publish') ? values.publishTags : [] },
    subscribeTags: { names: permits(values, 'subscribe') ? values.subscribeTags : [] },
  });
}

/** The named settings alone. */
export function pickSettings(settings: TopicSettings | undefined, names: readonly string[]): TopicSettings {
  const entries = Object.entries(settings ?? {}).filter(([name]) => names.includes(name));

  return create(TopicSettingsSchema, Object.fromEntries(entries));
}
