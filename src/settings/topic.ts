// Every setting of a topic, declared once. The comment above a row is what the SDK's users see.

import { quote } from '../base/error.js';
import { checkTopicName } from '../base/topic-name.js';
import { DAY_MS, formatDuration, GIB, KIB, MIB, SECOND_MS } from '../base/units.js';
import * as wire from '../gen/towpath/v1/admin_pb.js';
import { invalidSetting } from './invalid-setting.js';
import {
  byteLengthOf,
  count,
  duration,
  list,
  namedChoice,
  orNoLimit,
  orNull,
  size,
  text,
  TOGGLE,
  TOPIC_NAME,
} from './kinds.js';
import { type Held, type RowsFor, setting, SettingTable } from './table.js';

const MAX_SENSITIVE_FIELDS = 64;
const MAX_SENSITIVE_BYTES = 1024;
const MAX_EXEMPT_SUBTOPICS = 64;

const CLEANUP = namedChoice({
  delete: wire.Cleanup.DELETE,
  compact: wire.Cleanup.COMPACT,
  'compact,delete': wire.Cleanup.COMPACT_DELETE,
});
const FIELD_NAMES = { ...list('name'), check: checkSensitiveFields };
const SUBTOPIC_NAMES = { ...list('name', checkTopicName), check: checkExemptSubtopics };

export const TOPIC_ROWS = {
  /** At most 1,024 bytes. Default: empty. */
  description: setting(text(1024), {
    default: '',
    help: 'what the topic is for',
    form: { section: 'basics', hint: 'What is in it, for those who come across it.' },
  }),

  /** From 1 (default) to 1,024. It can grow, which moves keys between partitions, but never shrink. */
  partitions: setting(count({ min: 1, max: 1024 }), {
    default: '1',
    shortFlag: 'p',
    help: 'partitions, which can grow but never shrink',
    form: { section: 'basics', hint: 'Lanes that are read in parallel. Adding some moves keys.' },
  }),

  /** Copies of each partition. A change is carried out in the background. Default: the smaller of 3 and the active nodes. */
  replicas: setting(count({ min: 1 }), {
    default: '3',
    defaultNote: '3, or all nodes if there are fewer',
    shortFlag: 'r',
    help: 'copies of each partition',
    form: {
      section: 'basics',
      hint: 'Copies of each partition. Three survive the loss of a node. A change copies in the background.',
    },
  }),

  /** How long a message can be read: at least 1,000 ms, or null for ever. Default: 72 hours. */
  retentionMs: setting(orNoLimit(duration({ min: SECOND_MS }), 'forever'), {
    default: '72h',
    help: 'how long a message can be read',
    form: {
      section: 'storage',
      label: 'Retention time',
      hint: 'How long a message is kept, such as 12h or 7d.',
    },
  }),

  /** Bytes to keep in each partition before old segments go, or null (default) for no limit. */
  retentionBytes: setting(orNoLimit(size({ min: KIB }), 'unlimited'), {
    default: 'unlimited',
    help: 'how much each partition keeps',
    form: {
      section: 'storage',
      label: 'Size limit',
      hint: 'Past this, such as 10GB, a partition drops its oldest data.',
    },
  }),

  /** What lets a message go: the retention (default), a later message with its key, or either. */
  cleanup: setting(CLEANUP, {
    default: 'delete',
    help: 'whether messages are removed by retention, by compaction, or by both',
    form: {
      section: 'storage',
      hint: 'With "compact" alone, the retention time and the size limit do not apply.',
    },
  }),

  /** With compaction: how long a message without a value outlasts its key's earlier ones. Default: 24 hours. */
  tombstoneRetentionMs: setting(duration({ min: 0 }), {
    default: '24h',
    help: 'with compaction, how long a tombstone is kept',
    form: {
      section: 'storage',
      label: 'Tombstone retention',
      hint: 'With compaction: a reader from the start must finish within this time, or it may miss a deletion.',
    },
  }),

  /** With compaction: a message is left alone for this long. Default: 0 seconds. */
  minCompactionLagMs: setting(duration({ min: 0 }), {
    default: '0s',
    help: 'how old a message must be before it is compacted',
    form: {
      section: 'storage',
      label: 'Least compaction lag',
      hint: 'With compaction: a message is left alone for this long.',
    },
  }),

  /** With compaction: it begins once a message has waited this long, however little has come since. Default: 24 hours. */
  maxCompactionLagMs: setting(duration({ min: 1 }), {
    default: '24h',
    help: 'the longest that a message waits before compaction starts',
    form: {
      section: 'storage',
      label: 'Longest compaction lag',
      hint: 'With compaction: it begins once a message has waited this long.',
    },
  }),

  /** How long an idempotency key is remembered: 1,000 ms to 30 days. Default: 10 minutes. */
  dedupeWindowMs: setting(duration({ min: SECOND_MS, max: 30 * DAY_MS }), {
    default: '10m',
    help: 'how long an idempotency key is remembered',
    form: {
      section: 'storage',
      label: 'Dedupe window',
      hint: 'Within this time, a second message with the same idempotency key is not written.',
    },
  }),

  /** The size at which a segment file is closed: 1 KiB to 1 GiB. Default: 64 MiB. */
  segmentBytes: setting(size({ min: KIB, max: GIB }), {
    default: '64MiB',
    help: 'the size at which a segment file is closed',
    form: { section: 'storage', label: 'Segment size', hint: 'Disk is freed one such file at a time.' },
  }),

  /** The size of the largest message: 1 KiB to 8 MiB. Default: 1 MiB. */
  maxMessageBytes: setting(size({ min: KIB, max: 8 * MIB }), {
    default: '1MiB',
    help: 'the largest message',
    form: { section: 'storage', label: 'Largest message', hint: 'A larger one is refused.' },
  }),

  /** Makes acks -1 wait for every replica instead of a majority. Default: false. */
  syncReplication: setting(TOGGLE, {
    default: false,
    help: 'acks -1 waits for every replica',
    negatedHelp: 'acks -1 waits for a majority',
    form: {
      section: 'storage',
      label: 'Synchronous replication',
      hint: 'Waits for every replica, not just most. Writes then fail while one is down.',
      on: 'On: waits for every replica',
      off: 'Off: waits for a majority',
    },
  }),

  /** Makes a replica fsync a write before it counts as held. Default: true. */
  syncFlush: setting(TOGGLE, {
    default: true,
    help: 'a replica holds a write once it is fsynced',
    negatedHelp: 'a replica holds a write once the OS has it',
    form: {
      section: 'storage',
      label: 'Synchronous flush',
      hint: 'Waits for the disk. Without it writes are faster, but a power cut can lose some.',
      on: 'On: waits for the disk',
    },
  }),

  /** Records each publish and each delivery, for `traceMessage` and `listAttempts`. Default: false. */
  logging: setting(TOGGLE, {
    default: false,
    help: 'record each publish and delivery, for "trace" and "sub attempts"',
    negatedHelp: 'record nothing',
    form: { section: 'records', hint: 'Records each publish and delivery, for tracing.' },
  }),

  /** An existing topic that also gets those events, as JSON, or null (default) for none. It implies `logging`. */
  logTopic: setting(orNull(TOPIC_NAME, '', 'none'), {
    default: '',
    help: 'also send those events to this topic, as JSON; implies --logging',
    negatedHelp: 'send them to no topic',
    form: { section: 'records', hint: 'An existing topic that also gets those events, as JSON.' },
  }),

  /** Fields whose values become `***` before a message is stored, here and in every subtopic. Default: none. */
  sensitiveFields: setting(FIELD_NAMES, {
    default: [],
    flag: 'sensitive-field',
    help: 'store "***" for this field\'s values, in subtopics too',
    negatedHelp: 'mask only the fields that it inherits',
    form: {
      section: 'records',
      hint:
        'Their values become *** before a message is stored, here and in every subtopic. They add to the fields ' +
        'of the topics above. A message that cannot be inspected is refused.',
    },
  }),

  /** The whole names of subtopics that, with all below them, do not inherit those fields. Default: none. */
  exemptSubtopics: setting(SUBTOPIC_NAMES, {
    default: [],
    flag: 'exempt-subtopic',
    help: 'a subtree that does not inherit these fields',
    negatedHelp: 'every subtopic inherits them',
    form: {
      section: 'records',
      hint: 'The whole names of subtopics that, with all below them, do not inherit these fields.',
    },
  }),
} satisfies RowsFor<wire.TopicSettings>;

