// `towpath scheduled`: the messages that wait to enter a topic.

import type { Command } from 'commander';
import { quote } from '../../base/error.js';
import type { ScheduledMessage } from '../../client/index.js';
import { withSession } from '../connection/session.js';
import { dataToJson, headersToJson } from '../../protocol/message-json.js';
import { filledArgument } from '../terminal/arguments.js';
import { confirm, isAtTerminal, TERMINAL_YES_OPTION } from '../terminal/confirm.js';
import { printJsonLines, printLongTable } from '../terminal/long-list.js';
import { report } from '../terminal/report.js';
import { formatKey, type Row } from '../terminal/table.js';
import { examples } from '../terminal/usage.js';

const HEADING = ['ID', 'PARTITION', 'DELIVER-AT', 'KEY', 'BYTES', 'VALUE'];

function cellsOf({ id, partition, deliverAt, key, value, valueBytes }: ScheduledMessage): Row {
  return [
    id,
    partition,
    deliverAt.toISOString(),
    formatKey(key),
    value === undefined ? '-' : valueBytes,
    formatKey(value),
  ];
}

/** With the field names of `consume --json`. */
function lineOf(message: ScheduledMessage): string {
  const {
    id,
    topic,
    partition,
    deliverAt,
    timestamp = null,
    key,
    value,
    headers,
    tags,
    onlyFor,
    valueBytes,
    truncated,
  } = message;

  return JSON.stringify({
    id,
    topic,
    partition,
    deliverAt,
    timestamp,
    ...dataToJson('key', key),
    ...dataToJson('value', value),
    headers: headersToJson(headers),
    tags,
    onlyFor,
    valueBytes,
    truncated,
  });
}

function list(topic: string, _options: object, command: Command): Promise<void> {
  return withSession(command, ({ client, json }) => {
    const messages = client.admin.listScheduled(topic);
    const ifEmpty = `No message is scheduled for topic ${quote(topic)}.`;

    return json
      ? printJsonLines(messages, lineOf)
      : printLongTable(messages, { heading: HEADING, cellsOf, ifEmpty });
  });
}

async function cancel(
  topic: string,
  id: string,
  options: { yes?: boolean },
  command: Command,
): Promise<void> {
  if (isAtTerminal(options)) {
    await confirm(`cancel the message ${quote(id)} for topic ${quote(topic)}`);
  }

  await withSession(command, async ({ client, json }) => {
    await client.admin.cancelScheduled(topic, id);
    await report(json, { topic, id, cancelled: true }, `Cancelled the message ${quote(id)}.`);
  });
}

export function addScheduledCommand(program: Command): void {
  const scheduled = program
    .command('scheduled')
    .summary('manage the messages that wait to enter a topic')
    .description(
      'Manage the messages that wait to enter a topic. Schedule one with "towpath produce --deliver-at".',
    )
    .addHelpText('after', examples('towpath scheduled list orders'));

  scheduled
    .command('list')
    .summary('list scheduled messages, the soonest first')
    .description(
      'List scheduled messages, the soonest first. With --json, each is one line. Of a message over 8KiB, that has only ' +
        'the start of its key and its value, and says "truncated":true.',
    )
    .argument('<topic>')
    .addHelpText(
      'after',
      examples('towpath scheduled list orders', 'towpath scheduled list orders --json | head'),
    )
    .action(list);

  scheduled
    .command('cancel')
    .summary('keep a scheduled message out of its topic for good')
    .description(
      'Keep a scheduled message out of its topic for good. Exit 1 if it has entered it, or was cancelled before.',
    )
    .argument('<topic>')
    .argument('<id>', 'as "scheduled list" or "produce --json" prints it', filledArgument)
    .option(...TERMINAL_YES_OPTION)
    .addHelpText('after', examples('towpath scheduled cancel orders s0-AaL3kVxgAAAAAAAMAAAAm1Qz7c0e'))
    .action(cancel);
}
