// `towpath dlq`: a subscription's dead letters, the messages whose retries ran out.

import type { Command } from 'commander';
import { quote } from '../../base/error.js';
import type { DeadLetter, DeadLetterOptions } from '../../client/index.js';
import { repeated, timeArgument } from '../terminal/arguments.js';
import { confirm, YES_OPTION } from '../terminal/confirm.js';
import { deadLetterToJson } from '../../protocol/message-json.js';
import { printJsonLines, printLongTable } from '../terminal/long-list.js';
import { countOf, withProgress } from '../terminal/output.js';
import { report } from '../terminal/report.js';
import { withSession } from '../connection/session.js';
import { commandOnSubscription, nameInFull } from './name.js';
import { formatKey, type Row } from '../terminal/table.js';
import { examples } from '../terminal/usage.js';

const HEADING = ['ID', 'TOPIC', 'PARTITION', 'OFFSET', 'KEY', 'ATTEMPTS', 'DEAD-SINCE', 'LAST-ERROR'];

interface FilterOptions {
  readonly id?: string[];
  readonly key?: string;
  readonly before?: Date;
}

function filterOf({ id, key, before }: FilterOptions): DeadLetterOptions {
  return { ids: id, key, before };
}

/** Follows the words "dead letters". Empty if the options narrow nothing. */
function describeFilter({ id, key, before }: FilterOptions): string {
  return [
    id &&
      (id.length === 1 ? ` with id ${id.map(quote).join('')}` : ` with any of ${countOf(id.length, 'id')}`),
    key === undefined ? '' : ` with key ${quote(key)}`,
    before && ` from before ${before.toISOString()}`,
  ].join('');
}

function rowOf({ id, topic, partition, offset, key, attempts, deadTime, lastError }: DeadLetter): Row {
  return [id, topic, partition, offset, formatKey(key), attempts, deadTime.toISOString(), lastError || '-'];
}

function list(topic: string, name: string, options: FilterOptions, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const letters = client.admin.listDeadLetters(topic, name, filterOf(options));
    const ifEmpty = `There are no dead letters${describeFilter(options)} in ${nameInFull(topic, name)}.`;

    await (json
      ? printJsonLines(letters, deadLetterToJson)
      : printLongTable(letters, { heading: HEADING, cellsOf: rowOf, ifEmpty }));
  });
}

function redrive(topic: string, name: string, options: FilterOptions, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const { count } = await withProgress(
      () => 'Redriving dead letters...',
      () => client.admin.redriveDeadLetters(topic, name, filterOf(options)),
    );

    await report(json, { count }, `Queued ${countOf(count, 'dead letter')} for ${nameInFull(topic, name)}.`);
  });
}

async function purge(
  topic: string,
  name: string,
  options: FilterOptions & { yes?: boolean },
  command: Command,
): Promise<void> {
  if (!options.yes) {
    await confirm(`purge all dead letters${describeFilter(options)} in ${nameInFull(topic, name)}`);
  }

  await withSession(command, async ({ client, json }) => {
    const { count } = await withProgress(
      () => 'Purging dead letters...',
      () => client.admin.purgeDeadLetters(topic, name, filterOf(options)),
    );

    await report(json, { count }, `Purged ${countOf(count, 'dead letter')} from ${nameInFull(topic, name)}.`);
  });
}

function commandOnDeadLetters(dlq: Command, verb: string): Command {
  return commandOnSubscription(dlq, verb)
    .option('--id <id>', 'only the message with this id; may be repeated', repeated(String))
    .option('--key <key>', 'only those with this key')
    .option('--before <time>', 'only those given up before this: ISO 8601, or such as -2h', timeArgument);
}

export function addDlqCommand(program: Command): void {
  const dlq = program
    .command('dlq')
    .summary("manage a subscription's dead letters")
    .description(
      'Manage the messages whose retries ran out, which are kept for 14 days. Each command takes all of a ' +
        "subscription's dead letters, unless it is narrowed.",
    )
    .addHelpText('after', examples('towpath dlq list orders billing', 'towpath dlq redrive orders billing'));

  commandOnDeadLetters(dlq, 'list')
    .summary('list dead letters, oldest first')
    .description(
      'List dead letters, oldest first. With --json, each is one line, which has the whole message.',
    )
    .addHelpText(
      'after',
      examples('towpath dlq list orders billing', 'towpath dlq list orders billing --key o-17 --json'),
    )
    .action(list);

  commandOnDeadLetters(dlq, 'redrive')
    .summary('deliver dead letters again')
    .description('Deliver dead letters again, to this subscription alone and with fresh attempts.')
    .addHelpText('after', examples('towpath dlq redrive orders billing --key o-17'))
    .action(redrive);

  commandOnDeadLetters(dlq, 'purge')
    .description('give dead letters up for good')
    .option(...YES_OPTION)
    .addHelpText('after', examples('towpath dlq purge orders billing --before -7d --yes'))
    .action(purge);
}
