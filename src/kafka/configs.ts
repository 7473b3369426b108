// Kafka's names for a topic's settings. One that cannot be honoured is refused by name, unless ignoring it is harmless.

import { messageOf, quote } from '../base/error.js';
import { invalidSetting } from '../settings/invalid-setting.js';
import { defaultSettings, TOPIC_SETTINGS, type TopicSettings } from '../settings/topic.js';

/** The types that DescribeConfigs tells. */
const ConfigType = { boolean: 1, string: 2, int: 3, long: 5, list: 7 } as const;

const LONG_MAX = '9223372036854775807';

interface Config {
  readonly type: number;

  /** Absent for one that has the same value on every topic. */
  readonly setting?: keyof TopicSettings;
  show(settings: TopicSettings): string;

  /** Returns the setting's value. `replicas` is what the topic has. */
  parse(value: string, name: string, replicas: number): unknown;
}

function wholeNumber(value: string, name: string): number {
  if (!/^-?\d{1,19}$/.test(value)) {
    throw invalidSetting(`${name} cannot be ${quote(value)}. Give a whole number.`);
  }

  return Number(value);
}

function itemsOf(list: string): string[] {
  return list.split(',').map((item) => item.trim());
}

function number(setting: 'segmentBytes' | 'maxMessageBytes'): Config {
  return { type: ConfigType.int, setting, show: (settings) => String(settings[setting]), parse: wholeNumber };
}

/** The greatest number that Kafka has stands for "never", and here becomes the greatest that is exact. */
function duration(setting: 'tombstoneRetentionMs' | 'minCompactionLagMs' | 'maxCompactionLagMs'): Config {
  return {
    type: ConfigType.long,
    setting,
    show: (settings) =>
      settings[setting] === Number.MAX_SAFE_INTEGER ? LONG_MAX : String(settings[setting]),
    parse: (value, name) => Math.min(wholeNumber(value, name), Number.MAX_SAFE_INTEGER),
  };
}

/** -1 stands for none, and so does the greatest number that Kafka has. */
function limit(setting: 'retentionMs' | 'retentionBytes'): Config {
  return {
    type: ConfigType.long,
    setting,
    show: (settings) => String(settings[setting] === Infinity ? -1 : settings[setting]),
    parse(value, name) {
      const parsed = wholeNumber(value, name);

      return parsed === -1 || parsed > Number.MAX_SAFE_INTEGER ? Infinity : parsed;
    },
  };
}

function fixed(type: number, only: string, reason: string): Config {
  return {
    type,
    show: () => only,
    parse(value, name) {
      if (value !== only) {
        throw invalidSetting(
          `${name} cannot be ${quote(value)}: ${reason}. Leave it out, or give ${quote(only)}.`,
        );
      }
    },
  };
}

function majorityOf(replicas: number): number {
  return Math.floor(replicas / 2) + 1;
}

const CONFIGS: ReadonlyMap<string, Config> = new Map(
  Object.entries({
    'cleanup.policy': {
      type: ConfigType.list,
      setting: 'cleanup',
      show: ({ cleanup }) => cleanup,
      parse: (value) => [...new Set(itemsOf(value))].toSorted().join(),
    },
    'compression.type': { type: ConfigType.string, show: () => 'producer', parse() {} },
    'delete.retention.ms': duration('tombstoneRetentionMs'),
    'flush.messages': {
      type: ConfigType.long,
      setting: 'syncFlush',
      show: ({ syncFlush }) => (syncFlush ? '1' : LONG_MAX),
      parse: (value, name) => wholeNumber(value, name) <= 1,
    },
    'max.compaction.lag.ms': duration('maxCompactionLagMs'),
    'max.message.bytes': number('maxMessageBytes'),
    'message.timestamp.type': fixed(
      ConfigType.string,
      'CreateTime',
      "a record keeps its producer's timestamp",
    ),
    'min.compaction.lag.ms': duration('minCompactionLagMs'),
    'min.insync.replicas': {
      type: ConfigType.int,
      setting: 'syncReplication',
      show: ({ syncReplication, replicas }) => String(syncReplication ? replicas : majorityOf(replicas)),
      parse(value, name, replicas) {
        if (wholeNumber(value, name) > replicas) {
          throw invalidSetting(
            `${name} cannot be ${value} for a topic whose replicas number ${replicas}. Ask for no more.`,
          );
        }

        return Number(value) > majorityOf(replicas);
      },
    },
    'remote.storage.enable': fixed(ConfigType.boolean, 'false', 'there is no tiered storage'),
    'retention.bytes': limit('retentionBytes'),
    'retention.ms': limit('retentionMs'),
    'segment.bytes': number('segmentBytes'),
    'unclean.leader.election.enable': fixed(
      ConfigType.boolean,
      'false',
      'only an operator can accept a loss',
    ),
  } satisfies Record<string, Config>),
);

