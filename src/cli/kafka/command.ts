// `towpath kafka`: moving topics in from a cluster that speaks Kafka's protocol.

import { type Command, Option } from 'commander';
import { TOPIC_ROWS } from '../../settings/topic.js';
import { parseServers } from '../connection/target.js';
import { argument, filledArgument, repeated } from '../terminal/arguments.js';
import { YES_OPTION } from '../terminal/confirm.js';
import { examples } from '../terminal/usage.js';
import type * as Actions from './actions.js';

/** They load Kafka's requests, which help and other commands can do without. */
function actions(): Promise<typeof Actions> {
  return import('./actions.js');
}

function withTopicChoice(command: Command, all: string): Command {
  return command
    .option('--topic <name...>', 'these topics')
    .addOption(new Option('--all', all).conflicts('topic'));
}

export function addKafkaCommand(program: Command): void {
  const kafka = program
    .command('kafka')
    .description('move topics in from Kafka, or from another Towpath')
    .addHelpText('after', examples('towpath kafka import --from kafka-1:9092 --all'));

  withTopicChoice(
    kafka
      .command('import')
      .requiredOption('--from <host:port,...>', "any of the source's brokers", argument(parseServers)),
    'every topic but the internal ones',
  )
    .summary("copy topics with their offsets, and their groups' positions")
    .description(
      "Copy topics from a running Kafka, with their settings, offsets, timestamps and groups' positions, and then open " +
        'them to writers. Until then they take no other writes. If it is interrupted, run it again: it goes on where it was.',
    )
    .option('--follow', 'keep up with the source until interrupted, and leave the topics closed')
    .option(
      '-X <name=value>',
      "a property of the source's connection, by librdkafka's name",
      repeated(String),
    )
    .option(
      '-F, --properties <file>',
      'a file with one such property on each line, as for a password',
      filledArgument,
    )
    .option(
      '--retention <duration>',
      'give this retention, or "forever", to every topic that has a shorter one',
      argument(TOPIC_ROWS.retentionMs.parse),
    )
    .option('--allow-expired', 'go ahead although retention, here or at the source, takes messages')
    .option('--skip-groups', "open the topics although some groups cannot get the source's positions")
    .addHelpText(
      'after',
      examples(
        'towpath kafka import --from kafka-1:9092 --topic orders payments --follow',
        'towpath kafka import --from kafka-1:9093 --all -F kafka.properties',
        'towpath kafka import --from kafka-1:9093 --all -X security.protocol=ssl -X ssl.ca.location=ca.pem',
      ),
    )
    .action(async (options: Actions.ImportOptions, command: Command) =>
      (await actions()).runImport(options, command),
    );

  withTopicChoice(kafka.command('open'), 'every topic that is being imported')
    .summary('open imported topics to writers, when their source is gone')
    .description(
      'End the import of topics with what they have, and open them to writers. What the source has beyond that can ' +
        'never be added. While the source is there, use "towpath kafka import" without --follow instead.',
    )
    .option(...YES_OPTION)
    .addHelpText('after', examples('towpath kafka open --all', 'towpath kafka open --topic orders'))
    .action(async (options: Actions.OpenOptions, command: Command) =>
      (await actions()).open(options, command),
    );
}
