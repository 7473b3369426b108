// `towpath backup`: copying a running cluster into a directory, and from there into an empty cluster.

import { type Command, Option } from 'commander';
import { argument, filledArgument } from '../terminal/arguments.js';
import { TOPIC_ROWS } from '../../settings/topic.js';
import { examples } from '../terminal/usage.js';
import type * as Actions from './actions.js';

/** They load the codecs of every call, which help and other commands can do without. */
function actions(): Promise<typeof Actions> {
  return import('./actions.js');
}

export function addBackupCommand(program: Command): void {
  const backup = program
    .command('backup')
    .description('back up a running cluster, and restore it')
    .addHelpText(
      'after',
      examples('towpath backup create monday', 'towpath backup restore monday -s new-host:7400'),
    );

  backup
    .command('create')
    .summary('copy a running cluster into a directory')
    .description(
      'Copy the topics, messages, subscriptions, dead letters, applications, users and grants of a running cluster ' +
        'into a directory. It will hold signing secrets and password hashes, so keep it private.',
    )
    .argument('<dir>', 'a new or empty directory', filledArgument)
    .addHelpText('after', examples('towpath backup create /backups/monday'))
    .action(async (directory: string, _: unknown, command: Command) =>
      (await actions()).create(directory, command),
    );

  backup
    .command('verify')
    .description('check every byte of a backup; needs no cluster')
    .argument('<dir>', 'the backup', filledArgument)
    .addHelpText('after', examples('towpath backup verify /backups/monday'))
    .action(async (directory: string, _: unknown, command: Command) =>
      (await actions()).verify(directory, command),
    );

  backup
    .command('restore')
    .summary('put a backup into an empty cluster')
    .description(
      'Verify a backup, and put it into a cluster of any size that has never had a topic. Ids, offsets and times ' +
        'are kept. If it is interrupted, run it again: it goes on where it was.',
    )
    .argument('<dir>', 'the backup', filledArgument)
    .addOption(
      new Option(
        '--retention <duration>',
        'give this retention, or "forever", to every topic that has a shorter one',
      )
        .argParser(argument(TOPIC_ROWS.retentionMs.parse))
        .conflicts('allowExpired'),
    )
    .option('--allow-expired', 'go ahead although messages are past their retention, and lose those')
    .addHelpText(
      'after',
      examples(
        'towpath backup restore /backups/monday',
        'towpath backup restore /backups/march --retention 365d',
      ),
    )
    .action(async (directory: string, options: object, command: Command) =>
      (await actions()).restore(directory, options, command),
    );
}
