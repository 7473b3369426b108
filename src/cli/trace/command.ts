// `towpath trace`: what happened to a message.

import { type Command, Option } from 'commander';
import { quote } from '../../base/error.js';
import { checkTopicName } from '../../base/topic-name.js';
import type { MessageTrace, Trace, TraceEvent } from '../../client/index.js';
import { timeArgument } from '../terminal/arguments.js';
import { formatDelay, formatResult, warnOfGaps } from './event-report.js';
import { dataToJson } from '../../protocol/message-json.js';
import { printJson, printLine, printNote, printWarning } from '../terminal/output.js';
import { withSession } from '../connection/session.js';
import { formatKey, formatTable, type Row } from '../terminal/table.js';
import { examples, UsageError } from '../terminal/usage.js';

interface Options {
  readonly id?: string;
  readonly key?: string;
  readonly since?: Date;
}

const ABSENCES = {
  compacted: 'Compaction has removed this message. Trace its key for the latest value.',
  aborted: "This message's transaction was aborted, so no reader gets it.",
  uncommitted: 'This message waits for an open transaction. "towpath topic describe" names it.',
};

function rowOf(event: TraceEvent, topic: string): Row {
  const time = event.time.toISOString();

  if (event.event === 'publish') {
    const from = event.clientAddress === null ? '' : ` from ${event.clientAddress}`;

    return [time, '-', event.node, 'published', '-', '-', `by ${event.principal}${from}`];
  }

  const { subscription, subscriptionTopic, type } = event;
  const name = subscriptionTopic === topic ? subscription : `${subscription} of ${subscriptionTopic}`;

  return [
    time,
    `+${formatDelay(event.delayMs)}`,
    event.node,
    event.outcome,
    type === null ? name : `${name} (${type})`,
    event.attempt,
    formatResult(event) || '-',
  ];
}

/** A message that shows no events may still have some. */
function inPlaceOfEvents({ eventsTruncated, eventsRemoved }: Trace, since: Date | undefined): string {
  if (eventsTruncated) {
    return 'No events are shown, as the trace was cut short.';
  }

  return `No events are ${eventsRemoved ? 'left' : 'recorded'}${since === undefined ? '' : ` since ${since.toISOString()}`}.`;
}

function formatMessage(
  { id, partition, offset, appendTime, key, origin, events }: MessageTrace,
  topic: string,
  noEvents: string,
): string {
  const facts = formatTable([
    ['Message', id],
    ['Place', `${topic}, partition ${partition}, offset ${offset}`],
    ['Key', formatKey(key)],
    ['Appended', appendTime.toISOString()],
    ...(origin === undefined ? [] : [['Forwarded', `from message ${origin.id} of ${origin.topic}`]]),
  ]);
  const story = formatTable([
    ['TIME', 'DELAY', 'NODE', 'EVENT', 'SUBSCRIPTION', 'ATTEMPT', 'DETAIL'],
    ...events.map((event) => rowOf(event, topic)),
  ]);

  return `${facts}\n\n${events.length === 0 ? noEvents : story}`;
}

function messageToJson({ key, origin, events, ...place }: MessageTrace): object {
  return { ...place, ...dataToJson('key', key), origin: origin ?? null, events };
}

function warn(found: Trace, topic: string, { since }: Options): void {
  if (!found.logging) {
    printWarning(
      `Logging is off for topic ${quote(topic)}. Switch it on with "towpath topic alter ${topic} --logging".`,
    );
  }

  warnOfGaps(found);

  if (found.missingPartitions.length > 0) {
    const partitions = found.missingPartitions.length === 1 ? 'Partition' : 'Partitions';

    printWarning(
      `${partitions} ${found.missingPartitions.join(', ')} could not be read, so messages may be missing.`,
    );
  }

  if (found.scanTruncated) {
    printWarning(
      since === undefined
        ? 'The search stopped at its bound, and older messages may have this key. Look further back with --since.'
        : 'The search stopped at its bound, and newer messages may have this key. Give a later --since.',
    );
  }

  if (found.eventsRemoved) {
    printWarning("A node's history was trimmed, or began after that time, so this may be incomplete.");
  }

  if (found.eventsTruncated) {
    printWarning('There are more events than one trace shows. Narrow it with --id or --since.');
  }
}

function trace(spelling: string, { id, key, since }: Options, command: Command): Promise<void> {
  if (id === undefined && key === undefined) {
    throw new UsageError('Say which message, with --id or --key. See "towpath trace --help".');
  }

  return withSession(command, async ({ client, json }) => {
    const topic = checkTopicName(spelling);
    const found = await client.admin.traceMessage(topic, { id, key, since });

    if (json) {
      await printJson({ ...found, messages: found.messages.map(messageToJson) });
    } else if (found.messages.length > 0) {
      const noEvents = inPlaceOfEvents(found, since);

      await printLine(found.messages.map((message) => formatMessage(message, topic, noEvents)).join('\n\n'));
    } else if (found.absence === null) {
      printNote(`Found no message with that ${id === undefined ? 'key' : 'id'} in topic ${quote(topic)}.`);
    }

    if (!json && found.absence !== null) {
      printNote(ABSENCES[found.absence]);
    }

    warn(found, topic, { since });
  });
}

export function addTraceCommand(program: Command): void {
  program
    .command('trace')
    .description('show what happened to a message of a topic whose logging is on')
    .argument('<topic>', 'the topic that holds the message')
    .addOption(new Option('--id <id>', 'the message with this id').conflicts('key'))
    .option('--key <key>', 'the newest messages with this key, by a bounded scan of the log')
    .option('--since <time>', 'leave out earlier events, and scan forwards from this time', timeArgument)
    .addHelpText(
      'after',
      examples(
        'towpath trace orders --id 9f3c21d07a5e_1-0-42',
        'towpath trace orders --key o-17 --since -2h',
      ),
    )
    .action(trace);
}
