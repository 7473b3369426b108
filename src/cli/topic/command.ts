// `towpath topic`: making, changing, showing and deleting topics.

import type { Command } from 'commander';
import { quote } from '../../base/error.js';
import { lossesOf } from '../../base/retention.js';
import type { PartitionDescription, Topic, TopicDescription } from '../../client/index.js';
import { confirm, isAtTerminal, TERMINAL_YES_OPTION, YES_OPTION } from '../terminal/confirm.js';
import { countOf, printJson, printLine, printNote, warnOfStaleness } from '../terminal/output.js';
import { fieldsNoLongerMasked } from './masked-fields.js';
import { formatDifferences, report } from '../terminal/report.js';
import { withSession } from '../connection/session.js';
import { formatTable, printable, type Row } from '../terminal/table.js';
import { addCompactCommand } from './compact.js';
import { deleteTopic } from './delete.js';
import { addTopicOptions, formatRetention, setsPermission, settingRows, settingsOf } from './settings.js';
import { treeOf } from './tree.js';
import { warnIfUnenforced } from '../access/unenforced.js';
import { examples, UsageError } from '../terminal/usage.js';

const HEADING = ['NAME', 'PARTITIONS', 'REPLICAS', 'RETENTION', 'DESCRIPTION'];

function cellsOf(topic: Topic): Row {
  return [topic.partitionCount, topic.replicas, formatRetention(topic), topic.description];
}

function formatTopics(topics: readonly Topic[]): string {
  return formatTable([HEADING, ...topics.map((topic) => [topic.name, ...cellsOf(topic)])]);
}

function formatTree(topics: readonly Topic[], prefix: string | undefined): string {
  const cellsByName = new Map(topics.map((topic) => [topic.name, cellsOf(topic)]));

  return formatTable([
    HEADING,
    ...treeOf([...cellsByName.keys()], prefix).map(({ name, depth }) => [
      '  '.repeat(depth) + name,
      ...(cellsByName.get(name) ?? ['-', '-', '-', '(not a topic)']),
    ]),
  ]);
}

function describeHold({ id, openTransaction }: PartitionDescription): string[] {
  if (openTransaction === null) {
    return [];
  }

  const { transactionalId, firstOffset, startTime } = openTransaction;

  return [
    `Readers of partition ${id} wait at offset ${firstOffset} for the transaction ${printable(JSON.stringify(transactionalId))}, ` +
      `open since ${startTime.toISOString()}.`,
  ];
}

function importRows({ import: mark }: Topic): Row[] {
  if (mark === null) {
    return [];
  }

  const source = `from cluster ${quote(mark.sourceClusterId)}`;

  return mark.finished
    ? [['Imported', source]]
    : [['Importing', `${source} since ${mark.startTime.toISOString()}; closed to writers`]];
}

function formatTopic(topic: TopicDescription): string {
  const facts = formatTable([
    ['Name', topic.name],
    ['Created', topic.createTime.toISOString()],
    ...importRows(topic),
    ...settingRows(topic),
  ]);
  const hasScheduled = topic.partitions.some(({ scheduledCount }) => scheduledCount > 0);
  const partitions = formatTable([
    ['PARTITION', 'LEADER', 'REPLICAS', 'START-OFFSET', 'END-OFFSET', ...(hasScheduled ? ['SCHEDULED'] : [])],
    ...topic.partitions.map(({ id, leader, replicas, movingTo, startOffset, endOffset, scheduledCount }) => [
      id,
      leader ?? 'none',
      replicas.join() + (movingTo ? ` (moving to ${movingTo.join()})` : ''),
      startOffset ?? '-',
      endOffset ?? '-',
      ...(hasScheduled ? [endOffset === null ? '-' : scheduledCount] : []),
    ]),
  ]);

  return [facts, partitions, topic.partitions.flatMap(describeHold).join('\n')].filter(Boolean).join('\n\n');
}

function create(name: string, options: { ifNotExists?: boolean }, command: Command): Promise<void> {
  const settings = settingsOf(options);

  return withSession(command, async ({ client, json }) => {
    const topic = await client.admin.createTopic({ name, ifNotExists: options.ifNotExists, ...settings });
    const shape = `${countOf(topic.partitionCount, 'partition')} and ${countOf(topic.replicas, 'replica')}`;
    const sentence = topic.created
      ? `Created topic ${quote(topic.name)} with ${shape}.`
      : `Topic ${quote(topic.name)} already exists with ${shape}, and was left as it is.${formatDifferences(topic.differences)}`;

    await report(json, topic, sentence);

    if (topic.created && setsPermission(settings)) {
      await warnIfUnenforced(client);
    }
  });
}

