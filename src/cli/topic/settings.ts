// A topic's settings on the command line: how each is given, and how it is shown. The broker checks their ranges.

import { type Command, InvalidArgumentError } from 'commander';
import { messageOf } from '../../base/error.js';
import { formatDuration, formatSize } from '../../base/units.js';
import type { Permission, Topic, TopicSettings } from '../../client/index.js';
import {
  type ArgumentReader,
  choiceArgument,
  durationArgument,
  filledArgument,
  integerArgument,
  repeated,
  sizeArgument,
} from '../terminal/arguments.js';
import { formatNames } from '../terminal/report.js';
import type { Row } from '../terminal/table.js';

const FOREVER = 'forever';
const UNLIMITED = 'unlimited';

/** `false` empties a list. */
type ListOption = readonly string[] | false;

type Respelled =
  | 'retentionMs'
  | 'retentionBytes'
  | 'logTopic'
  | 'application'
  | `${string}Tags`
  | 'sensitiveFields'
  | 'exemptSubtopics';

export interface SettingOptions extends Omit<TopicSettings, Respelled> {
  readonly retention?: number | typeof FOREVER;
  readonly retentionBytes?: number | typeof UNLIMITED;
  readonly logTopic?: string | false;
  readonly app?: string;
  readonly publishTag?: ListOption;
  readonly subscribeTag?: ListOption;
  readonly sensitiveField?: ListOption;
  readonly exemptSubtopic?: ListOption;
}

/** The word stands in for null, which commander would turn into an empty string. */
function limitOr<Word extends string>(
  word: Word,
  read: ArgumentReader<number>,
): ArgumentReader<number | Word> {
  return (text) => {
    try {
      return text === word ? word : read(text);
    } catch (error) {
      throw new InvalidArgumentError(`${messageOf(error)} For no limit, write ${word}.`);
    }
  };
}

export const retentionArgument = limitOr(FOREVER, durationArgument);

/** The defaults are the broker's and only hold for a new topic, so `alter` shows none. */
export function addSettingOptions(command: Command, { showDefaults }: { showDefaults: boolean }): Command {
  const help = (text: string, fallback: string): string =>
    showDefaults ? `${text} (default: ${fallback})` : text;
  const defaultMark = showDefaults ? ' (default)' : '';
  const listMark = showDefaults ? 'may be repeated' : 'may be repeated, and replaces the list';
  const names = repeated(filledArgument);

  return command
    .option(
      '-p, --partitions <count>',
      help('partitions, which can grow but never shrink', '1'),
      integerArgument(1),
    )
    .option(
      '-r, --replicas <count>',
      help('copies of each partition', '3, or all nodes if there are fewer'),
      integerArgument(1),
    )
    .option(
      '--retention <duration>',
      help(`how long a message can be read, or "${FOREVER}"`, '72h'),
      retentionArgument,
    )
    .option(
      '--retention-bytes <size>',
      help(`how much each partition keeps, or "${UNLIMITED}"`, UNLIMITED),
      limitOr(UNLIMITED, sizeArgument),
    )
    .option(
      '--segment-bytes <size>',
      help('the size at which a segment file is closed', '64MiB'),
      sizeArgument,
    )
    .option(
      '--max-message-bytes <size>',
      help('the largest message, from 1KiB to 8MiB', '1MiB'),
      sizeArgument,
    )
    .option('--sync-replication', 'acks -1 waits for every replica')
    .option('--no-sync-replication', `acks -1 waits for a majority${defaultMark}`)
    .option('--sync-flush', `a replica holds a write once it is fsynced${defaultMark}`)
    .option('--no-sync-flush', 'a replica holds a write once the OS has it')
    .option('--logging', 'record each publish and delivery, for "trace" and "sub attempts"')
    .option('--no-logging', `record nothing${defaultMark}`)
    .option('--log-topic <name>', 'also send those events to this topic, as JSON; implies --logging')
    .option('--no-log-topic', `send them to no topic${defaultMark}`)
    .option('--description <text>', 'what the topic is for')
    .option('--app <name>', help('the application that owns it', 'default'), filledArgument)
    .option(
      '--permission <permission>',
      help('what its owner may do: publish, subscribe, both or none', 'both'),
      choiceArgument<Permission>('publish', 'subscribe', 'both', 'none'),
    )
    .option('--publish-tag <tag>', `its owner publishes only with such tags; ${listMark}`, names)
    .option('--no-publish-tag', `its owner publishes with any tags or none${defaultMark}`)
    .option('--subscribe-tag <tag>', `its owner subscribes only by such tags; ${listMark}`, names)
    .option('--no-subscribe-tag', `its owner subscribes to all messages${defaultMark}`)
    .option(
      '--sensitive-field <name>',
      `store "***" for this field's values, in subtopics too; ${listMark}`,
      names,
    )
    .option('--no-sensitive-field', `mask only the fields that it inherits${defaultMark}`)
    .option('--exempt-subtopic <name>', `a subtree that does not inherit these fields; ${listMark}`, names)
    .option('--no-exempt-subtopic', `every subtopic inherits them${defaultMark}`);
}

