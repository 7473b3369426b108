// A topic's settings: their defaults and ranges, and how a request changes them.

import { create } from '@bufbuild/protobuf';
import { quote } from '../../base/error.js';
import { checkTopicName } from '../../base/topic-name.js';
import { formatDuration, formatSize, GIB, HOUR_MS, KIB, MIB, NO_LIMIT, SECOND_MS } from '../../base/units.js';
import { type TopicSettings as WireSettings, TopicSettingsSchema } from '../../gen/towpath/v1/admin_pb.js';
import { invalidSetting } from '../invalid-setting.js';

export interface TopicSettings {
  readonly partitions: number;
  readonly replicas: number;

  /** Both are infinite for no limit. */
  readonly retentionMs: number;
  readonly retentionBytes: number;
  readonly segmentBytes: number;
  readonly maxMessageBytes: number;
  readonly syncReplication: boolean;
  readonly syncFlush: boolean;
  readonly description: string;
  readonly logging: boolean;

  /** Empty for none. */
  readonly logTopic: string;

  /** Its own, without those that it inherits. */
  readonly sensitiveFields: readonly string[];
  readonly exemptSubtopics: readonly string[];
}

type SettingName = keyof TopicSettings;

interface Range {
  readonly name: SettingName;
  readonly label: string;
  readonly min: number;
  readonly max: number;
  readonly format: (value: number) => string;
}

const RANGES: readonly Range[] = [
  { name: 'partitions', label: 'partitions', min: 1, max: 1024, format: String },
  { name: 'replicas', label: 'replicas', min: 1, max: Infinity, format: String },
  { name: 'retentionMs', label: 'retention', min: SECOND_MS, max: Infinity, format: formatDuration },
  { name: 'retentionBytes', label: 'retention-bytes', min: KIB, max: Infinity, format: formatSize },
  { name: 'segmentBytes', label: 'segment-bytes', min: KIB, max: GIB, format: formatSize },
  { name: 'maxMessageBytes', label: 'max-message-bytes', min: KIB, max: 8 * MIB, format: formatSize },
];

const MAX_DESCRIPTION_BYTES = 1024;
const MAX_SENSITIVE_FIELDS = 64;
const MAX_SENSITIVE_BYTES = 1024;
const MAX_EXEMPT_SUBTOPICS = 64;

export function defaultSettings(nodeCount: number): TopicSettings {
  return {
    partitions: 1,
    replicas: Math.min(3, nodeCount),
    retentionMs: 72 * HOUR_MS,
    retentionBytes: Infinity,
    segmentBytes: 64 * MIB,
    maxMessageBytes: MIB,
    syncReplication: false,
    syncFlush: true,
    description: '',
    logging: false,
    logTopic: '',
    sensitiveFields: [],
    exemptSubtopics: [],
  };
}

/** The settings that a message sets. */
export function settingsFromWire(wire: WireSettings | undefined): Partial<TopicSettings> {
  const settings: Record<string, unknown> = {};

  for (const { localName } of TopicSettingsSchema.fields) {
    const value = wire?.[localName as SettingName];

    if (typeof value === 'bigint') {
      settings[localName] =
        value === NO_LIMIT && localName.startsWith('retention') ? Infinity : Number(value);
    } else if (typeof value === 'object') {
      const names = value.names.map((name) => name.trim());

      settings[localName] = [...new Set(localName === 'exemptSubtopics' ? names.map(checkTopicName) : names)];
    } else if (value !== undefined) {
      settings[localName] = value;
    }
  }

  return settings;
}

export function settingsToWire(settings: TopicSettings): WireSettings {
  const limit = (value: number): bigint => (value > Number.MAX_SAFE_INTEGER ? NO_LIMIT : BigInt(value));

  return create(TopicSettingsSchema, {
    ...settings,
    retentionMs: limit(settings.retentionMs),
    retentionBytes: limit(settings.retentionBytes),
    segmentBytes: BigInt(settings.segmentBytes),
    maxMessageBytes: BigInt(settings.maxMessageBytes),
    sensitiveFields: { names: [...settings.sensitiveFields] },
    exemptSubtopics: { names: [...settings.exemptSubtopics] },
  });
}

export function checkSettings(settings: TopicSettings): void {
  for (const { name, label, min, max, format } of RANGES) {
    const value = settings[name] as number;

    if (value < min || value > max) {
      const range = max === Infinity ? `at least ${format(min)}` : `from ${format(min)} to ${format(max)}`;

      throw invalidSetting(`A topic's ${label} cannot be ${format(value)}. It must be ${range}.`);
    }
  }

  if (Buffer.byteLength(settings.description) > MAX_DESCRIPTION_BYTES) {
    throw invalidSetting(
      `A topic's description can have at most ${MAX_DESCRIPTION_BYTES} bytes. Shorten it.`,
    );
  }

  if (settings.exemptSubtopics.length > MAX_EXEMPT_SUBTOPICS) {
    throw invalidSetting(
      `A topic can have at most ${MAX_EXEMPT_SUBTOPICS} exempt subtopics. Put them below one name, and exempt that.`,
    );
  }

  checkSensitiveFields(settings.sensitiveFields);
}

/** A name that can match nothing would let its user believe that a field is masked. */
function checkSensitiveFields(names: readonly string[]): void {
  const misfit = names.find((name) => name === '' || /[,\p{Cc}]/u.test(name));

  if (misfit !== undefined) {
    throw invalidSetting(
      `${quote(misfit)} is not a field's name. Give each name by itself, without commas or control characters.`,
    );
  }

  if (names.length > MAX_SENSITIVE_FIELDS || Buffer.byteLength(names.join('')) > MAX_SENSITIVE_BYTES) {
    throw invalidSetting(
      `A topic can have at most ${MAX_SENSITIVE_FIELDS} sensitive fields, of ${MAX_SENSITIVE_BYTES} bytes in all. Give fewer.`,
    );
  }
}
