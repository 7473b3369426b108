// A topic as the SDK shows it, and its settings on their way to and from the wire.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { quote, TowpathError } from '../../base/error.js';
import { NO_LIMIT } from '../../base/units.js';
import type { Rights } from '../../gen/towpath/v1/access_pb.js';
import * as wire from '../../gen/towpath/v1/admin_pb.js';
import { oneOf, RULES } from '../options.js';

/** What the application that owns a topic may do there. */
export type Permission = 'publish' | 'subscribe' | 'both' | 'none';

export interface TopicSettings {
  /** From 1 (default) to 1,024. It can grow, which moves keys between partitions, but never shrink. */
  readonly partitions?: number | undefined;

  /** Copies of each partition. A change is carried out in the background. Default: the smaller of 3 and the active nodes. */
  readonly replicas?: number | undefined;

  /** How long a message can be read: at least 1,000 ms, or null for ever. Default: 72 hours. */
  readonly retentionMs?: number | null | undefined;

  /** Bytes to keep in each partition before old segments go, or null (default) for no limit. */
  readonly retentionBytes?: number | null | undefined;

  /** The size at which a segment file is closed: 1 KiB to 1 GiB. Default: 64 MiB. */
  readonly segmentBytes?: number | undefined;

  /** The size of the largest message: 1 KiB to 8 MiB. Default: 1 MiB. */
  readonly maxMessageBytes?: number | undefined;

  /** Makes acks -1 wait for every replica instead of a majority. Default: false. */
  readonly syncReplication?: boolean | undefined;

  /** Makes a replica fsync a write before it counts as held. Default: true. */
  readonly syncFlush?: boolean | undefined;

  /** At most 1,024 bytes. Default: empty. */
  readonly description?: string | undefined;

  /** Records each publish and each delivery, for `traceMessage` and `listAttempts`. Default: false. */
  readonly logging?: boolean | undefined;

  /** An existing topic that also gets those events, as JSON, or null (default) for none. It implies `logging`. */
  readonly logTopic?: string | null | undefined;

  /** Fields whose values become `***` before a message is stored, here and in every subtopic. Default: none. */
  readonly sensitiveFields?: readonly string[] | undefined;

  /** The whole names of subtopics that, with all below them, do not inherit those fields. Default: none. */
  readonly exemptSubtopics?: readonly string[] | undefined;

  /** The application that owns it, which must exist. Default: `default`. */
  readonly application?: string | undefined;

  /** What that application may do there. Default: `both`. */
  readonly permission?: Permission | undefined;

  /** If any, each message of that application must have tags, and only of these. Default: none. */
  readonly publishTags?: readonly string[] | undefined;

  /** If any, that application must filter by tags, and only by these. Default: none. */
  readonly subscribeTags?: readonly string[] | undefined;
}

type SettledSettings = { readonly [Name in keyof TopicSettings]-?: Exclude<TopicSettings[Name], undefined> };

export interface Topic extends Omit<SettledSettings, 'partitions' | 'permission'> {
  readonly name: string;

  /** Never reused, even when the name is. */
  readonly id: number;

  /** What its application may do there now. */
  readonly permission: Permission;
  readonly createTime: Date;
  readonly partitionCount: number;

  /** The sensitive fields that hold here beside its own, with the topics that list them, the nearest first. */
  readonly inheritedSensitiveFields: readonly { readonly topic: string; readonly names: readonly string[] }[];
}

export interface PartitionDescription {
  readonly id: number;
  readonly leader: number | null;

  /** The voters' node ids, the preferred leader first. */
  readonly replicas: readonly number[];

  /** During a move, what `replicas` will be. */
  readonly movingTo: readonly number[] | null;

  /** The oldest offset that can be read. Null if no replica answered. */
  readonly startOffset: number | null;

  /** The next offset to be committed. Null if no replica answered. */
  readonly endOffset: number | null;

  /** True if no leader confirmed the offsets. */
  readonly stale: boolean;
}

export interface TopicDescription extends Topic {
  readonly partitions: readonly PartitionDescription[];

  /** True if the settings or any partition's offsets may be out of date, for want of a leader. */
  readonly stale: boolean;
}

const WIRE_PERMISSIONS = {
  publish: wire.Permission.PUBLISH,
  subscribe: wire.Permission.SUBSCRIBE,
  both: wire.Permission.BOTH,
  none: wire.Permission.NONE,
};

const PERMISSION_RULE = oneOf(Object.keys(WIRE_PERMISSIONS));

/**
 * The wire keeps ownership apart, and has it only if some of it was given, since it takes rights of its own.
 * @internal
 */