function listOf(option: ListOption | undefined): readonly string[] | undefined {
  return option === false ? [] : option;
}

/** Picks the settings from among a command's options. Those that were not given are undefined. */
export function settingsOf(options: SettingOptions): TopicSettings {
  return {
    partitions: options.partitions,
    replicas: options.replicas,
    retentionMs: options.retention === FOREVER ? null : options.retention,
    retentionBytes: options.retentionBytes === UNLIMITED ? null : options.retentionBytes,
    segmentBytes: options.segmentBytes,
    maxMessageBytes: options.maxMessageBytes,
    syncReplication: options.syncReplication,
    syncFlush: options.syncFlush,
    logging: options.logging,
    logTopic: options.logTopic === false ? null : options.logTopic,
    description: options.description,
    application: options.app,
    permission: options.permission,
    publishTags: listOf(options.publishTag),
    subscribeTags: listOf(options.subscribeTag),
    sensitiveFields: listOf(options.sensitiveField),
    exemptSubtopics: listOf(options.exemptSubtopic),
  };
}

export function setsPermission({ permission, publishTag, subscribeTag }: SettingOptions): boolean {
  return Boolean(permission ?? (publishTag || subscribeTag));
}

export function formatRetention({ retentionMs }: Topic): string {
  return retentionMs === null ? FOREVER : formatDuration(retentionMs);
}

/** Spelled as the options take them. */
export function settingRows(topic: Topic): Row[] {
  return [
    ['Partitions', topic.partitionCount],
    ['Replicas', topic.replicas],
    ['Retention', formatRetention(topic)],
    ['Retention bytes', topic.retentionBytes === null ? UNLIMITED : formatSize(topic.retentionBytes)],
    ['Segment bytes', formatSize(topic.segmentBytes)],
    ['Max message bytes', formatSize(topic.maxMessageBytes)],
    ['Sync replication', topic.syncReplication ? 'yes' : 'no'],
    ['Sync flush', topic.syncFlush ? 'yes' : 'no'],
    ['Logging', topic.logging ? 'yes' : 'no'],
    ['Log topic', topic.logTopic ?? '-'],
    ['Application', topic.application],
    ['Permission', topic.permission],
    ['Publish tags', formatNames(topic.publishTags)],
    ['Subscribe tags', formatNames(topic.subscribeTags)],
    ['Sensitive fields', formatNames(topic.sensitiveFields)],
    ...topic.inheritedSensitiveFields.map(({ topic: above, names }): Row => [
      'Inherited fields',
      `${formatNames(names)} (from ${above})`,
    ]),
    ['Exempt subtopics', formatNames(topic.exemptSubtopics)],
    ['Description', topic.description || '-'],
  ];
}
