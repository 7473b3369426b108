// A topic as the SDK shows it, and its settings on their way to and from the wire.

import { present } from '../../base/assert.js';
import { quote } from '../../base/error.js';
import * as wire from '../../gen/towpath/v1/admin_pb.js';
import { invalidSetting } from '../../settings/invalid-setting.js';
import {
  type OWNERSHIP_ROWS,
  OWNERSHIP_SETTINGS,
  ownershipOf,
  type Permission,
} from '../../settings/ownership.js';
import type { Given, Shown } from '../../settings/table.js';
import { type TOPIC_ROWS, TOPIC_SETTINGS } from '../../settings/topic.js';

export type { Permission };

export interface TopicSettings extends Given<typeof TOPIC_ROWS>, Given<typeof OWNERSHIP_ROWS> {}

export interface Topic
  extends Omit<Shown<typeof TOPIC_ROWS>, 'partitions'>, Omit<Shown<typeof OWNERSHIP_ROWS>, 'permission'> {
  readonly name: string;

  /** Never reused, even when the name is. */
  readonly id: number;

  /** What its application may do there now. */
  readonly permission: Permission;
  readonly createTime: Date;
  readonly partitionCount: number;

  /** The sensitive fields that hold here beside its own, with the topics that list them, the nearest first. */
  readonly inheritedSensitiveFields: readonly { readonly topic: string; readonly names: readonly string[] }[];

  /** Null unless `towpath kafka import` fills it, or did. */
  readonly import: TopicImport | null;
}

/** Where a topic's messages come from. */
export interface TopicImport {
  readonly sourceClusterId: string;

  /** Null if the source has no ids for its topics. */
  readonly sourceTopicId: string | null;
  readonly startTime: Date;

  /** Until then, a write fails with `IMPORT_UNFINISHED`. */
  readonly finished: boolean;
}

/** A transaction that keeps a partition's readers waiting. */
export interface OpenTransaction {
  readonly transactionalId: string;

  /** Nothing from here on is read until it ends. */
  readonly firstOffset: number;

  /** When it first wrote to the partition. */
  readonly startTime: Date;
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

  /** The oldest transaction that is open in it. */
  readonly openTransaction: OpenTransaction | null;

  /** How many scheduled messages wait to enter it. */
  readonly scheduledCount: number;

  /** True if no leader confirmed the offsets. */
  readonly stale: boolean;
}

export interface TopicDescription extends Topic {
  readonly partitions: readonly PartitionDescription[];

  /** True if the settings or any partition's offsets may be out of date, for want of a leader. */
  readonly stale: boolean;
}

const SETTINGS = [...TOPIC_SETTINGS.settings, ...OWNERSHIP_SETTINGS.settings];

/** Checks only that the value can be sent. The broker checks its range. */
function checkSetting(name: string, value: unknown): void {
  const setting = SETTINGS.find((row) => row.name === name);

  if (setting === undefined) {
    throw invalidSetting(
      `${quote(name)} is not a topic setting. Use one of ${SETTINGS.map((row) => row.name).join(', ')}.`,
    );
  }

  if (value !== undefined && !setting.accepts(value)) {
    throw invalidSetting(`${name} must be ${setting.expected}, not ${JSON.stringify(value)}.`);
  }
}

/**
 * The wire keeps ownership apart, and has it only if some of it was given, since it takes rights of its own.
 * @internal
 */
export function settingsToWire(settings: TopicSettings): {
  settings: wire.TopicSettings;
  ownership: wire.Ownership | undefined;
} {
  for (const [name, value] of Object.entries(settings)) {
    checkSetting(name, value);
  }

  const ownership = OWNERSHIP_SETTINGS.fromSdk(settings);

  return {
    settings: TOPIC_SETTINGS.toWire(TOPIC_SETTINGS.fromSdk(settings)),
    ownership: Object.keys(ownership).length > 0 ? OWNERSHIP_SETTINGS.toWire(ownership) : undefined,
  };
}

/** @internal */
export function partitionFromWire(partition: wire.Partition): PartitionDescription {
  const open = partition.openTransaction;

  return {
    id: partition.id,
    leader: partition.leader ?? null,
    replicas: partition.replicas,
    movingTo: partition.movingTo.length > 0 ? partition.movingTo : null,
    startOffset: partition.startOffset === undefined ? null : Number(partition.startOffset),
    endOffset: partition.endOffset === undefined ? null : Number(partition.endOffset),
    openTransaction:
      open === undefined
        ? null
        : {
            transactionalId: open.transactionalId,
            firstOffset: Number(open.firstOffset),
            startTime: new Date(Number(open.startTimeMs)),
          },
    scheduledCount: Number(partition.scheduledCount),
    stale: partition.stale,
  };
}

function importFromWire(mark: wire.TopicImport): TopicImport {
  return {
    sourceClusterId: mark.sourceClusterId,
    sourceTopicId: mark.sourceTopicId || null,
    startTime: new Date(Number(mark.startTimeMs)),
    finished: mark.state === wire.ImportState.FINISHED,
  };
}

/** @internal */
export function topicFromWire(answer: wire.Topic | undefined): Topic {
  const topic = present(answer, 'a response has its topic');
  const { partitions, ...settings } = TOPIC_SETTINGS.toSdk(TOPIC_SETTINGS.withDefaults(topic.settings));

  return {
    name: topic.name,
    id: topic.id,
    ...ownershipOf(topic),
    createTime: new Date(Number(topic.createTimeMs)),
    partitionCount: partitions,
    ...settings,
    inheritedSensitiveFields: topic.inheritedSensitiveFields.map((list) => ({
      topic: list.topic,
      names: list.names,
    })),
    import: topic.import === undefined ? null : importFromWire(topic.import),
  };
}