export function settingsToWire(settings: TopicSettings): {
  settings: MessageInitShape<typeof wire.TopicSettingsSchema>;
  ownership: MessageInitShape<typeof wire.OwnershipSchema> | undefined;
} {
  const names = [...wire.TopicSettingsSchema.fields, ...wire.OwnershipSchema.fields].map(
    (field) => field.localName,
  );
  const converted: Record<string, unknown> = {};
  const ownership: Record<string, unknown> = {};

  for (const [name, value] of Object.entries(settings) as [string, unknown][]) {
    if (!names.includes(name)) {
      throw new TowpathError(
        'INVALID_SETTING',
        `${quote(name)} is not a topic setting. Use one of ${names.join(', ')}.`,
      );
    }

    if (value !== undefined) {
      const part = Object.hasOwn(wire.OwnershipSchema.field, name) ? ownership : converted;

      part[name] = settingToWire(name as keyof TopicSettings, value);
    }
  }

  return { settings: converted, ownership: Object.keys(ownership).length > 0 ? ownership : undefined };
}

/** Checks only that the value can be sent. The broker checks its range. */
function settingToWire(name: keyof TopicSettings, value: unknown): unknown {
  function expect(holds: boolean, expected: string): void {
    if (!holds) {
      throw new TowpathError('INVALID_SETTING', `${name} must be ${expected}, not ${JSON.stringify(value)}.`);
    }
  }

  const isCount = Number.isSafeInteger(value) && (value as number) >= 0;

  switch (name) {
    case 'description':
      expect(typeof value === 'string', 'a string');

      return value;
    case 'application':
      expect(typeof value === 'string' && value !== '', "an application's name");

      return value;
    case 'permission':
      expect(PERMISSION_RULE.accepts(value), PERMISSION_RULE.expected);

      return WIRE_PERMISSIONS[value as Permission];
    case 'publishTags':
    case 'subscribeTags':
    case 'sensitiveFields':
    case 'exemptSubtopics':
      expect(RULES.texts.accepts(value), RULES.texts.expected);

      return { names: value };
    case 'logTopic':
      expect(
        (typeof value === 'string' && value !== '') || value === null,
        "a topic's name, or null for none",
      );

      return value ?? '';
    case 'logging':
    case 'syncFlush':
    case 'syncReplication':
      expect(typeof value === 'boolean', 'true or false');

      return value;
    case 'partitions':
    case 'replicas':
      expect(isCount && (value as number) < 2 ** 32, 'a small whole number from 1');

      return value;
    case 'retentionMs':
    case 'retentionBytes':
      expect(isCount || value === null, 'a positive whole number, or null for no limit');

      return value === null ? NO_LIMIT : BigInt(value as number);
    case 'segmentBytes':
    case 'maxMessageBytes':
      expect(isCount, 'a positive whole number');

      return BigInt(value as number);
  }
}

function permissionOf(rights: Rights | undefined): Topic['permission'] {
  if (rights?.publish) {
    return rights.subscribe ? 'both' : 'publish';
  }

  return rights?.subscribe ? 'subscribe' : 'none';
}

/** @internal */
export function topicFromWire(answer: wire.Topic | undefined): Topic {
  const topic = present(answer, 'a response has its topic');
  const settings = present(topic.settings, 'a topic has settings') as Required<wire.TopicSettings>;

  return {
    name: topic.name,
    id: topic.id,
    application: topic.application,
    permission: permissionOf(topic.ownerRights),
    publishTags: topic.ownerRights?.publishTags ?? [],
    subscribeTags: topic.ownerRights?.subscribeTags ?? [],
    description: settings.description ?? '',
    createTime: new Date(Number(topic.createTimeMs)),
    partitionCount: Number(settings.partitions),
    replicas: Number(settings.replicas),
    retentionMs: settings.retentionMs === NO_LIMIT ? null : Number(settings.retentionMs),
    retentionBytes: settings.retentionBytes === NO_LIMIT ? null : Number(settings.retentionBytes),
    segmentBytes: Number(settings.segmentBytes),
    maxMessageBytes: Number(settings.maxMessageBytes),
    syncReplication: settings.syncReplication === true,
    syncFlush: settings.syncFlush === true,
    logging: settings.logging === true,
    logTopic: settings.logTopic || null,
    sensitiveFields: settings.sensitiveFields?.names ?? [],
    exemptSubtopics: settings.exemptSubtopics?.names ?? [],
    inheritedSensitiveFields: topic.inheritedSensitiveFields.map((list) => ({
      topic: list.topic,
      names: list.names,
    })),
  };
}