/** These tune Kafka's own files, compaction and checks, and change nothing that a client reads here. */
const IGNORED = new Set([
  ...['segment.ms', 'segment.jitter.ms', 'segment.index.bytes', 'index.interval.bytes', 'preallocate'],
  ...['flush.ms', 'file.delete.delay.ms', 'local.retention.ms', 'local.retention.bytes'],
  'min.cleanable.dirty.ratio',
  ...['compression.gzip.level', 'compression.lz4.level', 'compression.zstd.level'],
  ...['message.format.version', 'message.downconversion.enable', 'message.timestamp.difference.max.ms'],
  ...['message.timestamp.before.max.ms', 'message.timestamp.after.max.ms'],
  ...['leader.replication.throttled.replicas', 'follower.replication.throttled.replicas'],
]);

/** What may have settings. */
export const Resource = { topic: 2, node: 4 } as const;

/** Where DescribeConfigs says that a value comes from. */
export const Source = { topic: 1, node: 4, default: 5 } as const;

export interface ShownConfig {
  readonly name: string;
  readonly value: string;
  readonly readOnly: boolean;
  readonly configSource: number;
  readonly configType: number;
}

export function showConfigs(settings: TopicSettings): ShownConfig[] {
  const defaults = { ...defaultSettings(1), replicas: settings.replicas };

  return [...CONFIGS].map(([name, config]) => ({
    name,
    value: config.show(settings),
    readOnly: false,
    configSource: config.show(settings) === config.show(defaults) ? Source.default : Source.topic,
    configType: config.type,
  }));
}

/** What a topic masks, for a standby to take over. Kafka's tools neither copy nor alter a setting that is read-only. */
export const MASKING_CONFIGS = {
  sensitiveFields: 'towpath.sensitive.fields',
  exemptSubtopics: 'towpath.exempt.subtopics',
  inheritedFields: 'towpath.inherited.fields',
} as const;

export function showMasking(masking: Record<keyof typeof MASKING_CONFIGS, readonly string[]>): ShownConfig[] {
  return (['sensitiveFields', 'exemptSubtopics', 'inheritedFields'] as const)
    .filter((list) => masking[list].length > 0)
    .map((list) => ({
      name: MASKING_CONFIGS[list],
      value: masking[list].join(),
      readOnly: true,
      configSource: Source.node,
      configType: ConfigType.list,
    }));
}

/** The value of a list once these items are added to it, or taken from it. It throws for a setting of another type. */
export function editList(settings: TopicSettings, name: string, items: string, isAdding: boolean): string {
  const config = CONFIGS.get(name);

  if (config?.type !== ConfigType.list) {
    throw invalidSetting(`${quote(name)} is not a list, and can only be set or deleted.`);
  }

  const [current, given] = [itemsOf(config.show(settings)), itemsOf(items)];

  return (isAdding ? [...current, ...given] : current.filter((item) => !given.includes(item))).join();
}

/** Every setting that Kafka has a name for, at its default. */
export function resetConfigs(): Partial<TopicSettings> {
  return parseConfigs(
    [...CONFIGS.keys()].map((name) => ({ name, value: null })),
    1,
  );
}

function checked(name: string, setting: keyof TopicSettings, value: unknown): unknown {
  try {
    TOPIC_SETTINGS.check({ [setting]: value });
  } catch (error) {
    throw invalidSetting(`${name} is refused. ${messageOf(error)}`);
  }

  return value;
}

/**
 * Kafka has no maximum compaction lag by default, so its clients set a long minimum without one. The default here gives
 * way to that, and one that has been set does not.
 */
function withRoomForLag(given: Partial<TopicSettings>, kept: TopicSettings): Partial<TopicSettings> {
  const { minCompactionLagMs = 0, maxCompactionLagMs } = given;
  const usualMs = TOPIC_SETTINGS.defaults.maxCompactionLagMs;
  const isUnset = maxCompactionLagMs === undefined && kept.maxCompactionLagMs === usualMs;

  return isUnset && minCompactionLagMs > usualMs
    ? { ...given, maxCompactionLagMs: minCompactionLagMs }
    : given;
}

/**
 * A null value stands for the default, and `kept` has the settings that hold where none is given. It throws an error
 * that names the first that is refused.
 */
export function parseConfigs(
  configs: readonly { readonly name: string; readonly value: string | null }[],
  replicas: number,
  kept: TopicSettings = TOPIC_SETTINGS.defaults,
): Partial<TopicSettings> {
  const settings: Record<string, unknown> = {};

  for (const { name, value } of configs.filter((config) => !IGNORED.has(config.name))) {
    const config = CONFIGS.get(name);

    if (config === undefined) {
      throw invalidSetting(
        `${quote(name)} is not a setting of a topic here. Use ${[...CONFIGS.keys()].join(', ')}.`,
      );
    }

    const parsed = value === null ? undefined : config.parse(value.trim(), name, replicas);

    if (config.setting !== undefined) {
      settings[config.setting] = checked(name, config.setting, parsed ?? defaultSettings(1)[config.setting]);
    }
  }

  return withRoomForLag(settings, kept);
}