function alter(name: string, options: { yes?: boolean }, command: Command): Promise<void> {
  const settings = settingsOf(options);

  if (Object.keys(settings).length === 0) {
    throw new UsageError(
      'Give a setting to change, such as --retention 7d. See "towpath topic alter --help".',
    );
  }

  return withSession(command, async ({ client, json }) => {
    const losses = isAtTerminal(options) && lossesOf(await client.admin.describeTopic(name), settings);

    if (losses) {
      const change = settings.cleanup === undefined ? 'shorten the retention' : 'change the cleanup';

      await confirm(`${change} of topic ${quote(name)}, and delete ${losses}`);
    }

    const before = settings.sensitiveFields && (await client.admin.describeTopic(name));
    const topic = await client.admin.alterTopic({ name, ...settings });
    const stoppedMasking = before && fieldsNoLongerMasked(before, topic);
    const stopped = stoppedMasking?.length
      ? ` It stopped masking ${stoppedMasking.map(quote).join(', ')}, as the fields given replace the list.`
      : '';
    const moving =
      settings.replicas === undefined ? '' : ' "towpath cluster health --wait" waits for its replicas.';

    await report(
      json,
      { ...topic, stoppedMasking },
      `Altered topic ${quote(topic.name)}.${stopped}${moving}`,
    );

    if (setsPermission(settings)) {
      await warnIfUnenforced(client);
    }
  });
}

function list(prefix: string | undefined, { tree }: { tree?: boolean }, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const topics = await client.admin.listTopics({ prefix, onStale: warnOfStaleness });

    if (json) {
      await printJson(topics);
    } else if (topics.length > 0) {
      await printLine(tree ? formatTree(topics, prefix) : formatTopics(topics));
    } else if (prefix) {
      printNote(`No topic's name begins with ${quote(prefix)}.`);
    } else {
      printNote('There are no topics. Make one with "towpath topic create NAME".');
    }
  });
}

function describe(name: string, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const topic = await client.admin.describeTopic(name);

    if (topic.stale) {
      warnOfStaleness();
    }

    await (json ? printJson(topic) : printLine(formatTopic(topic)));
  });
}

export function addTopicCommand(program: Command): void {
  const topic = program
    .command('topic')
    .description('manage topics')
    .addHelpText('after', examples('towpath topic create orders -p 3', 'towpath topic describe orders'));

  addTopicOptions(topic.command('create'), { isCreate: true })
    .description('make a topic')
    .argument('<name>', 'levels of A-Z, a-z, 0-9, "_" and "-", joined by "."')
    .option(
      '--if-not-exists',
      'succeed if the topic exists and masks the fields given, and leave it as it is',
    )
    .addHelpText(
      'after',
      examples(
        'towpath topic create orders',
        'towpath topic create shop.payments -p 6 -r 3 --retention 7d',
        'towpath topic create users --cleanup compact --tombstone-retention 7d',
        'towpath topic create cards --app billing --permission publish --sensitive-field pan',
      ),
    )
    .action(create);

  addTopicOptions(topic.command('alter'), { isCreate: false })
    .description('change the settings that are given')
    .argument('<name>')
    .option(...TERMINAL_YES_OPTION)
    .addHelpText(
      'after',
      examples(
        'towpath topic alter orders -p 12 --retention forever',
        'towpath topic alter orders --dedupe-window 1h',
      ),
    )
    .action(alter);

  topic
    .command('list')
    .description('list topics')
    .argument('[prefix]', 'only names that begin with this')
    .option('--tree', 'indent subtopics under their parents; JSON stays a flat array')
    .addHelpText('after', examples('towpath topic list --tree', 'towpath topic list shop. --json'))
    .action(list);

  topic
    .command('describe')
    .description("show a topic's settings, leaders, offsets, scheduled messages and open transactions")
    .argument('<name>')
    .addHelpText('after', examples('towpath topic describe orders'))
    .action(describe);

  addCompactCommand(topic);

  topic
    .command('delete')
    .description('delete a topic and its messages for good')
    .argument('<name>')
    .option('--recursive', 'delete the topics below it too')
    .option('--force', 'go ahead in spite of subscriptions, and delete those of the topics that go')
    .option(...YES_OPTION)
    .addHelpText(
      'after',
      examples('towpath topic delete orders --yes', 'towpath topic delete shop --recursive --force'),
    )
    .action(deleteTopic);
}
