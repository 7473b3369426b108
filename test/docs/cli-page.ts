// The commands and flags of docs/cli.md, as they are declared to commander.

import type { Command, Option } from 'commander';
import { createProgram } from '../../src/cli/main.js';
import { keyOf, SETTING_NAMES } from '../../src/server/config/settings.js';
import { OWNERSHIP_SETTINGS } from '../../src/settings/ownership.js';
import { QUOTA_SETTINGS } from '../../src/settings/quota.js';
import { SUBSCRIPTION_SETTINGS } from '../../src/settings/subscription.js';
import { capitalize, type SettingTable } from '../../src/settings/table.js';
import { TOPIC_SETTINGS } from '../../src/settings/topic.js';
import { markdownOf, pageWith } from './generated-parts.js';

export const CLI_PAGE = 'docs/cli.md';

const flagsOf = (...tables: SettingTable[]) =>
  tables.flatMap(({ settings }) => settings.map(({ flag }) => flag));

/** These flags are only named here, since a section of docs/settings.md explains them. */
const SETTINGS = [
  { commands: /^serve$/, anchor: 'nodes', flags: SETTING_NAMES.map(keyOf) },
  {
    commands: /^topic (create|alter)$/,
    anchor: 'topics',
    flags: flagsOf(TOPIC_SETTINGS, OWNERSHIP_SETTINGS),
  },
  { commands: /^sub (create|alter)$/, anchor: 'subscriptions', flags: flagsOf(SUBSCRIPTION_SETTINGS) },
  { commands: /^quota set$/, anchor: 'quotas', flags: flagsOf(QUOTA_SETTINGS) },
];

function sentenceOf(help: string): string {
  return capitalize(markdownOf(help.replaceAll(/\s+/g, ' ').trim())).replace(/(?<!\.)$/, '.');
}

function itemOf(command: Command, option: Option): string {
  const help = markdownOf(command.createHelp().optionDescription(option));

  return `- \`${option.flags}\`${option.mandatory ? ' (required)' : ''}: ${help}`;
}

/** What its help says between the options and the examples. It is laid out for a terminal. */
function notesOf(command: Command): string[] {
  let printed = '';

  command.configureOutput({ writeOut: (text) => (printed += text) }).outputHelp();

  const [notes] = printed.slice(command.helpInformation().length).split('\nExamples:');

  return notes.trim() === '' ? [] : [`\`\`\`text\n${notes.trim()}\n\`\`\``];
}

function argumentItems(command: Command): string[] {
  return command.registeredArguments
    .filter(({ description }) => description !== '')
    .map((one) => `- \`${one.name()}\`: ${markdownOf(command.createHelp().argumentDescription(one))}`);
}

/** The commands of a group often have the same arguments or notes, which only the first of them then shows. */
function unrepeated(command: Command, textsOf: (command: Command) => string[]): string[] {
  const siblings = command.parent.parent === null ? [] : command.parent.commands;
  const shown = siblings.slice(0, siblings.indexOf(command)).flatMap(textsOf);

  return textsOf(command).filter((text) => !shown.includes(text));
}

/** Leaves out those that it shares with the program. */
function ownOptions(command: Command, shared: readonly Option[]): Option[] {
  return command.options.filter(
    ({ flags, description }) =>
      !shared.some((option) => option.flags === flags && option.description === description),
  );
}

function entryOf(command: Command, path: string, shared: readonly Option[]): string[] {
  const usage = command
    .createHelp()
    .subcommandTerm(command)
    .replace(command.name(), path)
    .replace(' [options]', '');
  const table = SETTINGS.find(({ commands }) => commands.test(path));
  const isSetting = (option: Option) => table?.flags.includes(option.name().replace(/^no-/, ''));
  const options = ownOptions(command, shared);
  const settings = options
    .filter(isSetting)
    .map(({ short, long }) => `\`${[short, long].filter(Boolean).join(', ')}\``);
  const items = [
    ...unrepeated(command, argumentItems),
    ...options.filter((option) => !isSetting(option)).map((option) => itemOf(command, option)),
    ...(table ? [`- The [settings](settings.md#${table.anchor}) ${settings.join(', ')}`] : []),
  ];

  return [
    `**\`towpath ${usage}\`**: ${sentenceOf(command.description())}`,
    items.join('\n'),
    ...unrepeated(command, notesOf),
  ];
}

function entriesOf(command: Command, path: string, shared: readonly Option[]): string[] {
  const isOnlyGroup = command.commands.length > 0 && ownOptions(command, shared).length === 0;

  return [
    ...(isOnlyGroup ? [sentenceOf(command.description())] : entryOf(command, path, shared)),
    ...command.commands.flatMap((below) => entriesOf(below, `${path} ${below.name()}`, shared)),
  ];
}

export function cliPage(): Promise<string> {
  const program = createProgram();
  const { commands, options } = program;
  const index = commands.map((command) => `[${command.name()}](#towpath-${command.name()})`);
  const sections = commands.flatMap((command) => [
    `### towpath ${command.name()}`,
    ...entriesOf(command, command.name(), options),
  ]);

  return pageWith(CLI_PAGE, {
    options: options.map((option) => itemOf(program, option)).join('\n'),
    commands: [index.join(' · '), ...sections].join('\n\n'),
  });
}