/** @internal */
export const TOPIC_SETTINGS = new SettingTable('topic', wire.TopicSettingsSchema, TOPIC_ROWS);

/** As the broker holds them: no limit is infinite, no log topic is empty, and inherited fields are left out. */
export type TopicSettings = Held<typeof TOPIC_ROWS>;

export function defaultSettings(nodeCount: number): TopicSettings {
  const { defaults } = TOPIC_SETTINGS;

  return { ...defaults, replicas: Math.min(defaults.replicas, nodeCount) };
}

export function checkCompactionLags({ minCompactionLagMs, maxCompactionLagMs }: TopicSettings): void {
  if (minCompactionLagMs > maxCompactionLagMs) {
    throw invalidSetting(
      `The minimum compaction lag, ${formatDuration(minCompactionLagMs)}, is above the maximum, ${formatDuration(maxCompactionLagMs)}. ` +
        'Lower the one, or raise the other.',
    );
  }
}

/** A name that can match nothing would let its user believe that a field is masked. */
function checkSensitiveFields(names: readonly string[]): void {
  const misfit = names.find((name) => name === '' || /[,\p{Cc}]/u.test(name));

  if (misfit !== undefined) {
    throw invalidSetting(
      `${quote(misfit)} is not a field's name. Give each name by itself, without commas or control characters.`,
    );
  }

  if (names.length > MAX_SENSITIVE_FIELDS || byteLengthOf(names.join('')) > MAX_SENSITIVE_BYTES) {
    throw invalidSetting(
      `A topic can have at most ${MAX_SENSITIVE_FIELDS} sensitive fields, of ${MAX_SENSITIVE_BYTES} bytes in all. Give fewer.`,
    );
  }
}

function checkExemptSubtopics(names: readonly string[]): void {
  if (names.length > MAX_EXEMPT_SUBTOPICS) {
    throw invalidSetting(
      `A topic can have at most ${MAX_EXEMPT_SUBTOPICS} exempt subtopics. Put them below one name, and exempt that.`,
    );
  }
}
