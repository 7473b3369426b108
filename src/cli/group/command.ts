// `towpath group`: the consumer groups of Kafka's clients.

import type { Command } from 'commander';
import { quote } from '../../base/error.js';
import type { GroupDescription, Position } from '../../client/index.js';
import { withSession } from '../connection/session.js';
import { integerArgument, positionArgument } from '../terminal/arguments.js';
import { confirm, YES_OPTION } from '../terminal/confirm.js';
import { printJson, printLine } from '../terminal/output.js';
import { printList, report } from '../terminal/report.js';
import { formatTable, type Row } from '../terminal/table.js';
import { examples } from '../terminal/usage.js';

interface SeekOptions {
  readonly to: Position;
  readonly topic?: string;
  readonly partition?: number;
}

function printGroup(json: boolean, group: GroupDescription): Promise<void> {
  const { name, state, owner, lag, members, partitions } = group;
  const tables: Row[][] = [
    [
      ['Group', name],
      ['State', state],
      ['Owner', owner ?? '-'],
      ['Lag', lag],
    ],
    [
      ['MEMBER', 'CLIENT', 'HOST', 'INSTANCE'],
      ...members.map(({ id, clientId, host, instanceId }) => [id, clientId, host, instanceId ?? '-']),
    ],
    [
      ['TOPIC', 'PARTITION', 'COMMITTED', 'END', 'LAG'],
      ...partitions.map((each) => [
        each.topic,
        each.partition,
        each.committedOffset,
        each.endOffset ?? '-',
        each.lag ?? '-',
      ]),
    ],
  ];

  return json
    ? printJson(group)
    : printLine(
        tables
          .filter((rows) => rows.length > 1)
          .map(formatTable)
          .join('\n\n'),
      );
}

function list(prefix: string | undefined, _: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) =>
    printList(json, await client.admin.listGroups({ prefix }), {
      heading: ['GROUP', 'STATE', 'MEMBERS', 'LAG', 'OWNER'],
      cellsOf: ({ name, state, members, lag, owner }) => [name, state, members.length, lag, owner ?? '-'],
      ifEmpty: prefix
        ? `No group has a name that begins with ${quote(prefix)}.`
        : 'There are no groups. A Kafka consumer makes one by its group.id. For subscriptions, see "towpath sub list".',
    }),
  );
}

function describe(name: string, _: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) =>
    printGroup(json, await client.admin.describeGroup(name)),
  );
}

function seek(name: string, { to, topic, partition }: SeekOptions, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) =>
    printGroup(json, await client.admin.seekGroup(name, { to, topic, partition })),
  );
}

async function remove(name: string, { yes }: { yes?: boolean }, command: Command): Promise<void> {
  if (!yes) {
    await confirm(`delete group ${quote(name)} with its offsets`);
  }

  await withSession(command, async ({ client, json }) => {
    await client.admin.deleteGroup(name);
    await report(json, { name, deleted: true }, `Deleted group ${quote(name)}.`);
  });
}

export function addGroupCommand(program: Command): void {
  const group = program
    .command('group')
    .description("manage the consumer groups of Kafka's clients")
    .addHelpText('after', examples('towpath group list', 'towpath group describe billing'));

  group
    .command('list')
    .description('list groups with their lag')
    .argument('[prefix]', 'only names that begin with this')
    .addHelpText('after', examples('towpath group list'))
    .action(list);

  group
    .command('describe')
    .description("show a group's members, and its lag in each partition")
    .argument('<name>')
    .addHelpText('after', examples('towpath group describe billing'))
    .action(describe);

  group
    .command('seek')
    .summary("set a group's offsets, to replay or to skip")
    .description("Set a group's offsets, to replay messages or to skip them. Its consumers must be stopped.")
    .argument('<name>')
    .requiredOption(
      '--to <position>',
      'start, end, an offset, or @ and an append time, such as @-15m',
      positionArgument,
    )
    .option('--topic <name>', 'set only this topic, and make the group if there is none')
    .option('-p, --partition <id>', 'set only the partitions with this number', integerArgument(0))
    .addHelpText(
      'after',
      examples('towpath group seek billing --to @-2h', 'towpath group seek audit --topic orders --to end'),
    )
    .action(seek);

  group
    .command('delete')
    .description('delete a group that has no members, with its offsets')
    .argument('<name>')
    .option(...YES_OPTION)
    .addHelpText('after', examples('towpath group delete billing --yes'))
    .action(remove);
}
