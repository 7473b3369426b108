// A topic's settings on the command line, together with those of its owner.

import type { Command } from 'commander';
import { retentionOf } from '../../base/retention.js';
import type { Topic, TopicSettings } from '../../client/index.js';
import { OWNERSHIP_SETTINGS } from '../../settings/ownership.js';
import { TOPIC_ROWS, TOPIC_SETTINGS } from '../../settings/topic.js';
import { formatNames } from '../terminal/report.js';
import {
  addSettingOptions,
  describeSettings,
  givenSettings,
  type OptionStyle,
} from '../terminal/setting-options.js';
import type { Row } from '../terminal/table.js';

export function addTopicOptions(command: Command, style: OptionStyle): Command {
  addSettingOptions(command, TOPIC_SETTINGS, style);

  return addSettingOptions(command, OWNERSHIP_SETTINGS, style);
}

export function settingsOf(options: object): TopicSettings {
  return { ...givenSettings(TOPIC_SETTINGS, options), ...givenSettings(OWNERSHIP_SETTINGS, options) };
}

export function setsPermission({ permission, publishTags, subscribeTags }: TopicSettings): boolean {
  return Boolean(permission ?? (publishTags?.length || subscribeTags?.length));
}

export function formatRetention(topic: Topic): string {
  return TOPIC_ROWS.retentionMs.format(retentionOf(topic).retentionMs);
}

export function settingRows(topic: Topic): Row[] {
  const { sensitiveFields, exemptSubtopics, description, ...others } = describeSettings(TOPIC_SETTINGS, {
    ...topic,
    partitions: topic.partitionCount,
  });
  const unused = topic.cleanup === 'compact' ? [others.retentionMs, others.retentionBytes] : [];

  return [
    ...Object.values(others).map((row) =>
      unused.includes(row) ? [row[0] ?? '', `${row[1]} (unused with compact alone)`] : row,
    ),
    ...Object.values(describeSettings(OWNERSHIP_SETTINGS, topic)),
    sensitiveFields,
    ...topic.inheritedSensitiveFields.map(({ topic: above, names }): Row => [
      'Inherited fields',
      `${formatNames(names)} (from ${above})`,
    ]),
    exemptSubtopics,
    description,
  ];
}
